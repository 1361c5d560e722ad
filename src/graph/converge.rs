//! Brings the stack to what its file says, by the shortest way that is sure to.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use futures::future::try_join_all;

use super::nodes::{first_query, release, service};
use super::{Mode, Node, Timing, Walk, shape};
use crate::base::files;
use crate::instance::Instance;
use crate::plan::Change;
use crate::state::Project;

fn marker(project: &Project) -> PathBuf {
    project.state_folder().join("converged")
}

/// Whether an `up` has finished, and lakehouse has started or stopped no service since.
pub fn is_converged(project: &Project) -> bool {
    marker(project).exists()
}

/// When something last had to be done to get there.
pub fn converged_at(project: &Project) -> Option<SystemTime> {
    marker(project).metadata().and_then(|marker| marker.modified()).ok()
}

pub fn forget_converged(project: &Project) -> Result<()> {
    Ok(files::if_present(fs_err::remove_file(marker(project))).map(drop)?)
}

/// For a caller that holds the stack's lock. There are no timings if there was nothing to do.
pub async fn converge<'a>(instance: &Instance<'a>) -> Result<Vec<Timing<Node<'a>>>> {
    let project = instance.project;
    let stack = &project.stack;
    let walk = Walk::new(instance, Mode::Converge);
    if is_converged(project) {
        let graph = shape::up(stack);
        // A failure here is met again below, where it can be explained.
        let (plan, is_answering) = tokio::join!(walk.plan(&graph), first_query::is_answering(instance));
        if let Some(plan) = plan.ok().filter(|plan| is_answering && !plan.changes().any(Change::is_needed)) {
            let step = project.reporter.step("releases");
            try_join_all(stack.releases.iter().map(|listed| release::verify(&walk, listed, &step))).await?;
            plan.changes().for_each(|change| project.reporter.step(&change.name).done(&change.outcome()));
            return Ok(Vec::new());
        }
    }
    let timings = match walk.apply(shape::up(stack)).await {
        // Kubernetes takes a moment to notice a death, so a service that was taken to be well may not have been.
        Err(_) if is_converged(project) && service::any_is_unwell(instance).await => {
            walk.apply(shape::up(stack)).await?
        }
        result => result?,
    };
    fs_err::write(marker(project), "")?;
    Ok(timings)
}

/// Only `goals`, and what they need. For a caller that holds the stack's lock.
pub async fn converge_only<'a>(instance: &Instance<'a>, goals: impl IntoIterator<Item = Node<'a>>) -> Result<()> {
    Walk::new(instance, Mode::Converge).apply(shape::up(&instance.project.stack).leading_to(goals)).await.map(drop)
}
