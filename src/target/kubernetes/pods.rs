//! Reads a pod's status. No I/O.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};
use kube::ResourceExt;

use crate::stack::catalog::Component;
use crate::target::{Health, Observation};

const REVISION_ANNOTATION: &str = "lakehouse/revision";
const HOPELESS_WAITS: [&str; 7] = [
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
];

pub fn selector(component: &Component) -> String {
    format!("app.kubernetes.io/name={}", component.name)
}

/// The newest pod that is not on its way out.
pub fn current(pods: &[Arc<Pod>]) -> Option<&Pod> {
    let staying = pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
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

pub fn observe(pod: &Pod) -> Observation {
    let health = match stuck(pod).or_else(|| crash(pod)) {
        Some(reason) => Health::Failed(reason),
        None if is_ready(pod) => Health::Ready,
        None => Health::Starting(if phase(pod) == "Running" { "starting" } else { "waiting for its pod" }.to_owned()),
    };
    Observation { health, revision: pod.annotations().get(REVISION_ANNOTATION).cloned() }
}

/// Why the pod will never start, however long it is given.
pub fn stuck(pod: &Pod) -> Option<String> {
    let waits = containers(pod).filter_map(|container| container.state.as_ref()?.waiting.as_ref());
    let hopeless = waits.filter(|wait| wait.reason.as_deref().is_some_and(|reason| HOPELESS_WAITS.contains(&reason)));
    let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    // A new node also refuses pods, for a moment, with another message.
    let no_room =
        conditions.filter_map(|condition| condition.message.clone()).filter(|message| message.contains("Insufficient"));
    let message = hopeless.filter_map(|wait| wait.message.clone().or(wait.reason.clone())).chain(no_room).next()?;
    Some(format!("pod {} cannot start: {message}", pod.name_any()))
}

/// How a container ended, unless it has recovered or is a setup task that succeeded.
pub fn crash(pod: &Pod) -> Option<String> {
    let ending = containers(pod).filter(|container| !container.ready).find_map(|container| {
        let mut states = container.state.iter().chain(&container.last_state);
        states.find_map(|state| state.terminated.as_ref()).map(|ending| describe(&container.name, ending))
    });
    ending.or_else(|| pod.status.as_ref().filter(|_| phase(pod) == "Failed")?.message.clone())
}

fn describe(container: &str, ending: &ContainerStateTerminated) -> String {
    match ending.reason.as_deref() {
        Some("OOMKilled") => format!("container {container} was killed for exceeding its memory limit"),
        _ => format!("container {container} exited with status {}", ending.exit_code),
    }
}
