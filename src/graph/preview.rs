//! Looks at every resource, and says what `up` would do to it. Changes nothing.

use anyhow::Result;
use futures::future::try_join_all;

use super::{buckets, intent, service};
use crate::base::events::Step;
use crate::instance::Instance;
use crate::plan::{self, Action, Change};
use crate::stack::model::TargetName;
use crate::stack::release::Release;
use crate::state::Project;
use crate::state::State;

/// The stack as `up` would have it, with nothing stored.
pub fn intended(project: &Project, requested: Option<TargetName>) -> Result<Instance<'_>> {
    let stored = project.state()?;
    let target = State::choose_target(stored.as_ref(), &project.stack, requested);
    Ok(Instance::new(project, intent::intended(project, stored, target)?))
}

pub async fn preview(project: &Project, requested: Option<TargetName>) -> Result<(Instance<'_>, Vec<Change>)> {
    let instance = intended(project, requested)?;
    let left = project.state()?.and_then(|state| intent::left_behind(&state, instance.state.target));
    let leaving =
        left.map(|left| Change::new(format!("target {left}"), Action::Delete).because(intent::where_tables_stay(left)));
    let changes = leaving.into_iter().chain(changes(&instance).await?).collect();
    Ok((instance, changes))
}

pub async fn changes(instance: &Instance<'_>) -> Result<Vec<Change>> {
    let stack = &instance.project.stack;
    let target = &instance.target;
    let step = |name: &str| instance.project.reporter.step(name);
    let services = stack.services().map(async |component| {
        let (_, wanted) = service::describe(instance, component, &step(&component.name)).await?;
        anyhow::Ok(plan::decide(&component.name, Some(&wanted), &target.inspect(component).await?))
    });
    let releases = stack.releases.iter().map(async |release| of_release(instance, release, &step(&release.name)).await);
    let packages = step("packages");
    let (foundations, services, buckets, releases, strays) = tokio::try_join!(
        target.plan_foundations(&packages),
        try_join_all(services),
        buckets::changes(instance),
        try_join_all(releases),
        target.strays()
    )?;
    let strays = strays.into_iter().map(|name| Change::new(name, Action::Delete).because(plan::HAS_LEFT)).collect();
    Ok([foundations, services, buckets, releases, strays].into_iter().flatten().collect())
}

pub async fn of_release(instance: &Instance<'_>, release: &Release, step: &Step) -> Result<Change> {
    let (wanted, found) =
        tokio::try_join!(instance.target.pull_release(release, step), instance.target.inspect_release(release))?;
    Ok(plan::decide(&release.name, wanted.as_ref(), &found))
}
