//! The stack's one-node kind cluster, and the Docker volume that outlives it.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use duct::cmd;
use serde_json::{Value, json};

use super::{docker, image};
use crate::error::Problem;
use crate::stack::catalog::{Component, catalog};
use crate::state::State;
use crate::state::ports::Ports;
use crate::{files, tool};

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
    folder: PathBuf,
}

pub fn node_image() -> String {
    docker::image_named_by("LAKEHOUSE_NODE_IMAGE", &catalog().node_image)
}

/// Within Kubernetes' range for node ports, and the same in every release.
pub fn node_port(well_known: u16) -> u16 {
    30000 + well_known % 2000
}

impl Kind {
    pub fn new(stack: &str, state: &State, folder: PathBuf) -> Self {
        Self {
            name: format!("lakehouse-{stack}-{:.8}", state.id),
            stack_id: state.id.clone(),
            ports: state.ports.clone(),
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

    async fn container_state(&self) -> Result<String> {
        let filter = format!("label=io.x-k8s.kind.cluster={}", self.name);
        docker::run(&["ps", "--all", "--filter", &filter, "--format", "{{.State}}"]).await
    }

    pub async fn state(&self) -> Result<NodeState> {
        // Writing the kubeconfig is the last thing that kind does.
        if !self.kubeconfig().exists() {
            return Ok(NodeState::Missing);
        }
        Ok(match self.container_state().await?.as_str() {
            "" => NodeState::Missing,
            "running" => NodeState::Running,
            _ => NodeState::Stopped,
        })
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

    pub fn require_same_ports(&self) -> Result<()> {
        let config = files::read_json::<Value>(&self.config_file())?.unwrap_or_default();
        if config["nodes"][0]["extraPortMappings"] != self.port_mappings() {
            bail!(
                Problem::failure("the stack's ports have changed, and those of a kind cluster are fixed")
                    .hint("run `lakehouse down`, which keeps the data, then `lakehouse up`")
            );
        }
        Ok(())
    }

    pub async fn create(&self, program: &Path) -> Result<()> {
        self.delete().await?;
        catalog().components().try_for_each(|component| self.ports.require_free(component))?;
        self.require_volume().await?;
        // kind mounts only paths, never volumes by name.
        let volume = docker::run(&["volume", "inspect", "--format", "{{.Mountpoint}}", &self.name]).await?;
        let config = json!({
            "kind": "Cluster",
            "apiVersion": "kind.x-k8s.io/v1alpha4",
            "name": self.name,
            "networking": { "apiServerAddress": "127.0.0.1" },
            "nodes": [{
                "role": "control-plane",
                "image": node_image(),
                "extraMounts": [{ "hostPath": volume, "containerPath": DATA_MOUNT }],
                "extraPortMappings": self.port_mappings(),
            }],
        });
        files::write_json(&self.config_file(), &config)?;
        let command =
            cmd!(program, "create", "cluster", "--config", self.config_file(), "--kubeconfig", self.kubeconfig());
        let command = command.env("KIND_EXPERIMENTAL_PROVIDER", "docker").env_remove("KIND_CLUSTER_NAME");
        tool::run("kind create cluster", docker::for_native_platform(command)).await?;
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
        docker::run(&["start", &self.node()]).await.map(drop)
    }

    /// All that `kind delete cluster` does, without needing kind. Returns whether there was a cluster.
    pub async fn delete(&self) -> Result<bool> {
        if !self.folder.exists() {
            return Ok(false);
        }
        let exists = !self.container_state().await?.is_empty();
        if exists {
            docker::run(&["rm", "--force", "--volumes", &self.node()]).await?;
        }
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

    /// A half-loaded image does not count.
    pub async fn has_image(&self, tag: &str) -> Result<bool> {
        let filter = format!("name=={tag:?}");
        let complete =
            docker::run(&["exec", &self.node(), "ctr", "-n", "k8s.io", "images", "check", "--quiet", &filter]).await?;
        Ok(complete.lines().any(|line| line == tag))
    }

    /// What `kind load` does, less its copy of the whole image on disk.
    pub async fn load_image(&self, tag: &str) -> Result<()> {
        let import =
            cmd!("docker", "exec", "--interactive", self.node(), "ctr", "-n", "k8s.io", "images", "import", "-");
        tool::run("docker save | ctr images import", cmd!("docker", "save", tag).pipe(import)).await.map(drop)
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
