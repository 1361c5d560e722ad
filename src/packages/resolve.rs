//! Turns a recipe into exact files: from the lock, or else by solving it and adding to the lock.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::lock::{Lock, Pins, Solution};
use super::{Packages, Platform, Runtime, conda};
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::stack::recipe::{Extra, Recipe};

impl Packages {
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
        let mut requirements = Vec::new();
        let mut artifacts = Vec::new();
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
        let mut runtime = Runtime {
            name: recipe.name.clone(),
            platform,
            placements,
            solution,
            maven: Pins::new(),
            own: recipe.own_files(),
        };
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
        self.with_lock(|earlier| {
            fresh.keep_added_packages_of(earlier);
            fresh.write(&self.lock_path)
        })
        .await?;
        Ok(&self.lock_path)
    }
}
