//! The stack's cluster, whichever provider it has: the connection, and the names that the stack has there.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};

use super::api::Connection;
use super::docker;
use super::helm::Helm;
use super::provider::{Provider, Terms};
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::packages::Platform;
use crate::stack::template::{Address, Paths, Site};
use crate::stack::{Capability, Component, Stack};
use crate::state::ports::Ports;
use crate::state::{Credentials, Project, State};

/// Where a pod has its service's volume.
pub const VOLUME_MOUNT: &str = "/var/lib/lakehouse";

pub struct Cluster<'a> {
    pub project: &'a Project,
    pub state: State,
    pub provider: Rc<dyn Provider + 'a>,
    pub terms: Terms,
    platform: OnceCell<Platform>,
    connection: Mutex<Option<Connection>>,
}

fn site(stack: &Stack, namespace_prefix: &str, ports: &Ports) -> Site {
    let paths = Paths {
        runtime: "/opt/lakehouse".into(),
        config: "/etc/lakehouse".into(),
        secrets: "/run/secrets/lakehouse".into(),
        data: VOLUME_MOUNT.into(),
        scratch: "/tmp".into(),
    };
    Site::new(stack, paths, "0.0.0.0", |owner, listener| {
        let host = format!("{}.{namespace_prefix}{}.svc.cluster.local", owner.name, owner.namespace);
        Address {
            loopback_port: ports.get(&owner.name, listener),
            ..Address::at(&host, owner.listeners[listener].port)
        }
    })
}

/// With the names that existing manifests expect.
pub fn usual_site(stack: &Stack) -> Site {
    site(stack, "", &Ports::default())
}

impl<'a> Cluster<'a> {
    pub fn new(project: &'a Project, state: &State, provider: Rc<dyn Provider + 'a>) -> Self {
        let terms = provider.terms();
        Self { project, state: state.clone(), provider, terms, platform: OnceCell::new(), connection: Mutex::default() }
    }

    pub fn site(&self) -> Site {
        site(&self.project.stack, &self.terms.namespace_prefix, &self.state.ports)
    }

    /// A volume is never missing, so a service that names nothing that it `holds` gets a folder that can be.
    pub fn site_of(&self, component: &Component) -> Site {
        let mut site = self.site();
        if component.holds.is_none() {
            site.paths.data.push("data");
        }
        site
    }

    pub fn namespace(&self, usual: &str) -> String {
        format!("{}{usual}", self.terms.namespace_prefix)
    }

    /// As existing manifests name it.
    pub fn usual_job_namespace(&self) -> &str {
        &self.project.stack.usual_provider(Capability::Spark).namespace
    }

    pub fn job_namespace(&self) -> String {
        self.namespace(self.usual_job_namespace())
    }

    pub fn has_operator(&self) -> bool {
        self.project.stack.has(Capability::Operator)
    }

    pub async fn connection_if_running(&self) -> Result<Option<Connection>> {
        let mut known = self.connection.lock().await;
        if known.is_none() {
            *known = self.provider.connect().await?;
        }
        Ok(known.clone())
    }

    pub async fn connection(&self) -> Result<Connection> {
        let stopped = || Problem::failure("the stack's kind cluster is not running").hint("run `lakehouse up`");
        self.connection_if_running().await?.with_context(stopped)
    }

    /// For when the cluster is made anew.
    pub async fn disconnect(&self) {
        self.connection.lock().await.take();
    }

    pub async fn credentials(&self) -> Result<Credentials> {
        self.provider.credentials(self).await
    }

    /// That of the nodes.
    pub async fn platform(&self) -> Result<Platform> {
        self.platform.get_or_try_init(|| self.provider.platform(self)).await.copied()
    }

    /// Selects the nodes that can run the stack's images.
    pub async fn any_nodes(&self) -> Result<Value> {
        Ok(json!({ "kubernetes.io/arch": docker::platform_name(self.platform().await?).trim_start_matches("linux/") }))
    }

    /// Selects the nodes for services. A dedicated cluster has its volume and its ports on the control plane.
    pub async fn main_nodes(&self) -> Result<Value> {
        match self.terms.is_dedicated {
            true => Ok(json!({ "node-role.kubernetes.io/control-plane": "" })),
            false => self.any_nodes().await,
        }
    }

    /// The folder of kind and Helm.
    pub async fn tools(&self, step: &Step) -> Result<PathBuf> {
        self.project.packages.install_tool("kubernetes-tools", step).await
    }

    pub async fn helm(&self, step: &Step) -> Result<Helm> {
        Ok(Helm { program: self.tools(step).await?.join("bin/helm"), access: self.terms.access.clone() })
    }
}
