//! Which nodes a stack has, and what each needs. No I/O.

use super::Node;
use super::dag::Dag;
use crate::stack::{Capability, Component, Stack};

pub type Graph<'a> = Dag<Node<'a>>;

fn sources(stack: &Stack) -> Graph<'_> {
    let mut graph = Graph::default();
    graph.add(Node::Tools, []);
    stack.releases.iter().for_each(|release| graph.add(Node::Chart(&release.name), [Node::Tools]));
    for Component { name, runtime_of, .. } in stack.runtimes() {
        graph.add(Node::Runtime(name), runtime_of.as_deref().map(Node::Runtime));
    }
    graph
}

/// Everything that comes from the network.
pub fn downloads(stack: &Stack) -> Graph<'_> {
    let mut graph = sources(stack);
    let spark = &stack.usual_provider(Capability::Spark).name;
    stack.images.keys().for_each(|name| graph.add(Node::Image(name), [Node::Runtime(spark)]));
    graph
}

/// The node after which others can use the component.
fn readiness(component: &Component) -> Node<'_> {
    match &component.name {
        _ if component.provides(Capability::S3) => Node::Buckets,
        _ if component.provides(Capability::Sql) => Node::FirstQuery,
        name if component.is_service() => Node::Service(name),
        name if component.has_runtime() => Node::Delivery(name),
        name => Node::Release(name),
    }
}

/// The nodes that stand for these components and releases, and for all that they need.
fn needed<'a>(stack: &'a Stack, needs: &'a [String]) -> impl Iterator<Item = Node<'a>> {
    let releases = needs.iter().filter(|need| stack.find_component(need).is_none()).map(|need| Node::Release(need));
    stack.with_needs(needs).into_iter().map(readiness).chain(releases)
}

pub fn up(stack: &Stack) -> Graph<'_> {
    let mut graph = sources(stack);
    // Nothing is created until every chart, and every image of one, has been reached.
    let charts = stack.releases.iter().map(|release| Node::Chart(&release.name));
    graph.add(Node::Infrastructure, charts.chain([Node::Tools]));
    graph.add(Node::Strays, [Node::Infrastructure]);
    // A stray may hold a port or a name that the gate, a service or a release wants.
    graph.add(Node::Gate, [Node::Strays]);
    for Component { name, runtime_of, .. } in stack.runtimes() {
        let shared = runtime_of.as_deref().map(Node::Delivery);
        graph.add(Node::Delivery(name), [Node::Infrastructure, Node::Runtime(name)].into_iter().chain(shared));
    }
    let spark = &stack.usual_provider(Capability::Spark).name;
    stack.images.keys().for_each(|name| graph.add(Node::Image(name), [Node::Delivery(spark)]));

    for service @ Component { name, needs, .. } in stack.services() {
        let earlier = needed(stack, needs).filter(|_| !service.starts_early);
        graph.add(Node::Service(name), earlier.chain([Node::Delivery(name), Node::Gate]));
        if readiness(service) != Node::Service(name) {
            graph.add(readiness(service), needed(stack, needs).chain([Node::Service(name)]));
        }
    }
    for release in &stack.releases {
        graph.add(Node::Release(&release.name), needed(stack, &release.needs).chain([Node::Gate]));
    }
    let releases = stack.releases.iter().map(|release| Node::Release(&release.name));
    graph.add(Node::Routes, stack.services().map(readiness).chain(releases).chain([Node::Gate]));
    graph
}

/// One after another, since they share a staging table and may ask questions.
pub fn seeds<'a>(names: impl IntoIterator<Item = &'a String>) -> Graph<'a> {
    let mut graph = Graph::default();
    let mut previous = None;
    for name in names {
        graph.add(Node::Seed(name), previous.replace(Node::Seed(name)));
    }
    graph
}

pub fn checks<'a>(names: impl IntoIterator<Item = &'a String>) -> Graph<'a> {
    let mut graph = Graph::default();
    names.into_iter().for_each(|name| graph.add(Node::Check(name), []));
    graph
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::sample::Index;
    use serde_json::json;

    use super::*;

    const COMPONENTS: [&str; 5] = ["minio", "database", "trino", "spark", "s3"];

    /// Each with the names that it needs. The first `services` are services, and the others releases.
    fn stack(all: &[(String, Vec<String>)], services: usize) -> anyhow::Result<Stack> {
        let (services, releases) = all.split_at(services);
        let services = services.iter().map(|(name, needs)| {
            (
                name,
                json!({ "packages": ["a"], "template": "../tests/acceptance/services/idle.yaml.j2", "needs": needs }),
            )
        });
        let releases = releases
            .iter()
            .map(|(name, needs)| (name, json!({ "chart": "oci://a/b", "version": "1", "needs": needs })));
        let [services, releases] = [BTreeMap::from_iter(services), BTreeMap::from_iter(releases)];
        let file = json!({ "version": 1, "name": "a", "components": { "minio": {} }, "services": services, "releases": releases });
        Stack::from_text(&file.to_string())
    }

    /// In an order that has nothing to do with their needs.
    fn names(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<String>> {
        count.prop_map(|count| (0..count).map(|number| format!("r{number}x")).collect::<Vec<_>>()).prop_shuffle()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn nothing_starts_before_what_it_needs(names in names(1..12), services: Index, picks in prop::collection::vec(any::<[Index; 2]>(), 12)) {
            let services = services.index(names.len() + 1);
            let all: Vec<_> = names.iter().enumerate().map(|(position, name)| {
                let charts = (position >= services).then_some("spark-operator");
                let earlier: Vec<_> = COMPONENTS.into_iter().chain(charts).map(str::to_owned).chain(names[..position].to_vec()).collect();
                (name.clone(), picks[position].iter().map(|pick| pick.get(&earlier).clone()).collect::<Vec<_>>())
            }).collect();
            let stack = stack(&all, services).unwrap();
            let mut graph = up(&stack);
            let mut rounds = BTreeMap::new();
            for round in 0..100 {
                for node in graph.take_ready() {
                    rounds.insert(node.to_string(), round);
                    graph.finish(&node);
                }
            }
            let round = |name: &str| rounds[match name {
                "minio" | "s3" => "buckets",
                "database" => "postgres",
                "trino" => "first query",
                "spark" => "spark image",
                other => other,
            }];
            for (name, needs) in &all {
                prop_assert!(needs.iter().all(|need| round(need) < round(name)));
            }
        }

        #[test]
        fn a_cycle_is_named_whole_and_alone(names in names(3..12), length: Index, of_services: bool) {
            let (circle, others) = names.split_at(1 + length.index(names.len() - 1));
            let within = circle.iter().zip(circle.iter().cycle().skip(1));
            let all: Vec<_> = within.chain(others.iter().zip(circle.iter().cycle())).map(|(name, need)| (name.clone(), vec![need.clone()])).collect();
            let message = stack(&all, if of_services { all.len() } else { 0 }).err().unwrap().to_string();
            prop_assert!(circle.iter().zip(circle.iter().cycle().skip(1)).all(|(name, need)| message.contains(&format!("{name} → {need}"))), "{message}");
            prop_assert!(others.iter().all(|name| !message.contains(name)), "{message}");
        }
    }
}
