//! The stack as `up` would have it: as a plan, or written out for Helm. Nothing is stored.

use std::path::Path;

use anyhow::{Context, Result};

use super::up;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::graph::{Mode, Node, Plan, Walk, shape};
use crate::instance::Instance;
use crate::plan::{Action, Change};
use crate::stack::model::TargetName;
use crate::state::{Project, State};

fn intended(project: &Project, requested: Option<TargetName>) -> Result<Instance<'_>> {
    let stored = project.state()?;
    let target = State::choose_target(stored.as_ref(), &project.stack, requested);
    Ok(Instance::new(project, up::intended_state(project, stored, target)?))
}

pub async fn plan(project: &Project, requested: Option<TargetName>) -> Result<(TargetName, Plan<'_>)> {
    let instance = intended(project, requested)?;
    let target = instance.state.target;
    let mut graph = shape::up(&project.stack);
    graph.append(shape::seeds(project.stack.seeds.keys()));
    let mut plan = Walk::new(&instance, Mode::Preview).plan(&graph).await?;
    if let Some(left) = project.state()?.and_then(|state| up::left_behind(&state, target)) {
        let leaving = Change::new(format!("target {left}"), Action::Delete).because(up::where_tables_stay(left));
        plan.0.insert(0, (Node::Infrastructure, leaving));
    }
    Ok((target, plan))
}

/// Returns the commands that run what was written.
pub async fn render(
    project: &Project,
    requested: Option<TargetName>,
    folder: &Path,
    step: &Step,
) -> Result<Vec<String>> {
    let instance = intended(project, requested)?;
    let unfit = || Problem::input("only a stack on Kubernetes can be rendered").hint("add `--target kind`");
    let mut export = instance.backend.releases.as_ref().with_context(unfit)?.export(folder)?;
    Walk::new(&instance, Mode::Preview).export(&shape::up(&project.stack), &mut *export, step).await?;
    export.finish()
}
