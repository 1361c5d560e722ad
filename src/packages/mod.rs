//! Runtimes: lists of conda-forge packages and Maven artifacts, pinned by the lock and kept in the cache.

mod conda;
pub mod download;
mod java_trust;
mod lock;
mod maven;
mod store;
mod unpack;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
pub use rattler_conda_types::Subdir as Platform;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

pub use self::conda::extract as extract_conda_package;
use self::lock::{Lock, Pins};
use self::maven::{Artifact, Maven};
use self::store::Store;
use crate::error::Problem;
use crate::events::Step;
use crate::files;
use crate::stack::catalog::catalog;

/// What the catalog asks for.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PackageList {
    conda: Vec<String>,
    conda_on_linux: Vec<String>,
    maven: Vec<Placement>,
}

/// Maven artifacts and where in the runtime they go.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Placement {
    into: PathBuf,
    #[serde(default)]
    jars: Vec<Artifact>,
    /// An archive, whose top folder becomes `into`.
    unpack: Option<Artifact>,
    /// The folders of the archive to keep; all of it if empty.
    #[serde(default)]
    only: Vec<PathBuf>,
}

impl PackageList {
    fn conda_specs(&self, platform: Platform) -> Vec<String> {
        let on_linux = self.conda_on_linux.iter().filter(|_| platform.is_linux());
        self.conda.iter().chain(on_linux).cloned().collect()
    }

    fn artifacts(&self) -> impl Iterator<Item = &Artifact> {
        self.maven.iter().flat_map(|placement| placement.jars.iter().chain(&placement.unpack))
    }
}

/// The exact files of a package list on one platform.
#[derive(Serialize)]
pub struct Runtime {
    pub name: String,
    list: &'static PackageList,
    conda: Pins,
    maven: Pins,
}

impl Runtime {
    /// Changes whenever what would be installed does.
    pub fn id(&self) -> String {
        format!("{}-{}", self.name, files::fingerprint(self))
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
    /// Whether the lock may not be added to.
    frozen: bool,
}

impl Packages {
    pub fn new(cache: &Path, stack_folder: &Path, frozen: bool) -> Self {
        Self {
            cache: cache.to_owned(),
            store: Store(cache.join("downloads")),
            lock_path: stack_folder.join("lakehouse.lock"),
            lock: Mutex::default(),
            frozen,
        }
    }

    fn list(name: &str) -> &'static PackageList {
        catalog().tools.get(name).unwrap_or_else(|| &catalog().get(name).packages)
    }

    /// Pins from the lock; whatever that lacks is solved now and added to it.
    pub async fn resolve(&self, name: &str, platform: Platform, step: &Step) -> Result<Runtime> {
        let list = Self::list(name);
        let specs = list.conda_specs(platform);
        let (conda, mut maven) =
            self.with_lock(|lock| Ok((lock.conda(name, platform, &specs), lock.maven(list.artifacts())))).await?;
        let unpinned: Vec<_> = list.artifacts().filter(|artifact| !maven.contains_key(&artifact.to_string())).collect();
        if let (Some(conda), []) = (&conda, &unpinned[..]) {
            return Ok(Runtime { name: name.to_owned(), list, conda: conda.clone(), maven });
        }
        if self.frozen {
            bail!(
                Problem::input(format!("{} does not cover {name} on {platform}", self.lock_path.display()))
                    .hint("run `lakehouse lock`, or leave out --locked")
            );
        }
        let conda = match conda {
            Some(conda) => conda,
            None => self.solve(name, platform, step).await?,
        };
        for artifact in unpinned {
            step.doing(&format!("pinning {artifact}"));
            let fetched = self.maven(step).await?.fetch(&[artifact], step).await?;
            maven.insert(artifact.to_string(), self.store.add(&fetched.path(artifact), None).await?);
        }
        self.with_lock(|lock| {
            lock.record(name, platform, specs, &conda, &maven);
            lock.write(&self.lock_path)
        })
        .await?;
        Ok(Runtime { name: name.to_owned(), list, conda, maven })
    }

    async fn solve(&self, name: &str, platform: Platform, step: &Step) -> Result<Pins> {
        step.doing(&format!("solving for {platform}"));
        let specs = Self::list(name).conda_specs(platform);
        conda::solve(&specs, platform, &self.cache).await.with_context(|| format!("cannot solve {name} for {platform}"))
    }

    async fn with_lock<T>(&self, work: impl FnOnce(&mut Lock) -> Result<T>) -> Result<T> {
        let mut slot = self.lock.lock().await;
        match &mut *slot {
            Some(lock) => work(lock),
            None => work(slot.insert(Lock::read(&self.lock_path)?)),
        }
    }

    /// Solves every list afresh, for `platforms` and for those already in the lock.
    pub async fn refresh_lock(&self, platforms: &[Platform], step: &Step) -> Result<&Path> {
        let mut platforms = platforms.to_vec();
        platforms.extend(self.with_lock(|lock| lock.platforms()).await?);
        let platforms: BTreeMap<_, _> = platforms.into_iter().map(|platform| (platform.as_str(), platform)).collect();
        let mut fresh = Lock::default();
        for name in catalog().components().map(|component| &component.name).chain(catalog().tools.keys()) {
            for &platform in platforms.values() {
                let maven = self.resolve(name, platform, step).await?.maven;
                let conda = self.solve(name, platform, step).await?;
                fresh.record(name, platform, Self::list(name).conda_specs(platform), &conda, &maven);
            }
        }
        fresh.write(&self.lock_path)?;
        Ok(&self.lock_path)
    }

    /// Brings every file of the runtime into the cache, checked against the lock.
    pub async fn download(&self, runtime: &Runtime, step: &Step) -> Result<()> {
        let conda: Vec<_> = runtime.conda.iter().filter(|(_, pin)| !self.store.has(pin)).collect();
        let pin_of = |artifact: &Artifact| &runtime.maven[&artifact.to_string()];
        let artifacts: Vec<_> = runtime.list.artifacts().filter(|artifact| !self.store.has(pin_of(artifact))).collect();
        if conda.is_empty() && artifacts.is_empty() {
            return Ok(());
        }
        let maven = if artifacts.is_empty() { None } else { Some(self.maven(step).await?) };

        let pins = conda.iter().map(|(_, pin)| *pin).chain(artifacts.iter().map(|artifact| pin_of(artifact)));
        step.transferring("downloading", Some(pins.map(|pin| pin.size).sum()));
        let from_maven = async {
            let Some(maven) = maven else { return Ok(()) };
            let fetched = maven.fetch(&artifacts, step).await?;
            for artifact in &artifacts {
                self.store.add(&fetched.path(artifact), Some(pin_of(artifact))).await?;
            }
            Ok(())
        };
        tokio::try_join!(conda::download(&conda, &self.store, step), from_maven)?;
        Ok(())
    }

    /// The user's own Maven if there is one, since it knows their mirrors and certificates.
    async fn maven(&self, step: &Step) -> Result<Maven> {
        match Maven::on_path(&self.cache).await {
            Some(maven) => Ok(maven),
            None => Ok(Maven::in_runtime(&self.cache, &Box::pin(self.install_tool("maven", step)).await?)),
        }
    }

    /// Returns the folder that the tool is installed in.
    pub async fn install_tool(&self, name: &str, step: &Step) -> Result<PathBuf> {
        let runtime = self.resolve(name, host_platform()?, step).await?;
        let prefix = self.cache.join("runtimes").join(runtime.id());
        self.install(&runtime, &prefix, step).await?;
        Ok(prefix)
    }

    /// Installs for this machine. Returns whether there was anything to do.
    pub async fn install(&self, runtime: &Runtime, prefix: &Path, step: &Step) -> Result<bool> {
        // Packages embed their prefix, so it cannot be built elsewhere and renamed; a marker goes in last.
        let marker = prefix.join(".complete");
        if marker.exists() {
            return Ok(false);
        }
        let _installing =
            files::lock(&prefix.with_extension("lock"), || step.doing("waiting for another install")).await?;
        if marker.exists() {
            return Ok(false);
        }
        self.download(runtime, step).await?;
        step.doing("installing");
        files::remove_dir(prefix)?;
        conda::install(&self.conda_archives(runtime), prefix, &self.cache).await?;
        self.place_artifacts(runtime, prefix).await?;
        files::write_atomically(&marker, "", files::PUBLIC)?;
        Ok(true)
    }

    /// The downloaded conda packages of a runtime.
    pub fn conda_archives(&self, runtime: &Runtime) -> Vec<PathBuf> {
        runtime.conda.iter().map(|(file, pin)| self.store.path(pin, conda::file_name(file))).collect()
    }

    /// Lays the runtime's downloaded Maven artifacts out under `prefix`.
    pub async fn place_artifacts(&self, runtime: &Runtime, prefix: &Path) -> Result<()> {
        let path = |artifact: &Artifact| self.store.path(&runtime.maven[&artifact.to_string()], &artifact.file_name());
        for placement in &runtime.list.maven {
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
        Ok(())
    }
}
