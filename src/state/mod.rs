//! What lakehouse remembers about a stack between commands.

mod credentials;
mod folders;
pub mod ports;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

pub use self::credentials::Credentials;
pub use self::folders::Folders;
use self::ports::Ports;
use crate::error::Problem;
use crate::files;
use crate::stack::Stack;
use crate::stack::model::{Cluster, TargetName};

const FORMAT: u64 = 1;
const FILE: &str = "state.json";

#[derive(Clone, Serialize, Deserialize)]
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
        let path = folder.join(FILE);
        let Some(json) = files::read_json::<serde_json::Value>(&path)? else { return Ok(None) };
        if json["version"].as_u64().is_some_and(|version| version > FORMAT) {
            bail!(
                Problem::failure(format!("{} was written by a newer lakehouse", path.display()))
                    .hint("upgrade lakehouse")
            );
        }
        serde_json::from_value(json).with_context(|| format!("{} is damaged", path.display()))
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
