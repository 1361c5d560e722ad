//! Removing what runs, and on request what is stored.

use std::fs::File;

use anyhow::Result;
use futures::future::join_all;

use super::proof;
use crate::backend::{self, Health};
use crate::instance::Instance;
use crate::stack::catalog::catalog;
use crate::state::Project;
use crate::state::State;

/// Nothing if the stack does not exist.
async fn begin(project: &Project) -> Result<Option<(Instance<'_>, File)>> {
    let Some(_) = project.state()? else { return Ok(None) };
    let lock = project.lock().await?;
    let instance = project.state()?.map(|state| Instance::new(project, state));
    Ok(instance.inspect(Instance::announce).map(|instance| (instance, lock)))
}

/// Whether any of its services is there. A stack that cannot be reached is taken to be down.
pub async fn is_running(project: &Project) -> bool {
    let Ok(instance) = Instance::as_it_was(project) else { return false };
    let seen = join_all(catalog().services().map(|service| instance.target.observe(service))).await;
    seen.into_iter().flatten().any(|seen| seen.health != Health::Stopped)
}

/// Keeps whatever makes the next `up` quicker. Returns whether the stack exists.
pub async fn stop(project: &Project) -> Result<bool> {
    let Some((instance, _changing)) = begin(project).await? else { return Ok(false) };
    proof::forget(project)?;
    instance.target.stop().await.map(|()| true)
}

/// Keeps all data. Returns whether the stack exists.
pub async fn down(project: &Project) -> Result<bool> {
    let Some((instance, _changing)) = begin(project).await? else { return Ok(false) };
    proof::forget(project)?;
    instance.target.take_down().await.map(|()| true)
}

/// Deletes the stack's data on every target that it has used. Returns whether the stack existed.
pub async fn purge(project: &Project) -> Result<bool> {
    let Some((instance, _changing)) = begin(project).await? else { return Ok(false) };
    let state = &instance.state;
    let folder = project.state_folder();
    let targets: Vec<_> = state.used_targets.iter().map(|name| backend::open(*name, project, state)).collect();
    let mut listing = "This deletes for good:".to_owned();
    for target in &targets {
        target.preflight().await?;
        listing += &format!("\n  every table and object in {}", target.data_location().await?);
    }
    project.reporter.note(&format!("{listing}\n  the credentials, ports and logs in {}", folder.display()));
    project.reporter.confirm(&format!("Delete stack {} and all its data?", project.stack.name))?;

    for target in &targets {
        target.take_down().await?;
        target.delete_data().await?;
    }
    State::delete_with_folder(&folder)?;
    Ok(true)
}
