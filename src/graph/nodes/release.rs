//! Someone else's chart, on a target that has Helm.

use anyhow::Result;

use super::NEEDS_KUBERNETES;
use crate::base::events::Step;
use crate::graph::Walk;
use crate::plan::{self, Change, Description, Found};
use crate::stack::release::Release;

/// Nothing if this target does not install it.
pub async fn pull(walk: &Walk<'_>, release: &Release, step: &Step) -> Result<Option<Description>> {
    let Some(releases) = &walk.instance.backend.releases else { return Ok(None) };
    releases.pull(release, step).await
}

pub async fn inspect(walk: &Walk<'_>, release: &Release) -> Result<Found> {
    let Some(releases) = &walk.instance.backend.releases else { return Ok(Found::nothing(NEEDS_KUBERNETES)) };
    releases.inspect(release).await
}

pub async fn observe(walk: &Walk<'_>, release: &Release, step: &Step) -> Result<Change> {
    let (wanted, found) = tokio::try_join!(pull(walk, release, step), inspect(walk, release))?;
    Ok(plan::decide(&release.name, wanted.as_ref(), &found))
}

pub async fn verify(walk: &Walk<'_>, release: &Release, step: &Step) -> Result<()> {
    let Some(releases) = &walk.instance.backend.releases else { return Ok(()) };
    releases.verify(release, step).await
}

pub async fn apply(walk: &Walk<'_>, release: &Release, step: &Step) -> Result<()> {
    let change = observe(walk, release, step).await?;
    if let Some(releases) = walk.instance.backend.releases.as_ref().filter(|_| change.is_needed()) {
        releases.install(release, step).await?;
    }
    verify(walk, release, step).await?;
    step.done(&change.outcome());
    Ok(())
}
