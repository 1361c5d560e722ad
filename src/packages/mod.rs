//! Runtimes: lists of conda-forge, Maven and PyPI packages, pinned by the lock and kept in the cache.

mod conda;
pub mod download;
mod java_trust;
mod lock;
mod maven;
mod pypi;
mod store;
mod unpack;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
pub use rattler_conda_types::Subdir as Platform;
use serde::Serialize;
use tokio::sync::Mutex;

pub use self::conda::extract as extract_conda_package;
use self::lock::{Lock, Pins, Solution};
use self::maven::Maven;
use self::pypi::Uv;
use self::store::Store;
use crate::error::Problem;
use crate::events::Step;
use crate::files;
use crate::stack::artifact::Artifact;
use crate::stack::recipe::{Extra, Placement, Recipe};

/// Where added packages go in a runtime. Spark's template and package list name these too.
const EXTRA_JARS: &str = "share/extra-jars";
const SITE_PACKAGES: &str = "lib/python3.11/site-packages";

const COMPLETE: &str = ".complete";

/// The exact files of a recipe on one platform.
#[derive(Serialize)]
pub struct Runtime {
    pub name: String,
    platform: Platform,
    placements: Vec<Placement>,
    solution: Solution,
    maven: Pins,
}

impl Runtime {
    /// Changes whenever what would be installed does.
    pub fn id(&self) -> String {
        format!("{}-{}", self.name, files::fingerprint(self))
    }

    fn artifacts(&self) -> impl Iterator<Item = &Artifact> {
        let placed = self.placements.iter().flat_map(|placement| placement.jars.iter().chain(&placement.unpack));
        placed.chain(&self.solution.jars)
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

    /// Pins from the lock; whatever that lacks is solved now and added to it.
    pub async fn resolve(&self, recipe: &Recipe, platform: Platform, step: &Step) -> Result<Runtime> {
        let locked = self.with_lock(|lock| Ok(lock.solution(&recipe.name, platform, &recipe.specs(platform)))).await?;
        let was_solved = locked.is_some();
        let solution = match locked {
            Some(solution) => solution,
            None => {
                self.require_unfrozen(recipe, platform)?;
                Box::pin(self.solve(recipe, platform, step)).await?
            }
        };
        let (runtime, was_pinned) = self.pin(recipe, platform, solution, step).await?;
        if !(was_solved && was_pinned) {
            self.with_lock(|lock| {
                lock.record(&runtime);
                lock.write(&self.lock_path)
            })
            .await?;
        }
        Ok(runtime)
    }

    fn require_unfrozen(&self, recipe: &Recipe, platform: Platform) -> Result<()> {
        if self.frozen {
            bail!(
                Problem::input(format!("{} does not cover {} on {platform}", self.lock_path.display(), recipe.name))
                    .hint("run `lakehouse lock`, or leave out --locked")
            );
        }
        Ok(())
    }

    async fn solve(&self, recipe: &Recipe, platform: Platform, step: &Step) -> Result<Solution> {
        step.doing(&format!("solving for {platform}"));
        let (mut requirements, mut artifacts) = (Vec::new(), Vec::new());
        for extra in &recipe.extras {
            match extra {
                Extra::Conda(_) => {}
                Extra::Pypi(requirement) => requirements.push(requirement.as_str()),
                Extra::Maven(artifact) => artifacts.push(artifact),
            }
        }
        let solve = async {
            let conda = conda::solve(&recipe.conda_specs(platform), platform, &self.cache).await?;
            let mut solution =
                Solution { specs: recipe.specs(platform), conda, pypi: BTreeMap::new(), jars: Vec::new() };
            if !requirements.is_empty() {
                solution.pypi = self.uv(step).await?.solve(&requirements, platform, &solution.conda).await?;
            }
            if !artifacts.is_empty() {
                solution.jars = self.maven(step).await?.with_dependencies(&artifacts).await?;
            }
            anyhow::Ok(solution)
        };
        solve.await.with_context(|| format!("cannot solve {} for {platform}", recipe.name))
    }

    /// Finds the checksum of each Maven artifact. Returns whether the lock had them all.
    async fn pin(
        &self,
        recipe: &Recipe,
        platform: Platform,
        solution: Solution,
        step: &Step,
    ) -> Result<(Runtime, bool)> {
        let placements = recipe.placements().cloned().collect();
        let mut runtime = Runtime { name: recipe.name.clone(), platform, placements, solution, maven: Pins::new() };
        let mut pins = self.with_lock(|lock| Ok(lock.maven(runtime.artifacts()))).await?;
        let unpinned: Vec<_> =
            runtime.artifacts().filter(|artifact| !pins.contains_key(&artifact.to_string())).collect();
        let was_pinned = unpinned.is_empty();
        if !was_pinned {
            self.require_unfrozen(recipe, platform)?;
            step.transferring("pinning jars", None);
            let fetched = self.maven(step).await?.fetch(&unpinned, step).await?;
            for artifact in unpinned {
                pins.insert(artifact.to_string(), self.store.add(&fetched.path(artifact), None).await?);
            }
        }
        runtime.maven = pins;
        Ok((runtime, was_pinned))
    }

    async fn with_lock<T>(&self, work: impl FnOnce(&mut Lock) -> Result<T>) -> Result<T> {
        let mut slot = self.lock.lock().await;
        match &mut *slot {
            Some(lock) => work(lock),
            None => work(slot.insert(Lock::read(&self.lock_path)?)),
        }
    }

    /// Solves the catalog and `own` afresh, for `platforms` and for those already in the lock.
    pub async fn refresh_lock(&self, own: Vec<Recipe>, platforms: &[Platform], step: &Step) -> Result<&Path> {
        let mut platforms = platforms.to_vec();
        platforms.extend(self.with_lock(|lock| lock.platforms()).await?);
        let platforms: BTreeMap<_, _> = platforms.into_iter().map(|platform| (platform.as_str(), platform)).collect();
        let recipes = Recipe::all_of_the_catalog().chain(own).map(|recipe| (recipe.name.clone(), recipe));
        let mut fresh = Lock::default();
        for recipe in recipes.collect::<BTreeMap<_, _>>().values() {
            for &platform in platforms.values() {
                let (runtime, _) = self.pin(recipe, platform, self.solve(recipe, platform, step).await?, step).await?;
                fresh.record(&runtime);
                // So that the next platform finds these jars pinned.
                self.with_lock(|lock| {
                    lock.record(&runtime);
                    Ok(())
                })
                .await?;
            }
        }
        fresh.write(&self.lock_path)?;
        Ok(&self.lock_path)
    }

    /// Brings every file of the runtime into the cache, checked against the lock.
    pub async fn download(&self, runtime: &Runtime, step: &Step) -> Result<()> {
        if self.wheels_folder(runtime).is_some_and(|folder| !folder.exists()) {
            let uv = self.uv(step).await?;
            step.doing("downloading from PyPI");
            uv.install(&runtime.solution.pypi, runtime.platform).await?;
        }
        let conda: Vec<_> = runtime.solution.conda.iter().filter(|(_, pin)| !self.store.has(pin)).collect();
        let pin_of = |artifact: &Artifact| &runtime.maven[&artifact.to_string()];
        let artifacts: Vec<_> = runtime.artifacts().filter(|artifact| !self.store.has(pin_of(artifact))).collect();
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

    async fn uv(&self, step: &Step) -> Result<Uv> {
        Ok(Uv { runtime: Box::pin(self.install_tool("uv", step)).await?, cache: self.cache.clone() })
    }

    fn wheels_folder(&self, runtime: &Runtime) -> Option<PathBuf> {
        let wheels = &runtime.solution.pypi;
        (!wheels.is_empty()).then(|| Uv::folder(&self.cache, wheels, runtime.platform))
    }

    /// Returns the folder that the tool is installed in.
    pub async fn install_tool(&self, name: &str, step: &Step) -> Result<PathBuf> {
        self.install_here(&Recipe::of_tool(name), step).await
    }

    pub async fn install_here(&self, recipe: &Recipe, step: &Step) -> Result<PathBuf> {
        let runtime = self.resolve(recipe, host_platform()?, step).await?;
        let prefix = self.cache.join("runtimes").join(runtime.id());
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
        files::write_atomically(&marker, "", files::PUBLIC)?;
        Ok(true)
    }

    /// The downloaded conda packages of a runtime.
    pub fn conda_archives(&self, runtime: &Runtime) -> Vec<PathBuf> {
        runtime.solution.conda.iter().map(|(file, pin)| self.store.path(pin, conda::file_name(file))).collect()
    }

    /// Lays the runtime's downloaded Maven and PyPI packages out under `prefix`.
    pub async fn place_artifacts(&self, runtime: &Runtime, prefix: &Path) -> Result<()> {
        let path = |artifact: &Artifact| self.store.path(&runtime.maven[&artifact.to_string()], &artifact.file_name());
        if let Some(wheels) = self.wheels_folder(runtime) {
            files::copy_folder(&wheels, &prefix.join(SITE_PACKAGES))?;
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
        Ok(())
    }
}
