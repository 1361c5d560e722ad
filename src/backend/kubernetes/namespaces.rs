//! The stack's namespaces: which it may change, and what each must hold.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use serde_json::Value;

use super::api::labelled;
use super::objects::{self, STACK_LABEL};
use super::{Cluster, drift, existing};
use crate::base::error::Problem;
use crate::plan::{Action, Change};

pub fn own_selector(cluster: &Cluster) -> String {
    format!("{STACK_LABEL}={}", cluster.project.stack.name)
}

pub async fn own(cluster: &Cluster<'_>) -> Result<Vec<String>> {
    let all = cluster.connection().await?.all::<Namespace>().list_metadata(&labelled(&own_selector(cluster))).await?;
    Ok(all.iter().map(ResourceExt::name_any).collect())
}

/// For an object of any kind that has these labels.
pub fn may_change(cluster: &Cluster, labels: &BTreeMap<String, String>) -> bool {
    cluster.terms.is_dedicated || labels.get(STACK_LABEL) == Some(&cluster.project.stack.name)
}

/// Nothing if it does not exist.
async fn may_change_named(cluster: &Cluster<'_>, name: &str) -> Result<Option<bool>> {
    let found = cluster.connection().await?.all::<Namespace>().get_metadata_opt(name).await?;
    Ok(found.map(|namespace| may_change(cluster, namespace.labels())))
}

pub async fn is_own(cluster: &Cluster<'_>, name: &str) -> Result<bool> {
    Ok(may_change_named(cluster, name).await? == Some(true))
}

pub async fn require_own_or_absent(cluster: &Cluster<'_>, name: &str) -> Result<()> {
    if may_change_named(cluster, name).await? == Some(false) {
        bail!(
            Problem::input(format!("the namespace {name} exists, and this stack did not make it"))
                .hint("change `name:` in the stack file, which begins the name of each of its namespaces")
        );
    }
    Ok(())
}

/// The namespace itself comes first.
pub fn objects_of(cluster: &Cluster, name: &str) -> Vec<Value> {
    let stack = &cluster.project.stack.name;
    let mut all = vec![objects::namespace(name, stack)];
    if !cluster.terms.is_dedicated {
        // Spark and some services have no login.
        let guarded = [("lakehouse-services", "lakehouse/worker"), ("lakehouse-jobs", "spark-role")];
        all.extend(guarded.map(|(policy, label)| objects::network_policy(policy, name, label, stack)));
    }
    all
}

/// Makes a namespace, with its copy of the credentials.
pub async fn open(cluster: &Cluster<'_>, name: &str) -> Result<()> {
    require_own_or_absent(cluster, name).await?;
    let secret = objects::secret(name, &cluster.credentials().await?);
    cluster.connection().await?.apply(objects_of(cluster, name).into_iter().chain([secret])).await.map(drop)
}

pub async fn open_for_jobs(cluster: &Cluster<'_>) -> Result<()> {
    open(cluster, &cluster.job_namespace()).await?;
    cluster.connection().await?.apply(objects::job_account(&cluster.job_namespace())).await.map(drop)
}

/// Those that lack a credential or a policy, which no Helm release would bring back.
async fn damaged(cluster: &Cluster<'_>) -> Result<Vec<String>> {
    let Some(connection) = cluster.connection_if_running().await? else { return Ok(Vec::new()) };
    let Ok(credentials) = cluster.credentials().await else { return Ok(Vec::new()) };
    let names = own(cluster).await?.into_iter().filter(|name| *name != cluster.namespace(existing::HOME));
    let checks = names.map(async |name| {
        for object in objects_of(cluster, &name).into_iter().skip(1).chain([objects::secret(&name, &credentials)]) {
            let live = connection.find(&object, &name).await?;
            let mut keys = object["stringData"].as_object().into_iter().flat_map(|data| data.keys());
            let lacks_a_key = live.as_ref().is_some_and(|live| keys.any(|key| live["data"][key].is_null()));
            if lacks_a_key || drift::describe(&object, live.as_ref(), false).is_some() {
                return anyhow::Ok(Some(name));
            }
        }
        Ok(None)
    });
    Ok(futures::future::try_join_all(checks).await?.into_iter().flatten().collect())
}

/// What `repair` would do.
pub async fn repairs(cluster: &Cluster<'_>) -> Result<Vec<Change>> {
    let change = |name| {
        Change::new(format!("namespace {name}"), Action::Update)
            .because("its credentials or a policy are missing or changed")
    };
    Ok(damaged(cluster).await?.into_iter().map(change).collect())
}

pub async fn repair(cluster: &Cluster<'_>) -> Result<()> {
    for name in damaged(cluster).await? {
        open(cluster, &name).await?;
    }
    Ok(())
}
