//! Gets everything that a stack needs onto this machine.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::graph::{Mode, Walk, shape};
use crate::instance::Instance;
use crate::stack::model::TargetName;
use crate::state::{Project, State};

/// Returns where each component's runtime now is. One failure does not stop the other downloads.
pub async fn run(project: &Project, requested: Option<TargetName>) -> Result<BTreeMap<String, String>> {
    let mut state = State::new(&project.stack);
    state.target = State::choose_target(project.own_state()?.as_ref(), &project.stack, requested);
    state.routing.allocate_missing(project.stack.possible_components())?;
    let instance = Instance::new(project, state);
    instance.backend.infrastructure.preflight().await?;
    let walk = Walk::new(&instance, Mode::Download);
    let mut failures = walk.apply_regardless(shape::downloads(&project.stack)).await?.into_iter();
    let Some((_, first)) = failures.next() else { return Ok(walk.locations.take()) };
    failures.for_each(|(node, error)| project.reporter.note(&format!("Could not get {node}: {error:#}")));
    Err(first)
}
