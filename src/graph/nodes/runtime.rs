//! Packages: pulled onto this machine, and then delivered if the target runs images.

use anyhow::Result;

use crate::base::events::Step;
use crate::graph::{Node, Walk};
use crate::plan::Change;
use crate::stack::Component;

/// Only the last stage that the target has is reported.
pub async fn observe(walk: &Walk<'_>, node: Node<'_>, component: &Component, step: &Step) -> Result<Vec<Change>> {
    let backend = &walk.instance.backend;
    if matches!(node, Node::Delivery(_)) != backend.images.is_some() {
        return Ok(Vec::new());
    }
    Ok(vec![Change::unless_present(node.to_string(), backend.runtimes.is_in_place(component, step).await?)])
}

pub async fn pull_tools(walk: &Walk<'_>, step: &Step) -> Result<()> {
    let folder = walk.instance.backend.runtimes.pull_tools(step).await?;
    walk.locations.borrow_mut().extend(folder.map(|folder| (Node::Tools.to_string(), folder)));
    Ok(())
}

pub async fn pull(walk: &Walk<'_>, component: &Component, step: &Step) -> Result<()> {
    let location = walk.instance.backend.runtimes.pull(component, step).await?;
    walk.locations.borrow_mut().insert(component.name.clone(), location);
    Ok(())
}

pub async fn deliver(walk: &Walk<'_>, component: &Component, step: &Step) -> Result<()> {
    let Some(images) = &walk.instance.backend.images else { return Ok(()) };
    images.deliver_runtime(component, step).await
}
