//! The services' routes through the ingress, on a target that can have one.

use anyhow::Result;

use crate::base::events::Step;
use crate::graph::Walk;
use crate::plan::Change;

pub async fn observe(walk: &Walk<'_>) -> Result<Vec<Change>> {
    let Some(routes) = &walk.instance.backend.routes else { return Ok(Vec::new()) };
    routes.observe().await
}

pub async fn apply(walk: &Walk<'_>, step: &Step) -> Result<()> {
    let Some(routes) = &walk.instance.backend.routes else { return Ok(()) };
    routes.apply(step).await
}
