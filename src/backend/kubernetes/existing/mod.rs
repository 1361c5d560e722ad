//! A cluster that others use too: how to reach it, and its registry.

mod lease;
mod tenancy;

use std::path::Path;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::{Node, Secret};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;
use kube::api::ListParams;

pub use self::tenancy::Tenancy;
use super::api::{Connection, has_status};
use super::image::LOCAL_PREFIX;
use super::provider::{ImageStore, Provider, Terms};
use super::{Cluster, docker, objects};
use crate::base::error::{Problem, suggest};
use crate::base::events::Step;
use crate::base::kubeconfig::Access;
use crate::packages::Platform;
use crate::stack::{Component, model};
use crate::state::{Credentials, DataMark};

/// Holds the credentials that all other copies are made from, and the Lease.
pub const HOME: &str = "lakehouse";

pub struct Existing {
    stack: String,
    settings: model::Cluster,
}

impl Existing {
    pub fn new(stack: &str, settings: &model::Cluster) -> Self {
        Self { stack: stack.to_owned(), settings: settings.clone() }
    }

    fn context(&self) -> &str {
        self.settings.context.as_deref().unwrap_or_default()
    }

    /// A claim of a class that does not exist would wait for ever.
    async fn require_storage_class(&self, connection: &Connection) -> Result<()> {
        let classes = connection.all::<StorageClass>().list_metadata(&ListParams::default()).await;
        if has_status(&classes, 403) {
            return Ok(());
        }
        let classes = classes?.items;
        let names: Vec<_> = classes.iter().map(ResourceExt::name_any).collect();
        let default = "storageclass.kubernetes.io/is-default-class";
        match self.settings.storage_class.as_deref() {
            Some(class) if !names.iter().any(|name| name == class) => {
                bail!(Problem::input(format!("the cluster has no storage class `{class}`; {}", suggest(class, names))))
            }
            None if !classes
                .iter()
                .any(|class| class.annotations().get(default).is_some_and(|value| value == "true")) =>
            {
                bail!(
                    Problem::input("the cluster has no default storage class")
                        .hint(format!("set `cluster.storage_class`; {}", suggest("", names)))
                )
            }
            _ => Ok(()),
        }
    }
}

async fn credentials_in(cluster: &Cluster<'_>, namespace: &str) -> Result<Option<Credentials>> {
    let secret = cluster.connection().await?.within::<Secret>(namespace).get_opt(objects::SECRET).await?;
    let Some(secret) = secret else { return Ok(None) };
    let values =
        secret.data.into_iter().flatten().map(|(name, value)| (name, String::from_utf8_lossy(&value.0).into_owned()));
    serde_json::from_value(values.collect()).context("the stack's credentials in the cluster are damaged")
}

async fn stored_credentials(cluster: &Cluster<'_>) -> Result<Option<Credentials>> {
    credentials_in(cluster, &cluster.namespace(HOME)).await
}

#[async_trait(?Send)]
impl Provider for Existing {
    fn terms(&self) -> Terms {
        let access = Access::Context(self.context().to_owned());
        Terms { is_dedicated: false, namespace_prefix: format!("{}-", self.stack), access }
    }

    async fn connect(&self) -> Result<Option<Connection>> {
        if self.settings.context.is_none() || self.settings.registry.is_none() {
            bail!(
                Problem::input("the stack file does not say which cluster and registry to use")
                    .hint("under `cluster:`, give a kubeconfig `context:` and a `registry:` to push images to")
            );
        }
        Connection::connect(self.terms().access.config().await?).map(Some)
    }

    /// That of most nodes.
    async fn platform(&self, cluster: &Cluster<'_>) -> Result<Platform> {
        let nodes = cluster.connection().await?.all::<Node>().list_metadata(&ListParams::default()).await;
        let nodes = nodes.with_context(|| format!("cannot list the nodes of context {}", self.context()))?.items;
        let on_arm =
            nodes.iter().filter(|node| node.labels().get("kubernetes.io/arch").is_some_and(|arch| arch == "arm64"));
        Ok(if on_arm.count() * 2 > nodes.len() { Platform::LinuxAarch64 } else { Platform::Linux64 })
    }

    async fn credentials(&self, cluster: &Cluster<'_>) -> Result<Credentials> {
        stored_credentials(cluster).await?.with_context(|| {
            Problem::failure(format!("the stack is not in context {}", self.context())).hint("run `lakehouse up`")
        })
    }

    async fn provide_storage(&self, cluster: &Cluster<'_>, component: &Component, size: &str) -> Result<()> {
        let namespace = cluster.namespace(&component.namespace);
        let claim = objects::claim(component, &namespace, size, self.settings.storage_class.as_deref());
        cluster.connection().await?.apply([claim]).await.map(drop)
    }

    fn lasting_mark(&self, _service: &str) -> Option<DataMark> {
        None
    }

    /// It was there before the stack.
    async fn wait_for_dns(&self, _connection: &Connection) -> Result<()> {
        Ok(())
    }

    /// A port-forward goes straight to the pod.
    async fn wait_for_route(&self, _component: &Component, _listener: &str) {}

    fn export(&self, _folder: &Path) -> Result<(Vec<String>, String)> {
        Ok((vec!["# the nodes must be able to pull all of images.txt".to_owned()], self.context().to_owned()))
    }
}

#[async_trait(?Send)]
impl ImageStore for Existing {
    fn name_in_cluster(&self, tag: &str) -> String {
        format!("{}/{}", self.settings.registry.as_deref().unwrap_or_default(), tag.trim_start_matches(LOCAL_PREFIX))
    }

    async fn has(&self, tag: &str) -> bool {
        let name = self.name_in_cluster(tag);
        // The engine talks plain HTTP to a registry on loopback unasked, and the client has to be told.
        let is_loopback = ["localhost:", "localhost/", "127.0.0.1:"].iter().any(|host| name.starts_with(host));
        docker::run(&["manifest", "inspect", &format!("--insecure={is_loopback}"), &name]).await.is_ok()
    }

    async fn keeps(&self, tag: &str) -> bool {
        self.has(tag).await
    }

    async fn deliver(&self, tag: &str, _to_every_node: bool, step: &Step) -> Result<Option<&'static str>> {
        if self.has(tag).await {
            return Ok(None);
        }
        step.doing("pushing");
        let name = self.name_in_cluster(tag);
        docker::run(&["tag", tag, &name]).await?;
        docker::run(&["push", "--quiet", &name]).await.with_context(|| {
            Problem::failure(format!("cannot push {name}")).hint("check `cluster.registry`, and `docker login` to it")
        })?;
        // Under one name only, so that removing the tag frees the image.
        docker::run(&["image", "rm", &name]).await?;
        Ok(Some("pushed"))
    }

    /// The nodes pull it for themselves.
    async fn offer(&self, _name: &str, _id: &str, _to_every_node: bool, _step: &Step) -> Result<bool> {
        Ok(false)
    }
}
