//! What a component's template renders: the one description that every target runs.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::config_file::{ConfigFile, Layers};
use super::model::Properties;
use super::validate::{is_dns_name, variable_fault, workers_fault};

/// The key of the credential that each variable holds. Descriptions never hold the values.
pub type SecretEnv = BTreeMap<String, String>;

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
    pub secret_files: Vec<String>,
    /// By path within the config folder.
    #[serde(default)]
    pub files: BTreeMap<String, ConfigFile>,
    /// Within the data folder: left by a crash, and naming a process id that may since have been reused.
    #[serde(default)]
    pub stale_files: Vec<PathBuf>,
    pub probe: Probe,
}

impl Service {
    /// What would fail on some target, or reach outside the service's own folders.
    pub fn fault(&self, data: &Path, is_secret: impl Fn(&str) -> Result<(), String>) -> Option<String> {
        let is_plain = |path: &Path| {
            !path.as_os_str().is_empty() && path.components().all(|part| matches!(part, Component::Normal(_)))
        };
        let probe = if let Probe::Command(command) = &self.probe { Some(command) } else { None };
        let others = self.workers.iter().map(|workers| &workers.command).chain(probe);
        if self.setup.iter().map(|task| &task.command).chain(others).chain([&self.command]).any(Vec::is_empty) {
            return Some("a `command` is empty".to_owned());
        }
        if let Some(fault) = self.workers.as_ref().and_then(|workers| workers_fault(workers.count)) {
            return Some(fault);
        }
        // These are a ConfigMap's keys on Kubernetes.
        let is_file_name = |name: &str| {
            name.split('/').all(|part| !["", "."].contains(&part) && !part.starts_with(".."))
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
        };
        if let Some(name) = self.files.keys().find(|name| !is_file_name(name)) {
            return Some(format!("`{name}` cannot name a file; use a relative path of letters, digits and . _ -"));
        }
        let mut keys = BTreeMap::new();
        if let Some((name, other)) =
            self.files.keys().find_map(|name| Some((name, keys.insert(name.replace('/', "."), name)?)))
        {
            return Some(format!("the files `{other}` and `{name}` would be one on Kubernetes; rename one"));
        }
        if let Some(path) = self.stale_files.iter().find(|path| !is_plain(path)) {
            return Some(format!("`{}` in `stale_files` must be a relative path in the data folder", path.display()));
        }
        for Task { name, creates, .. } in &self.setup {
            if !is_dns_name(name, 1..=30, "-") {
                return Some(format!("`{name}` cannot name a task; use lower-case letters, digits and inner dashes"));
            }
            if creates.as_ref().is_some_and(|path| !path.strip_prefix(data).is_ok_and(is_plain)) {
                return Some(format!("what task `{name}` creates must be within `paths.data`"));
            }
        }
        let mut variables = self.env.0.keys().chain(self.secret_env.keys());
        (variables.find_map(|name| variable_fault(name)))
            .or_else(|| self.secret_env.values().chain(&self.secret_files).find_map(|key| is_secret(key).err()))
    }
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
