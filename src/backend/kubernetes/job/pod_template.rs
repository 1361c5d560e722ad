//! The pod templates that both routes give Spark. They need no webhook. No I/O.

use serde_json::{Value, json};

use super::literal;
use crate::application::manifest::{Container, Variable};
use crate::application::submission::{Part, Role, Submission};
use crate::backend::kubernetes::objects;
use crate::base::files;
use crate::stack::model::{Object, Properties};

const LOGGING_FOLDER: &str = "/etc/lakehouse-logging";
/// Fields of a role that a pod has under the same name.
const POD_FIELDS: [&str; 10] = [
    "affinity",
    "dnsConfig",
    "hostAliases",
    "hostNetwork",
    "initContainers",
    "nodeSelector",
    "priorityClassName",
    "schedulerName",
    "shareProcessNamespace",
    "tolerations",
];
const CONTAINER_FIELDS: [&str; 4] = ["envFrom", "lifecycle", "securityContext", "volumeMounts"];

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn list(value: Option<Value>) -> Vec<Value> {
    if let Some(Value::Array(items)) = value { items } else { Vec::new() }
}

/// Lists are joined, and maps merged.
fn add(object: &mut Object, key: &str, value: Value) {
    match (object.entry(key).or_insert(Value::Null), value) {
        (Value::Array(items), Value::Array(more)) => items.extend(more),
        (present, value) => json_patch::merge(present, &value),
    }
}

/// Moves each field that a template or a property can express into one. Only the operator can honour the rest.
pub fn fold_fields(job: &mut Submission) {
    let others = &mut job.others;
    let conf = &mut job.conf;
    if let Some(factor) = others.remove("memoryOverheadFactor") {
        conf.insert("spark.kubernetes.memoryOverheadFactor".to_owned(), text(&factor));
    }
    if let Some(secrets) = others.remove("imagePullSecrets") {
        let names: Vec<_> = list(Some(secrets)).iter().map(text).collect();
        conf.insert("spark.kubernetes.container.image.pullSecrets".to_owned(), names.join(","));
    }
    if let Some(Value::Object(allocation)) = others.remove("dynamicAllocation") {
        // Kubernetes has no shuffle service, so Spark needs this to let executors go.
        conf.insert("spark.dynamicAllocation.shuffleTracking.enabled".to_owned(), "true".to_owned());
        for (field, value) in allocation {
            let key =
                field.replace("TrackingEnabled", "Tracking.enabled").replace("TrackingTimeout", "Tracking.timeout");
            conf.insert(format!("spark.dynamicAllocation.{key}"), text(&value));
        }
    }
    let volumes = list(others.remove("volumes"));
    let nodes = others.remove("nodeSelector");
    for (role, part) in [(Role::Driver, &mut job.driver), (Role::Executor, &mut job.executor)] {
        nodes.iter().for_each(|nodes| add(&mut part.template.spec.others, "nodeSelector", nodes.clone()));
        fold_properties(role, &mut part.others, conf);
        fold_role(role, part, &volumes);
    }
}

fn fold_properties(role: Role, others: &mut Object, conf: &mut Properties) {
    if let Some(delete) = others.remove("deleteOnTermination") {
        conf.insert(format!("spark.kubernetes.{role}.deleteOnTermination"), text(&delete));
    }
    for (field, kind) in [("serviceLabels", "label"), ("serviceAnnotations", "annotation")] {
        let Some(Value::Object(entries)) = others.remove(field) else { continue };
        conf.extend(
            entries.iter().map(|(key, value)| (format!("spark.kubernetes.{role}.service.{kind}.{key}"), text(value))),
        );
    }
}

fn fold_role(role: Role, part: &mut Part, volumes: &[Value]) {
    let others = &mut part.others;
    let pod = &mut part.template.spec;
    let mut spark = pod.take_spark_container(role.name());
    let renamed =
        [("podSecurityContext", "securityContext"), ("terminationGracePeriodSeconds", "terminationGracePeriodSeconds")];
    for (field, key) in POD_FIELDS.map(|field| (field, field)).into_iter().chain(renamed) {
        others.remove(field).into_iter().for_each(|value| add(&mut pod.others, key, value));
    }
    for field in CONTAINER_FIELDS {
        others.remove(field).into_iter().for_each(|value| add(&mut spark.others, field, value));
    }
    // Older manifests put a pod's settings here, and the API would refuse them on a container.
    if let Some(Value::Object(context)) = spark.others.get_mut("securityContext") {
        let for_pod = ["fsGroup", "supplementalGroups"].into_iter().filter_map(|key| context.remove_entry(key));
        add(&mut pod.others, "securityContext", for_pod.collect());
    }
    for (field, source, key) in [("configMaps", "configMap", "name"), ("secrets", "secret", "secretName")] {
        for (index, entry) in list(others.remove(field)).iter().enumerate() {
            let name = format!("{}-{index}", source.to_lowercase());
            add(&mut pod.others, "volumes", json!([{ "name": name, source: { key: entry["name"] } }]));
            add(&mut spark.others, "volumeMounts", json!([{ "name": name, "mountPath": entry["path"] }]));
            let (variable, file) = match entry["secretType"].as_str() {
                Some("GCPServiceAccount") => ("GOOGLE_APPLICATION_CREDENTIALS", "key.json"),
                Some("HadoopDelegationToken") => ("HADOOP_TOKEN_FILE_LOCATION", "hadoop.token"),
                _ => continue,
            };
            part.env.insert(variable.to_owned(), format!("{}/{file}", text(&entry["path"])));
        }
    }
    let sidecars =
        list(others.remove("sidecars")).into_iter().filter_map(|sidecar| serde_json::from_value(sidecar).ok());
    pod.containers = [spark].into_iter().chain(std::mem::take(&mut pod.containers)).chain(sidecars).collect();

    // A claim that only the driver mounts must not tie the executors to its node.
    let written = json!(pod);
    let containers = ["containers", "initContainers"].into_iter().filter_map(|key| written[key].as_array()).flatten();
    let mounts: Vec<_> = containers.filter_map(|container| container["volumeMounts"].as_array()).flatten().collect();
    let mounted = volumes.iter().filter(|volume| mounts.iter().any(|mount| mount["name"] == volume["name"]));
    add(&mut pod.others, "volumes", mounted.cloned().collect());
}

fn logging_name(job: &Submission) -> String {
    format!("lakehouse-logging-{:.8}", files::fingerprint(&job.logging))
}

/// Named by its contents and shared between jobs, so that a schedule's runs always find it.
pub fn logging(job: &Submission, namespace: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": { "name": logging_name(job), "namespace": namespace },
        "data": { "log4j2.properties": job.logging },
    })
}

/// Of a job whose fields have been folded.
pub fn template(job: &Submission, role: Role) -> Value {
    let part = job.part(role);
    let mut template = job.part(role).template.clone();
    let logging = ("LOG4J_CONFIGURATION_FILE".to_owned(), format!("{LOGGING_FOLDER}/log4j2.properties"));
    let plain = Properties::from_iter([logging].into_iter().chain(part.env.clone()));
    let plain = plain.into_iter().map(|(name, text)| Variable { name, value: Some(literal(&text)), value_from: None });
    let secret = job
        .secret_env
        .iter()
        .map(|(name, key)| (name.clone(), json!({ "secretKeyRef": { "name": objects::SECRET, "key": key } })));
    let linked = part.linked_env.clone().into_iter().chain(secret).map(|(name, source)| Variable {
        name,
        value: None,
        value_from: Some(source),
    });

    let mut spark = Container { env: plain.chain(linked).collect(), ..template.spec.take_spark_container(role.name()) };
    add(&mut spark.others, "volumeMounts", json!([{ "name": "lakehouse-logging", "mountPath": LOGGING_FOLDER }]));
    add(
        &mut template.spec.others,
        "volumes",
        json!([{ "name": "lakehouse-logging", "configMap": { "name": logging_name(job) } }]),
    );
    template.spec.containers.insert(0, spark);
    json!(template)
}
