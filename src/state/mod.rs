//! What lakehouse remembers about a stack between commands.

mod credentials;
mod folders;
pub mod ports;
mod project;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

pub use self::credentials::Credentials;
pub use self::folders::Folders;
use self::ports::Ports;
pub use self::project::Project;
use crate::base::error::Problem;
use crate::base::files;
use crate::base::format;
use crate::stack::Stack;
use crate::stack::model::{Cluster, TargetName};

const FORMAT: u64 = 1;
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
}

impl State {
    pub fn new(stack: &Stack) -> Self {
        Self {
            version: FORMAT,
            id: random_hex::<8>(),
            owner: stack.folder.clone(),
            target: stack.cluster.target,
            declared: stack.cluster.clone(),
            used_targets: BTreeSet::new(),
            ports: Ports::default(),
        }
    }

    pub fn read(folder: &Path) -> Result<Option<Self>> {
        format::read(&folder.join(FILE), FORMAT)
    }

    /// Of every stack of this user's that can be read, by name.
    pub fn all(folders: &Folders) -> Result<BTreeMap<String, Self>> {
        let entries = files::if_present(fs_err::read_dir(folders.stacks()))?.into_iter().flatten().flatten();
        let named =
            entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, Self::read(&entry.path()).ok()??)));
        Ok(named.collect())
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

pub fn random_hex<const BYTES: usize>() -> String {
    hex::encode(rand::random::<[u8; BYTES]>())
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
    fn a_requested_target_lasts_until_the_file_changes() {
        let overridden = State { target: Local, ..State::new(&stack("kind")) };
        assert_eq!(State::choose_target(Some(&overridden), &stack("kind"), None), Local);
        assert_eq!(State::choose_target(Some(&overridden), &stack("kind"), Some(Kind)), Kind);
        let before_the_edit = State::new(&stack("local"));
        assert_eq!(State::choose_target(Some(&before_the_edit), &stack("kind"), None), Kind);
    }
}
