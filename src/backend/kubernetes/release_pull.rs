//! Gathers what a release needs on this machine: its chart, its values and its images.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::helm::Installation;
use super::{Cluster, chart, docker, objects};
use crate::backend::Health;
use crate::base::embedded::MINIMAL_STACK_FILE;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::plan::Description;
use crate::stack::release::Release;
use crate::stack::template::{self, Destination};
use crate::stack::{Capability, Stack};

/// A release with all that it needs on this machine.
pub struct Pulled {
    pub name: String,
    pub namespace: String,
    pub chart: PathBuf,
    pub values: Vec<String>,
    pub revision: String,
    /// The id that Docker has for each image.
    pub images: BTreeMap<String, String>,
}

impl Pulled {
    pub fn installation(&self) -> Installation<'_> {
        Installation { name: &self.name, namespace: &self.namespace, chart: &self.chart, values: &self.values }
    }
}

fn unreachable(stack: &Stack, release: &Release, what: String) -> Problem {
    let mirror = "name a mirror or a folder in LAKEHOUSE_CHART_MIRROR and LAKEHOUSE_IMAGE_MIRROR";
    let problem = Problem::failure(format!("{what} cannot be reached"));
    let [operator, ingress] =
        [Capability::Operator, Capability::Ingress].map(|offer| &stack.usual_provider(offer).name);
    match stack.find_component(&release.name) {
        Some(_) => problem.hint(format!(
            "{mirror}; or take {operator} and {ingress} out of the stack file, as {MINIMAL_STACK_FILE} does, which needs no charts"
        )),
        None => problem.hint(format!("check its name and version, or {mirror}")),
    }
}

pub fn provides(cluster: &Cluster, release: &Release, capability: Capability) -> bool {
    cluster.project.stack.provider(capability).is_some_and(|provider| provider.name == release.name)
}

pub fn reason_to_skip(cluster: &Cluster, release: &Release) -> Option<Health> {
    let is_unsafe = provides(cluster, release, Capability::Ingress) && !cluster.terms.is_dedicated;
    is_unsafe.then_some(Health::Skipped("it would open the services to all who can reach the cluster"))
}

/// Nothing if there is nothing to install.
pub async fn with_images(cluster: &Cluster<'_>, release: &Release, step: &Step) -> Result<Option<Pulled>> {
    let Some(mut pulled) = chart_and_values(cluster, release, step).await? else { return Ok(None) };
    // The nodes of a shared cluster have their own registries and logins.
    if cluster.terms.is_dedicated {
        let helm = cluster.helm(step).await?;

        let images = chart::images(&pulled.installation(), &pulled.revision, &helm, cluster.project).await;
        for image in images.with_context(|| Problem::input(format!("cannot render the chart of {}", release.name)))? {
            let found = docker::obtain(&image, step).await;
            pulled.images.insert(
                image,
                found
                    .with_context(|| {
                        unreachable(&cluster.project.stack, release, format!("an image of {}", release.name))
                    })?
                    .id,
            );
        }
        pulled.revision = files::fingerprint(&(&pulled.revision, &pulled.images));
    }
    Ok(Some(pulled))
}

pub async fn chart_and_values(cluster: &Cluster<'_>, release: &Release, step: &Step) -> Result<Option<Pulled>> {
    let Some(source) = release.chart.as_ref().filter(|_| reason_to_skip(cluster, release).is_none()) else {
        return Ok(None);
    };
    let chart = chart::fetch(source, &cluster.helm(step).await?, cluster.project, step).await;
    let chart = chart.with_context(|| unreachable(&cluster.project.stack, release, format!("the chart {source}")))?;
    let name = release.name.clone();
    let namespace = cluster.namespace(&release.namespace);
    let values = values(cluster, release, cluster.main_nodes().await?)?;
    let revision = files::fingerprint(&(chart::digest(&chart)?, &name, &namespace, &values));
    Ok(Some(Pulled { name, namespace, chart, values, revision, images: BTreeMap::new() }))
}

pub fn values(cluster: &Cluster<'_>, release: &Release, node_selector: serde_json::Value) -> Result<Vec<String>> {
    let stack = &cluster.project.stack;
    let ingress = stack.usual_provider(Capability::Ingress);
    let destination = Destination {
        stack: &stack.name,
        namespace: cluster.namespace(&release.namespace),
        job_namespace: cluster.job_namespace(),
        secret: objects::SECRET,
        ingress_node_port: cluster.state.routing.node_port(ingress, ingress.bound_listener()),
        node_selector,
    };
    template::release_values(stack, release, &cluster.site(), &destination)
}

pub fn describe(release: &Release, pulled: &Pulled) -> Result<Description> {
    let mut settings = serde_json::json!({});
    for layer in &pulled.values {
        let read = chart::objects(layer)
            .with_context(|| Problem::input(format!("the values of {} are not YAML", release.name)))?;
        read.iter().filter(|values| values.is_object()).for_each(|values| json_patch::merge(&mut settings, values));
    }
    Ok(Description { revision: pulled.revision.clone(), settings })
}
