//! The gate, which holds the stack's loopback ports before any service needs another.

use anyhow::Result;

use super::service;
use crate::base::events::Step;
use crate::graph::{Walk, forget_converged};
use crate::plan::{Action, Change};

pub fn observe(walk: &Walk<'_>) -> Result<Vec<Change>> {
    let gate = walk.instance.gate();
    let wanted = walk.instance.gate_config();
    let change = |action| Change::new("gate", action);
    Ok(vec![match gate.config()? {
        _ if gate.serves(&wanted)? => change(Action::Unchanged),
        None => change(Action::Create),
        Some(applied) if applied.allow != wanted.allow => change(Action::Update).because("`allow` has changed"),
        Some(_) => change(Action::Update).because("its ports have changed"),
    }])
}

pub async fn apply(walk: &Walk<'_>, step: &Step) -> Result<()> {
    for change in observe(walk)? {
        if change.is_needed() && walk.instance.open_gate().await.is_err() {
            stop_outdated_services(walk, step).await?;
            walk.instance.open_gate().await?;
        }
        step.done(&change.outcome());
    }
    Ok(())
}

/// A process of the stack may still have a port that is now the gate's. These are about to be replaced in any case.
async fn stop_outdated_services(walk: &Walk<'_>, step: &Step) -> Result<()> {
    let instance = walk.instance;
    for component in instance.project.stack.services().rev().filter(|_| instance.backend.images.is_none()) {
        if service::observe(walk, component, step).await?.change.action == Action::Update {
            forget_converged(instance.project)?;
            instance.backend.services.stop(&component.into()).await?;
        }
    }
    Ok(())
}
