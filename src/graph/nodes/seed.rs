//! One of the stack file's seeds. `crate::seed` does the work.

use anyhow::Result;

use crate::base::events::Step;
use crate::clients::s3::S3;
use crate::graph::Walk;
use crate::plan::{Action, Change};
use crate::seed;

async fn s3<'w>(walk: &'w Walk<'_>) -> Result<&'w S3> {
    walk.s3.get_or_try_init(|| walk.instance.s3()).await
}

/// Nothing can be told while the stack is down.
pub async fn observe(walk: &Walk<'_>, name: &str) -> Vec<Change> {
    let Ok(s3) = s3(walk).await else { return Vec::new() };
    let reason = seed::reason_to_load(walk.instance.project, s3, name).await;
    Vec::from_iter(reason.map(|reason| Change::new(name, Action::Stale).because(reason)))
}

pub async fn apply(walk: &Walk<'_>, name: &str, step: &Step) -> Result<()> {
    seed::load(walk.instance, s3(walk).await?, name, walk.sample, step).await
}
