//! Writes the stack out for plain kind, kubectl and Helm, or helmfile.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Host, Kubernetes, chart, kind, objects};
use crate::backend::Target;
use crate::base::embedded::SERVICE_CHART;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::stack::catalog::{SPARK, catalog};
use crate::stack::template;
use crate::state::Credentials;

const MARKER: &str = ".lakehouse-render";

/// Another chart or helmfile there would be overwritten.
fn claim_folder(folder: &Path) -> Result<()> {
    if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) && !folder.join(MARKER).exists() {
        bail!(Problem::input(format!("{} holds other files", folder.display())).hint("name an empty folder"));
    }
    fs_err::create_dir_all(folder)?;
    Ok(fs_err::write(folder.join(MARKER), "")?)
}

fn write_yaml(path: &Path, value: &impl Serialize, mode: u32) -> Result<()> {
    files::write_atomically(path, serde_saphyr::to_string(value)?, mode)
}

fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({ "apiVersion": "v1", "kind": "List", "items": Value::from_iter(items) })
}

impl Kubernetes<'_> {
    pub(super) async fn write_for_helm(&self, folder: &Path, step: &Step) -> Result<()> {
        let stack = &self.project.stack;
        let chart = folder.join("charts/service");
        claim_folder(folder)?;
        fs_err::create_dir_all(&chart)?;
        SERVICE_CHART.extract(&chart)?;
        let mut releases = Vec::new();
        let mut images = BTreeSet::new();
        let mut others = Vec::new();
        for component in stack.runtimes() {
            images.insert(self.pull_runtime(component, step).await?);
        }
        for component in stack.services() {
            let name = &component.name;
            let namespace = self.namespace(&component.namespace);
            let (_, settings) = stack.require(&component.name)?;
            let service = template::service(component, settings, &self.site())?;
            let values = self.service_values(component, &service, &files::fingerprint(&service), step).await?;
            let file = format!("values/{name}.yaml");
            write_yaml(&folder.join(&file), &values, files::PRIVATE)?;
            let size = settings.storage.as_ref().or(component.storage.as_ref());
            others.extend(
                size.map(|size| objects::claim(component, &namespace, size, stack.cluster.storage_class.as_deref())),
            );
            releases.push(json!({ "name": name, "namespace": namespace, "chart": "./charts/service", "values": [file], "needs": self.waited_for(&component.starts_after) }));
        }
        for release in &stack.releases {
            let Some(source) = release.chart.as_ref().filter(|_| self.skips(release).is_none()) else { continue };
            let pulled = self.prepare(release, source, step).await?;
            let name = &release.name;
            let chart = format!("./charts/{name}{}", if pulled.chart.is_dir() { "" } else { ".tgz" });
            if pulled.chart.is_dir() {
                files::copy_folder(&pulled.chart, &folder.join(&chart))?;
            } else {
                fs_err::copy(&pulled.chart, folder.join(&chart))?;
            }
            let mut values = Vec::new();
            for (index, text) in pulled.values.iter().enumerate() {
                values.push(format!("values/{name}-{index}.yaml"));
                files::write_atomically(&folder.join(&values[index]), text, files::PRIVATE)?;
            }
            let revision = files::fingerprint(&(chart::digest(&pulled.chart)?, &pulled.values));
            images.extend(
                chart::images(&pulled.installation(), &revision, &self.helm(step).await?, &self.project.packages.cache)
                    .await?,
            );
            releases.push(json!({ "name": name, "namespace": pulled.namespace, "chart": chart, "values": values, "needs": self.waited_for(&release.needs) }));
        }

        let mut namespaces: BTreeSet<_> =
            releases.iter().filter_map(|release| release["namespace"].as_str()).map(str::to_owned).collect();
        if stack.has(SPARK) {
            namespaces.insert(self.job_namespace());
            others.extend(objects::job_account(&self.job_namespace()));
        }
        others.extend(self.service_routes().into_iter().map(|(_, route)| route));
        let made = namespaces.iter().flat_map(|name| self.namespace_objects(name));
        write_yaml(&folder.join("objects.yaml"), &list(made.chain(others)), files::PUBLIC)?;
        // New ones, never the stack's. A second rendering keeps them, as data may already be locked with them.
        Credentials::create(folder)?;
        let credentials = Credentials::read(folder)?;
        write_yaml(
            &folder.join("secrets.yaml"),
            &list(namespaces.iter().map(|name| objects::secret(name, &credentials))),
            files::PRIVATE,
        )?;
        write_yaml(
            &folder.join("helmfile.yaml"),
            &json!({ "helmDefaults": { "wait": true }, "releases": releases }),
            files::PUBLIC,
        )?;
        if let Host::Kind(kind) = &self.host {
            let mut config = kind.config(&kind::node_image(), &[]);
            config["name"] = stack.name.as_str().into();
            write_yaml(&folder.join("kind.yaml"), &config, files::PUBLIC)?;
        }
        files::write_atomically(
            &folder.join("images.txt"),
            images.into_iter().map(|image| image + "\n").collect::<String>(),
            files::PUBLIC,
        )
    }

    /// Each names its context, since the current one may be anything.
    pub(super) fn commands_for_helm(&self) -> Vec<String> {
        let name = &self.project.stack.name;
        let (mut commands, context) = match &self.host {
            Host::Kind(_) => (
                vec![
                    "kind create cluster --config kind.yaml".to_owned(),
                    format!("xargs kind load docker-image --name {name} <images.txt"),
                ],
                format!("kind-{name}"),
            ),
            Host::Existing(existing) => {
                (vec!["# the nodes must be able to pull all of images.txt".to_owned()], existing.context().to_owned())
            }
        };
        let context = shlex::try_quote(&context).unwrap_or_default();
        commands.push(format!("kubectl --context {context} apply -f objects.yaml -f secrets.yaml"));
        commands.push(format!("helmfile --kube-context {context} sync"));
        commands
    }

    /// As helmfile names them.
    fn waited_for(&self, needs: &[String]) -> Vec<String> {
        let stack = &self.project.stack;
        let services = catalog().with_needs(needs);
        let services = stack
            .services()
            .filter(|service| services.contains(service.name.as_str()))
            .map(|service| (&service.namespace, &service.name));
        let releases = stack.releases.iter().filter(|release| {
            needs.contains(&release.name) && release.chart.is_some() && self.skips(release).is_none()
        });
        let all = services.chain(releases.map(|release| (&release.namespace, &release.name)));
        all.map(|(namespace, name)| format!("{}/{name}", self.namespace(namespace))).collect()
    }
}
