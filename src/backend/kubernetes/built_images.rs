//! The images that lakehouse has built in this machine's Docker, for `down --purge` and `stacks prune` to remove.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::docker;
use super::image::LOCAL_PREFIX;
use crate::base::files;

/// Marks each build of one of a stack file's `images`. It follows from the project, so `pull` and `up` agree on it.
pub(super) fn label(stack: &str, owner: &Path) -> String {
    format!("lakehouse.image-of={}", files::fingerprint(&(stack, owner)))
}

async fn list(filter: &str) -> Result<BTreeSet<String>> {
    let lines = docker::run(&["image", "ls", "--filter", filter, "--format", "{{.Repository}}:{{.Tag}}"]).await?;
    Ok(lines.lines().map(str::to_owned).collect())
}

/// The tags of all but the copies of other people's images, which take no space of their own.
pub async fn all() -> Result<BTreeSet<String>> {
    let mut tags = list(&format!("reference={LOCAL_PREFIX}*")).await?;
    tags.retain(|tag| !tag.starts_with(&format!("{LOCAL_PREFIX}copy:")) && !tag.ends_with(":<none>"));
    Ok(tags)
}

/// Returns whether it is gone. One that a container uses stays.
pub async fn remove(tag: &str) -> bool {
    docker::run(&["image", "rm", "--", tag]).await.is_ok()
}

/// Every build of the stack's `images`. A name that the user gave to one, or to an image built on one, stays.
pub async fn remove_users(stack: &str, owner: &Path) -> Result<()> {
    for tag in list(&format!("label={}", label(stack, owner))).await? {
        if tag.starts_with(&format!("{LOCAL_PREFIX}{stack}-")) {
            remove(&tag).await;
        }
    }
    Ok(())
}
