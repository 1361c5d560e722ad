//! A stack file together with the places on this machine where its state and packages are kept.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::base::error::Problem;
use crate::base::events::Reporter;
use crate::base::files;
use crate::packages::{LockMode, Packages};
use crate::stack::{Stack, name_fault, worktree};
use crate::state::{Folders, State};

pub struct Project {
    pub stack: Stack,
    pub folders: Folders,
    pub packages: Packages,
    pub reporter: Reporter,
}

impl Project {
    /// Gives the stack the name that LAKEHOUSE_NAME or its worktree calls for.
    pub fn open(mut stack: Stack, folders: Folders, lock_mode: LockMode, reporter: Reporter) -> Result<Self> {
        if let Some(name) = std::env::var("LAKEHOUSE_NAME").ok().filter(|name| !name.is_empty()) {
            if let Some(fault) = name_fault(&name) {
                bail!(Problem::input(format!("LAKEHOUSE_NAME: {fault}")));
            }
            stack.name = name;
        } else if let Some(name) = worktree::stack_name(&stack.name, &stack.folder)
            && !keeps_plain_name(&stack, &name, &folders)?
        {
            stack.name = name;
        }
        Ok(Self::new(stack, folders, lock_mode, reporter))
    }

    fn new(stack: Stack, folders: Folders, lock_mode: LockMode, reporter: Reporter) -> Self {
        let packages = Packages::new(&folders.cache, &stack, lock_mode);
        Self { stack, folders, packages, reporter }
    }

    pub fn state_folder(&self) -> PathBuf {
        self.folders.stack(&self.stack.name)
    }

    /// Nothing before the first `up`, and an error if another project has a stack of this name.
    pub fn state(&self) -> Result<Option<State>> {
        let state = State::read(&self.state_folder())?;
        state.iter().try_for_each(|state| state.require_owner(&self.stack))?;
        Ok(state)
    }

    /// For commands that change no stack, and so need not mind another project's of this name.
    pub fn own_state(&self) -> Result<Option<State>> {
        Ok(State::read(&self.state_folder())?.filter(|state| state.owner == self.stack.folder))
    }

    /// The names of the other stacks of this folder: of its other stack files, or from before `name:` was edited.
    pub fn other_stacks(&self) -> Result<Vec<String>> {
        let all = State::all(&self.folders)?.into_iter();
        let others = all.filter(|(name, state)| state.owner == self.stack.folder && *name != self.stack.name);
        Ok(others.map(|(name, _)| name).collect())
    }

    pub fn note_other_stacks(&self) -> Result<()> {
        for name in self.other_stacks()? {
            self.reporter.note(&format!(
                "This folder also has the stack {name}, with tables of its own. \
                 `LAKEHOUSE_NAME={name} lakehouse down` takes it down"
            ));
        }
        Ok(())
    }

    /// Enough of a stack to see it and to take it down, with no need of its file.
    pub fn of_name(name: &str, owner: PathBuf, folders: &Folders, reporter: &Reporter) -> Result<Self> {
        Ok(Self::new(Stack::of_name(name, owner)?, folders.clone(), LockMode::InMemory, reporter.clone()))
    }

    /// Held by any command that changes the stack. Those that only read it never wait.
    pub async fn lock(&self) -> Result<File> {
        let folder = self.state_folder();
        files::create_dir_with_mode(&folder, 0o700)?;
        let path = folder.join("lock");
        let waiting = || {
            let holder = fs_err::read_to_string(&path).unwrap_or_default();
            self.reporter
                .note(&format!("Waiting for another lakehouse command that is changing this stack ({holder})"));
        };
        let mut lock = files::lock(&path, waiting).await?;
        // A full disk must not stand in the way of `down`.
        let _ = lock.set_len(0).and_then(|()| write!(lock, "process {}", std::process::id()));
        Ok(lock)
    }

    pub fn is_being_changed(&self) -> Result<bool> {
        files::is_locked(&self.state_folder().join("lock"))
    }
}

/// Whether the stack of the plain name is this worktree's own, or may be one that has moved here.
fn keeps_plain_name(stack: &Stack, worktrees_name: &str, folders: &Folders) -> Result<bool> {
    let Some(State { owner, .. }) = State::read(&folders.stack(&stack.name))? else { return Ok(false) };
    Ok(owner == stack.folder || !(owner.exists() || folders.stack(worktrees_name).exists()))
}
