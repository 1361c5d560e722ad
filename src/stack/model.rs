//! The stack file as it is written.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::packages::Extra;

pub type Properties = BTreeMap<String, String>;
pub type Object = serde_json::Map<String, serde_json::Value>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StackFile {
    pub version: u32,
    pub name: String,
    #[serde(default)]
    pub cluster: Cluster,
    /// `trino:` with nothing after it means `trino: {}`.
    pub components: BTreeMap<String, Option<Settings>>,
    #[serde(default)]
    pub images: BTreeMap<String, UserImage>,
    #[serde(default)]
    pub releases: BTreeMap<String, ListedRelease>,
    #[serde(default)]
    pub seeds: BTreeMap<String, Seed>,
    #[serde(default)]
    pub checks: BTreeMap<String, Check>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    pub target: TargetName,
    /// Nodes of a kind cluster, beside its control plane.
    pub workers: u32,
    /// Of a controller that one of the `releases` installs.
    pub ingress_class: Option<String>,
    pub context: Option<String>,
    pub registry: Option<String>,
    pub storage_class: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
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

/// Every setting of any component. The catalog says which of them each one takes.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub buckets: Vec<String>,
    pub catalogs: BTreeMap<String, Properties>,
    pub chart: Option<String>,
    pub conf: Properties,
    pub config: Properties,
    pub env: Properties,
    /// Something else installs it.
    pub installed: bool,
    pub memory: Option<String>,
    pub packages: Vec<Extra>,
    pub ports: BTreeMap<String, u16>,
    pub repo: Option<String>,
    pub storage: Option<String>,
    pub values: Object,
    pub version: Option<String>,
    pub workers: u32,
}

/// Paths start from the stack file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserImage {
    pub dockerfile: PathBuf,
    /// By default, the Dockerfile's folder.
    pub context: Option<PathBuf>,
}

#[derive(Deserialize)]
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

#[derive(Deserialize)]
#[serde(untagged, expecting = "`values` takes the path of a file, or a map")]
pub enum Values {
    File(PathBuf),
    Inline(Object),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seed {
    pub from: String,
    /// The checksum of `from`, when that is one file.
    pub sha256: Option<String>,
    pub sample: Option<String>,
    pub to: Destination,
}

/// `s3://bucket/folder/`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Destination {
    pub bucket: String,
    /// Empty, or ending in a slash.
    pub prefix: String,
}

impl TryFrom<String> for Destination {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path = text.strip_prefix("s3://").or(text.strip_prefix("s3a://"));
        let mut parts = path.unwrap_or_default().split('/').filter(|part| !part.is_empty());
        let bucket = parts.next().ok_or_else(|| format!("`{text}` is not a place in S3; write s3://BUCKET/FOLDER/"))?;
        Ok(Self { bucket: bucket.to_owned(), prefix: parts.map(|part| format!("{part}/")).collect() })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "s3://{}/{}", self.bucket, self.prefix)
    }
}

#[derive(Deserialize)]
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

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "`equals` takes a number, a text, true or false, or `{ rows_of: SEED }`"
)]
pub enum Expected {
    Number(serde_json::Number),
    Boolean(bool),
    Text(String),
    RowsOf { rows_of: String },
}
