//! The components that a stack can have, read from `values/components.yaml`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::recipe::PackageList;
use super::release::Chart;

pub const MINIO: &str = "minio";
pub const POSTGRES: &str = "postgres";
pub const METASTORE: &str = "hive-metastore";
pub const TRINO: &str = "trino";
pub const SPARK: &str = "spark";
pub const OPERATOR: &str = "spark-operator";
pub const INGRESS: &str = "ingress-nginx";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalog {
    components: BTreeMap<String, Component>,
    pub tools: BTreeMap<String, PackageList>,
    pub node_image: String,
    pub base_image: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Component {
    #[serde(skip)]
    pub name: String,
    pub role: Role,
    pub namespace: String,
    /// The well-known port of each listener, which it has inside a cluster.
    pub ports: BTreeMap<String, u16>,
    /// The URL scheme of each listener.
    pub addresses: BTreeMap<String, String>,
    /// The variable in which `env` and `exec` give a listener's address.
    pub variables: BTreeMap<String, String>,
    /// The name under `.localhost` at which the ingress serves a listener.
    pub hosts: BTreeMap<String, String>,
    /// The keys it takes in the stack file.
    pub settings: Vec<String>,
    pub memory: String,
    /// Brought into any stack that has this component.
    pub needs: Vec<String>,
    /// The needs that must be ready before it can even start.
    pub starts_after: Vec<String>,
    /// The size of its volume, if it has one.
    pub storage: Option<String>,
    /// What its volume has from its first use on, so that its absence means lost data.
    pub holds: PathBuf,
    pub refuses_root: bool,
    stop_signal: Option<String>,
    pub packages: PackageList,
    /// What `version:` can choose, each added to `packages`. The first is the default.
    pub versions: BTreeMap<String, PackageList>,
    pub chart: Option<Chart>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Runs for as long as the stack is up.
    #[default]
    Service,
    /// Runs only for a job.
    Engine,
    /// Someone else's Helm chart.
    Release,
}

impl Component {
    pub fn is_service(&self) -> bool {
        self.role == Role::Service
    }

    pub fn has_runtime(&self) -> bool {
        self.role != Role::Release
    }

    pub fn has_volume(&self) -> bool {
        self.storage.is_some()
    }

    pub fn url(&self, listener: &str, host_and_port: &str) -> String {
        format!("{}://{host_and_port}", self.addresses.get(listener).map_or("tcp", String::as_str))
    }

    pub fn stop_signal(&self) -> &str {
        self.stop_signal.as_deref().unwrap_or("SIGTERM")
    }
}

pub fn catalog() -> &'static Catalog {
    static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
        let mut catalog: Catalog = serde_saphyr::from_str(include_str!("../../values/components.yaml"))
            .expect("the embedded catalog is valid");
        for (name, component) in &mut catalog.components {
            component.name.clone_from(name);
        }
        catalog
    });
    &CATALOG
}

impl Catalog {
    pub fn find(&self, name: &str) -> Option<&Component> {
        self.components.get(name)
    }

    /// For names that come from the catalog itself, or from a validated stack.
    pub fn get(&self, name: &str) -> &Component {
        &self.components[name]
    }

    /// Each comes after everything it needs.
    pub fn components(&self) -> impl DoubleEndedIterator<Item = &Component> {
        let mut components: Vec<_> = self.components.values().collect();
        components.sort_by_key(|component| self.with_needs([&component.name]).len());
        components.into_iter()
    }

    pub fn services(&self) -> impl DoubleEndedIterator<Item = &Component> {
        self.components().filter(|component| component.is_service())
    }

    /// Unknown names are left out.
    pub fn with_needs<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> BTreeSet<&str> {
        let mut all = BTreeSet::new();
        let mut pending: Vec<_> = names.into_iter().filter_map(|name| self.find(name)).collect();
        while let Some(component) = pending.pop() {
            if all.insert(component.name.as_str()) {
                pending.extend(component.needs.iter().map(|name| self.get(name)));
            }
        }
        all
    }
}
