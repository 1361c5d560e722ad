//! What a component's template renders: the one description that every target runs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::config_file::{ConfigFile, Layers};
use super::model::Properties;

/// Names one of the stack's credentials. Descriptions never hold the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SecretName {
    S3AccessKey,
    S3SecretKey,
    PostgresPassword,
}

impl std::fmt::Display for SecretName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

pub type SecretEnv = BTreeMap<String, SecretName>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// Run in order before every start, so each must be safe to repeat.
    #[serde(default)]
    pub setup: Vec<Task>,
    pub command: Vec<String>,
    pub workers: Option<Workers>,
    #[serde(default)]
    pub env: Layers,
    #[serde(default)]
    pub secret_env: SecretEnv,
    /// Each becomes a file of that name in the secrets folder.
    #[serde(default)]
    pub secret_files: Vec<SecretName>,
    /// By path within the config folder.
    #[serde(default)]
    pub files: BTreeMap<String, ConfigFile>,
    /// Within the data folder: left by a crash, and naming a process id that may since have been reused.
    #[serde(default)]
    pub stale_files: Vec<PathBuf>,
    pub probe: Probe,
}

/// More processes, with the service's files and variables, which find it by themselves.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workers {
    pub count: u32,
    pub command: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub name: String,
    pub command: Vec<String>,
    /// The task is skipped if this exists. Otherwise it must write `<creates>.partial`, which is
    /// renamed once it succeeds, so that an interrupted task leaves nothing that looks finished.
    pub creates: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Probe {
    Http { port: u16, path: String },
    Tcp(u16),
    Command(Vec<String>),
}

/// What every Spark job gets unless its manifest says otherwise.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Engine {
    pub home: PathBuf,
    pub env: Layers,
    pub secret_env: SecretEnv,
    pub conf: Layers,
    /// Log4j 2 properties.
    pub logging: Properties,
    /// The level of each logger whose chatter only `--verbose` shows.
    pub quiet: Properties,
}
