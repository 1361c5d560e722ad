//! What a component is made of: an entry of `services:`, and the core of each built-in component.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::model::Properties;
use super::recipe::Package;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Definition {
    /// NAME from conda-forge, pypi:NAME, or maven:GROUP:ARTIFACT:VERSION.
    #[schemars(with = "Vec<String>")]
    pub packages: Vec<Package>,
    /// The MiniJinja file that renders its command, files and probe.
    pub template: PathBuf,
    /// What it listens on, by name.
    pub listeners: BTreeMap<String, Listener>,
    /// Services, components and capabilities that must be ready first.
    pub needs: Vec<String>,
    /// Passwords to generate once, and keep.
    pub secrets: Secrets,
    /// Gives it a data folder that is kept. The size, such as 5Gi, is that of its claim on an existing cluster.
    pub storage: Option<String>,
    /// Such as 512Mi or 2Gi.
    pub memory: Option<String>,
    /// Environment variables.
    pub env: Properties,
    /// Pins a port on loopback, by listener.
    pub ports: BTreeMap<String, u16>,
    /// It runs as `nobody` where it would run as root.
    pub refuses_root: bool,
    /// What asks it to stop: SIGTERM by default.
    pub stop_signal: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Listener {
    /// Its usual port, which it has inside a cluster.
    pub port: u16,
    /// Of its address. With none, the address is HOST:PORT.
    pub scheme: Option<String>,
    /// Holds its address for `env`, `exec` and jobs: SERVICE_LISTENER_URL by default.
    pub variable: Option<String>,
    /// The name under `.localhost` at which the ingress serves it.
    pub host: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SecretOptions {
    /// Holds it for `env`, `exec` and jobs: SERVICE_SECRET by default.
    pub variable: Option<String>,
    /// In hexadecimal digits: 40 by default.
    pub length: Option<usize>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "`secrets` takes a list of names, or a map from each name to its `variable` and `length`"
)]
pub enum Secrets {
    Names(Vec<String>),
    WithOptions(BTreeMap<String, Option<SecretOptions>>),
}

impl Default for Secrets {
    fn default() -> Self {
        Self::Names(Vec::new())
    }
}

impl Secrets {
    pub fn by_name(&self) -> BTreeMap<&str, SecretOptions> {
        match self {
            Self::Names(names) => names.iter().map(|name| (name.as_str(), SecretOptions::default())).collect(),
            Self::WithOptions(all) => {
                all.iter().map(|(name, options)| (name.as_str(), options.clone().unwrap_or_default())).collect()
            }
        }
    }
}
