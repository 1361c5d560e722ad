//! The Docker volumes that outlive the cluster: one with the data, and each node's store of images.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::Kind;
use crate::error::Problem;
use crate::events::Step;
use crate::files;
use crate::stack::catalog::Component;
use crate::state::DataMark;
use crate::target::kubernetes::docker::{self, Present};
use crate::target::kubernetes::image;

const DATA_MOUNT: &str = "/var/lakehouse";
const STORE_MOUNT: &str = "/var/lib/containerd";

async fn labelled(label: &str) -> Result<Vec<String>> {
    Ok(docker::run(&["volume", "ls", "--quiet", "--filter", &format!("label={label}")])
        .await?
        .lines()
        .map(str::to_owned)
        .collect())
}

/// kind mounts only paths, never volumes by name.
async fn mount(volume: &str, place: &str) -> Result<Value> {
    let path = docker::run(&["volume", "inspect", "--format", "{{.Mountpoint}}", volume]).await?;
    Ok(json!({ "hostPath": path, "containerPath": place }))
}

impl Kind {
    fn label(&self) -> String {
        format!("lakehouse.stack={}", self.stack_id)
    }

    /// Those of each node.
    pub(super) async fn mounts(&self, node_image: &Present, step: &Step) -> Result<Vec<Vec<Value>>> {
        self.require_data_volume(step).await?;
        let stores: Vec<_> =
            self.nodes(true).iter().map(|node| format!("{node}-images-{:.12}", node_image.id)).collect();
        let present = labelled(&self.label()).await?;
        for outdated in present
            .iter()
            .filter(|volume| volume.contains("-images-") && **volume != self.name && !stores.contains(volume))
        {
            docker::run(&["volume", "rm", outdated]).await?;
        }
        let mut mounts = Vec::new();
        for store in &stores {
            let filled = DataMark::new(&self.state_folder, store);
            if !(filled.is_set() && present.contains(store)) {
                filled.clear()?;
                self.fill(store, node_image).await?;
                filled.set()?;
            }
            mounts.push(vec![mount(store, STORE_MOUNT).await?]);
        }
        mounts[0].push(mount(&self.name, DATA_MOUNT).await?);
        Ok(mounts)
    }

    /// Docker copies what an image has at a path into an empty volume mounted there.
    async fn fill(&self, store: &str, node_image: &Present) -> Result<()> {
        // Labelled as a node, so that deleting the cluster also removes one that was interrupted.
        let (as_node, mount) =
            (format!("--label=io.x-k8s.kind.cluster={}", self.name), format!("--volume={store}:{STORE_MOUNT}"));
        fs_err::create_dir_all(&self.folder)?;
        docker::run(&["volume", "rm", "--force", store]).await?;
        docker::run(&["volume", "create", "--label", &self.label(), store]).await?;
        let container = docker::run(&["create", "--network=none", &as_node, &mount, &node_image.name]).await?;
        docker::run(&["rm", "--volumes", &container]).await.map(drop)
    }

    async fn require_data_volume(&self, step: &Step) -> Result<()> {
        let made = DataMark::new(&self.state_folder, "kind-data");
        if !made.is_set() {
            let origin = format!(
                "lakehouse.origin={}",
                files::fingerprint(&(&self.owner, self.name.rsplit_once('-').map(|(stack, _)| stack)))
            );
            for orphan in labelled(&origin).await?.iter().filter(|volume| **volume != self.name) {
                step.reporter.note(&format!("The Docker volume {orphan} has the tables of an earlier stack here, whose state and credentials are lost. It is left as it is"));
            }
            docker::run(&["volume", "create", "--label", &self.label(), "--label", &origin, &self.name]).await?;
        } else if !self.has_volume().await? {
            let hint = format!(
                "switch back to the Docker engine that has it, or start empty with `docker volume create {}`",
                self.name
            );
            bail!(
                Problem::failure(format!("the Docker volume {} held the stack's tables, and is gone", self.name))
                    .hint(hint)
            );
        }
        made.set()
    }

    pub async fn has_volume(&self) -> Result<bool> {
        Ok(docker::run(&["volume", "ls", "--quiet"]).await?.lines().any(|name| name == self.name))
    }

    pub async fn delete_volumes(&self) -> Result<()> {
        for volume in labelled(&self.label()).await?.iter().chain([&self.name]) {
            docker::run(&["volume", "rm", "--force", volume]).await?;
        }
        Ok(())
    }

    /// Makes the component's folder in the volume, and returns its path on the node.
    pub async fn data_folder(&self, component: &Component) -> Result<String> {
        let (path, user) = (format!("{DATA_MOUNT}/{}", component.name), image::USER_ID);
        docker::run(&["exec", &self.node(), "install", "-d", "-m", "700", "-o", user, "-g", user, &path]).await?;
        Ok(path)
    }
}
