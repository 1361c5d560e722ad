//! What a stack needs, in what order, and what must change to get there. No I/O.

mod change;
mod diff;
pub mod graph;
#[cfg(test)]
mod properties;

pub use self::change::{Action, Change, Description, Found, HAS_LEFT, Health, decide};
use self::graph::Graph;
use crate::stack::Stack;
use crate::stack::catalog::{MINIO, SPARK, TRINO, catalog};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource<'a> {
    /// The programs and images that the target itself needs.
    Tools,
    /// What services run on, such as a cluster.
    Platform,
    /// What still runs, though it has left the stack file.
    Strays,
    /// A component's packages, downloaded and installed or built into an image.
    Runtime(&'a str),
    /// That runtime, present on the platform.
    Delivery(&'a str),
    Service(&'a str),
    Buckets,
    /// A table written and read through Trino, which shows that it reaches the metastore and S3.
    Proof,
    /// A release's chart and images, on this machine.
    Chart(&'a str),
    Release(&'a str),
    /// One of the stack file's `images`.
    Image(&'a str),
    /// The services, behind the ingress.
    Routes,
}

impl std::fmt::Display for Resource<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&match self {
            Self::Tools => "tools".to_owned(),
            Self::Platform => "cluster".to_owned(),
            Self::Strays => "removals".to_owned(),
            Self::Runtime(name) => format!("{name} packages"),
            Self::Delivery(name) => format!("{name} image"),
            Self::Service(name) | Self::Release(name) => (*name).to_owned(),
            Self::Chart(name) => format!("{name} chart"),
            Self::Image(name) => format!("image {name}"),
            Self::Routes => "ingress".to_owned(),
            Self::Buckets => "buckets".to_owned(),
            Self::Proof => "first query".to_owned(),
        })
    }
}

fn sources(stack: &Stack) -> Graph<Resource<'_>> {
    let mut graph = Graph::default();
    graph.add(Resource::Tools, []);
    stack.releases.iter().for_each(|release| graph.add(Resource::Chart(&release.name), [Resource::Tools]));
    stack.runtimes().for_each(|component| graph.add(Resource::Runtime(&component.name), []));
    graph
}

/// Everything that comes from the network.
pub fn downloads(stack: &Stack) -> Graph<Resource<'_>> {
    let mut graph = sources(stack);
    stack.images.keys().for_each(|name| graph.add(Resource::Image(name), [Resource::Runtime(SPARK)]));
    graph
}

/// What anything that needs `name` waits for.
fn readiness(name: &str) -> Resource<'_> {
    match catalog().find(name) {
        _ if name == MINIO => Resource::Buckets,
        _ if name == TRINO => Resource::Proof,
        Some(component) if component.is_service() => Resource::Service(name),
        Some(component) if component.has_runtime() => Resource::Delivery(name),
        _ => Resource::Release(name),
    }
}

pub fn up(stack: &Stack) -> Graph<Resource<'_>> {
    let mut graph = sources(stack);
    // Nothing is created until every chart, and every image of one, has been reached.
    let charts = stack.releases.iter().map(|release| Resource::Chart(&release.name));
    graph.add(Resource::Platform, charts.chain([Resource::Tools]));
    graph.add(Resource::Strays, [Resource::Platform]);
    for component in stack.runtimes() {
        let name = component.name.as_str();
        graph.add(Resource::Delivery(name), [Resource::Platform, Resource::Runtime(name)]);
        if component.is_service() {
            // The metastore opens its warehouse as it starts, so waiting for MinIO means its buckets too.
            let earlier = component.starts_after.iter().map(|need| readiness(need));
            graph.add(Resource::Service(name), earlier.chain([Resource::Delivery(name)]));
        }
        if name == MINIO {
            graph.add(Resource::Buckets, [Resource::Service(MINIO)]);
        }
    }
    let services = || stack.services().map(|service| readiness(&service.name));
    if stack.has(TRINO) {
        graph
            .add(Resource::Proof, services().filter(|need| *need != Resource::Proof).chain([Resource::Service(TRINO)]));
    }
    stack.images.keys().for_each(|name| graph.add(Resource::Image(name), [Resource::Delivery(SPARK)]));
    for release in &stack.releases {
        let needs = release.needs.iter().map(|need| readiness(need));
        // A stray may hold a port or a name that the release wants.
        graph.add(Resource::Release(&release.name), needs.chain([Resource::Strays]));
    }
    let releases = stack.releases.iter().map(|release| Resource::Release(&release.name));
    graph.add(Resource::Routes, services().chain(releases).chain([Resource::Strays]));
    graph
}
