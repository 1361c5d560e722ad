//! A job as an object for the Spark operator. No I/O.

use kube::api::GroupVersionKind;
use serde_json::{Value, json};

use super::{labels, literal, pod_template};
use crate::application::manifest::{API_GROUP, API_VERSION, APPLICATION, SCHEDULED};
use crate::application::submission::{Role, SERVICE_ACCOUNT, Submission};

/// The operator puts this on each pod of an application.
pub const POD_LABEL: &str = "sparkoperator.k8s.io/app-name";
/// With these, two runs would collide, or a run would have no driver pod to follow.
pub const WITHHELD: [&str; 2] = ["mode", "driver.podName"];
/// The operator sets these itself, and its webhook refuses some of them.
const WITHHELD_PROPERTIES: [&str; 4] =
    ["spark.master", "spark.submit.deployMode", "spark.kubernetes.namespace", "spark.kubernetes.driver.pod.name"];

pub fn kind(name: &str) -> GroupVersionKind {
    GroupVersionKind::gvk(API_GROUP, API_VERSION, name)
}

fn role_spec(job: &Submission, role: Role) -> Value {
    let part = job.part(role);
    let mut spec = part.others.clone();
    spec.retain(|field, _| !WITHHELD.contains(&format!("{role}.{field}").as_str()));
    let account = part.account.as_ref().map(|account| account.name.as_str());
    // The webhook's defaults for these would win over the properties.
    let own = json!({
        "cores": job.cores(role),
        "memory": format!("{}m", job.heap_mib(role)),
        "instances": (role == Role::Executor).then(|| job.executors()),
        "image": part.image,
        "serviceAccount": account.or((role == Role::Driver).then_some(SERVICE_ACCOUNT)),
        "template": pod_template::template(job, role),
    });
    let mut spec = spec.into();
    json_patch::merge(&mut spec, &own);
    spec
}

pub fn object(job: &Submission, namespace: &str, stack_version: &str) -> Value {
    let mut conf = job.properties();
    let mut others = job.others.clone();
    conf.retain(|key, _| !WITHHELD_PROPERTIES.contains(&key.as_str()));
    others.retain(|field, _| !WITHHELD.contains(&field.as_str()));
    // The webhook refuses pod templates below Spark 3, and a manifest's version may describe another image.
    let version = job.spark_version.as_deref().filter(|version| *version >= "3").unwrap_or(stack_version);
    let own = json!({
        "type": job.language,
        "mode": "cluster",
        "sparkVersion": version,
        "image": job.driver.image,
        "mainApplicationFile": job.main_file,
        "mainClass": job.main_class,
        "arguments": job.arguments.iter().map(|text| literal(text)).collect::<Value>(),
        "sparkConf": conf,
        "driver": role_spec(job, Role::Driver),
        "executor": role_spec(job, Role::Executor),
    });
    let mut spec = others.into();
    json_patch::merge(&mut spec, &own);

    let mut metadata = json!(job.metadata);
    json_patch::merge(&mut metadata, &json!({ "name": job.id, "namespace": namespace, "labels": labels(job) }));
    let (kind, spec) = match &job.schedule {
        Some(schedule) => (SCHEDULED, schedule.clone().into_iter().chain([("template".to_owned(), spec)]).collect()),
        None => (APPLICATION, spec),
    };
    json!({ "apiVersion": format!("{API_GROUP}/{API_VERSION}"), "kind": kind, "metadata": metadata, "spec": spec })
}
