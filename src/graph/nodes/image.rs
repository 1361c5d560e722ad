//! One of the stack file's `images`, built on Spark's.

use anyhow::Result;

use super::NEEDS_KUBERNETES;
use crate::base::events::Step;
use crate::graph::{Mode, Node, Walk};
use crate::instance::Instance;
use crate::plan::{Action, Change};
use crate::stack::Capability;

pub async fn observe(walk: &Walk<'_>, name: &str, step: &Step) -> Result<Vec<Change>> {
    let Instance { project, backend, .. } = walk.instance;
    let Some(images) = &backend.images else { return Ok(Vec::new()) };
    let change = |action| Change::new(Node::Image(name).to_string(), action);
    if !backend.runtimes.is_in_place(project.stack.require(Capability::Spark)?, step).await? {
        return Ok(vec![change(Action::Create)]);
    }
    let tag = match walk.mode {
        Mode::Preview => images.last_build(name, step).await?,
        Mode::Download | Mode::Converge => Some(images.build(name, step).await?),
    };
    Ok(vec![match tag {
        Some(tag) => change(if images.is_delivered(&tag).await { Action::Unchanged } else { Action::Create }),
        None => change(Action::Unknown).because("it has not been built from its files as they are now"),
    }])
}

pub async fn apply(walk: &Walk<'_>, name: &str, step: &Step) -> Result<()> {
    let Some(images) = &walk.instance.backend.images else {
        step.done(&NEEDS_KUBERNETES.to_string());
        return Ok(());
    };
    let tag = images.build(name, step).await?;
    step.done(match walk.mode {
        Mode::Converge => images.deliver(&tag, step).await?.unwrap_or("unchanged"),
        Mode::Preview | Mode::Download => "built",
    });
    Ok(())
}
