//! The Docker volumes that outlive the cluster: one with the data, and each node's store of images.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::Kind;
use crate::backend::kubernetes::docker::{self, Present};
use crate::backend::kubernetes::image;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::base::quantity::kubernetes_units;
use crate::stack::Component;
use crate::state::DataMark;

const DATA_MOUNT: &str = "/var/lakehouse";
const STORE_MOUNT: &str = "/var/lib/containerd";

async fn labelled(label: &str) -> Result<Vec<String>> {
    Ok(docker::run(&["volume", "ls", "--quiet", "--filter", &format!("label={label}")])
        .await?
        .lines()
        .map(str::to_owned)
        .collect())
}

async fn mount_point(volume: &str) -> Result<String> {
    docker::run(&["volume", "inspect", "--format", "{{.Mountpoint}}", volume]).await
}

/// kind mounts only paths, never volumes by name.
async fn mount(volume: &str, place: &str) -> Result<Value> {
    Ok(json!({ "hostPath": mount_point(volume).await?, "containerPath": place }))
}

impl Kind<'_> {
    fn label(&self) -> String {
        format!("lakehouse.stack={}", self.state.id)
    }

    /// Those of each node.
    pub(super) async fn mounts(&self, node_image: &Present, step: &Step) -> Result<Vec<Vec<Value>>> {
        self.require_data_volume(step).await?;
        let stores: Vec<_> =
            self.nodes(true).iter().map(|node| format!("{node}-images-{:.12}", node_image.id)).collect();
        let present = labelled(&self.label()).await?;
        self.release().await?;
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
        self.hold(stores.iter().chain([&self.name]), node_image).await?;
        Ok(mounts)
    }

    /// Docker takes a volume that is mounted by its path to be unused, and would let `volume prune` delete it.
    /// This container never runs.
    async fn hold(&self, volumes: impl Iterator<Item = &String>, node_image: &Present) -> Result<()> {
        let options: Vec<_> = volumes
            .map(|volume| format!("--volume={volume}:/held/{volume}"))
            .chain([format!("--name={}-volumes", self.name)])
            .collect();
        let options = options.iter().map(String::as_str);
        // An image's own volume would be filled with a copy of all that it has there.
        docker::run(
            &["create", "--network=none", "--tmpfs=/var"]
                .into_iter()
                .chain(options)
                .chain([&*node_image.name])
                .collect::<Vec<_>>(),
        )
        .await
        .map(drop)
    }

    async fn release(&self) -> Result<()> {
        docker::run(&["rm", "--force", "--volumes", &format!("{}-volumes", self.name)]).await.map(drop)
    }

    /// Docker copies what an image has at a path into an empty volume mounted there.
    async fn fill(&self, store: &str, node_image: &Present) -> Result<()> {
        // Labelled as a node, so that deleting the cluster also removes one that was interrupted.
        let as_node = format!("--label=io.x-k8s.kind.cluster={}", self.name);
        let by_name = format!("--volume={store}:{STORE_MOUNT}");
        fs_err::create_dir_all(&self.folder)?;
        docker::run(&["volume", "rm", "--force", store]).await?;
        docker::run(&["volume", "create", "--label", &self.label(), store]).await?;
        let container = docker::run(&["create", "--network=none", &as_node, &by_name, &node_image.name]).await?;
        docker::run(&["rm", "--volumes", &container]).await?;
        let by_path = format!("--volume={}:/store:ro", mount_point(store).await?);
        let look = [
            "run",
            "--rm",
            "--network=none",
            "--tmpfs=/var",
            "--entrypoint=ls",
            &as_node,
            &by_path,
            &node_image.name,
            "/store",
        ];
        if docker::run(&look).await?.is_empty() {
            let problem = "this Docker does not give containers its volumes by their paths, as kind needs, so data would not be kept";
            bail!(
                Problem::failure(problem)
                    .hint("under WSL, use a Docker engine installed within it; or add `--target local`")
            );
        }
        Ok(())
    }

    pub(super) async fn require_data_volume(&self, step: &Step) -> Result<()> {
        let made = DataMark::new(&self.state_folder, "kind-data");
        if !made.is_set() {
            let origin = format!(
                "lakehouse.origin={}",
                files::fingerprint(&(&self.state.owner, self.name.rsplit_once('-').map(|(stack, _)| stack)))
            );
            for orphan in labelled(&origin).await?.iter().filter(|volume| **volume != self.name) {
                step.reporter.note(&format!("The Docker volume {orphan} has the tables of an earlier stack here, whose state and credentials are lost. It is left as it is"));
            }
            docker::run(&["volume", "create", "--label", &self.label(), "--label", &origin, &self.name]).await?;
            self.state.services.iter().try_for_each(|service| self.data_mark(&service.name).clear())?;
        } else if !self.has_volume().await? {
            let hint = format!("switch back to the Docker engine that has it; or {}", made.hint());
            bail!(
                Problem::failure(format!("the Docker volume {} held the stack's tables, and is gone", self.name))
                    .hint(hint)
            );
        }
        made.set()
    }

    pub fn data_mark(&self, service: &str) -> DataMark {
        DataMark::new(&self.state_folder, &format!("kind-{service}"))
    }

    pub async fn has_volume(&self) -> Result<bool> {
        Ok(docker::run(&["volume", "ls", "--quiet"]).await?.lines().any(|name| name == self.name))
    }

    /// Docker gives sizes only rounded, as in `1.25GB`.
    pub async fn size_of_volumes(&self) -> Result<u64> {
        let own = labelled(&self.label()).await?;
        let format = "{{range .Volumes}}{{println .Name .Size}}{{end}}";
        let lines = docker::run(&["system", "df", "--verbose", "--format", format]).await?;
        let sizes =
            lines.lines().filter_map(|line| line.split_once(' ')).filter(|(name, _)| own.iter().any(|own| own == name));
        Ok(sizes.filter_map(|(_, size)| kubernetes_units(size.strip_suffix('B')?)).sum::<f64>() as u64)
    }

    pub async fn delete_volumes(&self) -> Result<()> {
        self.release().await?;
        for volume in labelled(&self.label()).await?.iter().chain([&self.name]) {
            docker::run(&["volume", "rm", "--force", volume]).await?;
        }
        Ok(())
    }

    /// Makes the component's folder in the volume, and returns its path on the node.
    pub async fn data_folder(&self, component: &Component) -> Result<String> {
        let path = format!("{DATA_MOUNT}/{}", component.name);
        let user = image::USER_ID;
        docker::run(&["exec", &self.node(), "install", "-d", "-m", "700", "-o", user, "-g", user, &path]).await?;
        Ok(path)
    }
}
