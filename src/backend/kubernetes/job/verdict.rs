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

#[cfg(test)]
mod tests {
    use super::*;

    /// `state` is that of Spark's container. A sidecar with another limit comes first, and is always running.
    fn pod(role: &str, phase: &str, state: serde_json::Value) -> Pod {
        let name = format!("spark-kubernetes-{role}");
        serde_json::from_value(serde_json::json!({
            "metadata": { "labels": { "spark-role": role } },
            "spec": { "containers": [
                { "name": "sidecar", "resources": { "limits": { "memory": "64Mi" } } },
                { "name": name, "resources": { "limits": { "memory": "2Gi" } } },
            ] },
            "status": { "phase": phase, "containerStatuses": [
                { "name": "sidecar", "ready": true, "state": { "running": {} } },
                { "name": name, "state": state },
            ] },
        }))
        .unwrap()
    }

    fn live(role: &str, phase: &str) -> Pod {
        pod(role, phase, serde_json::json!({}))
    }

    fn ended(role: &str, phase: &str, status: i32, reason: &str) -> Pod {
        pod(role, phase, serde_json::json!({ "terminated": { "exitCode": status, "reason": reason } }))
    }

    fn submitting(phase: &str) -> Pod {
        serde_json::from_value(serde_json::json!({ "metadata": {}, "status": { "phase": phase } })).unwrap()
    }

    fn deleted(mut pod: Pod) -> Pod {
        pod.metadata.deletion_timestamp = serde_json::from_value("2026-01-01T00:00:00Z".into()).unwrap();
        pod
    }

    fn created(year: u32, mut pod: Pod) -> Pod {
        pod.metadata.creation_timestamp = serde_json::from_value(format!("{year}-01-01T00:00:00Z").into()).unwrap();
        pod
    }

    fn shared(all: Vec<Pod>) -> Vec<Arc<Pod>> {
        all.into_iter().map(Arc::new).collect()
    }

    fn application(state: &str) -> DynamicObject {
        let status = serde_json::json!({ "applicationState": { "state": state, "errorMessage": "no room" } });
        serde_json::from_value(serde_json::json!({ "metadata": {}, "status": status })).unwrap()
    }

    #[test]
    fn pods_give_the_state_and_the_cause_of_a_failure() {
        let (succeeded, failed) =
            (|phase| ended("driver", phase, 0, "Completed"), |phase| ended("driver", phase, 3, "Error"));
        let mut evicted = live("driver", "Failed");
        evicted.status.as_mut().unwrap().message = Some("the node is low on disk".to_owned());
        let cases = [
            (vec![submitting("Running")], "starting"),
            (vec![submitting("Succeeded"), live("driver", "Pending")], "starting"),
            (vec![live("driver", "Running"), ended("executor", "Failed", 1, "Error")], "running"),
            (vec![submitting("Failed"), live("driver", "Running")], "running"),
            // The sidecar keeps these two pods running.
            (vec![succeeded("Running")], "succeeded"),
            (vec![failed("Running")], "failed: the driver exited with status 3"),
            (vec![succeeded("Succeeded")], "succeeded"),
            (vec![ended("driver", "Failed", 137, "Error")], "failed: the driver exited with status 137"),
            (
                vec![ended("driver", "Failed", 137, "OOMKilled")],
                "failed: the driver was killed at its memory limit of 2048 MiB",
            ),
            (vec![evicted], "failed: the node is low on disk"),
            (vec![live("driver", "Failed")], "failed: the driver failed"),
            (vec![deleted(live("driver", "Running"))], "failed: its driver pod was deleted"),
            (vec![deleted(succeeded("Running"))], "failed: its driver pod was deleted"),
            (vec![deleted(succeeded("Succeeded"))], "succeeded"),
            (vec![submitting("Succeeded")], "failed: its driver pod was deleted"),
            (vec![live("executor", "Running")], "failed: its driver pod was deleted"),
            (vec![submitting("Failed")], "failed: spark-submit refused it"),
            // Only the newest driver counts, wherever it is listed.
            (vec![created(2026, live("driver", "Running")), created(2025, failed("Failed"))], "running"),
            (vec![created(2025, failed("Failed")), created(2026, live("driver", "Running"))], "running"),
        ];
        for (number, (all, expected)) in cases.into_iter().enumerate() {
            let all = shared(all);
            let cause = ending_of_pods(&all).and_then(Result::err).map(|died| format!(": {died}"));
            let verdict = format!("{}{}", state_of_pods(&all), cause.unwrap_or_default());
            assert_eq!(verdict, expected, "case {number}");
        }
    }

    #[test]
    fn a_kill_for_memory_names_the_limit_and_the_setting_to_raise() {
        for (role, id, who) in [("driver", None, "the driver"), ("executor", Some("7"), "executor 7")] {
            let mut killed = ended(role, "Failed", 137, "OOMKilled");
            killed.labels_mut().extend(id.map(|id| ("spark-exec-id".to_owned(), id.to_owned())));
            let died = out_of_memory(&killed).unwrap();
            assert_eq!(died.reason, format!("{who} was killed at its memory limit of 2048 MiB"));
            assert!(died.fix.unwrap().contains(&format!("--conf spark.{role}.memoryOverhead=")));
            assert!(out_of_memory(&ended(role, "Failed", 137, "Error")).is_none());
        }
    }

    #[test]
    fn only_two_of_the_operators_states_are_final() {
        let cases: [(&[_], _); 4] = [
            (&["COMPLETED"], "succeeded"),
            (&["FAILED"], "failed"),
            (&["RUNNING", "SUCCEEDING", "FAILING"], "running"),
            (
                &["", "SUBMITTED", "SUBMISSION_FAILED", "PENDING_RERUN", "INVALIDATING", "SUSPENDED", "UNKNOWN"],
                "starting",
            ),
        ];
        for (states, expected) in cases {
            for state in states {
                assert_eq!(state_of_application(&application(state)).to_string(), expected, "{state}");
            }
        }
        assert_eq!(operator_message(&application("FAILED")), "no room");
        let unseen = serde_json::from_value(serde_json::json!({ "metadata": {} })).unwrap();
        assert_eq!([operator_state(&unseen), operator_message(&unseen)], ["", ""]);
    }

    #[test]
    fn the_activity_says_what_the_job_is_doing() {
        let (driver, executor) = (|| live("driver", "Running"), || live("executor", "Running"));
        let cases = [
            (None, vec![submitting("Running")], "submitting"),
            (Some("SUBMITTED"), vec![live("driver", "Pending")], "starting the driver"),
            (None, vec![driver(), live("executor", "Pending"), deleted(executor())], "running"),
            (None, vec![driver(), executor()], "running, 1 executor"),
            (Some("RUNNING"), vec![driver(), executor(), executor()], "running, 2 executors"),
            (Some("SUCCEEDING"), vec![ended("driver", "Succeeded", 0, "Completed")], "ending"),
            (Some("SUSPENDING"), vec![driver()], "suspended"),
            (Some("SUSPENDED"), vec![], "suspended"),
            (Some("SUBMISSION_FAILED"), vec![], "waiting to run again"),
            (Some("PENDING_RERUN"), vec![live("driver", "Failed")], "waiting to run again"),
            (Some("INVALIDATING"), vec![driver()], "waiting to run again"),
        ];
        for (state, all, expected) in cases {
            assert_eq!(activity(&shared(all), state.map(application).as_ref()), expected, "{state:?}");
        }
    }
}
