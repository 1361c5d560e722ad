//! What services run on. Each backend knows its own.

use anyhow::Result;

use crate::base::events::Step;
use crate::graph::Walk;
use crate::plan::Change;

pub async fn observe(walk: &Walk<'_>) -> Result<Vec<Change>> {
    walk.instance.backend.infrastructure.observe().await
}

pub async fn apply(walk: &Walk<'_>, step: &Step) -> Result<()> {
    walk.instance.backend.infrastructure.apply(step).await
}
