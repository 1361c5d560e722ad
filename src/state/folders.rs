//! Where state, data and downloads are kept.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

use crate::base::files;

#[derive(Clone)]
pub struct Folders {
    pub home: PathBuf,
    pub cache: PathBuf,
}

impl Folders {
    pub fn from_environment() -> Result<Self> {
        let folder = |variable, default: fn(&Xdg) -> PathBuf| -> Result<PathBuf> {
            match std::env::var_os(variable).filter(|value| !value.is_empty()) {
                Some(path) => Ok(std::path::absolute(path)?),
                None => Ok(default(&Xdg::new()?).join("lakehouse")),
            }
        };
        Ok(Self { home: folder("LAKEHOUSE_HOME", Xdg::data_dir)?, cache: folder("LAKEHOUSE_CACHE", Xdg::cache_dir)? })
    }

    fn stacks(&self) -> PathBuf {
        self.home.join("stacks")
    }

    /// Of each folder that may hold a stack's state.
    pub fn stack_names(&self) -> Result<BTreeSet<String>> {
        let folders = files::entries(&self.stacks())?.filter(|path| path.is_dir());
        Ok(folders.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }

    /// Apart from the stack's own folder, which a purge deletes.
    pub fn snapshots(&self, stack: &str) -> PathBuf {
        self.home.join("snapshots").join(stack)
    }

    pub fn stack(&self, name: &str) -> PathBuf {
        self.stacks().join(name)
    }
}
