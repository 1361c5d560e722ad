//! Gathers what a release needs on this machine: its chart, its values and its images.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::helm::Installation;
use super::{Host, Kubernetes, chart, docker, kind, objects};
use crate::base::embedded::MINIMAL_STACK_FILE;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::plan::Description;
use crate::stack::catalog::{INGRESS, OPERATOR, catalog};
use crate::stack::release::{Chart, Release};
use crate::stack::template::{self, Placement};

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

fn unreachable(release: &Release, what: String) -> Problem {
    let mirror = "name a mirror or a folder in LAKEHOUSE_CHART_MIRROR and LAKEHOUSE_IMAGE_MIRROR";
    let problem = Problem::failure(format!("{what} cannot be reached"));
    match catalog().find(&release.name) {
        Some(_) => problem.hint(format!(
            "{mirror}; or take {OPERATOR} and {INGRESS} out of the stack file, as {MINIMAL_STACK_FILE} does, which needs no charts"
        )),
        None => problem.hint(format!("check its name and version, or {mirror}")),
    }
}

impl Kubernetes<'_> {
    /// Nothing if there is nothing to install.
    pub(super) async fn pulled(&self, release: &Release, step: &Step) -> Result<Option<Rc<Pulled>>> {
        if let Some(pulled) = self.pulled.borrow().get(&release.name) {
            return Ok(Some(pulled.clone()));
        }
        let Some(source) = release.chart.as_ref().filter(|_| self.skips(release).is_none()) else { return Ok(None) };
        let mut pulled = self.prepare(release, source, step).await?;
        // The nodes of an existing cluster have their own registries and logins.
        if let Host::Kind(_) = self.host {
            let helm = self.helm(step).await?;
            let cache = &self.project.packages.cache;
            let images = chart::images(&pulled.installation(), &pulled.revision, &helm, cache).await;
            for image in
                images.with_context(|| Problem::input(format!("cannot render the chart of {}", release.name)))?
            {
                let found = docker::obtain(&image, step).await;
                pulled.images.insert(
                    image,
                    found.with_context(|| unreachable(release, format!("an image of {}", release.name)))?.id,
                );
            }
            pulled.revision = files::fingerprint(&(&pulled.revision, &pulled.images));
        }
        let pulled = Rc::new(pulled);
        self.pulled.borrow_mut().insert(release.name.clone(), pulled.clone());
        Ok(Some(pulled))
    }

    pub(super) async fn prepare(&self, release: &Release, source: &Chart, step: &Step) -> Result<Pulled> {
        let chart = chart::fetch(source, &self.helm(step).await?, self.project, step).await;
        let chart = chart.with_context(|| unreachable(release, format!("the chart {source}")))?;
        let name = release.name.clone();
        let namespace = self.namespace(&release.namespace);
        let values = self.values(release, self.main_nodes().await?)?;
        let revision = files::fingerprint(&(chart::digest(&chart)?, &name, &namespace, &values));
        Ok(Pulled { name, namespace, chart, values, revision, images: BTreeMap::new() })
    }

    pub(super) fn values(&self, release: &Release, node_selector: serde_json::Value) -> Result<Vec<String>> {
        let placement = Placement {
            stack: &self.project.stack.name,
            namespace: self.namespace(&release.namespace),
            job_namespace: self.job_namespace(),
            secret: objects::SECRET,
            ingress_node_port: kind::node_port(catalog().get(INGRESS).ports["http"]),
            node_selector,
        };
        template::release_values(release, &self.site(), &placement)
    }

    pub(super) async fn describe_release(&self, release: &Release, step: &Step) -> Result<Option<Description>> {
        let Some(pulled) = self.pulled(release, step).await? else { return Ok(None) };
        let mut settings = serde_json::json!({});
        for layer in &pulled.values {
            let read = chart::objects(layer)
                .with_context(|| Problem::input(format!("the values of {} are not YAML", release.name)))?;
            read.iter().filter(|values| values.is_object()).for_each(|values| json_patch::merge(&mut settings, values));
        }
        Ok(Some(Description { revision: pulled.revision.clone(), settings }))
    }
}
