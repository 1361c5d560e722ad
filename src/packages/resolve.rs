//! Turns a recipe into exact files: from the lock, or else by solving it and adding to the lock.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::lock::{Lock, Pins, Solution};
use super::{Packages, Platform, Runtime, conda};
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::stack::Stack;
use crate::stack::artifact::Artifact;
use crate::stack::recipe::{Package, Recipe, WITH_ADDED};

/// What happens when the lock lacks something.
#[derive(Clone, Copy, PartialEq)]
pub enum LockMode {
    /// It is solved, and added.
    Extend,
    /// It is solved, and the file stays as it is.
    InMemory,
    /// That is the user's mistake.
    Frozen,
    /// The caller gets `NotLocked`, and does without.
    ReadOnly,
}

#[derive(Debug, thiserror::Error)]
#[error("the lock does not cover {0}")]
pub struct NotLocked(pub String);

impl Packages {
    /// Nothing unless the lock has all of it.
    pub async fn locked(&self, recipe: &Recipe, platform: Platform) -> Result<Option<Runtime>> {
        self.with_lock(|lock| {
            let solution = lock.solution(&recipe.name, platform, &recipe.specs(platform));
            let runtime = solution.map(|solution| with_pins(recipe, platform, solution, lock));
            Ok(runtime.filter(|runtime| runtime.unpinned().next().is_none()))
        })
        .await
    }

    /// Pins from the lock; whatever that lacks is solved now and added to it.
    pub async fn resolve(&self, recipe: &Recipe, platform: Platform, step: &Step) -> Result<Runtime> {
        self.hold_cache().await;
        let locked = self.with_lock(|lock| Ok(lock.solution(&recipe.name, platform, &recipe.specs(platform)))).await?;
        let was_solved = locked.is_some();
        let solution = match locked {
            Some(solution) => solution,
            None => {
                self.require_extensible(recipe, platform)?;
                Box::pin(self.solve(recipe, platform, step)).await?
            }
        };
        let (runtime, was_pinned) = self.pin(recipe, platform, solution, step).await?;
        if !(was_solved && was_pinned) {
            self.with_lock(|lock| {
                lock.record(&runtime);
                if self.mode == LockMode::InMemory { Ok(()) } else { lock.write(&self.lock_path) }
            })
            .await?;
        }
        Ok(runtime)
    }

    fn require_extensible(&self, recipe: &Recipe, platform: Platform) -> Result<()> {
        match self.mode {
            LockMode::Extend | LockMode::InMemory => Ok(()),
            LockMode::ReadOnly => bail!(NotLocked(recipe.name.split(WITH_ADDED).next().unwrap_or_default().to_owned())),
            LockMode::Frozen => bail!(
                Problem::input(format!("{} does not cover {} on {platform}", self.lock_path.display(), recipe.name))
                    .hint("run `lakehouse lock`, or leave out --locked")
            ),
        }
    }

    async fn solve(&self, recipe: &Recipe, platform: Platform, step: &Step) -> Result<Solution> {
        step.doing(&format!("solving for {platform}"));
        let mut requirements = Vec::new();
        let mut artifacts = Vec::new();
        for package in recipe.packages() {
            match package {
                Package::Conda(_) => {}
                Package::Pypi(requirement) => requirements.push(requirement.as_str()),
                Package::Maven(artifact) => artifacts.push(artifact),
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
        let mut runtime = self.with_lock(|lock| Ok(with_pins(recipe, platform, solution, lock))).await?;
        let mut pins = runtime.maven.clone();
        let unpinned: Vec<_> = runtime.unpinned().collect();
        let was_pinned = unpinned.is_empty();
        if !was_pinned {
            self.require_extensible(recipe, platform)?;
            step.transferring("pinning jars", None);
            let fetched = self
                .maven(step)
                .await?
                .fetch(&unpinned, step)
                .await
                .map_err(|error| blame_connectors(error, recipe, &unpinned))?;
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

    /// Locks the recipe, and downloads its connectors. Quick once that has been done.
    pub async fn require_obtainable(&self, recipe: &Recipe, platform: Platform, step: &Step) -> Result<()> {
        let runtime = self.resolve(recipe, platform, step).await?;
        let plugins = recipe.plugins.values().flat_map(|plugin| &plugin.unpack);
        let missing: Vec<_> = plugins.filter(|plugin| !self.store.has(runtime.pin_of(plugin))).collect();
        self.download_artifacts(&runtime, &missing, step)
            .await
            .map_err(|error| blame_connectors(error, recipe, &missing))
    }

    /// Solves the built-in recipes and the stack's afresh, for `platforms` and for those already in the lock.
    pub async fn refresh_lock(&self, stack: &Stack, platforms: &[Platform], step: &Step) -> Result<&Path> {
        let mut platforms = platforms.to_vec();
        platforms.extend(self.with_lock(|lock| lock.platforms()).await?);
        let platforms: BTreeMap<_, _> = platforms.into_iter().map(|platform| (platform.as_str(), platform)).collect();
        let recipes = stack
            .built_ins
            .recipes()
            .into_iter()
            .chain(stack.runtimes().map(|component| component.recipe.clone()))
            .map(|recipe| (recipe.name.clone(), recipe));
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
        self.with_lock(|earlier| {
            let connectors = stack.built_ins.components.values().flat_map(|built_in| &built_in.connectors);
            fresh.keep_added_packages_of(earlier, |name| connectors.clone().any(|all| all.is_plugin(name)));
            fresh.write(&self.lock_path)
        })
        .await?;
        Ok(&self.lock_path)
    }
}

/// With those pins of its Maven artifacts that the lock has.
fn with_pins(recipe: &Recipe, platform: Platform, solution: Solution, lock: &Lock) -> Runtime {
    let placements = recipe.placements().cloned().collect();
    let runtime = Runtime {
        name: recipe.name.clone(),
        platform,
        placements,
        solution,
        maven: Pins::new(),
        own: recipe.own_files(),
    };
    Runtime { maven: lock.maven(runtime.artifacts()), ..runtime }
}

fn blame_connectors(error: anyhow::Error, recipe: &Recipe, wanted: &[&Artifact]) -> anyhow::Error {
    let plugins = recipe.plugins.iter().filter(|(_, plugin)| plugin.unpack.iter().any(|zip| wanted.contains(&zip)));
    let names: Vec<_> = plugins.map(|(connector, _)| format!("`{connector}`")).collect();
    if names.is_empty() {
        return error;
    }
    error.context(
        Problem::failure(format!("cannot get the connector {}", names.join(" or ")))
            .hint("check `connector.name` under `catalogs:`, and that your Maven mirror serves its plugin"),
    )
}
