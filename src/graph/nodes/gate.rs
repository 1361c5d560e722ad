//! The gate, which holds the stack's loopback ports before any service needs another.

use anyhow::Result;

use super::service;
use crate::base::events::Step;
use crate::gate::Upstream;
use crate::graph::{Walk, forget_converged};
use crate::instance::Instance;
use crate::plan::{Action, Change};

pub fn observe(walk: &Walk<'_>) -> Result<Change> {
    let gate = walk.instance.gate();
    let wanted = walk.instance.gate_config();
    let change = |action| Change::new("gate", action);
    Ok(match gate.config()? {
        _ if gate.serves(&wanted)? => change(Action::Unchanged),
        None => change(Action::Create),
        Some(applied) if applied.allow != wanted.allow => change(Action::Update).because("`allow` has changed"),
        Some(_) => change(Action::Update).because("its ports have changed"),
    })
}

pub async fn apply(walk: &Walk<'_>, step: &Step) -> Result<()> {
    let instance = walk.instance;
    let change = observe(walk)?;
    if change.is_needed() {
        let config = instance.gate_config();
        instance.gate().open(&config).await?;
        if stop_earlier_holders(walk, step).await? {
            instance.gate().open(&config).await?;
        }
        instance.require_own_ports()?;
    }
    step.done(&change.outcome());
    Ok(())
}

/// A process that an earlier release started has its port itself. Returns whether any was stopped.
async fn stop_earlier_holders(walk: &Walk<'_>, step: &Step) -> Result<bool> {
    let Instance { project, backend, .. } = walk.instance;
    let unserved = walk.instance.gate().unserved_routes()?;
    let mut outdated = Vec::new();
    for route in unserved.iter().filter(|route| matches!(route.upstream, Upstream::Loopback { .. })) {
        let component = project.stack.component(&route.name);
        if service::observe(walk, component, step).await?.change.action == Action::Update {
            // With no network, it had better go on running.
            backend.runtimes.pull(component, step).await?;
            outdated.push(component);
        }
    }
    for component in outdated.iter().rev() {
        forget_converged(project)?;
        backend.services.stop(&(*component).into()).await?;
    }
    Ok(!outdated.is_empty())
}
