//! Runtimes: lists of conda-forge, Maven and PyPI packages, pinned by the lock and kept in the cache.

mod conda;
pub mod download;
mod install;
mod java_trust;
mod lock;
mod maven;
mod own_files;
mod pypi;
mod resolve;
mod store;
mod unpack;
pub mod usage;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use rattler_conda_types::Subdir as Platform;
use serde::Serialize;
use tokio::sync::{Mutex, OnceCell};

pub use self::conda::extract as extract_conda_package;
use self::lock::{Lock, Pin, Pins, Solution};
use self::maven::Maven;
use self::pypi::Uv;
pub use self::resolve::{LockMode, NotLocked};
use self::store::Store;
use crate::base::events::Step;
use crate::base::files;
use crate::stack::Stack;
use crate::stack::artifact::Artifact;
use crate::stack::recipe::{OwnFiles, Placement, Recipe};

/// The exact files of a recipe on one platform.
#[derive(Serialize)]
pub struct Runtime {
    pub name: String,
    platform: Platform,
    placements: Vec<Placement>,
    solution: Solution,
    maven: Pins,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    own: Vec<OwnFiles>,
}

impl Runtime {
    /// Changes whenever what would be installed does.
    pub fn id(&self) -> String {
        format!("{}-{}", self.name, files::fingerprint(self))
    }

    pub fn prefix_in(&self, cache: &Path) -> PathBuf {
        cache.join("runtimes").join(self.id())
    }

    fn pin_of(&self, artifact: &Artifact) -> &Pin {
        &self.maven[&artifact.to_string()]
    }

    fn unpinned(&self) -> impl Iterator<Item = &Artifact> {
        self.artifacts().filter(|artifact| !self.maven.contains_key(&artifact.to_string()))
    }

    /// Each once, though an added package may bring one that is also placed.
    fn artifacts(&self) -> impl Iterator<Item = &Artifact> {
        let placed = self.placements.iter().flat_map(|placement| placement.jars.iter().chain(&placement.unpack));
        let all = placed.chain(&self.solution.jars).map(|artifact| (artifact.to_string(), artifact));
        all.collect::<BTreeMap<_, _>>().into_values()
    }
}

pub fn host_platform() -> Result<Platform> {
    Platform::current().context("conda-forge has no packages for this platform")
}

pub struct Packages {
    pub cache: PathBuf,
    store: Store,
    lock_path: PathBuf,
    /// Read on first use, since most commands never need it.
    lock: Mutex<Option<Lock>>,
    mode: LockMode,
    tools: BTreeMap<String, Recipe>,
    cache_lock: OnceCell<Option<std::fs::File>>,
}

impl Packages {
    pub fn new(cache: &Path, stack: &Stack, mode: LockMode) -> Self {
        Self {
            cache: cache.to_owned(),
            store: Store(cache.join("downloads")),
            lock_path: stack.folder.join("lakehouse.lock"),
            lock: Mutex::default(),
            mode,
            cache_lock: OnceCell::new(),
            tools: stack.built_ins.tools(),
        }
    }

    pub fn tools(&self) -> impl Iterator<Item = &Recipe> {
        self.tools.values()
    }

    pub fn tool(&self, name: &str) -> &Recipe {
        &self.tools[name]
    }

    /// The user's own Maven if there is one, since it knows their mirrors and certificates.
    async fn maven(&self, step: &Step) -> Result<Maven> {
        match Maven::on_path(&self.cache).await {
            Some(maven) => Ok(maven),
            None => Ok(Maven::in_runtime(&self.cache, &Box::pin(self.install_tool("maven", step)).await?)),
        }
    }

    async fn uv(&self, step: &Step) -> Result<Uv> {
        Ok(Uv { runtime: Box::pin(self.install_tool("uv", step)).await?, cache: self.cache.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jar_that_is_both_placed_and_added_is_fetched_once() {
        let jars = vec![Artifact::parse("g:a:1").unwrap()];
        let runtime = Runtime {
            name: String::new(),
            platform: Platform::Linux64,
            placements: vec![Placement { jars: jars.clone(), ..Placement::default() }],
            solution: Solution { specs: Vec::new(), conda: Pins::new(), pypi: BTreeMap::new(), jars },
            maven: Pins::new(),
            own: Vec::new(),
        };
        assert_eq!(runtime.artifacts().count(), 1);
    }
}
