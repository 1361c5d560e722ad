//! What holds of the plan for any stack.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

use super::*;

const COMPONENTS: [&str; 5] = ["minio", "postgres", "trino", "spark", "spark-operator"];

/// Each release, with the names that it needs.
fn stack(releases: &[(String, Vec<String>)]) -> anyhow::Result<Stack> {
    let releases =
        releases.iter().map(|(name, needs)| (name, json!({ "chart": "oci://a/b", "version": "1", "needs": needs })));
    let file = json!({ "version": 1, "name": "a", "components": { "minio": {} }, "releases": releases.collect::<BTreeMap<_, _>>() });
    Stack::from_text(&file.to_string())
}

/// In an order that has nothing to do with their needs.
fn names(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<String>> {
    count.prop_map(|count| (0..count).map(|number| format!("r{number}x")).collect::<Vec<_>>()).prop_shuffle()
}

fn description() -> impl Strategy<Value = Description> {
    (0..3, 0..2).prop_map(|(setting, build)| Description {
        revision: format!("{setting}-{build}"),
        settings: json!({ "a": setting }),
    })
}

fn found() -> impl Strategy<Value = Found> {
    let health = select(vec![Health::Stopped, Health::Ready, Health::Starting("s".into()), Health::Failed("f".into())]);
    (health, prop::option::of(description()), prop::collection::vec("x", 0..2))
        .prop_map(|(health, applied, drift)| Found { health, applied, drift })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    #[test]
    fn nothing_starts_before_what_it_needs(names in names(1..12), picks in prop::collection::vec(any::<[Index; 2]>(), 12)) {
        let releases: Vec<_> = names.iter().enumerate().map(|(position, name)| {
            let earlier: Vec<_> = COMPONENTS.map(str::to_owned).into_iter().chain(names[..position].to_vec()).collect();
            (name.clone(), picks[position].iter().map(|pick| pick.get(&earlier).clone()).collect::<Vec<_>>())
        }).collect();
        let stack = stack(&releases).unwrap();
let mut graph = up(&stack);
let mut rounds = BTreeMap::new();
        for round in 0..100 {
            for resource in graph.take_ready() {
                rounds.insert(resource, round);
                graph.finish(&resource);
            }
        }
        for (name, needs) in &releases {
            prop_assert!(needs.iter().all(|need| rounds[&readiness(need)] < rounds[&Resource::Release(name)]));
        }
    }

    #[test]
    fn a_cycle_is_named_whole_and_alone(names in names(3..12), length: Index) {
        let (circle, others) = names.split_at(1 + length.index(names.len() - 1));
        let within = circle.iter().zip(circle.iter().cycle().skip(1));
        let releases: Vec<_> = within.chain(others.iter().zip(circle.iter().cycle())).map(|(name, need)| (name.clone(), vec![need.clone()])).collect();
        let message = stack(&releases).err().unwrap().to_string();
        prop_assert!(circle.iter().zip(circle.iter().cycle().skip(1)).all(|(name, need)| message.contains(&format!("{name} → {need}"))), "{message}");
        prop_assert!(others.iter().all(|name| !message.contains(name)), "{message}");
    }

    /// Whatever is found, making the change decided on leaves what was wanted, and nothing more to do.
    #[test]
    fn the_plan_after_a_converge_is_empty(wanted in prop::option::of(description()), before in found()) {
        let after = match decide("a", wanted.as_ref(), &before).action {
            Action::Create | Action::Update | Action::Replace => Found { applied: wanted.clone(), ..Found::nothing(Health::Ready) },
            Action::Delete => Found::nothing(Health::Stopped),
            Action::Await => Found { health: Health::Ready, ..before },
            Action::Unchanged | Action::Skipped => before,
        };
        prop_assert!(!decide("a", wanted.as_ref(), &after).is_needed());
        prop_assert_eq!(after.applied.map(|applied| applied.revision), wanted.as_ref().map(|wanted| wanted.revision.clone()));
        prop_assert!(wanted.is_none() || (after.health == Health::Ready && after.drift.is_empty()));
    }
}
