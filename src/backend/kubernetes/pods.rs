//! Reads a pod's status.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Event, Pod};
use kube::ResourceExt;

use super::api::Connection;
use crate::backend::{Died, Health, Observation};

const REVISION_ANNOTATION: &str = "lakehouse/revision";
const WORKER_LABEL: &str = "lakehouse/worker";
const IMAGE_WAITS: [&str; 4] = ["ErrImageNeverPull", "ErrImagePull", "ImagePullBackOff", "InvalidImageName"];
const CONTAINER_WAITS: [&str; 3] = ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"];
/// The reasons of the events by which the cluster autoscaler and Karpenter promise a node.
const NODE_PROMISES: [&str; 2] = ["TriggeredScaleUp", "Nominated"];
/// How the volumes begin whose contents may be made after the pod: by Spark, or the last by Kubernetes.
const LATE_VOLUMES: [&str; 8] = [
    "spark-conf-volume",
    "pod-template-volume",
    "hadoop-properties",
    "hadoop-secret",
    "krb5-file",
    "kerberos-keytab",
    "kubernetes-credentials",
    "kube-api-access",
];
const LATE_VOLUME_LIMIT: Duration = Duration::from_secs(300);
const GRACE_PERIOD: Duration = Duration::from_secs(10);
const NEW_NODE_LIMIT: Duration = Duration::from_secs(900);

/// The service's own pod, and its workers.
pub fn selector(service: &str) -> String {
    format!("app.kubernetes.io/name={service}")
}

pub fn main_selector(service: &str) -> String {
    format!("{},{WORKER_LABEL}=false", selector(service))
}

pub fn is_staying(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none()
}

/// The newest pod that is not on its way out.
pub fn current(pods: &[Arc<Pod>]) -> Option<&Pod> {
    let staying = pods.iter().filter(|pod| is_staying(pod));
    staying.max_by_key(|pod| &pod.metadata.creation_timestamp).map(AsRef::as_ref)
}

/// Setup tasks first.
pub fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| status.init_container_statuses.iter().chain(&status.container_statuses).flatten())
}

pub fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

pub fn is_ready(pod: &Pod) -> bool {
    phase(pod) == "Running" && containers(pod).all(|container| container.ready)
}

pub fn has_ended(pod: &Pod, container: &str) -> bool {
    ["Succeeded", "Failed"].contains(&phase(pod)) || ending(pod, container).is_some()
}

pub fn ending<'a>(pod: &'a Pod, container: &str) -> Option<&'a ContainerStateTerminated> {
    containers(pod).find(|status| status.name == container)?.state.as_ref()?.terminated.as_ref()
}

fn revision(pod: &Pod) -> Option<&String> {
    pod.annotations().get(REVISION_ANNOTATION)
}

/// The pod that speaks for a service: its own, unless that is well and one of its workers is not.
pub fn representative(all: &[Arc<Pod>]) -> Option<&Pod> {
    let is_worker = |pod: &Pod| pod.labels().get(WORKER_LABEL).is_some_and(|value| value == "true");
    let staying = || all.iter().map(AsRef::as_ref).filter(|pod| is_staying(pod));
    let own = staying().filter(|pod| !is_worker(pod)).max_by_key(|pod| &pod.metadata.creation_timestamp)?;
    let workers = staying().filter(|pod| is_worker(pod) && revision(pod) == revision(own));
    Some([own].into_iter().chain(workers).find(|pod| failure(pod).is_some()).unwrap_or(own))
}

pub fn failure(pod: &Pod) -> Option<String> {
    let no_room = || unschedulable(pod).filter(|died| died.reason.contains("Insufficient"));
    // A new node also refuses pods, for a moment, with another message.
    stuck(pod).or_else(no_room).map(|died| died.reason).or_else(|| crash(pod))
}

pub fn observe(pod: &Pod) -> Observation {
    let health = match failure(pod) {
        Some(reason) => Health::Failed(reason),
        None if is_ready(pod) => Health::Ready,
        None => Health::Starting(if phase(pod) == "Running" { "starting" } else { "waiting for its pod" }.to_owned()),
    };
    Observation { health, revision: revision(pod).cloned() }
}

fn stuck(pod: &Pod) -> Option<Died> {
    containers(pod).find_map(|container| {
        let wait = container.state.as_ref()?.waiting.as_ref()?;
        let reason = wait.reason.as_deref()?;
        let message = wait.message.as_deref().unwrap_or_default();
        if IMAGE_WAITS.contains(&reason) {
            let fix = "check the image's name; on kind, one that Docker has is loaded from there";
            Some(Died::new(format!("the image {} cannot be pulled: {message}", container.image)).fix(fix))
        } else {
            // A busy kubelet gives up on reading a Secret or a ConfigMap after a second, and then tries again.
            let passes = message.contains("cache: timed out waiting");
            (CONTAINER_WAITS.contains(&reason) && !passes)
                .then(|| Died::new(format!("pod {} cannot start: {message}", pod.name_any())))
        }
    })
}

fn unschedulable(pod: &Pod) -> Option<Died> {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let refusal = conditions.find(|condition| condition.reason.as_deref() == Some("Unschedulable"))?;
    let message = refusal.message.as_deref().unwrap_or_default();
    let message = message.split_once(" preemption:").map_or(message, |(cause, _)| cause);
    let fix = match message.contains("Insufficient") {
        true => "ask for less CPU or memory, or free some",
        false => "check the pod's node selector, affinity, tolerations and volume claims",
    };
    Some(Died::new(format!("no node can take pod {}: {message}", pod.name_any())).fix(fix))
}

/// Why a pod that has waited this long will never start.
fn hopeless(pod: &Pod, events: &[Event], waited: Duration) -> Option<Died> {
    let with_reason = |reasons: &'static [&str]| {
        events.iter().filter(move |event| event.reason.as_deref().is_some_and(|reason| reasons.contains(&reason)))
    };
    let is_node_coming = with_reason(&NODE_PROMISES).next().is_some() && waited < NEW_NODE_LIMIT;
    let missing_volume = || {
        let mut messages = with_reason(&["FailedMount"]).filter_map(|event| event.message.as_ref());
        // Events stay, though the volume may have come since.
        let is_past_mounting = containers(pod).any(|container| container.container_id.is_some())
            || with_reason(&["Pulling", "Pulled"]).count() > 0;
        let is_coming = |message: &str| {
            waited < LATE_VOLUME_LIMIT && LATE_VOLUMES.iter().any(|name| message.contains(&format!("volume \"{name}")))
        };
        let message =
            messages.find(|message| !is_past_mounting && message.contains("not found") && !is_coming(message))?;
        Some(
            Died::new(format!("pod {} cannot start: {message}", pod.name_any()))
                .fix("create it in that pod's namespace"),
        )
    };
    stuck(pod).or_else(|| unschedulable(pod).filter(|_| !is_node_coming)).or_else(missing_volume)
}

/// Gives each pod a moment before judging it, since most of what holds a new pod up passes by itself.
#[derive(Default)]
pub struct PendingPods(HashMap<String, Instant>);

impl PendingPods {
    pub async fn judge(&mut self, connection: &Connection, pod: &Pod) -> Option<Died> {
        if phase(pod) != "Pending" || !is_staying(pod) {
            return None;
        }
        let waited = self.0.entry(pod.uid()?).or_insert_with(Instant::now).elapsed();
        if waited < GRACE_PERIOD {
            return None;
        }
        hopeless(pod, &connection.events_of(pod).await.ok()?, waited)
    }
}

/// How a container ended, unless it has recovered or is a setup task that succeeded.
pub fn crash(pod: &Pod) -> Option<String> {
    let ending = containers(pod).filter(|container| !container.ready).find_map(|container| {
        let mut states = container.state.iter().chain(&container.last_state);
        states.find_map(|state| state.terminated.as_ref()).map(|ending| describe(&container.name, ending))
    });
    ending.or_else(|| pod.status.as_ref().filter(|_| phase(pod) == "Failed")?.message.clone())
}

pub fn describe(container: &str, ending: &ContainerStateTerminated) -> String {
    match ending.reason.as_deref() {
        Some("OOMKilled") => format!("container {container} was killed for exceeding its memory limit"),
        _ => format!("container {container} exited with status {}", ending.exit_code),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_the_kubelet_is_slow_to_read_is_waited_for() {
        let is_stuck = |message: &str| {
            let waiting = serde_json::json!({ "reason": "CreateContainerConfigError", "message": message });
            let pod = serde_json::json!({ "status": { "containerStatuses": [{ "state": { "waiting": waiting } }] } });
            stuck(&serde_json::from_value(pod).unwrap()).is_some()
        };
        assert!(!is_stuck("failed to sync secret cache: timed out waiting for the condition"));
        assert!(is_stuck("secret \"a\" not found"));
    }

    #[test]
    fn a_volume_that_is_made_after_its_pod_is_waited_for() {
        let is_hopeless = |volume: &str, seconds| {
            let message = format!("MountVolume.SetUp failed for volume \"{volume}\" : configmap \"a\" not found");
            let event = Event { reason: Some("FailedMount".into()), message: Some(message), ..Event::default() };
            hopeless(&Pod::default(), &[event], Duration::from_secs(seconds)).is_some()
        };
        for volume in ["pod-template-volume", "spark-conf-volume-driver", "hadoop-properties", "kube-api-access-x7k2p"]
        {
            assert_eq!([is_hopeless(volume, 10), is_hopeless(volume, 3600)], [false, true], "{volume}");
        }
        assert!(is_hopeless("my-pod-template-volume", 10));
    }
}
