//! Reads how a job stands from its pods and its application. No I/O.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::DynamicObject;

use crate::backend::kubernetes::pods;
use crate::backend::{Died, JobState};
use crate::base::quantity::kubernetes_mib;

pub const DRIVER_CONTAINER: &str = "spark-kubernetes-driver";

fn role(pod: &Pod) -> Option<&str> {
    pod.labels().get("spark-role").map(String::as_str)
}

pub fn driver(all: &[Arc<Pod>]) -> Option<&Arc<Pod>> {
    all.iter().filter(|pod| role(pod) == Some("driver")).max_by_key(|pod| &pod.metadata.creation_timestamp)
}

pub fn submitter(all: &[Arc<Pod>]) -> Option<&Arc<Pod>> {
    all.iter().find(|pod| role(pod).is_none())
}

pub fn executors(all: &[Arc<Pod>]) -> impl Iterator<Item = &Arc<Pod>> {
    all.iter().filter(|pod| role(pod) == Some("executor"))
}

/// If Spark's container in the pod was killed for its memory.
pub fn out_of_memory(pod: &Pod) -> Option<Died> {
    let role = role(pod)?;
    let container =
        pod.spec.as_ref()?.containers.iter().find(|container| container.name == format!("spark-kubernetes-{role}"))?;
    pods::ending(pod, &container.name).filter(|ending| ending.reason.as_deref() == Some("OOMKilled"))?;
    let limit = kubernetes_mib(&container.resources.as_ref()?.limits.as_ref()?.get("memory")?.0)?;
    let who = pod.labels().get("spark-exec-id").map_or("the driver".to_owned(), |id| format!("executor {id}"));
    let fix = format!(
        "raise `{role}.memoryOverhead`, where Python and buffers live, as in --conf spark.{role}.memoryOverhead=2g"
    );
    Some(Died::new(format!("{who} was killed at its memory limit of {limit} MiB")).fix(fix))
}

/// By Spark's container, since a sidecar keeps the pod running.
pub fn ending_of(driver: &Pod) -> Option<Result<(), Died>> {
    match pods::ending(driver, DRIVER_CONTAINER) {
        // Spark exits cleanly when it is told to stop.
        _ if !pods::is_staying(driver) && pods::phase(driver) == "Running" => {
            Some(Err(Died::new("its driver pod was deleted")))
        }
        Some(ending) if ending.exit_code == 0 => Some(Ok(())),
        Some(ending) => Some(Err(out_of_memory(driver)
            .unwrap_or_else(|| Died::new(format!("the driver exited with status {}", ending.exit_code))))),
        None if pods::phase(driver) == "Failed" => {
            Some(Err(Died::new(pods::crash(driver).unwrap_or_else(|| "the driver failed".to_owned()))))
        }
        None => None,
    }
}

/// Of a job that `spark-submit` started.
pub fn ending_of_pods(all: &[Arc<Pod>]) -> Option<Result<(), Died>> {
    match (driver(all), submitter(all).map(|pod| pods::phase(pod))) {
        (Some(driver), _) => ending_of(driver),
        (None, Some("Failed")) => Some(Err(Died::new("spark-submit refused it"))),
        (None, None | Some("Succeeded")) => Some(Err(Died::new("its driver pod was deleted"))),
        (None, Some(_)) => None,
    }
}

pub fn state_of_pods(all: &[Arc<Pod>]) -> JobState {
    match ending_of_pods(all) {
        Some(Ok(())) => JobState::Succeeded,
        Some(Err(_)) => JobState::Failed,
        None if driver(all).is_some_and(|pod| pods::phase(pod) == "Running") => JobState::Running,
        None => JobState::Starting,
    }
}

/// Empty until the operator has tried to submit it.
pub fn operator_state(application: &DynamicObject) -> &str {
    application.data["status"]["applicationState"]["state"].as_str().unwrap_or_default()
}

pub fn operator_message(application: &DynamicObject) -> &str {
    application.data["status"]["applicationState"]["errorMessage"].as_str().unwrap_or_default()
}

/// Only two of the operator's states are final; from the rest it may yet retry.
pub fn state_of_application(application: &DynamicObject) -> JobState {
    match operator_state(application) {
        "COMPLETED" => JobState::Succeeded,
        "FAILED" => JobState::Failed,
        "RUNNING" | "SUCCEEDING" | "FAILING" => JobState::Running,
        _ => JobState::Starting,
    }
}

/// What to show while it has not ended.
pub fn activity(all: &[Arc<Pod>], application: Option<&DynamicObject>) -> String {
    match (application.map(operator_state), driver(all).map(|pod| pods::phase(pod))) {
        (Some("SUSPENDING" | "SUSPENDED"), _) => "suspended".to_owned(),
        (Some("SUBMISSION_FAILED" | "PENDING_RERUN" | "INVALIDATING"), _) => "waiting to run again".to_owned(),
        (_, None) => "submitting".to_owned(),
        (_, Some("Pending")) => "starting the driver".to_owned(),
        (_, Some("Running")) => {
            match executors(all).filter(|pod| pods::phase(pod) == "Running" && pods::is_staying(pod)).count() {
                0 => "running".to_owned(),
                1 => "running, 1 executor".to_owned(),
                count => format!("running, {count} executors"),
            }
        }
        _ => "ending".to_owned(),
    }
}
