//! The two ways to have a cluster, and the names, nodes and images that follow from each.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::api::Connection;
use super::existing::Existing;
use super::helm::{Access, Helm};
use super::image::Image;
use super::kind::Kind;
use super::{Kubernetes, docker};
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::packages::Platform;
use crate::stack::catalog::{Component, SPARK, catalog};
use crate::stack::template::{Paths, Site};

pub enum Host {
    Kind(Kind),
    Existing(Box<Existing>),
}

fn site(namespace: impl Fn(&str) -> String) -> Site {
    let paths = Paths {
        runtime: "/opt/lakehouse".into(),
        config: "/etc/lakehouse".into(),
        secrets: "/run/secrets/lakehouse".into(),
        data: "/var/lib/lakehouse".into(),
        scratch: "/tmp".into(),
    };
    Site::new(paths, "0.0.0.0", |owner, listener| {
        (format!("{}.{}.svc.cluster.local", owner.name, namespace(&owner.namespace)), owner.ports[listener])
    })
}

/// With the names that existing manifests expect.
pub fn usual_site() -> Site {
    site(str::to_owned)
}

impl Kubernetes<'_> {
    pub(super) fn site(&self) -> Site {
        site(|usual| self.namespace(usual))
    }

    pub(super) fn namespace(&self, usual: &str) -> String {
        match self.host {
            Host::Kind(_) => usual.to_owned(),
            Host::Existing(_) => format!("{}-{usual}", self.project.stack.name),
        }
    }

    pub(super) fn job_namespace(&self) -> String {
        self.namespace(&catalog().get(SPARK).namespace)
    }

    /// Nothing while the node is not running.
    pub(super) async fn running_cluster(&self) -> Result<Option<Connection>> {
        let mut known = self.cluster.lock().await;
        if known.is_none() {
            *known = match &self.host {
                Host::Kind(kind) if !kind.is_running().await? => None,
                Host::Kind(kind) => Some(kind.connect().await?),
                Host::Existing(existing) => Some(existing.connect().await?),
            };
        }
        Ok(known.clone())
    }

    pub(super) async fn cluster(&self) -> Result<Connection> {
        let stopped = || Problem::failure("the stack's kind cluster is not running").hint("run `lakehouse up`");
        self.running_cluster().await?.with_context(stopped)
    }

    /// That of the nodes.
    pub(super) async fn platform(&self) -> Result<Platform> {
        let find = async || match &self.host {
            Host::Kind(kind) => kind.platform().await,
            Host::Existing(existing) => existing.platform(&self.cluster().await?).await,
        };
        self.platform.get_or_try_init(find).await.copied()
    }

    /// Selects the nodes that can run the stack's images.
    pub(super) async fn any_nodes(&self) -> Result<Value> {
        Ok(json!({ "kubernetes.io/arch": docker::platform_name(self.platform().await?).trim_start_matches("linux/") }))
    }

    /// Selects the nodes for services. On kind that is the one with the volume and the ports.
    pub(super) async fn main_nodes(&self) -> Result<Value> {
        match self.host {
            Host::Kind(_) => Ok(json!({ "node-role.kubernetes.io/control-plane": "" })),
            Host::Existing(_) => self.any_nodes().await,
        }
    }

    pub(super) async fn tool(&self, name: &str, step: &Step) -> Result<PathBuf> {
        Ok(self.tools(step).await?.join("bin").join(name))
    }

    pub(super) async fn tools(&self, step: &Step) -> Result<PathBuf> {
        self.project.packages.install_tool("kubernetes-tools", step).await
    }

    pub(super) async fn helm(&self, step: &Step) -> Result<Helm> {
        let access = match &self.host {
            Host::Kind(kind) => Access::Kubeconfig(kind.kubeconfig()),
            Host::Existing(existing) => Access::Context(existing.context().to_owned()),
        };
        Ok(Helm { program: self.tool("helm", step).await?, access })
    }

    pub(super) async fn image(&self, component: &Component, step: &Step) -> Result<Image> {
        Image::new(component, self.platform().await?, self.project, step).await
    }

    pub(super) async fn build_user_image(&self, name: &str, step: &Step) -> Result<String> {
        let spark = self.image(catalog().get(SPARK), step).await?;
        spark.build(&self.project.packages, step).await?;
        spark.build_on_top(name, &self.project.stack, step).await
    }

    /// Of an image that lakehouse built.
    pub(super) fn name_in_cluster(&self, tag: &str) -> String {
        match &self.host {
            Host::Kind(_) => tag.to_owned(),
            Host::Existing(existing) => existing.name_in_registry(tag),
        }
    }

    /// Returns what was done, if anything.
    pub(super) async fn deliver_image(
        &self,
        tag: &str,
        to_every_node: bool,
        step: &Step,
    ) -> Result<Option<&'static str>> {
        Ok(match &self.host {
            Host::Kind(kind) => kind.load(tag, to_every_node, step).await?.then_some("loaded"),
            Host::Existing(existing) => existing.push(tag, step).await?.then_some("pushed"),
        })
    }

    pub(super) async fn is_delivered(&self, tag: &str) -> bool {
        match &self.host {
            Host::Kind(kind) => kind.was_loaded(tag),
            Host::Existing(existing) => existing.registry_has(tag).await,
        }
    }
}
