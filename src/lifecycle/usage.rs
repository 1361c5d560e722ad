//! Records what a stack uses of the cache and of Docker, so that `stacks prune` leaves it alone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::backend::{self, built_images};
use crate::base::files;
use crate::graph;
use crate::instance::Instance;
use crate::packages::host_platform;
use crate::packages::usage::Usage;
use crate::stack::model::TargetName;
use crate::state::{Folders, Project, State};

/// The user's own, and the public one if that is in use.
pub fn caches(folders: &Folders) -> impl Iterator<Item = &Path> {
    [&*folders.cache].into_iter().chain(backend::public_cache().filter(|cache| cache.exists()))
}

pub fn path(cache: &Path, state: &State, target: TargetName) -> PathBuf {
    Usage::path(cache, &format!("{}-{target}", state.id))
}

/// A stack whose state cannot be read is taken to exist.
pub fn is_live(usage: &Usage) -> bool {
    State::read(&usage.state_folder).map_or(true, |state| state.is_some_and(|state| state.id == usage.stack_id))
}

async fn of(instance: &Instance<'_>) -> Result<Usage> {
    let Instance { project, state, backend, .. } = instance;
    let Project { stack, packages, .. } = project;
    let mut usage = Usage::new(project.state_folder(), state.id.clone());
    let platform = backend.runtimes.platform().await?;
    let other_platform = Some(host_platform()?).filter(|host| *host != platform);
    // Tools, and a snapshot's database clients, run on this machine whatever the target.
    for recipe in stack.runtimes().map(|component| &component.recipe).chain(packages.tools()) {
        for platform in [platform].into_iter().chain(other_platform) {
            usage
                .paths
                .extend(packages.locked(recipe, platform).await?.iter().flat_map(|runtime| packages.paths_of(runtime)));
        }
    }
    let Some(images) = &backend.images else { return Ok(usage) };
    let step = project.reporter.step("images");
    for component in stack.runtimes() {
        if packages.locked(&component.recipe, platform).await?.is_some() {
            let tag = images.runtime_tag(component, &step).await?;
            usage.own_images.extend((!component.is_built_in).then(|| tag.clone()));
            usage.images.insert(tag);
        }
    }
    for name in stack.images.keys() {
        let Some(tag) = images.last_build(name, &step).await? else { continue };
        // The build gives it this name too.
        usage.images.extend(tag.rsplit_once(':').map(|(repository, _)| format!("{repository}:latest")));
        usage.images.insert(tag);
    }
    Ok(usage)
}

/// After an `up` that failed, what the stack used before may still be running.
pub async fn record(instance: &Instance<'_>, is_converged: bool) -> Result<()> {
    let Instance { project, state, .. } = instance;
    // This spares an `up` with nothing to do a fifth of its time.
    let recorded_at = path(&project.folders.cache, state, state.target).metadata().and_then(|file| file.modified());
    if is_converged && recorded_at.is_ok_and(|time| graph::converged_at(project).is_some_and(|changed| changed < time))
    {
        return Ok(());
    }
    let mut usage = of(instance).await?;
    for cache in caches(&project.folders) {
        let path = path(cache, state, state.target);
        if let Some(earlier) = Usage::read(&path)? {
            // So that a purge still finds the image of a service that has left.
            usage.own_images.extend(earlier.own_images.clone());
            if !is_converged {
                usage.absorb(earlier);
            }
        }
        files::write_json(&path, &usage)?;
    }
    Ok(())
}

/// Removes the images that were built for this stack alone.
pub async fn remove_own_images(project: &Project, state: &State) -> Result<()> {
    built_images::remove_users(&project.stack.name, &state.owner).await?;
    let all = Usage::all(&project.folders.cache)?.into_iter().map(|(_, usage)| usage);
    let (own, others): (Vec<_>, Vec<_>) = all.filter(is_live).partition(|usage| usage.stack_id == state.id);
    let shared = BTreeSet::from_iter(others.iter().flat_map(|usage| &usage.images));
    for tag in own.iter().flat_map(|usage| &usage.own_images).filter(|tag| !shared.contains(tag)) {
        built_images::remove(tag).await;
    }
    Ok(())
}

pub fn forget(folders: &Folders, state: &State) -> Result<()> {
    for cache in caches(folders) {
        for target in &state.used_targets {
            files::if_present(fs_err::remove_file(path(cache, state, *target)))?;
        }
    }
    Ok(())
}
