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
        Resource::Service(name) | Resource::Release(name) => name.to_owned(),
        Resource::Chart(name) => format!("{name} chart"),
        Resource::Image(name) => format!("image {name}"),
        Resource::Routes => "ingress".to_owned(),
        Resource::Buckets => "buckets".to_owned(),
        Resource::Proof => "first query".to_owned(),
    })
}

/// Returns where each component's runtime now is.
pub async fn pull(project: &Project, requested: Option<TargetName>) -> Result<BTreeMap<&str, String>> {
    let name = State::choose_target(project.own_state()?.as_ref(), &project.stack, requested);
    let target = target::open(name, project, &State::new(&project.stack));
    target.preflight().await?;
    let locations = RefCell::new(BTreeMap::new());
    schedule::run(plan::downloads(&project.stack), async |resource| {
        let step = step_for(project, resource);
        match resource {
            Resource::Runtime(name) => {
                let location = target.pull_runtime(catalog().get(name), &step).await?;
                locations.borrow_mut().insert(name, location);
                Ok(())
            }
            Resource::Chart(name) => target.pull_release(project.stack.release(name), &step).await,
            Resource::Image(name) => target.build_image(name, false, &step).await,
            _ => target.pull_tools(&step).await,
        }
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
            Resource::Chart(name) => target.pull_release(project.stack.release(name), &step).await,
            Resource::Release(name) => target.converge_release(project.stack.release(name), &step).await,
            Resource::Image(name) => target.build_image(name, true, &step).await,
            Resource::Routes => target.publish(&step).await,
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
    let previous = state.target;
    if state.used_targets.contains(&TargetName::Existing) && state.declared.context != stack.cluster.context {
        let context = state.declared.context.as_deref().unwrap_or_default();
        project.reporter.note(&format!(
            "The stack in context {context} stays as it is, with its tables, and is no longer managed from here"
        ));
        state.used_targets.remove(&TargetName::Existing);
    }
    if previous != target && state.used_targets.contains(&previous) {
        project.reporter.note(&format!(
            "Leaving {previous}. Its tables stay there, and come back with `lakehouse up --target {previous}`"
        ));
        let left = target::open(previous, project, &state);
        // The two would want the same ports. A shared stack holds none, and others may be using it.
        // With its engine off, nothing of it runs.
        if previous != TargetName::Existing && left.preflight().await.is_ok() {
            left.take_down().await?;
        }
    }
    state.owner.clone_from(&stack.folder);
    state.target = target;
    state.declared = stack.cluster.clone();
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
