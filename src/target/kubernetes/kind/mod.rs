//! The stack's kind cluster, and the Docker volume that outlives it.

mod images;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use duct::cmd;
use k8s_openapi::api::core::v1::Node;
use kube::Config;
use kube::api::{Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::api::{self, Cluster};
use super::{docker, image, pods};
use crate::error::Problem;
use crate::events::Step;
use crate::stack::catalog::{Component, catalog};
use crate::state::State;
use crate::state::ports::Ports;
use crate::{files, tool};

const DNS: (&str, &str) = ("kube-system", "k8s-app=kube-dns");
const RESTART_LIMIT: Duration = Duration::from_secs(180);
const DATA_MOUNT: &str = "/var/lakehouse";

#[derive(PartialEq)]
pub enum NodeState {
    /// Or left half made.
    Missing,
    Stopped,
    Running,
}

pub struct Kind {
    /// Of the cluster and the volume. It ends in part of the stack's random id, so that nothing made by
    /// hand or by another stack can have it.
    pub name: String,
    stack_id: String,
    ports: Ports,
    workers: u32,
    folder: PathBuf,
}

pub fn node_image() -> String {
    docker::image_named_by("LAKEHOUSE_NODE_IMAGE", &catalog().node_image)
}

/// Within Kubernetes' range for node ports, and the same in every release.
pub fn node_port(well_known: u16) -> u16 {
    30000 + well_known % 2000
}

pub async fn wait_for_dns(cluster: &Cluster) -> Result<()> {
    let is_serving = |all: &[std::sync::Arc<_>]| all.iter().any(|pod| pods::is_staying(pod) && pods::is_ready(pod));
    api::wait_for("cluster DNS", cluster.watch_pods(DNS.0, DNS.1), is_serving).await
}

/// After a node restarts, the API goes on calling the old pods ready for a while; new ones cannot lie.
pub async fn replace_pods(cluster: &Cluster, namespaces: impl Iterator<Item = &str>) -> Result<()> {
    let replace = async {
        for (namespace, selector) in namespaces.map(|namespace| (namespace, "!spark-role,!lakehouse/run")).chain([DNS])
        {
            while cluster.delete_pods(namespace, selector).await.is_err() {
                sleep(Duration::from_millis(250)).await;
            }
        }
    };
    timeout(RESTART_LIMIT, replace).await.context("the node started, but its Kubernetes API does not answer")
}

impl Kind {
    pub fn new(stack: &str, state: &State, folder: PathBuf) -> Self {
        Self {
            name: format!("lakehouse-{stack}-{:.8}", state.id),
            stack_id: state.id.clone(),
            ports: state.ports.clone(),
            workers: state.declared.workers,
            folder,
        }
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    fn config_file(&self) -> PathBuf {
        self.folder.join("cluster.json")
    }

    fn node(&self) -> String {
        format!("{}-control-plane", self.name)
    }

    /// The name and state of each node.
    async fn containers(&self) -> Result<Vec<(String, String)>> {
        let filter = format!("label=io.x-k8s.kind.cluster={}", self.name);
        let listing = docker::run(&["ps", "--all", "--filter", &filter, "--format", "{{.Names}} {{.State}}"]).await?;
        Ok(listing
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(name, state)| (name.to_owned(), state.to_owned()))
            .collect())
    }

    async fn on_every_node(&self, arguments: &[&str]) -> Result<bool> {
        let containers = self.containers().await?;
        let names: Vec<_> = containers.iter().map(|(name, _)| name.as_str()).collect();
        if !names.is_empty() {
            docker::run(&[arguments, &names].concat()).await?;
        }
        Ok(!names.is_empty())
    }

    pub async fn state(&self) -> Result<NodeState> {
        // Writing the kubeconfig is the last thing that kind does.
        if !self.kubeconfig().exists() {
            return Ok(NodeState::Missing);
        }
        let containers = self.containers().await?;
        Ok(if !containers.iter().any(|(name, _)| *name == self.node()) {
            NodeState::Missing
        } else if containers.iter().all(|(_, state)| state == "running") {
            NodeState::Running
        } else {
            NodeState::Stopped
        })
    }

    /// Reads the stack's own kubeconfig and no other: never the user's.
    pub async fn connect(&self) -> Result<Cluster> {
        let kubeconfig = Kubeconfig::read_from(self.kubeconfig())?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        Cluster::connect(config)
    }

    fn port_mappings(&self) -> Value {
        let mappings = catalog().components().flat_map(|component| {
            component.ports.iter().map(|(listener, port)| {
                let host_port = self.ports.get(&component.name, listener);
                json!({ "listenAddress": "127.0.0.1", "hostPort": host_port, "containerPort": node_port(*port) })
            })
        });
        mappings.collect()
    }

    pub fn require_same_shape(&self) -> Result<()> {
        let config = files::read_json::<Value>(&self.config_file())?.unwrap_or_default();
        let changed = if config["nodes"][0]["extraPortMappings"] != self.port_mappings() {
            "ports"
        } else if config["nodes"].as_array().map(Vec::len) != Some(1 + self.workers as usize) {
            "workers"
        } else {
            return Ok(());
        };
        bail!(
            Problem::failure(format!("the stack's {changed} have changed, and those of a kind cluster are fixed"))
                .hint("run `lakehouse down`, which keeps the data, then `lakehouse up`")
        )
    }

    pub async fn create(&self, program: &Path, step: &Step) -> Result<()> {
        let node_image = docker::obtain_foundation(&node_image(), step).await?;
        self.delete().await?;
        catalog().components().try_for_each(|component| self.ports.require_free(component))?;
        self.require_volume().await?;
        // kind mounts only paths, never volumes by name.
        let volume = docker::run(&["volume", "inspect", "--format", "{{.Mountpoint}}", &self.name]).await?;
        let control_plane = json!({
            "role": "control-plane",
            "image": node_image,
            "extraMounts": [{ "hostPath": volume, "containerPath": DATA_MOUNT }],
            "extraPortMappings": self.port_mappings(),
        });
        let workers = (0..self.workers).map(|_| json!({ "role": "worker", "image": node_image }));
        let config = json!({
            "kind": "Cluster",
            "apiVersion": "kind.x-k8s.io/v1alpha4",
            "name": self.name,
            "networking": { "apiServerAddress": "127.0.0.1" },
            "nodes": std::iter::once(control_plane).chain(workers).collect::<Value>(),
        });
        files::write_json(&self.config_file(), &config)?;
        let command =
            cmd!(program, "create", "cluster", "--config", self.config_file(), "--kubeconfig", self.kubeconfig());
        let command = command.env("KIND_EXPERIMENTAL_PROVIDER", "docker").env_remove("KIND_CLUSTER_NAME");
        tool::run("kind create cluster", docker::for_native_platform(command)).await?;
        if self.workers > 0 {
            // It has the volume and the ports, so the services run there; kind opens it only when it is alone.
            let untaint = Patch::Merge(json!({ "spec": { "taints": null } }));
            self.connect().await?.all::<Node>().patch(&self.node(), &PatchParams::default(), &untaint).await?;
        }
        self.remember_boot().await
    }

    /// Made only once, so that a lost volume is never quietly replaced by an empty one.
    async fn require_volume(&self) -> Result<()> {
        let made = self.folder.with_file_name("kind-volume");
        if !made.exists() {
            let label = format!("lakehouse.stack={}", self.stack_id);
            docker::run(&["volume", "create", "--label", &label, &self.name]).await?;
            files::write_atomically(&made, &self.name, files::PRIVATE)?;
        } else if !self.has_volume().await? {
            bail!(
                Problem::failure(format!("the Docker volume {} held the stack's tables, and is gone", self.name)).hint(
                    format!(
                        "switch back to the Docker engine that has it, or start empty with `docker volume create {}`",
                        self.name
                    )
                )
            );
        }
        Ok(())
    }

    pub async fn has_volume(&self) -> Result<bool> {
        Ok(docker::run(&["volume", "ls", "--quiet"]).await?.lines().any(|name| name == self.name))
    }

    async fn boot_time(&self) -> Result<String> {
        docker::run(&["inspect", "--format", "{{.State.StartedAt}}", &self.node()]).await
    }

    /// Docker also restarts the node by itself, after its own restart or the machine's.
    pub async fn has_rebooted(&self) -> Result<bool> {
        Ok(files::read_json(&self.folder.join("boot.json"))? != Some(self.boot_time().await?))
    }

    pub async fn remember_boot(&self) -> Result<()> {
        files::write_json(&self.folder.join("boot.json"), &self.boot_time().await?)
    }

    pub async fn resume(&self) -> Result<()> {
        self.on_every_node(&["start"]).await.map(drop)
    }

    /// All that `kind delete cluster` does, without needing kind. Returns whether there was a cluster.
    pub async fn delete(&self) -> Result<bool> {
        if !self.folder.exists() {
            return Ok(false);
        }
        let exists = self.on_every_node(&["rm", "--force", "--volumes"]).await?;
        files::remove_dir(&self.folder)?;
        Ok(exists)
    }

    pub async fn delete_volume(&self) -> Result<()> {
        docker::run(&["volume", "rm", "--force", &self.name]).await.map(drop)
    }

    /// Makes the component's folder in the volume, and returns its path on the node.
    pub async fn data_folder(&self, component: &Component) -> Result<String> {
        let (path, user) = (format!("{DATA_MOUNT}/{}", component.name), image::USER_ID);
        docker::run(&["exec", &self.node(), "install", "-d", "-m", "700", "-o", user, "-g", user, &path]).await?;
        Ok(path)
    }

    /// Asked on the node, because Docker's proxy on the host accepts connections that lead nowhere.
    pub async fn routes(&self, well_known_port: u16) -> bool {
        let connect = format!(": </dev/tcp/$HOSTNAME/{}", node_port(well_known_port));
        docker::run(&["exec", &self.node(), "timeout", "1", "bash", "-c", &connect]).await.is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_listeners_share_a_node_port() {
        let ports: Vec<_> = catalog().components().flat_map(|component| component.ports.values()).collect();
        let node_ports: std::collections::BTreeSet<_> = ports.iter().map(|port| node_port(**port)).collect();
        assert_eq!(node_ports.len(), ports.len());
    }
}
