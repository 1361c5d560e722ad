//! Brings a stack up. Its state is stored before anything is created, so that `down` can find it all.

use anyhow::Result;
use futures::future::try_join_all;

use super::{doctor, usage};
use crate::backend;
use crate::gate::Gate;
use crate::graph::{self, Node, Timing};
use crate::instance::Instance;
use crate::snapshot;
use crate::stack::model::TargetName;
use crate::state::Project;
use crate::state::{Credentials, State};

pub async fn run(
    project: &Project,
    requested: Option<TargetName>,
    adopt: bool,
) -> Result<(Instance<'_>, Vec<Timing<Node<'_>>>)> {
    let stored = || if adopt { State::read(&project.state_folder()) } else { project.state() };
    let target = State::choose_target(stored()?.as_ref(), &project.stack, requested);
    if !graph::is_converged(project) || stored()?.is_none_or(|state| state.target != target) {
        doctor::before_up(project, target).await?;
    }
    let _lock = project.lock().await?;
    // The target and the ports come first, since the old ones may be what keeps a restore from finishing.
    let instance = record(project, stored()?, target).await?;
    snapshot::finish_interrupted(&instance).await?;
    let result = graph::converge(&instance).await;
    let recorded = usage::record(&instance, result.is_ok()).await;
    if let (Ok(_), Err(error)) = (&result, recorded) {
        project.reporter.note(&format!("warning: cannot record what the stack uses, for `stacks prune`: {error:#}"));
    }
    instance.backend.shared.as_ref().inspect(|place| place.unlock());
    Ok((instance, result?))
}

pub fn left_behind(state: &State, target: TargetName) -> Option<TargetName> {
    Some(state.target).filter(|previous| *previous != target && state.used_targets.contains(previous))
}

pub fn where_tables_stay(left: TargetName) -> String {
    format!("its tables stay there, and come back with `lakehouse up --target {left}`; a snapshot can carry them over")
}

pub fn intended_state(project: &Project, stored: Option<State>, target: TargetName) -> Result<State> {
    let stack = &project.stack;
    let mut state = stored.unwrap_or_else(|| State::new(stack));
    let before = state.clone();
    state.used_targets.retain(|used| backend::abandoned_place(*used, project, &before).is_none());
    state.owner.clone_from(&stack.folder);
    state.target = target;
    state.declared = stack.cluster.clone();
    state.used_targets.insert(target);
    state.allocate(stack, &project.folders)?;
    Ok(state)
}

async fn record(project: &Project, stored: Option<State>, target: TargetName) -> Result<Instance<'_>> {
    let folder = project.state_folder();
    let instance = Instance::new(project, intended_state(project, stored.clone(), target)?);
    require_packages(&instance).await?;
    match &stored {
        None => {
            project.note_other_stacks()?;
            Credentials::create(&folder, &project.stack)?;
        }
        Some(state) => {
            Credentials::extend(&folder, &project.stack, &state.services)?;
            leave(project, state, target).await?;
        }
    }
    instance.announce();
    if stored.as_ref() != Some(&instance.state) {
        // First, or a refusal would leave the state naming ports that lead elsewhere.
        instance.backend.infrastructure.remove_if_outdated().await?;
        instance.state.write(&folder)?;
    }
    Ok(instance)
}

/// A package that cannot be solved, or a connector that cannot be had, must fail before anything that runs is touched.
async fn require_packages(Instance { project, backend, .. }: &Instance<'_>) -> Result<()> {
    let amended = project.stack.runtimes().filter(|component| component.recipe.is_amended());
    try_join_all(amended.map(async |component| {
        let step = project.reporter.step(Node::Runtime(&component.name).to_string());
        project.packages.require_obtainable(&component.recipe, backend.runtimes.platform().await?, &step).await
    }))
    .await
    .map(drop)
}

async fn leave(project: &Project, state: &State, target: TargetName) -> Result<()> {
    for place in state.used_targets.iter().filter_map(|used| backend::abandoned_place(*used, project, state)) {
        project
            .reporter
            .note(&format!("The stack in {place} stays as it is, with its tables, and is no longer managed from here"));
    }
    let Some(previous) = left_behind(state, target) else { return Ok(()) };
    project.reporter.note(&format!("Leaving {previous}: {}", where_tables_stay(previous)));
    graph::forget_converged(project)?;
    let left = backend::open(previous, project, state);
    // The two would want the same ports. Of a shared stack only the gate holds any, and others may be using the rest.
    // With its engine off, nothing of it runs.
    if left.shared.is_none() && left.infrastructure.preflight().await.is_ok() {
        left.teardown.take_down().await?;
    }
    Gate::of(project).close().await
}
