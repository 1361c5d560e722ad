//! Services as Helm releases in a kind cluster, and Spark as pods.

mod api;
mod docker;
mod fit;
mod helm;
mod image;
mod job;
mod kind;
mod objects;
mod pods;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use self::api::Cluster;
use self::image::Image;
use self::kind::{Kind, NodeState};
use super::{Health, Launch, LineSink, Observation, Observations, Target};
use crate::error::Problem;
use crate::events::Step;
use crate::job::submission::Submission;
use crate::packages::Platform;
use crate::project::Project;
use crate::stack::catalog::{Component, SPARK, catalog};
use crate::stack::template::{self, Paths, Site};
use crate::state::{Credentials, State};
use crate::{embedded, files};

const TOOLS: &str = "kubernetes-tools";

pub struct Kubernetes<'a> {
    project: &'a Project,
    kind: Kind,
    platform: OnceCell<Platform>,
    cluster: OnceCell<Cluster>,
}

fn container_paths() -> Paths {
    Paths {
        runtime: "/opt/lakehouse".into(),
        config: "/etc/lakehouse".into(),
        secrets: "/run/secrets/lakehouse".into(),
        data: "/var/lib/lakehouse".into(),
        scratch: "/tmp".into(),
    }
}

impl<'a> Kubernetes<'a> {
    pub fn new(project: &'a Project, state: &State) -> Self {
        let kind = Kind::new(&project.stack.name, state, project.state_folder().join("kind"));
        Self { project, kind, platform: OnceCell::new(), cluster: OnceCell::new() }
    }

    async fn tool(&self, name: &str, step: &Step) -> Result<PathBuf> {
        Ok(self.project.packages.install_tool(TOOLS, step).await?.join("bin").join(name))
    }

    async fn image(&self, component: &Component, step: &Step) -> Result<Image> {
        let platform = *self.platform.get_or_try_init(docker::platform).await?;
        Image::new(component, platform, &self.project.packages, step).await
    }

    /// Nothing while the node is not running.
    async fn running_cluster(&self) -> Result<Option<&Cluster>> {
        if !self.cluster.initialized() && self.kind.state().await? != NodeState::Running {
            return Ok(None);
        }
        Ok(Some(self.cluster.get_or_try_init(|| Cluster::connect(self.kind.kubeconfig())).await?))
    }

    async fn cluster(&self) -> Result<&Cluster> {
        match self.running_cluster().await? {
            Some(cluster) => Ok(cluster),
            None => bail!(Problem::failure("the stack's kind cluster is not running").hint("run `lakehouse up`")),
        }
    }

    /// Gives each service its own stop signal and time to flush, which deleting the node would not.
    async fn stop_services(&self, cluster: &Cluster) -> Result<()> {
        cluster.delete_pods(&catalog().get(SPARK).namespace, job::RUN_LABEL).await?;
        for component in catalog().services().rev() {
            let step = self.project.reporter.step(&component.name);
            if cluster.delete_workload(component).await? {
                step.done("stopped");
            }
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Target for Kubernetes<'_> {
    async fn preflight(&self) -> Result<()> {
        self.platform.get_or_try_init(docker::platform).await.map(drop)
    }

    async fn pull_tools(&self, step: &Step) -> Result<()> {
        self.project.packages.install_tool(TOOLS, step).await?;
        docker::pull_if_missing(&kind::node_image(), step).await?;
        step.done("ready");
        Ok(())
    }

    async fn pull_runtime(&self, component: &Component, step: &Step) -> Result<String> {
        let image = self.image(component, step).await?;
        if !docker::has_image(&image.tag).await? {
            image.build(&self.project.packages, step).await?;
            step.done("built");
        }
        Ok(image.tag)
    }

    async fn provision(&self, step: &Step) -> Result<()> {
        let node = self.kind.state().await?;
        if node == NodeState::Missing {
            step.doing("creating");
            self.kind.create(&self.tool("kind", step).await?).await?;
            step.done("created");
            return Ok(());
        }
        self.kind.require_same_ports()?;
        if node == NodeState::Running && !self.kind.has_rebooted().await? {
            step.done("unchanged");
            return Ok(());
        }
        step.doing("starting");
        self.kind.resume().await?;
        self.cluster().await?.recover_from_restart().await?;
        self.kind.remember_boot().await?;
        step.done("started");
        Ok(())
    }

    async fn deliver(&self, component: &Component, step: &Step) -> Result<()> {
        let tag = self.image(component, step).await?.tag;
        if !self.kind.has_image(&tag).await? {
            step.doing("loading");
            self.kind.load_image(&tag).await?;
            step.done("loaded");
        }
        Ok(())
    }

    async fn locate(&self, component: &Component, step: &Step) -> Result<(Site, String)> {
        let site =
            Site::new(container_paths(), "0.0.0.0", |owner, listener| (owner.cluster_host(), owner.ports[listener]));
        let tag = self.image(component, step).await?.tag;
        Ok((site, files::fingerprint(&(tag, embedded::digest(&embedded::SERVICE_CHART)))))
    }

    async fn start(&self, launch: &Launch<'_>, step: &Step) -> Result<()> {
        let (cluster, component) = (self.cluster().await?, launch.component);
        let mut owned = objects::namespace(&component.namespace, launch.credentials);
        if component.volume {
            owned.extend(objects::volume(component, &self.kind.data_folder(component).await?));
        }
        cluster.apply(owned).await?;
        cluster.wait_for_dns().await?;
        // Otherwise Kubernetes would retry after its back-off, and the old failure would be reported again.
        if matches!(self.observe(component).await?.health, Health::Failed(_)) {
            cluster.delete_pods(&component.namespace, &pods::selector(component)).await?;
        }
        cluster.forget_interrupted_release(component).await?;

        let memory_mib = template::memory_mib(component, self.project.stack.require(&component.name)?.1);
        let values = helm::values(launch, &self.image(component, step).await?.tag, &container_paths(), memory_mib);
        helm::install(&self.tool("helm", step).await?, &self.kind.kubeconfig(), component, &values).await
    }

    async fn watch(&self, component: &Component) -> Result<Observations> {
        let Some(cluster) = self.running_cluster().await? else {
            return Ok(stream::iter([Ok(Observation::STOPPED)]).boxed_local());
        };
        let snapshots = cluster.watch_pods(&component.namespace, &pods::selector(component));
        Ok(snapshots.map_ok(|all| pods::current(&all).map_or(Observation::STOPPED, pods::observe)).boxed_local())
    }

    async fn wait_for_routes(&self, component: &Component) -> Result<()> {
        // kube-proxy follows a second or more behind the pod, and reports its progress nowhere.
        if let Some(port) = component.ports.values().next() {
            while !self.kind.routes(*port).await {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(())
    }

    async fn logs(&self, component: &Component, follow: bool, sink: LineSink<'_>) -> Result<()> {
        let cluster = self.cluster().await?;
        let all = cluster.watch_pods(&component.namespace, &pods::selector(component)).try_next().await?;
        match pods::current(&all.unwrap_or_default()) {
            Some(pod) => cluster.read_logs(pod, follow, sink).await,
            None => Ok(()),
        }
    }

    async fn run_job(
        &self,
        job: &Submission,
        credentials: &Credentials,
        step: &Step,
        sink: LineSink<'_>,
    ) -> Result<()> {
        let image = self.image(catalog().get(SPARK), step).await?.tag;
        job::run(self.cluster().await?, job, &image, credentials, step, sink).await
    }

    async fn clear_job(&self, job: &Submission) -> Result<()> {
        job::clear(self.cluster().await?, job).await
    }

    async fn take_down(&self) -> Result<()> {
        if let Some(cluster) = self.running_cluster().await?
            && let Err(error) = self.stop_services(cluster).await
        {
            // A broken cluster must still be removable, and the services recover as from a power cut.
            self.project.reporter.note(&format!("Could not stop the services one by one: {error:#}"));
        }
        let step = self.project.reporter.step("cluster");
        if self.kind.delete().await? {
            step.done("deleted");
        }
        Ok(())
    }

    async fn data_location(&self) -> Result<String> {
        let absence = if self.kind.has_volume().await? { "" } else { " (which this Docker engine does not have)" };
        Ok(format!("the Docker volume {}{absence}", self.kind.name))
    }

    async fn delete_data(&self) -> Result<()> {
        self.kind.delete_volume().await
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        vec![("KUBECONFIG", self.kind.kubeconfig().display().to_string())]
    }
}
