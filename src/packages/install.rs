//! Downloads a runtime's files, and lays them out in a folder.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::pypi::{self, Uv};
use super::{Packages, Runtime, conda, host_platform, own_files, unpack};
use crate::base::events::Step;
use crate::base::files;
use crate::stack::artifact::Artifact;
use crate::stack::recipe::Recipe;

/// Where the jars of `maven:` packages go in a runtime. Templates name it too.
const EXTRA_JARS: &str = "share/extra-jars";

const COMPLETE: &str = ".complete";

impl Packages {
    /// Brings every file of the runtime into the cache, checked against the lock.
    pub async fn download(&self, runtime: &Runtime, step: &Step) -> Result<()> {
        if self.wheels_folder(runtime).is_some_and(|folder| !folder.exists()) {
            let uv = self.uv(step).await?;
            step.doing("downloading from PyPI");
            uv.install(&runtime.solution, runtime.platform).await?;
        }
        let conda: Vec<_> = runtime.solution.conda.iter().filter(|(_, pin)| !self.store.has(pin)).collect();

        let artifacts: Vec<_> =
            runtime.artifacts().filter(|artifact| !self.store.has(runtime.pin_of(artifact))).collect();
        if conda.is_empty() && artifacts.is_empty() {
            return Ok(());
        }
        let pins = conda.iter().map(|(_, pin)| *pin).chain(artifacts.iter().map(|artifact| runtime.pin_of(artifact)));
        step.transferring("downloading", Some(pins.map(|pin| pin.size).sum()));
        tokio::try_join!(
            conda::download(&conda, &self.store, step),
            self.download_artifacts(runtime, &artifacts, step)
        )?;
        Ok(())
    }

    pub(super) async fn download_artifacts(
        &self,
        runtime: &Runtime,
        artifacts: &[&Artifact],
        step: &Step,
    ) -> Result<()> {
        if artifacts.is_empty() {
            return Ok(());
        }
        let fetched = self.maven(step).await?.fetch(artifacts, step).await?;
        for artifact in artifacts {
            self.store.add(&fetched.path(artifact), Some(runtime.pin_of(artifact))).await?;
        }
        Ok(())
    }

    pub(super) fn wheels_folder(&self, runtime: &Runtime) -> Option<PathBuf> {
        (!runtime.solution.pypi.is_empty()).then(|| Uv::folder(&self.cache, &runtime.solution, runtime.platform))
    }

    /// Returns the folder that the tool is installed in.
    pub async fn install_tool(&self, name: &str, step: &Step) -> Result<PathBuf> {
        self.install_here(self.tool(name), step).await
    }

    pub async fn install_here(&self, recipe: &Recipe, step: &Step) -> Result<PathBuf> {
        let runtime = self.resolve(recipe, host_platform()?, step).await?;
        let prefix = runtime.prefix_in(&self.cache);
        self.install(&runtime, &prefix, step).await?;
        Ok(prefix)
    }

    pub fn is_installed(prefix: &Path) -> bool {
        prefix.join(COMPLETE).exists()
    }

    /// Installs for this machine. Returns whether there was anything to do.
    pub async fn install(&self, runtime: &Runtime, prefix: &Path, step: &Step) -> Result<bool> {
        // Packages embed their prefix, so it cannot be built elsewhere and renamed; a marker goes in last.
        let marker = prefix.join(COMPLETE);
        if marker.exists() {
            return Ok(false);
        }
        let _installing =
            files::lock(&prefix.with_added_extension("lock"), || step.doing("waiting for another install")).await?;
        if marker.exists() {
            return Ok(false);
        }
        self.download(runtime, step).await?;
        step.doing("installing");
        files::remove_dir(prefix)?;
        conda::install(&self.conda_archives(runtime), prefix, &self.cache).await?;
        self.place_artifacts(runtime, prefix).await?;
        own_files::compile(prefix).await?;
        files::write_atomically(&marker, "", files::PUBLIC)?;
        Ok(true)
    }

    /// The downloaded conda packages of a runtime.
    pub fn conda_archives(&self, runtime: &Runtime) -> Vec<PathBuf> {
        runtime.solution.conda.iter().map(|(file, pin)| self.store.path(pin, conda::file_name(file))).collect()
    }

    /// Lays the runtime's downloaded Maven and PyPI packages, and its files of our own, out under `prefix`.
    pub async fn place_artifacts(&self, runtime: &Runtime, prefix: &Path) -> Result<()> {
        let path = |artifact: &Artifact| self.store.path(runtime.pin_of(artifact), &artifact.file_name());
        if let Some(wheels) = self.wheels_folder(runtime) {
            pypi::place(&wheels, &runtime.solution.conda, prefix)?;
        }
        for jar in &runtime.solution.jars {
            fs_err::create_dir_all(prefix.join(EXTRA_JARS))?;
            fs_err::copy(path(jar), prefix.join(EXTRA_JARS).join(jar.qualified_file_name()))?;
        }
        for placement in &runtime.placements {
            let folder = prefix.join(&placement.into);
            fs_err::create_dir_all(&folder)?;
            for jar in &placement.jars {
                fs_err::copy(path(jar), folder.join(jar.file_name()))?;
            }
            if let Some(archive) = placement.unpack.as_ref().map(path) {
                let only = placement.only.clone();
                files::blocking(move || unpack::top_folder(&archive, &only, &folder)).await?;
            }
        }
        own_files::place(&runtime.own, prefix)
    }
}
