//! Writes the stack out for plain kind, kubectl and Helm, or helmfile.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Cluster, chart, ingress, namespaces, objects, release_pull, services};
use crate::backend::Export;
use crate::base::embedded::SERVICE_CHART;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::stack::release::Release;
use crate::stack::service::Service;
use crate::stack::{Capability, Component};
use crate::state::Credentials;

const MARKER: &str = ".lakehouse-render";
const SERVICE_CHART_FOLDER: &str = "./charts/service";

pub struct Helmfile<'a> {
    cluster: &'a Cluster<'a>,
    folder: PathBuf,
    releases: Vec<Value>,
    /// Of each release.
    namespaces: BTreeMap<String, String>,
    images: BTreeSet<String>,
    claims: Vec<Value>,
}

pub fn write_yaml(path: &Path, value: &impl Serialize, mode: u32) -> Result<()> {
    files::write_atomically(path, serde_saphyr::to_string(value)?, mode)
}

fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({ "apiVersion": "v1", "kind": "List", "items": Value::from_iter(items) })
}

impl<'a> Helmfile<'a> {
    pub fn begin(cluster: &'a Cluster<'a>, folder: &Path) -> Result<Self> {
        // Another chart or helmfile there would be overwritten.
        if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) && !folder.join(MARKER).exists() {
            bail!(Problem::input(format!("{} holds other files", folder.display())).hint("name an empty folder"));
        }
        fs_err::create_dir_all(folder)?;
        fs_err::write(folder.join(MARKER), "")?;
        fs_err::create_dir_all(folder.join(SERVICE_CHART_FOLDER))?;
        SERVICE_CHART.extract(folder.join(SERVICE_CHART_FOLDER))?;

        Ok(Self {
            cluster,
            folder: folder.to_owned(),
            releases: Vec::new(),
            namespaces: BTreeMap::new(),
            images: BTreeSet::new(),
            claims: Vec::new(),
        })
    }

    fn add(&mut self, name: &str, namespace: String, chart: &str, values: &[String], needs: &[&str]) {
        // A release that this target skips was never added.
        let needs = needs.iter().filter_map(|need| Some(format!("{}/{need}", self.namespaces.get(*need)?)));
        let needs = Value::from_iter(needs);
        self.releases
            .push(json!({ "name": name, "namespace": namespace, "chart": chart, "values": values, "needs": needs }));
        self.namespaces.insert(name.to_owned(), namespace);
    }
}

#[async_trait(?Send)]
impl Export for Helmfile<'_> {
    fn add_image(&mut self, name: String) {
        self.images.insert(name);
    }

    async fn add_service(
        &mut self,
        component: &Component,
        service: &Service,
        needs: &[&str],
        step: &Step,
    ) -> Result<()> {
        let namespace = self.cluster.namespace(&component.namespace);
        let values = services::values(self.cluster, component, service, &files::fingerprint(service), step).await?;
        let file = format!("values/{}.yaml", component.name);
        write_yaml(&self.folder.join(&file), &values, files::PRIVATE)?;
        let class = self.cluster.project.stack.cluster.storage_class.as_deref();
        self.claims.extend(component.storage.iter().map(|size| objects::claim(component, &namespace, size, class)));
        self.add(&component.name, namespace, SERVICE_CHART_FOLDER, &[file], needs);
        Ok(())
    }

    async fn add_release(&mut self, release: &Release, needs: &[&str], step: &Step) -> Result<()> {
        let name = &release.name;
        let Some(pulled) = release_pull::chart_and_values(self.cluster, release, step).await? else { return Ok(()) };
        let chart = format!("./charts/{name}{}", if pulled.chart.is_dir() { "" } else { ".tgz" });
        if pulled.chart.is_dir() {
            files::copy_folder(&pulled.chart, &self.folder.join(&chart))?;
        } else {
            fs_err::copy(&pulled.chart, self.folder.join(&chart))?;
        }
        let mut values = Vec::new();
        for (index, text) in pulled.values.iter().enumerate() {
            values.push(format!("values/{name}-{index}.yaml"));
            files::write_atomically(&self.folder.join(&values[index]), text, files::PRIVATE)?;
        }
        let helm = self.cluster.helm(step).await?;
        self.images.extend(chart::images(&pulled.installation(), &pulled.revision, &helm, self.cluster.project).await?);
        self.add(name, pulled.namespace, &chart, &values, needs);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Vec<String>> {
        let Self { cluster, folder, releases, namespaces, images, claims: mut others } = *self;
        let stack = &cluster.project.stack;
        let mut names = BTreeSet::from_iter(namespaces.into_values());
        if stack.has(Capability::Spark) {
            names.insert(cluster.job_namespace());
            others.extend(objects::job_account(&cluster.job_namespace()));
        }
        others.extend(ingress::service_routes(cluster).into_iter().map(|(_, route)| route));
        let made = names.iter().flat_map(|name| namespaces::objects_of(cluster, name));
        write_yaml(&folder.join("objects.yaml"), &list(made.chain(others)), files::PUBLIC)?;
        // New ones, never the stack's. A second rendering keeps them, as data may already be locked with them.
        Credentials::create(&folder, stack)?;
        let credentials = Credentials::read(&folder)?;
        let secrets = list(names.iter().map(|name| objects::secret(name, &credentials)));
        write_yaml(&folder.join("secrets.yaml"), &secrets, files::PRIVATE)?;
        let helmfile = json!({ "helmDefaults": { "wait": true }, "releases": releases });
        write_yaml(&folder.join("helmfile.yaml"), &helmfile, files::PUBLIC)?;
        let images = String::from_iter(images.into_iter().map(|image| image + "\n"));
        files::write_atomically(&folder.join("images.txt"), images, files::PUBLIC)?;

        // Each names its context, since the current one may be anything.
        let (mut commands, context) = cluster.provider.export(&folder)?;
        let context = shlex::try_quote(&context)?;
        commands.push(format!("kubectl --context {context} apply -f objects.yaml -f secrets.yaml"));
        commands.push(format!("helmfile --kube-context {context} sync"));
        Ok(commands)
    }
}
