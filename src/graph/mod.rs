//! Brings a stack up, takes it down, and fetches what it needs.

mod buckets;
mod down;
mod intent;
mod preview;
mod proof;
mod schedule;
mod service;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;

use anyhow::Result;
use futures::future::try_join_all;

pub use self::down::{down, is_running, purge, stop};
pub use self::preview::{intended, preview};
pub use self::proof::is_converged;
pub use self::schedule::{Timing, critical_path};
use crate::backend;
use crate::base::events::Step;
use crate::instance::Instance;
use crate::lifecycle::doctor;
use crate::plan::graph::Graph;
use crate::plan::{self, Action, Change, Resource};
use crate::stack::catalog::{MINIO, catalog};
use crate::stack::model::TargetName;
use crate::stack::release::Release;
use crate::state::Project;
use crate::state::State;

/// Returns where each component's runtime now is. One failure does not stop the other downloads.
pub async fn pull(project: &Project, requested: Option<TargetName>) -> Result<BTreeMap<&str, String>> {
    let name = State::choose_target(project.own_state()?.as_ref(), &project.stack, requested);
    let target = backend::open(name, project, &State::new(&project.stack));
    target.preflight().await?;
    let locations = RefCell::new(BTreeMap::new());
    let failures = RefCell::new(Vec::new());
    schedule::run(plan::downloads(&project.stack), async |resource| {
        let step = project.reporter.step(resource.to_string());
        let result = match resource {
            Resource::Runtime(name) => {
                let location = target.pull_runtime(catalog().get(name), &step).await;
                location.map(|location| drop(locations.borrow_mut().insert(name, location)))
            }
            Resource::Chart(name) => target.pull_release(project.stack.release(name), &step).await.map(drop),
            Resource::Image(name) => target.build_image(name, false, &step).await,
            _ => target
                .pull_tools(&step)
                .await
                .map(|folder| locations.borrow_mut().extend(folder.map(|folder| ("tools", folder)))),
        };
        failures.borrow_mut().extend(result.err().map(|error| (resource, error)));
        Ok(())
    })
    .await?;
    let mut failures = failures.into_inner().into_iter();
    let Some((_, first)) = failures.next() else { return Ok(locations.into_inner()) };
    failures.for_each(|(resource, error)| project.reporter.note(&format!("Could not get {resource}: {error:#}")));
    Err(first)
}

/// Takes the stack's lock, and stores where the stack is to run and on which ports. `all` does the rest of `up`.
pub async fn begin_up(project: &Project, requested: Option<TargetName>, adopt: bool) -> Result<(Instance<'_>, File)> {
    let stored = || if adopt { State::read(&project.state_folder()) } else { project.state() };
    let name = State::choose_target(stored()?.as_ref(), &project.stack, requested);
    if !proof::is_converged(project) || stored()?.is_none_or(|state| state.target != name) {
        doctor::before_up(project, name).await?;
    }
    let lock = project.lock().await?;
    Ok((intent::record(project, stored()?, name).await?, lock))
}

/// For a caller that holds the stack's lock.
pub async fn all<'a>(instance: &Instance<'a>) -> Result<Vec<Timing<Resource<'a>>>> {
    let project = instance.project;
    if proof::is_converged(project) {
        // A failure here is met again below, where it can be explained.
        let (changes, is_answering) = tokio::join!(preview::changes(instance), proof::glance(instance));
        if let Some(changes) = changes.ok().filter(|changes| is_answering && !changes.iter().any(Change::is_needed)) {
            let step = project.reporter.step("releases");
            try_join_all(project.stack.releases.iter().map(|release| instance.target.prove_release(release, &step)))
                .await?;
            changes.iter().for_each(|change| project.reporter.step(&change.name).done(&change.outcome()));
            return Ok(Vec::new());
        }
    }
    let timings = match run(instance, plan::up(&project.stack)).await {
        // Kubernetes takes a moment to notice a death, so a service that was taken to be well may not have been.
        Err(_) if proof::is_converged(project) && service::any_is_unwell(instance).await => {
            run(instance, plan::up(&project.stack)).await?
        }
        result => result?,
    };
    proof::remember(project)?;
    Ok(timings)
}

/// Only `goals`, and what they need. For a caller that holds the stack's lock.
pub async fn only<'a>(instance: &Instance<'a>, goals: impl IntoIterator<Item = Resource<'a>>) -> Result<()> {
    run(instance, plan::up(&instance.project.stack).leading_to(goals)).await.map(drop)
}

async fn run<'a>(instance: &Instance<'a>, graph: Graph<Resource<'a>>) -> Result<Vec<Timing<Resource<'a>>>> {
    let project = instance.project;
    let target = &instance.target;
    schedule::run(graph, async |resource| {
        let step = project.reporter.step(resource.to_string());
        match resource {
            Resource::Tools => target.pull_tools(&step).await.map(drop),
            Resource::Platform => target.provision(&step).await,
            Resource::Strays => remove_strays(instance).await,
            Resource::Runtime(name) => target.pull_runtime(catalog().get(name), &step).await.map(drop),
            Resource::Delivery(name) => target.deliver(catalog().get(name), &step).await,
            Resource::Service(name) => {
                let component = catalog().get(name);
                service::converge(instance, component, &step).await?;
                // MinIO has no data until it has its buckets.
                if component.has_volume() && name != MINIO { target.mark_data(component).await } else { Ok(()) }
            }
            Resource::Buckets => buckets::create(instance, &step).await,
            Resource::Proof => proof::run(instance, &step).await,
            Resource::Chart(name) => target.pull_release(project.stack.release(name), &step).await.map(drop),
            Resource::Release(name) => converge_release(instance, project.stack.release(name), &step).await,
            Resource::Image(name) => target.build_image(name, true, &step).await,
            Resource::Routes => target.publish(&step).await,
        }
    })
    .await
}

async fn converge_release(instance: &Instance<'_>, release: &Release, step: &Step) -> Result<()> {
    let change = preview::of_release(instance, release, step).await?;
    if change.is_needed() {
        instance.target.install_release(release, step).await?;
    }
    instance.target.prove_release(release, step).await?;
    step.done(&change.outcome());
    Ok(())
}

async fn remove_strays(instance: &Instance<'_>) -> Result<()> {
    for name in instance.target.strays().await? {
        let step = instance.project.reporter.step(&name);
        step.doing("removing");
        instance.target.remove_stray(&name).await?;
        step.done(&Change::new(name, Action::Delete).outcome());
    }
    Ok(())
}
