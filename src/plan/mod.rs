//! What a stack needs, and in what order. No I/O.

pub mod graph;

use self::graph::Graph;
use crate::stack::Stack;
use crate::stack::catalog::{MINIO, TRINO};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    /// The programs and images that the target itself needs.
    Tools,
    /// What services run on, such as a cluster.
    Platform,
    /// A component's packages, downloaded and installed or built into an image.
    Runtime(&'static str),
    /// That runtime, present on the platform.
    Delivery(&'static str),
    Service(&'static str),
    Buckets,
    /// A table written and read through Trino, which shows that it reaches the metastore and S3.
    Proof,
}

/// Everything that comes from the network.
pub fn downloads(stack: &Stack) -> Graph<Resource> {
    let mut graph = Graph::default();
    graph.add(Resource::Tools, []);
    for component in stack.components() {
        graph.add(Resource::Runtime(&component.name), []);
    }
    graph
}

pub fn up(stack: &Stack) -> Graph<Resource> {
    let mut graph = downloads(stack);
    graph.add(Resource::Platform, [Resource::Tools]);
    for component in stack.components() {
        let name = component.name.as_str();
        graph.add(Resource::Delivery(name), [Resource::Platform, Resource::Runtime(name)]);
        if component.is_service() {
            // The metastore opens its warehouse as it starts, so waiting for MinIO means its buckets too.
            let earlier = component.starts_after.iter().map(|need| match need.as_str() {
                MINIO => Resource::Buckets,
                other => Resource::Service(other),
            });
            graph.add(Resource::Service(name), earlier.chain([Resource::Delivery(name)]));
        }
        if name == MINIO {
            graph.add(Resource::Buckets, [Resource::Service(MINIO)]);
        }
    }
    if stack.has(TRINO) {
        let services = stack.services().map(|service| Resource::Service(&service.name));
        graph.add(Resource::Proof, services.chain([Resource::Buckets]));
    }
    graph
}
