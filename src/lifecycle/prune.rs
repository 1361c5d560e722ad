//! Frees the runtimes, downloads and images that no stack uses. It never looks at a stack's data or snapshots.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::Serialize;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::usage;
use crate::backend::built_images;
use crate::base::error::Problem;
use crate::base::events::Reporter;
use crate::base::files;
use crate::packages::usage::{self as cache, Usage};
use crate::state::{Folders, State};

#[derive(Default, Serialize)]
pub struct Pruned {
    pub folders: Vec<PathBuf>,
    pub bytes: u64,
    pub images: Vec<String>,
}

pub async fn run(folders: &Folders, reporter: &Reporter) -> Result<Pruned> {
    let waiting = || reporter.note("Waiting for the lakehouse commands that are using the cache");
    let _alone = files::lock(&cache::lock_path(&folders.cache), waiting).await?;
    require_records(folders)?;
    let programs = running_programs()?;
    let mut pruned = Pruned::default();
    for root in usage::caches(folders) {
        let unused = cache::unused(root, &live_records(root)?)?.into_iter();
        // A detached job may run on a Spark that no `up` has recorded.
        let is_running = |folder: &Path| {
            folder.canonicalize().is_ok_and(|folder| programs.iter().any(|program| program.starts_with(&folder)))
        };
        pruned.folders.extend(unused.filter(|folder| !is_running(folder)));
    }
    pruned.bytes = files::size_on_disk(&pruned.folders);
    pruned.folders.iter().try_for_each(|folder| files::remove_dir_atomically(folder))?;

    let used = BTreeSet::from_iter(live_records(&folders.cache)?.into_iter().flat_map(|usage| usage.images));
    // With no Docker there are no images.
    for tag in built_images::all().await.unwrap_or_default().difference(&used) {
        if built_images::remove(tag).await {
            pruned.images.push(tag.clone());
        }
    }
    Ok(pruned)
}

/// Deletes the records of stacks that are gone.
fn live_records(cache: &Path) -> Result<Vec<Usage>> {
    let (live, dead): (Vec<_>, Vec<_>) = Usage::all(cache)?.into_iter().partition(|(_, usage)| usage::is_live(usage));
    dead.into_iter().try_for_each(|(path, _)| fs_err::remove_file(path))?;
    Ok(live.into_iter().map(|(_, usage)| usage).collect())
}

/// A stack whose project is gone can never be started again as it was, so it needs no record.
fn require_records(folders: &Folders) -> Result<()> {
    for (name, state) in State::all(folders)? {
        if state.owner.exists() && !usage::path(&folders.cache, &state, state.target).exists() {
            let problem = format!("stack `{name}` has not recorded what it uses, so nothing was removed");
            bail!(Problem::failure(problem).hint(format!("run `lakehouse up` once in {}", state.owner.display())));
        }
    }
    Ok(())
}

fn running_programs() -> Result<Vec<PathBuf>> {
    let mut system = System::new()?;
    let only_programs = ProcessRefreshKind::nothing().without_tasks().with_exe(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, only_programs);
    Ok(system.processes().values().filter_map(|process| Some(process.exe()?.to_owned())).collect())
}
