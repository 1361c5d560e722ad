//! What lakehouse remembers about a stack between commands.

mod credentials;
mod folders;
pub mod ports;
mod project;
mod routing;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

pub use self::credentials::Credentials;
pub use self::folders::Folders;
use self::ports::Ports;
pub use self::project::Project;
use self::routing::Routing;
use crate::base::error::Problem;
use crate::base::files;
use crate::base::format;
use crate::stack::model::{Cluster, TargetName};
use crate::stack::{Component, Stack};

const FORMAT: u64 = 2;
const FILE: &str = "state.json";
const DATA_MARKS: &str = "made";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct State {
    version: u64,
    /// Random, and part of the name or labels of everything that the stack makes in Docker.
    pub id: String,
    /// The folder of the stack file.
    pub owner: PathBuf,
    /// Where the stack runs, or last ran.
    pub target: TargetName,
    /// `cluster:` at the last `up`: to notice when it is edited, and to find what was made from it.
    pub declared: Cluster,
    /// Every target that may hold data.
    pub used_targets: BTreeSet<TargetName>,
    pub ports: Ports,
    #[serde(default)]
    pub routing: Routing,
    /// Every service that may have been started, on any target, each after those that it needs.
    #[serde(default)]
    pub services: Vec<ServiceRecord>,
}

/// Enough to stop a service, whatever has become of its definition.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ServiceRecord {
    pub name: String,
    pub namespace: String,
    pub stop_signal: String,
    /// The keys of those that have been generated for it.
    pub secrets: BTreeSet<String>,
}

impl From<&Component> for ServiceRecord {
    fn from(service: &Component) -> Self {
        Self {
            name: service.name.clone(),
            namespace: service.namespace.clone(),
            stop_signal: service.stop_signal.clone(),
            secrets: service.secrets.values().map(|secret| secret.key.clone()).collect(),
        }
    }
}

impl State {
    pub fn new(stack: &Stack) -> Self {
        Self {
            version: FORMAT,
            id: random_hex(16),
            owner: stack.folder.clone(),
            target: stack.cluster.target,
            declared: stack.cluster.clone(),
            used_targets: BTreeSet::new(),
            ports: Ports::default(),
            routing: Routing::default(),
            services: Vec::new(),
        }
    }

    pub fn read(folder: &Path) -> Result<Option<Self>> {
        format::read::<Self>(&folder.join(FILE), FORMAT)?.map(Self::migrated).transpose()
    }

    /// Format 1 knew only the built-in components, and did not say which of them it had started.
    fn migrated(mut self) -> Result<Self> {
        if self.version == 1 {
            let empty = Stack::of_name("", PathBuf::new())?;
            let known = || empty.possible_components().filter(|component| self.ports.covers(component));
            self.routing.allocate_missing(known())?;
            self.services = known().filter(|component| component.is_service()).map(Into::into).collect();
            self.version = FORMAT;
        }
        Ok(self)
    }

    /// Gives each listener its ports, and adds the stack's services to those recorded.
    pub fn allocate(&mut self, stack: &Stack, folders: &Folders) -> Result<()> {
        self.ports.pin(stack);
        self.ports.choose_missing(stack, folders)?;
        self.routing.allocate_missing(stack.possible_components())?;
        // Those that have left go last, as nothing that stays needs them.
        self.services.retain(|service| stack.find_component(&service.name).is_none());
        self.services.splice(..0, stack.services().map(Into::into));
        Ok(())
    }

    /// Of every stack of this user's that can be read, by name.
    pub fn all(folders: &Folders) -> Result<BTreeMap<String, Self>> {
        let read = |name: String| Self::read(&folders.stack(&name)).ok()?.map(|state| (name, state));
        Ok(folders.stack_names()?.into_iter().filter_map(read).collect())
    }

    /// The state goes last, since it is how a second try finds the rest.
    pub fn delete_with_folder(folder: &Path) -> Result<()> {
        let others = walkdir::WalkDir::new(folder).min_depth(1).contents_first(true).into_iter();
        for entry in others
            .filter_map(Result::ok)
            .filter(|entry| entry.file_type().is_file() && entry.path() != folder.join(FILE))
        {
            files::if_present(fs_err::remove_file(entry.path()))?;
        }
        Ok(files::remove_dir(folder)?)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write_json(&folder.join(FILE), self)
    }

    pub fn require_owner(&self, stack: &Stack) -> Result<()> {
        if self.owner != stack.folder {
            bail!(
                Problem::input(format!("the stack named `{}` belongs to {}", stack.name, self.owner.display())).hint(
                    "for a separate stack, change `name:` or set LAKEHOUSE_NAME; \
                     if the project has moved here, run `lakehouse up --adopt`"
                )
            );
        }
        Ok(())
    }

    /// `--target` lasts until it is given again or `cluster.target` is edited.
    pub fn choose_target(state: Option<&Self>, stack: &Stack, requested: Option<TargetName>) -> TargetName {
        let remembered = state.filter(|state| state.declared.target == stack.cluster.target).map(|state| state.target);
        requested.or(remembered).unwrap_or(stack.cluster.target)
    }
}

/// Says that a place for data was once made, so that a lost one is never quietly replaced by an empty one.
pub struct DataMark(PathBuf);

impl DataMark {
    pub fn new(state_folder: &Path, name: &str) -> Self {
        Self(state_folder.join(DATA_MARKS).join(name))
    }

    pub fn is_set(&self) -> bool {
        self.0.exists()
    }

    /// What to do if the data is gone.
    pub fn hint_for(mark: impl std::fmt::Display) -> String {
        format!("put it back; or delete {mark} to start empty, and then restore a snapshot")
    }

    pub fn hint(&self) -> String {
        Self::hint_for(self.0.display())
    }

    pub fn hint_if_set(&self) -> Option<String> {
        self.is_set().then(|| self.hint())
    }

    pub fn set(&self) -> Result<()> {
        if self.is_set() { Ok(()) } else { files::write_atomically(&self.0, "", files::PRIVATE) }
    }

    pub fn clear(&self) -> Result<()> {
        Ok(files::if_present(fs_err::remove_file(&self.0)).map(drop)?)
    }
}

pub fn random_hex(digits: usize) -> String {
    let bytes: Vec<u8> = rand::random_iter().take(digits.div_ceil(2)).collect();
    hex::encode(bytes)[..digits].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use TargetName::{Kind, Local};

    fn stack(target: &str) -> Stack {
        Stack::from_text(&format!(
            "{{version: 1, name: a, cluster: {{target: {target}}}, components: {{minio: {{}}}}}}"
        ))
        .unwrap()
    }

    #[test]
    fn format_1_keeps_the_ports_and_addresses_that_its_cluster_has() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1/home/stacks/old");
        let state = State::read(&folder).unwrap().unwrap();
        assert_eq!(
            serde_json::json!(state.routing),
            serde_json::json!({
                "node_ports": {
                    "minio.api": 31000, "minio.console": 31001, "postgres.sql": 31432,
                     "ingress-nginx.http": 30088,
                },
                "hosts": { "minio": 20, "postgres": 52, "hive-metastore": 103, "trino": 100 },
            })
        );
        let names = Vec::from_iter(state.services.iter().map(|service| &service.name));
        assert_eq!(names, ["minio", "postgres", "hive-metastore", "trino"]);
    }

    #[test]
    fn a_requested_target_lasts_until_the_file_changes() {
        let overridden = State { target: Local, ..State::new(&stack("kind")) };
        assert_eq!(State::choose_target(Some(&overridden), &stack("kind"), None), Local);
        assert_eq!(State::choose_target(Some(&overridden), &stack("kind"), Some(Kind)), Kind);
        let before_the_edit = State::new(&stack("local"));
        assert_eq!(State::choose_target(Some(&before_the_edit), &stack("kind"), None), Kind);
    }
}
