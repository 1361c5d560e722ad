//! A ConfigMap that says a service has had data. Its pod reads it, as Kubernetes may restart that unasked.
//!
//! A kind cluster does not last, so there the ConfigMap is a copy of a mark on this machine.

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::DeleteParams;
use serde_json::json;

use super::Cluster;
use super::api::if_found;
use crate::stack::Component;
use crate::state::DataMark;

/// `charts/service` names it and its key too.
fn name(component: &Component) -> String {
    format!("{}-has-data", component.name)
}

async fn marks(cluster: &Cluster<'_>, component: &Component) -> Result<Api<ConfigMap>> {
    Ok(cluster.connection().await?.within(&cluster.namespace(&component.namespace)))
}

pub async fn set(cluster: &Cluster<'_>, component: &Component) -> Result<()> {
    let name = name(component);
    let namespace = cluster.namespace(&component.namespace);
    let hint = match cluster.provider.lasting_mark(&component.name) {
        Some(mark) => mark.set().map(|()| mark.hint())?,
        None => DataMark::hint_for(format!("the ConfigMap {name} in {namespace}")),
    };
    let metadata = json!({ "name": name, "namespace": namespace });
    let mark = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { "hint": hint } });
    cluster.connection().await?.apply([mark]).await.map(drop)
}

/// Returns its hint.
pub async fn find(cluster: &Cluster<'_>, component: &Component) -> Result<Option<String>> {
    if let Some(mark) = cluster.provider.lasting_mark(&component.name) {
        return Ok(mark.hint_if_set());
    }
    let mark = marks(cluster, component).await?.get_opt(&name(component)).await?;
    Ok(mark.and_then(|mark| mark.data?.remove("hint")))
}

pub async fn copy_to_cluster(cluster: &Cluster<'_>, component: &Component) -> Result<()> {
    let Some(mark) = cluster.provider.lasting_mark(&component.name) else { return Ok(()) };
    if mark.is_set() {
        return set(cluster, component).await;
    }
    if_found(marks(cluster, component).await?.delete(&name(component), &DeleteParams::default()).await).map(drop)
}
