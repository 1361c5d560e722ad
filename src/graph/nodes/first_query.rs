//! Ends `up` with real work through SQL, so that the user's first query cannot be too early.

use std::time::Duration;

use anyhow::Result;
use futures::future::select_all;
use tokio::time::timeout;

use super::service;
use crate::base::events::Step;
use crate::clients::sql::{SqlClient, readiness};
use crate::graph::{Walk, is_converged};
use crate::instance::Instance;
use crate::stack::Capability;

const ANSWER_LIMIT: Duration = Duration::from_secs(3);

/// Whether the SQL engine, if there is one, has finished starting. Kubernetes may have restarted it unasked.
pub async fn is_answering(instance: &Instance<'_>) -> bool {
    let ask = async { instance.sql().await?.has_started().await };
    !instance.project.stack.has(Capability::Sql) || matches!(timeout(ANSWER_LIMIT, ask).await, Ok(Ok(true)))
}

pub async fn apply(walk: &Walk<'_>, step: &Step) -> Result<()> {
    let instance = walk.instance;
    let engine = instance.project.stack.require(Capability::Sql)?;
    let is_needed = !is_converged(instance.project);
    if is_needed {
        step.doing(&format!("reading a table through {}", engine.title));
    }
    let client = SqlClient::new(&instance.address(engine, engine.bound_listener()));
    // The engine loads its catalogs after it starts to listen, and exits if one is wrong.
    let failures = instance.services_behind(Capability::Sql).map(|behind| Box::pin(service::failure(instance, behind)));
    tokio::select! {
        result = readiness::wait(&client, engine.settings.workers, is_needed) => result?,
        (error, ..) = select_all(failures) => return Err(error),
    }
    step.done("answered");
    Ok(())
}
