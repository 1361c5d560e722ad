//! Lowers a job's CPU requests to what a small node has left. No I/O.

use k8s_openapi::api::core::v1::{Node, Pod};

use super::pods;
use crate::quantity::millicores;

pub fn free_millicores(nodes: &[Node], pods: &[Pod]) -> u64 {
    let allocatable = nodes.iter().filter_map(|node| node.status.as_ref()?.allocatable.as_ref());
    let live = pods.iter().filter(|pod| !["Succeeded", "Failed"].contains(&pods::phase(pod)));
    let containers = live.filter_map(|pod| pod.spec.as_ref()).flat_map(|spec| &spec.containers);
    let requests = containers.filter_map(|container| container.resources.as_ref()?.requests.as_ref());
    let cpu = |resources: &std::collections::BTreeMap<_, k8s_openapi::apimachinery::pkg::api::resource::Quantity>| {
        millicores(&resources.get("cpu")?.0)
    };
    allocatable.filter_map(cpu).sum::<u64>().saturating_sub(requests.filter_map(cpu).sum())
}

/// The request for each pod, if those asked for do not fit. A request only reserves CPU, and a pod may use
/// more, so the job takes half of what is free and leaves room for another.
pub fn lowered_request(driver: u64, executor: u64, executors: u64, free: u64) -> Option<u64> {
    (driver + executor * executors > free).then(|| free / 2 / (executors + 1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_job_always_fits(driver in 1..4000u64, executor in 1..4000u64, executors in 0..20u64, free in 0..16_000u64) {
            let lowered = lowered_request(driver, executor, executors, free);
            let total = lowered.map_or(driver + executor * executors, |each| each * (executors + 1));
            prop_assert!(total <= free);
        }
    }

    #[test]
    fn a_job_that_fits_is_left_alone() {
        assert_eq!(lowered_request(1000, 1000, 2, 3000), None);
        assert_eq!(lowered_request(1000, 1000, 2, 750), Some(125));
    }
}
