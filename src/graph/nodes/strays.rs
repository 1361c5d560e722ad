//! What has left the stack file is stopped, and keeps its data.

use anyhow::Result;

use crate::graph::Walk;
use crate::plan::{Action, Change, HAS_LEFT};

pub async fn observe(walk: &Walk<'_>) -> Result<Vec<Change>> {
    let names = walk.instance.backend.strays.list().await?;
    Ok(names.into_iter().map(|name| Change::new(name, Action::Delete).because(HAS_LEFT)).collect())
}

pub async fn apply(walk: &Walk<'_>) -> Result<()> {
    for change in observe(walk).await? {
        let step = walk.instance.project.reporter.step(&change.name);
        step.doing("removing");
        walk.instance.backend.strays.remove(&change.name).await?;
        step.done(&change.outcome());
    }
    Ok(())
}
