//! What holds of any decision.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::*;

fn description() -> impl Strategy<Value = Description> {
    (0..3, 0..2).prop_map(|(setting, build)| Description {
        revision: format!("{setting}-{build}"),
        settings: json!({ "a": setting }),
    })
}

fn found() -> impl Strategy<Value = Found> {
    let health = select(vec![Health::Stopped, Health::Ready, Health::Starting("s".into()), Health::Failed("f".into())]);
    (
        health,
        prop::option::of(description()),
        prop::collection::vec(Just(Drift { description: "x".into(), is_of_route: false }), 0..2),
    )
        .prop_map(|(health, applied, drift)| Found { health, applied, drift })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    /// Whatever is found, making the change decided on leaves what was wanted, and nothing more to do.
    #[test]
    fn the_plan_after_a_converge_is_empty(wanted in prop::option::of(description()), before in found()) {
        let after = match decide("a", wanted.as_ref(), &before).action {
            Action::Create | Action::Update | Action::Replace => Found { applied: wanted.clone(), ..Found::nothing(Health::Ready) },
            Action::Delete => Found::nothing(Health::Stopped),
            Action::Await => Found { health: Health::Ready, ..before },
            Action::Unchanged | Action::Skipped | Action::Unknown | Action::Stale => before,
        };
        prop_assert!(!decide("a", wanted.as_ref(), &after).is_needed());
        prop_assert_eq!(after.applied.map(|applied| applied.revision), wanted.as_ref().map(|wanted| wanted.revision.clone()));
        prop_assert!(wanted.is_none() || (after.health == Health::Ready && after.drift.is_empty()));
    }
}
