//! Brings a stack up, takes it down, and fetches what it needs.

mod down;
mod proof;
mod schedule;
mod service;

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;

pub use self::down::{down, purge};
use crate::events::Step;
use crate::instance::Instance;
use crate::plan::{self, Resource};
use crate::project::Project;
use crate::stack::catalog::catalog;
use crate::stack::model::TargetName;
use crate::state::{Credentials, State};
use crate::{job, target};

fn step_for(project: &Project, resource: Resource) -> Step {
    project.reporter.step(match resource {
        Resource::Tools => "tools".to_owned(),
        Resource::Platform => "cluster".to_owned(),
        Resource::Runtime(name) => format!("{name} packages"),
        Resource::Delivery(name) => format!("{name} image"),
        Resource::Service(name) => name.to_owned(),
        Resource::Buckets => "buckets".to_owned(),
        Resource::Proof => "first query".to_owned(),
    })
}

/// Returns where each component's runtime now is.
pub async fn pull(project: &Project, requested: Option<TargetName>) -> Result<BTreeMap<&'static str, String>> {
    // Downloads belong to no stack, so it does not matter whose state this is.
    let state = State::read(&project.state_folder())?.filter(|state| state.owner == project.stack.folder);
    let name = State::choose_target(state.as_ref(), &project.stack, requested);
    let target = target::open(name, project, &State::new(&project.stack));
    target.preflight().await?;
    let locations = RefCell::new(BTreeMap::new());
    schedule::run(plan::downloads(&project.stack), async |resource| {
        let step = step_for(project, resource);
        let Resource::Runtime(name) = resource else { return target.pull_tools(&step).await };
        let location = target.pull_runtime(catalog().get(name), &step).await?;
        locations.borrow_mut().insert(name, location);
        Ok(())
    })
    .await?;
    Ok(locations.into_inner())
}

pub async fn up(project: &Project, requested: Option<TargetName>, adopt: bool) -> Result<Instance<'_>> {
    let stored = || if adopt { State::read(&project.state_folder()) } else { project.state() };
    let name = State::choose_target(stored()?.as_ref(), &project.stack, requested);
    target::open(name, project, &State::new(&project.stack)).preflight().await?;

    let _changing = project.lock().await?;
    record_intent(project, stored()?, name).await?;
    let instance = Instance::open(project)?;
    let target = &instance.target;
    schedule::run(plan::up(&project.stack), async |resource| {
        let step = step_for(project, resource);
        match resource {
            Resource::Tools => target.pull_tools(&step).await,
            Resource::Platform => target.provision(&step).await,
            Resource::Runtime(name) => target.pull_runtime(catalog().get(name), &step).await.map(drop),
            Resource::Delivery(name) => target.deliver(catalog().get(name), &step).await,
            Resource::Service(name) => service::converge(&instance, catalog().get(name), &step).await,
            Resource::Buckets => create_buckets(&instance, &step).await,
            Resource::Proof => proof::run(&instance, &step).await,
        }
    })
    .await?;
    Ok(instance)
}

/// Stores the state before anything is created, so that `down` can find whatever `up` goes on to make.
async fn record_intent(project: &Project, stored: Option<State>, target: TargetName) -> Result<()> {
    let (stack, folder) = (&project.stack, project.state_folder());
    let mut state = match stored {
        Some(state) => state,
        None => {
            Credentials::create(&folder)?;
            State::new(stack)
        }
    };
    if state.target != target && state.used_targets.contains(&state.target) {
        // Both targets would want the same ports.
        let previous = state.target;
        project.reporter.note(&format!(
            "Leaving {previous}. Its tables stay there, and come back with `lakehouse up --target {previous}`"
        ));
        let left = target::open(previous, project, &state);
        // With its engine off, nothing of it runs.
        if left.preflight().await.is_ok() {
            left.take_down().await?;
        }
    }
    state.owner.clone_from(&stack.folder);
    state.target = target;
    state.declared_target = stack.target;
    state.used_targets.insert(target);
    state.ports.pin(stack)?;
    state.ports.choose_missing(&project.folders)?;
    project.announce(&state);
    state.write(&folder)
}

async fn create_buckets(instance: &Instance<'_>, step: &Step) -> Result<()> {
    let s3 = instance.s3().await?;
    let existing = s3.buckets().await?;
    let mut missing = instance.project.stack.buckets();
    missing.retain(|bucket| !existing.contains(*bucket));
    for bucket in &missing {
        s3.create_bucket(bucket).await?;
    }
    job::open_job_files(&s3).await?;
    step.done(if missing.is_empty() { "unchanged" } else { "created" });
    Ok(())
}
