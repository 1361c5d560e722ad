//! Compares what a job asks for with what the cluster has free.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::ListParams;

use crate::application::manifest::Language;
use crate::application::submission::{Role, Submission};
use crate::backend::kubernetes::Cluster;
use crate::backend::kubernetes::api::has_status;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::quantity::{kubernetes_mib, millicores};

const MIN_OVERHEAD_MIB: u64 = 384;
/// Spark refuses a heap much smaller than this.
const MIN_HEAP_MIB: u64 = 512;

fn free(nodes: &[Node], pods: &[Pod], resource: &str, read: fn(&str) -> Option<u64>) -> u64 {
    let amount = |resources: &BTreeMap<String, Quantity>| read(&resources.get(resource)?.0);
    let allocatable = nodes.iter().filter_map(|node| node.status.as_ref()?.allocatable.as_ref());
    let containers = pods.iter().filter_map(|pod| pod.spec.as_ref()).flat_map(|spec| &spec.containers);
    let requests = containers.filter_map(|container| container.resources.as_ref()?.requests.as_ref());
    allocatable.filter_map(amount).sum::<u64>().saturating_sub(requests.filter_map(amount).sum())
}

fn cpu_key(role: Role) -> String {
    format!("spark.kubernetes.{role}.request.cores")
}

fn cpu(job: &Submission, role: Role) -> u64 {
    job.conf.get(&cpu_key(role)).and_then(|text| millicores(text)).unwrap_or(job.cores(role) * 1000)
}

/// The request for each pod, if those asked for do not fit. A request only reserves CPU, and a pod may use
/// more, so the job takes half of what is free and leaves room for another.
fn lowered_request(driver: u64, executor: u64, executors: u64, free: u64) -> Option<u64> {
    (driver + executor * executors > free).then(|| free / 2 / (executors + 1))
}

/// How Spark works out a pod's memory from its heap.
#[derive(Clone, Copy, Debug)]
struct Memory {
    heap: u64,
    factor: f64,
    overhead: Option<u64>,
    /// For Python and off the heap.
    besides: u64,
}

impl Memory {
    fn of(job: &Submission, role: Role) -> Self {
        let is_jvm = matches!(job.language, Language::Java | Language::Scala);
        let factors =
            [format!("spark.{role}.memoryOverheadFactor"), "spark.kubernetes.memoryOverheadFactor".to_owned()];
        let off_heap = job.conf.get("spark.memory.offHeap.enabled").filter(|enabled| *enabled == "true");
        let besides = [job.mib("spark.executor.pyspark.memory"), off_heap.and(job.mib("spark.memory.offHeap.size"))];
        Self {
            heap: job.heap_mib(role),
            factor: factors.iter().find_map(|key| job.conf.get(key)?.parse().ok()).unwrap_or(if is_jvm {
                0.1
            } else {
                0.4
            }),
            overhead: job.mib(&format!("spark.{role}.memoryOverhead")),
            besides: besides.into_iter().flatten().filter(|_| role == Role::Executor).sum(),
        }
    }

    fn pod(self) -> u64 {
        let overhead = self.overhead.unwrap_or(((self.heap as f64 * self.factor) as u64).max(MIN_OVERHEAD_MIB));
        self.heap.saturating_add(overhead).saturating_add(self.besides)
    }

    fn at_most(self, heap: u64) -> Self {
        Self { heap: self.heap.min(heap), ..self }
    }
}

fn total(driver: Memory, executor: Memory, executors: u64) -> u64 {
    driver.pod().saturating_add(executor.pod().saturating_mul(executors))
}

/// The driver's heap, an executor's, and how many: as many executors as can be kept, then as much heap.
fn largest_that_fits(driver: Memory, executor: Memory, executors: u64, free: u64) -> Option<(u64, u64, u64)> {
    let fits = |heap, count| total(driver.at_most(heap), executor.at_most(heap), count) <= free;
    let count = (1..=executors.max(1)).rev().find(|count| fits(MIN_HEAP_MIB, *count))?;
    let heap = (MIN_HEAP_MIB..=free.max(MIN_HEAP_MIB)).step_by(128).take_while(|heap| fits(*heap, count)).last()?;
    Some((driver.heap.min(heap), executor.heap.min(heap), count))
}

pub async fn fit(cluster: &Cluster<'_>, job: &mut Submission, step: &Step) -> Result<()> {
    let connection = cluster.connection().await?;
    let pods = connection
        .all::<Pod>()
        .list(&ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed"))
        .await;
    if has_status(&pods, 403) {
        return Ok(());
    }
    let pods = pods?.items;
    let mut nodes = connection.all::<Node>().list(&ListParams::default()).await?.items;
    let is_ours = cluster.terms.is_dedicated;
    if is_ours {
        // Each of kind's nodes reports the whole of the one machine that they share.
        nodes.truncate(1);
    }
    let free_cpu = free(&nodes, &pods, "cpu", millicores);
    let free_mib = free(&nodes, &pods, "memory", kubernetes_mib);
    let [driver, executor] = Role::BOTH.map(|role| Memory::of(job, role));
    let count = job.executors();
    let needed_mib = total(driver, executor, count);
    let lowered = lowered_request(cpu(job, Role::Driver), cpu(job, Role::Executor), count, free_cpu);
    if !is_ours {
        if lowered.is_some() || needed_mib > free_mib {
            let needed_cpu = cpu(job, Role::Driver) + cpu(job, Role::Executor) * count;
            step.reporter.note(&format!(
                    "The job asks for {needed_cpu}m of CPU and {needed_mib} MiB; the cluster has {free_cpu}m and {free_mib} MiB free"
                ));
        }
        return Ok(());
    }
    if needed_mib > free_mib {
        let fix = match largest_that_fits(driver, executor, count, free_mib) {
            Some((driver, executor, count)) => {
                format!("this would fit: --driver-memory {driver}m --executor-memory {executor}m --executors {count}")
            }
            None => "lower `memoryOverhead`, stop other jobs, or give Docker more memory".to_owned(),
        };
        let parts = format!("{} for the driver and {count} × {} for executors", driver.pod(), executor.pod());
        let problem =
            format!("job {} needs {needed_mib} MiB with overhead ({parts}), and {free_mib} MiB are free", job.name());
        bail!(Problem::failure(problem).hint(fix));
    }
    if let Some(each) = lowered {
        step.reporter.note(&format!(
            "The node has {free_cpu}m of CPU free, so each Spark pod requests {each}m; it may use more"
        ));
        let requests = Role::BOTH.map(|role| (cpu_key(role), format!("{}m", each.min(cpu(job, role)))));
        job.conf.extend(requests);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn python(heap: u64) -> Memory {
        Memory { heap, factor: 0.4, overhead: None, besides: 0 }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_job_always_fits(driver in 1..4000u64, executor in 1..4000u64, executors in 0..20u64, free in 0..16_000u64) {
            let lowered = lowered_request(driver, executor, executors, free);
            let total = lowered.map_or(driver + executor * executors, |each| each * (executors + 1));
            prop_assert!(total <= free);
        }

        #[test]
        fn the_suggested_flags_fit(driver in 512..20_000u64, executor in 512..20_000u64, executors in 1..20u64, free in 0..16_000u64) {
            match largest_that_fits(python(driver), python(executor), executors, free) {
                Some((driver, executor, count)) => prop_assert!(total(python(driver), python(executor), count) <= free),
                None => prop_assert!(free < 2 * (MIN_HEAP_MIB + MIN_OVERHEAD_MIB)),
            }
        }
    }

    #[test]
    fn a_job_that_fits_is_left_alone() {
        assert_eq!(lowered_request(1000, 1000, 2, 3000), None);
        assert_eq!(lowered_request(1000, 1000, 2, 750), Some(125));
    }

    #[test]
    fn python_pods_get_two_fifths_more_or_the_floor() {
        assert_eq!([512, 2048].map(|heap| python(heap).pod()), [896, 2867]);
    }
}
