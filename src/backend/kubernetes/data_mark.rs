//! A ConfigMap that says a service has had data. Its pod reads it, as Kubernetes may restart that unasked.
//!
//! A kind cluster does not last, so there the ConfigMap is a copy of a mark on this machine.

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::DeleteParams;
use serde_json::json;

use super::api::if_found;
use super::{Host, Kubernetes};
use crate::stack::catalog::Component;
use crate::state::DataMark;

/// `charts/service` names it and its key too.
fn name(component: &Component) -> String {
    format!("{}-has-data", component.name)
}

impl Kubernetes<'_> {
    async fn marks(&self, component: &Component) -> Result<Api<ConfigMap>> {
        Ok(self.cluster().await?.within(&self.namespace(&component.namespace)))
    }

    pub(super) async fn set_data_mark(&self, component: &Component) -> Result<()> {
        let name = name(component);
        let namespace = self.namespace(&component.namespace);
        let hint = match &self.host {
            Host::Kind(kind) => {
                kind.data_mark(component).set()?;
                kind.data_mark(component).hint()
            }
            Host::Existing(_) => DataMark::hint_for(format!("the ConfigMap {name} in {namespace}")),
        };
        let metadata = json!({ "name": name, "namespace": namespace });
        let mark = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { "hint": hint } });
        self.cluster().await?.apply([mark]).await.map(drop)
    }

    pub(super) async fn find_data_mark(&self, component: &Component) -> Result<Option<String>> {
        Ok(match &self.host {
            Host::Kind(kind) => kind.data_mark(component).hint_if_set(),
            Host::Existing(_) => {
                let mark = self.marks(component).await?.get_opt(&name(component)).await?;
                mark.and_then(|mark| mark.data?.remove("hint"))
            }
        })
    }

    pub(super) async fn copy_data_mark(&self, component: &Component, mark: &DataMark) -> Result<()> {
        if mark.is_set() {
            return self.set_data_mark(component).await;
        }
        if_found(self.marks(component).await?.delete(&name(component), &DeleteParams::default()).await).map(drop)
    }
}
