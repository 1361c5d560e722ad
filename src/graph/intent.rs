//! The state that a stack will have, stored before anything is created so that `down` can find it all.

use anyhow::Result;

use super::proof;
use crate::backend;
use crate::instance::Instance;
use crate::stack::model::TargetName;
use crate::state::Project;
use crate::state::{Credentials, State};

pub fn left_behind(state: &State, target: TargetName) -> Option<TargetName> {
    Some(state.target).filter(|previous| *previous != target && state.used_targets.contains(previous))
}

pub fn where_tables_stay(left: TargetName) -> String {
    format!("its tables stay there, and come back with `lakehouse up --target {left}`; a snapshot can carry them over")
}

pub fn intended(project: &Project, stored: Option<State>, target: TargetName) -> Result<State> {
    let stack = &project.stack;
    let mut state = stored.unwrap_or_else(|| State::new(stack));
    let before = state.clone();
    state.used_targets.retain(|used| backend::abandoned_place(*used, project, &before).is_none());
    state.owner.clone_from(&stack.folder);
    state.target = target;
    state.declared = stack.cluster.clone();
    state.used_targets.insert(target);
    state.ports.pin(stack)?;
    state.ports.choose_missing(&project.folders)?;
    Ok(state)
}

pub async fn record(project: &Project, stored: Option<State>, target: TargetName) -> Result<Instance<'_>> {
    let folder = project.state_folder();
    match &stored {
        None => {
            project.note_other_stacks()?;
            Credentials::create(&folder)?;
        }
        Some(state) => leave(project, state, target).await?,
    }
    let instance = Instance::new(project, intended(project, stored.clone(), target)?);
    instance.announce();
    if stored.as_ref() != Some(&instance.state) {
        // First, or a refusal would leave the state naming ports that lead elsewhere.
        instance.target.make_way().await?;
        instance.state.write(&folder)?;
    }
    Ok(instance)
}

async fn leave(project: &Project, state: &State, target: TargetName) -> Result<()> {
    for place in state.used_targets.iter().filter_map(|used| backend::abandoned_place(*used, project, state)) {
        project
            .reporter
            .note(&format!("The stack in {place} stays as it is, with its tables, and is no longer managed from here"));
    }
    let Some(previous) = left_behind(state, target) else { return Ok(()) };
    project.reporter.note(&format!("Leaving {previous}: {}", where_tables_stay(previous)));
    proof::forget(project)?;
    let left = backend::open(previous, project, state);
    // The two would want the same ports. A shared stack holds none, and others may be using it.
    // With its engine off, nothing of it runs.
    if left.shared_place().is_none() && left.preflight().await.is_ok() {
        left.take_down().await?;
    }
    Ok(())
}
