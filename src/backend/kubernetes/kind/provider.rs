//! What a kind cluster gives the services and jobs in it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::{DNS, Kind, node_image};
use crate::backend::kubernetes::api::{self, Connection};
use crate::backend::kubernetes::export::write_yaml;
use crate::backend::kubernetes::provider::{ImageStore, Provider, Terms};
use crate::backend::kubernetes::{Cluster, docker, objects, pods};
use crate::base::events::Step;
use crate::base::files;
use crate::base::kubeconfig::Access;
use crate::packages::Platform;
use crate::stack::Component;
use crate::state::{Credentials, DataMark};

#[async_trait(?Send)]
impl Provider for Kind<'_> {
    fn terms(&self) -> Terms {
        Terms { is_dedicated: true, namespace_prefix: String::new(), access: Access::Kubeconfig(self.kubeconfig()) }
    }

    async fn connect(&self) -> Result<Option<Connection>> {
        if self.is_running().await? { self.connection().await.map(Some) } else { Ok(None) }
    }

    async fn platform(&self, _cluster: &Cluster<'_>) -> Result<Platform> {
        match self.made()? {
            Some(made) => Ok(made.platform),
            None => docker::platform().await,
        }
    }

    async fn credentials(&self, _cluster: &Cluster<'_>) -> Result<Credentials> {
        Credentials::read(&self.state_folder)
    }

    async fn provide_storage(&self, cluster: &Cluster<'_>, component: &Component, _size: &str) -> Result<()> {
        let objects = objects::folder_volume(component, &self.data_folder(component).await?);
        cluster.connection().await?.apply(objects).await.map(drop)
    }

    fn lasting_mark(&self, service: &str) -> Option<DataMark> {
        Some(self.data_mark(service))
    }

    async fn wait_for_dns(&self, connection: &Connection) -> Result<()> {
        let is_serving = |all: &[Arc<_>]| all.iter().any(|pod| pods::is_staying(pod) && pods::is_ready(pod));
        api::wait_for("cluster DNS", connection.watch_pods(DNS.0, DNS.1), is_serving).await
    }

    /// kube-proxy follows a second or more behind the pod, and reports its progress nowhere.
    async fn wait_for_route(&self, component: &Component, listener: &str) {
        let address = self.state.routing.address(component).expect("`up` has allocated it");
        let connect = format!(": </dev/tcp/{address}/{}", component.listeners[listener].port);
        while docker::run(&["exec", &self.node(), "timeout", "1", "bash", "-c", &connect]).await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    fn export(&self, folder: &Path) -> Result<(Vec<String>, String)> {
        let name = &self.stack.name;
        let mut config = self.config(&node_image(self.stack), &[]);
        config["name"] = name.as_str().into();
        write_yaml(&folder.join("kind.yaml"), &config, files::PUBLIC)?;
        let create = "kind create cluster --config kind.yaml".to_owned();
        Ok((vec![create, format!("xargs kind load docker-image --name {name} <images.txt")], format!("kind-{name}")))
    }
}

#[async_trait(?Send)]
impl ImageStore for Kind<'_> {
    fn name_in_cluster(&self, tag: &str) -> String {
        tag.to_owned()
    }

    async fn has(&self, tag: &str) -> bool {
        self.was_loaded(tag)
    }

    /// A new node loads it from Docker again.
    async fn keeps(&self, _tag: &str) -> bool {
        false
    }

    async fn deliver(&self, tag: &str, to_every_node: bool, step: &Step) -> Result<Option<&'static str>> {
        Ok(self.load(tag, to_every_node, step).await?.then_some("loaded"))
    }

    async fn offer(&self, name: &str, id: &str, to_every_node: bool, step: &Step) -> Result<bool> {
        self.load_under_its_name(name, id, to_every_node, step).await
    }
}
