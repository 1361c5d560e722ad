//! All that differs between a kind cluster and an existing one, once there is a cluster.

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;

use super::Cluster;
use super::api::Connection;
use crate::base::events::Step;
use crate::base::kubeconfig::Access;
use crate::packages::Platform;
use crate::stack::Component;
use crate::state::{Credentials, DataMark};

#[derive(Clone)]
pub struct Terms {
    /// Nobody else uses the cluster, so the stack may change all of it, and publish ports on this machine.
    pub is_dedicated: bool,
    /// Begins the name of each of the stack's namespaces.
    pub namespace_prefix: String,
    pub access: Access,
}

#[async_trait(?Send)]
pub trait Provider: ImageStore {
    fn terms(&self) -> Terms;

    /// Nothing while the cluster is not running.
    async fn connect(&self) -> Result<Option<Connection>>;

    /// That of the nodes.
    async fn platform(&self, cluster: &Cluster<'_>) -> Result<Platform>;

    async fn credentials(&self, cluster: &Cluster<'_>) -> Result<Credentials>;

    /// Makes a service's claim, and whatever stands behind it.
    async fn provide_storage(&self, cluster: &Cluster<'_>, component: &Component, size: &str) -> Result<()>;

    /// The service's data mark on this machine, if the data outlives the cluster.
    fn lasting_mark(&self, service: &str) -> Option<DataMark>;

    /// Returns once a new pod can find a service by its name.
    async fn wait_for_dns(&self, connection: &Connection) -> Result<()>;

    /// Returns once other pods, and this machine, can reach a listener of a service that is ready.
    async fn wait_for_route(&self, component: &Component, listener: &str);

    /// Writes what it takes to get the cluster ready by hand. Returns the commands, and the cluster's context.
    fn export(&self, folder: &Path) -> Result<(Vec<String>, String)>;
}

/// Where the nodes get images from. A `tag` is of an image that lakehouse builds, and changes with the image.
#[async_trait(?Send)]
pub trait ImageStore {
    fn name_in_cluster(&self, tag: &str) -> String;

    async fn has(&self, tag: &str) -> bool;

    /// Whether it has the image for good, so that Docker need not.
    async fn keeps(&self, tag: &str) -> bool;

    /// Returns what was done, if anything.
    async fn deliver(&self, tag: &str, to_every_node: bool, step: &Step) -> Result<Option<&'static str>>;

    /// For someone else's image, which Docker has under `id`. Returns whether a node took it in.
    async fn offer(&self, name: &str, id: &str, to_every_node: bool, step: &Step) -> Result<bool>;
}
