//! The stack file as it is written.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::Allow;
use super::built_in::BuiltIns;
use super::definition::Definition;
use super::order::Needs;
use super::recipe::Package;
use super::seed::Seed;

pub type Properties = BTreeMap<String, String>;
pub type Object = serde_json::Map<String, serde_json::Value>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StackFile {
    /// Of this format: 1.
    pub version: u32,
    /// Up to 30 lower-case letters, digits and dashes.
    pub name: String,
    #[serde(default)]
    pub cluster: Cluster,
    #[serde(default)]
    /// Who may use the stack, beside its owner and root.
    pub allow: Allow,
    #[serde(default)]
    /// `NAME:` with nothing after it means `NAME: {}`.
    pub components: BTreeMap<String, Option<Settings>>,
    #[serde(default)]
    /// Your own, which run on every target.
    pub services: BTreeMap<String, Definition>,
    #[serde(default)]
    /// Your own, built on the stack's Spark image.
    pub images: BTreeMap<String, UserImage>,
    #[serde(default)]
    /// Any other Helm charts.
    pub releases: BTreeMap<String, ListedRelease>,
    #[serde(default)]
    /// Data for `lakehouse seed` to load.
    pub seeds: BTreeMap<String, Seed>,
    #[serde(default)]
    /// Queries for `lakehouse verify` to run.
    pub checks: BTreeMap<String, Check>,
}

impl StackFile {
    /// The service, release or component that an entry of `needs` means.
    pub fn resolve<'a>(&self, need: &'a str, built_ins: &'a BuiltIns) -> Option<&'a str> {
        if self.is_users(need) { Some(need) } else { built_ins.find(need) }
    }

    fn is_users(&self, name: &str) -> bool {
        self.services.contains_key(name) || self.releases.contains_key(name)
    }

    /// Those listed, those that a service or release needs, and all that they need in turn.
    pub fn built_in_names<'a>(&self, built_ins: &'a BuiltIns) -> BTreeSet<&'a str> {
        let needs = self.service_needs().into_values().chain(self.release_needs().into_values()).flatten();
        built_ins.with_needs(self.components.keys().chain(needs.filter(|need| !self.is_users(need))))
    }

    pub fn service_needs(&self) -> Needs<'_> {
        self.services.iter().map(|(name, service)| (name.as_str(), &service.needs[..])).collect()
    }

    pub fn release_needs(&self) -> Needs<'_> {
        self.releases.iter().map(|(name, release)| (name.as_str(), &release.needs[..])).collect()
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    pub target: TargetName,
    /// Nodes of a kind cluster, beside its control plane.
    pub workers: u32,
    /// Of a controller that one of the `releases` installs.
    pub ingress_class: Option<String>,
    /// For `existing`: a context of your kubeconfig.
    pub context: Option<String>,
    /// For `existing`: where images are pushed, as HOST[:PORT][/PATH].
    pub registry: Option<String>,
    /// For `existing`: the class of the stack's claims.
    pub storage_class: Option<String>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum TargetName {
    /// A Kubernetes cluster in Docker
    #[default]
    Kind,
    /// Processes on this machine, with no Docker
    Local,
    /// The cluster that `cluster.context` names
    Existing,
}

impl fmt::Display for TargetName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Every setting of any built-in component. Its definition says which of them it takes.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Created if missing, and never deleted.
    pub buckets: Vec<String>,
    /// Properties, by catalog.
    pub catalogs: BTreeMap<String, Properties>,
    pub chart: Option<String>,
    /// Spark properties for every job.
    pub conf: Properties,
    /// Merged over the service's own configuration.
    pub config: Properties,
    /// Environment variables.
    pub env: Properties,
    /// Something else installs it.
    pub installed: bool,
    /// Such as 512Mi or 2Gi.
    pub memory: Option<String>,
    /// NAME from conda-forge, pypi:NAME, or maven:GROUP:ARTIFACT:VERSION.
    #[schemars(with = "Vec<String>")]
    pub packages: Vec<Package>,
    /// Pins a port on loopback, by listener.
    pub ports: BTreeMap<String, u16>,
    pub repo: Option<String>,
    /// The size of its claim on an existing cluster.
    pub storage: Option<String>,
    /// Helm values, merged over the defaults.
    pub values: Object,
    pub version: Option<String>,
    pub workers: u32,
}

/// Paths start from the stack file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UserImage {
    pub dockerfile: PathBuf,
    /// By default, the Dockerfile's folder.
    pub context: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListedRelease {
    pub chart: String,
    pub repo: Option<String>,
    pub version: Option<String>,
    pub namespace: Option<String>,
    pub values: Option<Values>,
    #[serde(default)]
    pub needs: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`values` takes the path of a file, or a map")]
pub enum Values {
    File(PathBuf),
    Inline(Object),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub sql: String,
    pub equals: Option<Expected>,
    pub min: Option<serde_json::Number>,
    pub max: Option<serde_json::Number>,
    pub empty: Option<bool>,
    /// The name of a job whose success also runs this check.
    pub after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "`equals` takes a value, a list of rows, `{ sql: QUERY }` or `{ rows_of: SEED }`"
)]
pub enum Expected {
    Value(Scalar),
    /// In any order.
    Rows(Vec<Vec<Option<Scalar>>>),
    /// The same, for a query of one column.
    Column(Vec<Option<Scalar>>),
    RowsOf {
        rows_of: String,
    },
    Query {
        sql: String,
    },
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Scalar {
    Number(serde_json::Number),
    Boolean(bool),
    Text(String),
}

impl fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Boolean(truth) => truth.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}
