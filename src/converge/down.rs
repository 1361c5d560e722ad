//! Removing what runs, and on request what is stored.

use anyhow::Result;

use crate::project::Project;
use crate::{files, target};

/// Keeps all data. Returns whether the stack exists.
pub async fn down(project: &Project) -> Result<bool> {
    let Some(_) = project.state()? else { return Ok(false) };
    let _changing = project.lock().await?;
    let Some(state) = project.state()? else { return Ok(false) };
    project.announce(&state);
    target::open(state.target, project, &state).take_down().await?;
    Ok(true)
}

/// Deletes the stack's data on every target that it has used. Returns whether the stack existed.
pub async fn purge(project: &Project) -> Result<bool> {
    let Some(_) = project.state()? else { return Ok(false) };
    let _changing = project.lock().await?;
    let Some(state) = project.state()? else { return Ok(false) };
    project.announce(&state);

    let folder = project.state_folder();
    let targets: Vec<_> = state.used_targets.iter().map(|name| target::open(*name, project, &state)).collect();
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
    files::remove_dir(&folder)?;
    Ok(true)
}
