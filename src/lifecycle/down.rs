//! Removing what runs, and on request what is stored.

use std::fs::File;

use anyhow::Result;

use super::usage;
use crate::backend;
use crate::graph;
use crate::instance::Instance;

use crate::state::Project;
use crate::state::State;

/// Nothing if the stack does not exist.
async fn begin(project: &Project) -> Result<Option<(Instance<'_>, File)>> {
    let Some(_) = project.state()? else { return Ok(None) };
    let lock = project.lock().await?;
    let instance = project.state()?.map(|state| Instance::new(project, state));
    Ok(instance.inspect(Instance::announce).map(|instance| (instance, lock)))
}

/// Keeps whatever makes the next `up` quicker. Returns whether the stack exists.
pub async fn stop(project: &Project) -> Result<bool> {
    let Some((instance, _changing)) = begin(project).await? else { return Ok(false) };
    graph::forget_converged(project)?;
    let stopped = instance.backend.teardown.stop().await;
    instance.gate().close().await.and(stopped).map(|()| true)
}

/// Keeps all data. Returns whether the stack exists.
pub async fn down(project: &Project) -> Result<bool> {
    let Some((instance, _changing)) = begin(project).await? else { return Ok(false) };
    graph::forget_converged(project)?;
    let taken_down = instance.backend.teardown.take_down().await;
    instance.gate().close().await.and(taken_down).map(|()| true)
}

/// Deletes the stack's data on every target that it has used. Returns whether the stack existed.
pub async fn purge(project: &Project) -> Result<bool> {
    let Some((instance, _changing)) = begin(project).await? else { return Ok(false) };
    let state = &instance.state;
    let folder = project.state_folder();
    let backends: Vec<_> = state.used_targets.iter().map(|name| backend::open(*name, project, state)).collect();
    let mut listing = "This deletes for good:".to_owned();
    for backend in &backends {
        backend.infrastructure.preflight().await?;
        listing += &format!("\n  every table and object in {}", backend.teardown.data_location().await?);
    }
    if state.services.iter().any(|service| !project.stack.built_ins.components.contains_key(&service.name)) {
        listing += "\n  the data of your own services, which no snapshot holds";
    }
    project.reporter.note(&format!("{listing}\n  the credentials, ports and logs in {}", folder.display()));
    project.reporter.confirm(&format!("Delete stack {} and all its data?", project.stack.name))?;

    for backend in &backends {
        backend.teardown.take_down().await?;
        backend.teardown.delete_data().await?;
    }
    instance.gate().close().await?;
    if backends.iter().any(|backend| backend.images.is_some())
        && let Err(error) = usage::remove_own_images(project, state).await
    {
        project.reporter.note(&format!("Could not remove the stack's images: {error:#}"));
    }
    State::delete_with_folder(&folder)?;
    usage::forget(&project.folders, state)?;
    Ok(true)
}
