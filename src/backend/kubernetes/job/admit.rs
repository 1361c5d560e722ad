//! Refuses the jobs that this cluster would accept and then never run.

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::ServiceAccount;
use serde_json::{Value, json};

use crate::application::file::Supporting;
use crate::application::submission::{Named, Role, SERVICE_ACCOUNT, Submission};
use crate::backend::kubernetes::{Cluster, namespaces, objects, operator};
use crate::base::error::Problem;

/// Those that the jobs' own file does not define.
pub fn unlisted_accounts<'a>(jobs: &'a [Submission], objects: &'a [Supporting]) -> impl Iterator<Item = &'a Named> {
    let named = jobs.iter().flat_map(|job| Role::BOTH.map(|role| &job.part(role).account)).flatten();
    named.filter(|account| {
        !objects.iter().any(|object| object.kind == "ServiceAccount" && object.metadata.name == account.name)
    })
}

pub fn no_account(cluster: &Cluster<'_>, Named { name, place }: &Named) -> String {
    format!(
        "{place}: no service account `{name}` in {}; leave it out to get the stack's, {SERVICE_ACCOUNT}",
        cluster.job_namespace()
    )
}

pub fn misplaced(cluster: &Cluster<'_>, jobs: &[Submission], objects: &[Supporting]) -> Vec<String> {
    let ours = cluster.job_namespace();
    let usual = cluster.usual_job_namespace();
    let of_jobs = jobs.iter().filter_map(|job| job.namespace.as_ref()).map(|Named { name, place }| (name, place));
    let of_objects = objects.iter().filter_map(|object| Some((object.metadata.namespace.as_ref()?, &object.place)));
    let watcher = if cluster.has_operator() { "the operator watches" } else { "the stack's jobs run in" };
    let elsewhere = of_objects.chain(of_jobs).filter(|(name, _)| *name != usual && **name != ours);
    let faults =
        elsewhere.map(|(name, place)| format!("{place}: {watcher} {ours}, and this is in {name}; remove `namespace`"));
    faults.collect()
}

pub async fn admit(cluster: &Cluster<'_>, jobs: &[Submission], objects: &[Supporting]) -> Result<()> {
    let connection = cluster.connection().await?;
    let namespace = cluster.job_namespace();
    if !cluster.has_operator() && jobs.iter().any(|job| job.schedule.is_some()) {
        bail!(
            Problem::input("a schedule needs the Spark operator")
                .hint("add `spark-operator: {}` under `components:`, or leave out --schedule to run the job once")
        );
    }
    namespaces::open_for_jobs(cluster).await?;
    let mut faults = misplaced(cluster, jobs, objects);
    for account in unlisted_accounts(jobs, objects) {
        if connection.within::<ServiceAccount>(&namespace).get_metadata_opt(&account.name).await?.is_none() {
            faults.push(no_account(cluster, account));
        }
    }
    let is_reserved = |object: &&Supporting| object.kind == "Secret" && object.metadata.name == objects::SECRET;
    faults.extend(
        objects
            .iter()
            .filter(is_reserved)
            .map(|object| format!("{}: this Secret is the stack's; rename it", object.place)),
    );
    if !faults.is_empty() {
        bail!(Problem::input(faults.join("\n")));
    }
    if cluster.has_operator() {
        operator::require_watched(cluster).await?;
    }
    connection
        .apply(objects.iter().map(|object| placed(object, cluster.usual_job_namespace(), &namespace)))
        .await
        .map(drop)
}

fn placed(object: &Supporting, usual_namespace: &str, namespace: &str) -> Value {
    let mut placed = Value::from(object.body.clone());
    placed["kind"] = object.kind.as_str().into();
    placed["metadata"] = json!(object.metadata);
    placed["metadata"]["namespace"] = namespace.into();
    let subjects = placed.get_mut("subjects").and_then(Value::as_array_mut).into_iter().flatten();
    for subject in subjects.filter(|subject| subject["namespace"] == usual_namespace) {
        subject["namespace"] = namespace.into();
    }
    placed
}
