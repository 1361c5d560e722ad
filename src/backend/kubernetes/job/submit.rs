//! A job as a pod that runs `spark-submit` in cluster mode, so that the host needs no Spark. No I/O.

use serde_json::{Value, json};

use super::{RUN_LABEL, labels, literal, pod_template};
use crate::application::submission::{Role, SERVICE_ACCOUNT, Submission};
use crate::stack::model::Properties;

const FILES: &str = "/etc/lakehouse";

fn name(job: &Submission) -> String {
    format!("{}-submit", job.id)
}

fn placement(job: &Submission, namespace: &str) -> Properties {
    let mut conf = Properties::from([
        ("spark.master".to_owned(), "k8s://https://kubernetes.default.svc".to_owned()),
        ("spark.submit.deployMode".to_owned(), "cluster".to_owned()),
    ]);
    let mut set = |key: &str, value: &str| conf.insert(format!("spark.kubernetes.{key}"), value.to_owned());
    set("namespace", namespace);
    set("authenticate.driver.serviceAccountName", SERVICE_ACCOUNT);
    set("submission.waitAppCompletion", "false");
    set("driver.pod.name", &format!("{}-driver", job.id));
    set("executor.podNamePrefix", &job.id);
    for role in Role::BOTH {
        set(&format!("{role}.container.image"), job.part(role).image.as_deref().unwrap_or_default());
        set(&format!("{role}.label.{RUN_LABEL}"), &job.id);
        set(&format!("{role}.podTemplateFile"), &format!("{FILES}/{role}.json"));
        if let Some(account) = &job.part(role).account {
            set(&format!("authenticate.{role}.serviceAccountName"), &account.name);
        }
    }
    conf
}

pub fn pod(job: &Submission, namespace: &str, image: &str, nodes: Value) -> Value {
    // The job's arguments pass through Kubernetes a second time, as the driver's.
    let job = Submission { arguments: job.arguments.iter().map(|text| literal(text)).collect(), ..job.clone() };
    let command: Vec<_> = job.command_line(placement(&job, namespace)).iter().map(|text| literal(text)).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "name": name(&job), "namespace": namespace, "labels": labels(&job) },
        "spec": {
            "restartPolicy": "Never",
            "serviceAccountName": SERVICE_ACCOUNT,
            "nodeSelector": nodes,
            "containers": [{
                "name": "spark-submit",
                "image": image,
                "imagePullPolicy": "IfNotPresent",
                "args": command,
                "env": [
                    { "name": "LOG4J_CONFIGURATION_FILE", "value": format!("{FILES}/log4j2.properties") },
                    // It runs for seconds, too briefly for the optimising compiler to pay.
                    { "name": "SPARK_SUBMIT_OPTS", "value": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC" },
                ],
                "volumeMounts": [{ "name": "files", "mountPath": FILES }],
            }],
            "volumes": [{ "name": "files", "configMap": { "name": name(&job) } }],
        },
    })
}

pub fn files(job: &Submission, namespace: &str) -> Value {
    let template = |role| {
        let mut pod = json!({ "apiVersion": "v1", "kind": "Pod" });
        json_patch::merge(&mut pod, &pod_template::template(job, role));
        pod.to_string()
    };
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": { "name": name(job), "namespace": namespace },
        "data": {
            "log4j2.properties": job.logging,
            "driver.json": template(Role::Driver),
            "executor.json": template(Role::Executor),
        },
    })
}
