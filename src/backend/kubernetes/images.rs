//! Builds the stack's images, and gets them to the nodes.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::image::{self, Image};
use super::{Cluster, docker, kind};
use crate::backend::{Images, Runtimes};
use crate::base::embedded::{self, SERVICE_CHART};
use crate::base::events::Step;
use crate::base::files;
use crate::packages::Platform;
use crate::stack::template::Site;
use crate::stack::{Capability, Component};

pub struct ClusterImages<'a> {
    pub cluster: Rc<Cluster<'a>>,
}

/// The last build of one of the stack file's `images`.
#[derive(Serialize, Deserialize)]
struct Build {
    inputs: String,
    tag: String,
}

pub async fn of_runtime(cluster: &Cluster<'_>, component: &Component, step: &Step) -> Result<Image> {
    Image::new(component, cluster.platform().await?, cluster.project, step).await
}

/// As a pod names the component's image.
pub async fn name_in_cluster(cluster: &Cluster<'_>, component: &Component, step: &Step) -> Result<String> {
    Ok(cluster.provider.name_in_cluster(&of_runtime(cluster, component, step).await?.tag))
}

async fn of_spark(cluster: &Cluster<'_>, step: &Step) -> Result<Image> {
    of_runtime(cluster, cluster.project.stack.require(Capability::Spark)?, step).await
}

fn build_record(cluster: &Cluster, name: &str) -> PathBuf {
    cluster.project.state_folder().join("images").join(name).with_added_extension("json")
}

/// Builds one of the stack file's `images`, and returns its tag.
pub async fn build_users(cluster: &Cluster<'_>, name: &str, step: &Step) -> Result<String> {
    let project = cluster.project;
    let spark = of_spark(cluster, step).await?;
    spark.build(project, step).await?;
    let inputs = spark.inputs_on_top(name, &project.stack);
    let tag = spark.build_on_top(name, &project.stack, step).await?;
    // `pull` may have no stack to record it in.
    if project.own_state()?.is_some() {
        files::write_json(&build_record(cluster, name), &Build { inputs, tag: tag.clone() })?;
    }
    Ok(tag)
}

#[async_trait(?Send)]
impl Runtimes for ClusterImages<'_> {
    async fn platform(&self) -> Result<Platform> {
        self.cluster.platform().await
    }

    async fn pull_tools(&self, step: &Step) -> Result<Option<String>> {
        let stack = &self.cluster.project.stack;
        let folder = self.cluster.tools(step).await?;
        if self.cluster.terms.is_dedicated {
            docker::obtain_foundation(&kind::node_image(stack), step).await?;
            // Now rather than at the first build, so that no cluster is made if it cannot be had.
            docker::obtain_foundation(&image::base_image(stack), step).await?;
        }
        step.done("ready");
        Ok(Some(folder.display().to_string()))
    }

    async fn pull(&self, component: &Component, step: &Step) -> Result<String> {
        let Cluster { project, provider, .. } = &*self.cluster;
        let image = of_runtime(&self.cluster, component, step).await?;
        if !provider.keeps(&image.tag).await && image.build(project, step).await? {
            step.done("built");
        }
        Ok(provider.name_in_cluster(&image.tag))
    }

    async fn is_in_place(&self, component: &Component, step: &Step) -> Result<bool> {
        Ok(self.is_delivered(&self.runtime_tag(component, step).await?).await)
    }

    async fn locate(&self, component: &Component, step: &Step) -> Result<(Site, String)> {
        let image = name_in_cluster(&self.cluster, component, step).await?;
        // The chart takes these from the definition, whether or not the template uses them.
        let ports = Vec::from_iter(component.listeners.iter().map(|(name, listener)| (name, listener.port)));
        let pod = (ports, component.memory_mib, component.has_volume());
        Ok((self.cluster.site_of(component), files::fingerprint(&(image, embedded::digest(&SERVICE_CHART), pod))))
    }
}

#[async_trait(?Send)]
impl Images for ClusterImages<'_> {
    async fn runtime_tag(&self, component: &Component, step: &Step) -> Result<String> {
        Ok(of_runtime(&self.cluster, component, step).await?.tag)
    }

    async fn deliver_runtime(&self, component: &Component, step: &Step) -> Result<()> {
        // Only a service's template says whether it has workers, and the user's may.
        let runs_anywhere = !(component.is_service() && component.is_built_in) || component.settings.workers > 0;
        let tag = self.runtime_tag(component, step).await?;
        self.cluster.provider.deliver(&tag, runs_anywhere, step).await?.inspect(|outcome| step.done(outcome));
        Ok(())
    }

    async fn build(&self, name: &str, step: &Step) -> Result<String> {
        build_users(&self.cluster, name, step).await
    }

    async fn last_build(&self, name: &str, step: &Step) -> Result<Option<String>> {
        let inputs = of_spark(&self.cluster, step).await?.inputs_on_top(name, &self.cluster.project.stack);
        let last = files::read_json::<Build>(&build_record(&self.cluster, name))?;
        Ok(last.filter(|last| last.inputs == inputs).map(|last| last.tag))
    }

    async fn is_delivered(&self, tag: &str) -> bool {
        self.cluster.provider.has(tag).await
    }

    async fn deliver(&self, tag: &str, step: &Step) -> Result<Option<&'static str>> {
        self.cluster.provider.deliver(tag, true, step).await
    }
}
