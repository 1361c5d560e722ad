//! The state that a stack will have, stored before anything is created so that `down` can find it all.

use anyhow::Result;

use super::proof;
use crate::project::Project;
use crate::stack::model::TargetName;
use crate::state::{Credentials, State};
use crate::target;

pub fn left_behind(state: &State, target: TargetName) -> Option<TargetName> {
    Some(state.target).filter(|previous| *previous != target && state.used_targets.contains(previous))
}

pub fn where_tables_stay(left: TargetName) -> String {
    format!("its tables stay there, and come back with `lakehouse up --target {left}`; a snapshot can carry them over")
}

pub fn intended(project: &Project, stored: Option<State>, target: TargetName) -> Result<State> {
    let stack = &project.stack;
    let mut state = stored.unwrap_or_else(|| State::new(stack));
    if state.declared.context != stack.cluster.context {
        state.used_targets.retain(|used| !used.is_shared());
    }
    state.owner.clone_from(&stack.folder);
    state.target = target;
    state.declared = stack.cluster.clone();
    state.used_targets.insert(target);
    state.ports.pin(stack)?;
    state.ports.choose_missing(&project.folders)?;
    Ok(state)
}

pub async fn record(project: &Project, stored: Option<State>, target: TargetName) -> Result<State> {
    let folder = project.state_folder();
    match &stored {
        None => Credentials::create(&folder)?,
        Some(state) => leave(project, state, target).await?,
    }
    let state = intended(project, stored.clone(), target)?;
    project.announce(&state);
    if stored.as_ref() != Some(&state) {
        state.write(&folder)?;
    }
    Ok(state)
}

async fn leave(project: &Project, state: &State, target: TargetName) -> Result<()> {
    if state.used_targets.iter().any(|used| used.is_shared()) && state.declared.context != project.stack.cluster.context
    {
        let context = state.declared.context.as_deref().unwrap_or_default();
        project.reporter.note(&format!(
            "The stack in context {context} stays as it is, with its tables, and is no longer managed from here"
        ));
    }
    let Some(previous) = left_behind(state, target) else { return Ok(()) };
    project.reporter.note(&format!("Leaving {previous}: {}", where_tables_stay(previous)));
    proof::forget(project)?;
    let left = target::open(previous, project, state);
    // The two would want the same ports. A shared stack holds none, and others may be using it.
    // With its engine off, nothing of it runs.
    if !previous.is_shared() && left.preflight().await.is_ok() {
        left.take_down().await?;
    }
    Ok(())
}
