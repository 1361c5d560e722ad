//! Runs a job through `spark-submit` in cluster mode. That runs in a pod too, so the host needs no Spark.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::api::Cluster;
use super::{fit, objects, pods};
use crate::events::Step;
use crate::job::submission::{Role, SERVICE_ACCOUNT, Submission};
use crate::quantity::millicores;
use crate::stack::catalog::{SPARK, catalog};
use crate::stack::model::Properties;
use crate::state::Credentials;
use crate::target::{Died, LineSink};

pub const RUN_LABEL: &str = "lakehouse/run";
const FILES: &str = "/etc/lakehouse";

fn namespace() -> &'static str {
    &catalog().get(SPARK).namespace
}

fn selector(job: &Submission) -> String {
    format!("{RUN_LABEL}={}", job.id)
}

fn pod_name(job: &Submission, part: &str) -> String {
    format!("{}-{part}", job.id)
}

/// Kubernetes expands `$(NAME)` in commands and variables; doubling each `$` keeps the text as it is.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

pub async fn run(
    cluster: &Cluster,
    job: &Submission,
    stack_image: &str,
    credentials: &Credentials,
    step: &Step,
    sink: LineSink<'_>,
) -> Result<()> {
    step.doing("submitting");
    cluster
        .apply(objects::namespace(namespace(), credentials).into_iter().chain(objects::job_account(namespace())))
        .await?;
    let mut placement = placement(job, stack_image);
    placement.extend(fit_cpu(cluster, job, step).await?);
    let submitter = cluster.apply([submitter_pod(job, stack_image, placement)]).await?;
    cluster.apply([submitter_files(job, &submitter[0].uid().unwrap_or_default())]).await?;

    let driver = wait_for_driver(cluster, job, |phase| phase != "Pending", sink).await?;
    step.doing("running");
    // The log's end shows only that the driver has stopped; its status says how.
    let ignore = &mut |_: &str| {};
    let ending = wait_for_driver(cluster, job, |phase| phase == "Succeeded" || phase == "Failed", ignore);
    let ((), driver) = tokio::try_join!(cluster.read_logs(&driver, true, sink), ending)?;
    if pods::phase(&driver) == "Failed" {
        bail!(Died(pods::crash(&driver).unwrap_or_else(|| "the driver failed".to_owned())));
    }
    Ok(())
}

/// Everything else that a run makes is owned by one of its pods, and goes with it.
pub async fn clear(cluster: &Cluster, job: &Submission) -> Result<()> {
    let selector = selector(job);
    let mut snapshots = cluster.watch_pods(namespace(), &selector);
    // A submitter or driver that is being stopped may still create another pod.
    while let Some(all) = snapshots.try_next().await?.filter(|all| !all.is_empty()) {
        if pods::current(&all).is_some() {
            cluster.delete_pods(namespace(), &selector).await?;
        }
    }
    Ok(())
}

/// Fails as soon as the job can no longer get there. A failed submitter's log goes to `sink`.
async fn wait_for_driver(
    cluster: &Cluster,
    job: &Submission,
    reached: fn(&str) -> bool,
    sink: LineSink<'_>,
) -> Result<Arc<Pod>> {
    let mut snapshots = cluster.watch_pods(namespace(), &selector(job));
    loop {
        let all = snapshots.try_next().await?.context("the watch ended")?;
        let named = |part| all.iter().find(|pod| pod.name_any() == pod_name(job, part));
        match (named("driver"), named("submit")) {
            (Some(driver), _) if reached(pods::phase(driver)) => return Ok(driver.clone()),
            (None, Some(submitter)) if pods::phase(submitter) == "Failed" => {
                cluster.read_logs(submitter, false, sink).await?;
                bail!(Died("spark-submit refused it".to_owned()));
            }
            (None, submitter) if submitter.is_none_or(|pod| pods::phase(pod) == "Succeeded") => {
                bail!(Died("its driver pod was deleted".to_owned()));
            }
            _ => {}
        }
        // With one executor at work the job still finishes, only later.
        let is_executor = |pod: &Pod| pod.labels().get("spark-role").is_some_and(|role| role == "executor");
        let is_served = all.iter().any(|pod| is_executor(pod) && pods::stuck(pod).is_none());
        if let Some(reason) = all.iter().filter(|pod| !(is_served && is_executor(pod))).find_map(|pod| pods::stuck(pod))
        {
            bail!(Died(reason));
        }
    }
}

fn placement(job: &Submission, stack_image: &str) -> Properties {
    let mut conf = Properties::from([
        ("spark.master".to_owned(), "k8s://https://kubernetes.default.svc".to_owned()),
        ("spark.submit.deployMode".to_owned(), "cluster".to_owned()),
    ]);
    let mut set = |key: &str, value: &str| conf.insert(format!("spark.kubernetes.{key}"), value.to_owned());
    set("namespace", namespace());
    set("container.image", job.image.as_deref().unwrap_or(stack_image));
    if job.image.is_none() {
        set("container.image.pullPolicy", "Never");
    }
    set("authenticate.driver.serviceAccountName", SERVICE_ACCOUNT);
    set("submission.waitAppCompletion", "false");
    set("driver.pod.name", &pod_name(job, "driver"));
    set("executor.podNamePrefix", &job.id);
    for role in Role::BOTH {
        set(&format!("{role}.label.{RUN_LABEL}"), &job.id);
        set(&format!("{role}.podTemplateFile"), &format!("{FILES}/{role}.json"));
    }
    conf
}

async fn fit_cpu(cluster: &Cluster, job: &Submission, step: &Step) -> Result<Properties> {
    let (nodes, pods) = cluster.nodes_and_pods().await?;
    let free = fit::free_millicores(&nodes, &pods);
    let key = |role| format!("spark.kubernetes.{role}.request.cores");
    let asked = |role| job.conf.get(&key(role)).and_then(|text| millicores(text)).unwrap_or(job.cores(role) * 1000);
    let Some(each) = fit::lowered_request(asked(Role::Driver), asked(Role::Executor), job.executors(), free) else {
        return Ok(Properties::new());
    };
    step.reporter
        .note(&format!("The node has {free}m of CPU free, so each Spark pod requests {each}m; it may use more"));
    Ok(Role::BOTH.map(|role| (key(role), format!("{}m", each.min(asked(role))))).into())
}

fn submitter_pod(job: &Submission, image: &str, placement: Properties) -> Value {
    // The job's arguments pass through Kubernetes a second time, as the driver's.
    let job = Submission { arguments: job.arguments.iter().map(|text| literal(text)).collect(), ..job.clone() };
    let command: Vec<_> = job.command_line(placement).iter().map(|text| literal(text)).collect();
    let name = pod_name(&job, "submit");
    let items = [
        ("log4j2.properties", "conf/log4j2.properties"),
        ("driver.json", "driver.json"),
        ("executor.json", "executor.json"),
    ];
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "name": name, "namespace": namespace(), "labels": { RUN_LABEL: job.id } },
        "spec": {
            "restartPolicy": "Never",
            "serviceAccountName": SERVICE_ACCOUNT,
            "containers": [{
                "name": "spark-submit",
                "image": image,
                "imagePullPolicy": "Never",
                "args": command,
                "env": [
                    // Spark hands the files in this folder on to the driver and the executors.
                    { "name": "SPARK_CONF_DIR", "value": format!("{FILES}/conf") },
                    // It runs for seconds, too briefly for the optimising compiler to pay.
                    { "name": "SPARK_SUBMIT_OPTS", "value": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC" },
                ],
                "volumeMounts": [{ "name": "files", "mountPath": FILES }],
            }],
            "volumes": [{
                "name": "files",
                "configMap": { "name": name, "items": items.map(|(key, path)| json!({ "key": key, "path": path })) },
            }],
        },
    })
}

fn submitter_files(job: &Submission, submitter_uid: &str) -> Value {
    let name = pod_name(job, "submit");
    let owner = json!({ "apiVersion": "v1", "kind": "Pod", "name": name, "uid": submitter_uid });
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": { "name": name, "namespace": namespace(), "ownerReferences": [owner] },
        "data": {
            "log4j2.properties": job.logging,
            "driver.json": pod_template(job, Role::Driver).to_string(),
            "executor.json": pod_template(job, Role::Executor).to_string(),
        },
    })
}

fn pod_template(job: &Submission, role: Role) -> Value {
    let plain = job.env(role).iter().map(|(name, value)| json!({ "name": name, "value": literal(value) }));
    let secret = job.secret_env.iter().map(
        |(name, key)| json!({ "name": name, "valueFrom": { "secretKeyRef": { "name": objects::SECRET, "key": key } } }),
    );
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "spec": { "containers": [{ "name": format!("spark-kubernetes-{role}"), "env": plain.chain(secret).collect::<Value>() }] },
    })
}
