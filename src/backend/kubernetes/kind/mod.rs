//! The stack's kind cluster: its nodes, and what they are made from.

mod checks;
mod config;
mod firewall;
mod images;
mod nodes;
mod provider;
mod volumes;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use duct::cmd;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Patch, PatchParams};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

pub use self::config::node_image;
pub use self::nodes::Nodes;
use super::api::{self, Connection};
use super::docker;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::base::kubeconfig::Access;
use crate::base::tool;
use crate::packages::Platform;
use crate::plan::{Action, Change};
use crate::stack::Stack;
use crate::state::{Project, State};

const DNS: (&str, &str) = ("kube-system", "k8s-app=kube-dns");
const RESTART_LIMIT: Duration = Duration::from_secs(180);

pub struct Kind<'a> {
    /// Of the cluster and its data volume. It ends in part of the stack's random id, so that nothing made by
    /// hand or by another stack can have it.
    pub name: String,
    stack: &'a Stack,
    state: State,
    state_folder: PathBuf,
    /// Lasts as long as the cluster.
    folder: PathBuf,
}

/// Written once the cluster is whole, and removed before any of it is deleted.
#[derive(Serialize, Deserialize)]
struct Made {
    platform: Platform,
    nodes: Vec<String>,
    node_image: String,
    port_mappings: Vec<Value>,
    /// When each node started, as of the last time that its pods could be believed.
    boots: Vec<String>,
}

/// When each node started, unless it is not running. Nothing if one is missing.
async fn boots(nodes: &[String]) -> Result<Option<Vec<Option<String>>>> {
    let inspect = ["container", "inspect", "--format", "{{.State.Status}} {{.State.StartedAt}}"];
    match docker::run(&inspect.into_iter().chain(nodes.iter().map(String::as_str)).collect::<Vec<_>>()).await {
        Ok(lines) => Ok(Some(lines.lines().map(|line| line.strip_prefix("running ").map(str::to_owned)).collect())),
        Err(_) => docker::platform().await.map(|_| None),
    }
}

impl<'a> Kind<'a> {
    pub fn new(project: &'a Project, state: &State) -> Self {
        Self {
            name: format!("lakehouse-{}-{:.8}", project.stack.name, state.id),
            stack: &project.stack,
            state: state.clone(),
            folder: project.state_folder().join("kind"),
            state_folder: project.state_folder(),
        }
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    fn made_file(&self) -> PathBuf {
        self.folder.join("made.json")
    }

    fn made(&self) -> Result<Option<Made>> {
        Ok(files::read_json(&self.made_file())?.filter(|_| self.kubeconfig().exists()))
    }

    fn node(&self) -> String {
        format!("{}-control-plane", self.name)
    }

    fn nodes(&self, with_workers: bool) -> Vec<String> {
        let number = |number: u32| if number == 1 { String::new() } else { number.to_string() };
        let workers = (1..=self.state.declared.workers)
            .filter(|_| with_workers)
            .map(|index| format!("{}-worker{}", self.name, number(index)));
        [self.node()].into_iter().chain(workers).collect()
    }

    /// Returns whether there was any.
    async fn on_every_node(&self, arguments: &[&str]) -> Result<bool> {
        let filter = format!("label=io.x-k8s.kind.cluster={}", self.name);
        let nodes = docker::run(&["ps", "--all", "--quiet", "--filter", &filter]).await?;
        if !nodes.is_empty() {
            docker::run(&arguments.iter().copied().chain(nodes.lines()).collect::<Vec<_>>()).await?;
        }
        Ok(!nodes.is_empty())
    }

    /// Whether its API can be believed. After a node restarts, it goes on calling the old pods ready for a while.
    pub async fn is_running(&self) -> Result<bool> {
        let Some(made) = self.made()? else { return Ok(false) };
        Ok(boots(&made.nodes).await?.is_some_and(|boots| boots.into_iter().flatten().eq(made.boots)))
    }

    pub async fn plan(&self) -> Result<Change> {
        let change = |action| Change::new("cluster", action);
        let Some(made) = self.made()? else { return Ok(change(Action::Create)) };
        let Some(now) = boots(&made.nodes).await? else {
            let has_control_plane = boots(&made.nodes[..1]).await?.is_some();
            return Ok(
                change(if has_control_plane { Action::Replace } else { Action::Create }).because("a node was deleted")
            );
        };
        Ok(if made.port_mappings.len() > self.port_mappings().len() {
            change(Action::Replace).because("its ports are open to other users")
        } else if made.port_mappings != self.port_mappings() {
            change(Action::Replace).because("its ports have changed")
        } else if made.nodes != self.nodes(true) {
            change(Action::Replace).because("its workers have changed")
        } else if made.node_image != node_image(self.stack) {
            change(Action::Replace).because("its node image has changed")
        } else if now.contains(&None) {
            change(Action::Update).because("a node is stopped")
        } else if !now.into_iter().flatten().eq(made.boots) {
            // Docker restarts nodes by itself, after its own restart or the machine's.
            change(Action::Update).because("a node has restarted")
        } else {
            change(Action::Unchanged)
        })
    }

    /// Reads the stack's own kubeconfig and no other: never the user's.
    async fn connection(&self) -> Result<Connection> {
        Connection::connect(Access::Kubeconfig(self.kubeconfig()).config().await?)
    }

    pub async fn create(&self, program: &Path, step: &Step) -> Result<()> {
        let image = docker::obtain_foundation(&node_image(self.stack), step).await?;
        let built_for = docker::run(&["image", "inspect", "--format={{.Os}}/{{.Architecture}}", &image.id]).await?;
        let native = docker::platform().await?;
        if built_for != docker::platform_name(native) {
            let problem =
                format!("Docker's copy of {} is for {built_for}, and cannot boot on this machine", image.name);
            bail!(
                Problem::failure(problem)
                    .hint(format!("run `docker rmi {}`, so that the right one is pulled", image.name))
            );
        }
        self.delete().await?;
        let mut direct = self.direct_listeners();
        direct.try_for_each(|(component, listener)| self.state.ports.require_free(component, listener))?;
        let config = self.folder.join("cluster.json");
        let mounts = self.mounts(&image, step).await?;
        files::write_json(&config, &self.config(&image.name, &mounts))?;
        let command = cmd!(program, "create", "cluster", "--config", config, "--kubeconfig", self.kubeconfig());
        let command = command.env("KIND_EXPERIMENTAL_PROVIDER", "docker").env_remove("KIND_CLUSTER_NAME");
        tool::run("kind create cluster", docker::for_native_platform(command)).await?;
        self.raise_firewalls().await?;

        // One replica is enough on one machine, and the usual probe notices it only after ten seconds.
        let container = json!({ "name": "coredns", "readinessProbe": { "periodSeconds": 1, "failureThreshold": 30 } });
        let patch = Patch::Strategic(
            json!({ "spec": { "replicas": 1, "template": { "spec": { "containers": [container] } } } }),
        );
        self.connection().await?.within::<Deployment>(DNS.0).patch("coredns", &PatchParams::default(), &patch).await?;
        self.remember().await
    }

    async fn remember(&self) -> Result<()> {
        let nodes = self.nodes(true);
        let (platform, boots) = tokio::try_join!(docker::platform(), boots(&nodes))?;
        let boots = boots
            .context("a node has been deleted")?
            .into_iter()
            .collect::<Option<_>>()
            .context("a node has stopped")?;
        files::write_json(
            &self.made_file(),
            &Made { platform, nodes, node_image: node_image(self.stack), port_mappings: self.port_mappings(), boots },
        )
    }

    /// Replaces every pod that should run, since new ones cannot lie about being ready.
    pub async fn resume(&self, step: &Step) -> Result<()> {
        // Docker would make an empty folder in place of one that is gone.
        self.require_data_volume(step).await?;
        self.on_every_node(&["start"]).await?;
        self.raise_firewalls().await?;
        let connection = self.connection().await?;
        let replace = async || {
            let mut namespaces = connection
                .all::<k8s_openapi::api::core::v1::Namespace>()
                .list_metadata(&api::labelled(super::objects::STACK_LABEL))
                .await?;
            for namespace in namespaces.iter_mut().filter_map(|namespace| namespace.metadata.name.take()) {
                connection.delete_pods(&namespace, "!spark-role,!lakehouse/run").await?;
            }
            connection.delete_pods(DNS.0, DNS.1).await
        };
        let keep_trying = async {
            while replace().await.is_err() {
                sleep(Duration::from_millis(100)).await;
            }
        };
        timeout(RESTART_LIMIT, keep_trying)
            .await
            .context("the node started, but its Kubernetes API does not answer")?;
        self.remember().await
    }

    /// Returns whether there was a cluster.
    pub async fn stop(&self) -> Result<bool> {
        Ok(self.folder.exists() && self.on_every_node(&["stop"]).await?)
    }

    /// All that `kind delete cluster` does, without needing kind. Returns whether there was a cluster.
    pub async fn delete(&self) -> Result<bool> {
        if !self.folder.exists() {
            return Ok(false);
        }
        files::if_present(fs_err::remove_file(self.made_file()))?;
        let mut existed = false;
        // Docker carries on with a creation or removal that an interrupted command asked for.
        for attempt in (0..100).rev() {
            match self.on_every_node(&["rm", "--force", "--volumes"]).await {
                Ok(false) => break,
                Err(error) if attempt == 0 || docker::platform().await.is_err() => return Err(error),
                Err(_) => sleep(Duration::from_millis(300)).await,
                Ok(true) => existed = true,
            }
        }
        files::remove_dir(&self.folder)?;
        Ok(existed)
    }
}
