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

async fn list(filter: &str, format: &str) -> Result<BTreeSet<String>> {
    let lines = docker::run(&["image", "ls", "--filter", filter, "--format", format]).await?;
    Ok(lines.lines().map(str::to_owned).collect())
}

/// The tags of all but the copies of other people's images, which take no space of their own.
pub async fn all() -> Result<BTreeSet<String>> {
    let mut tags = list(&format!("reference={LOCAL_PREFIX}*"), "{{.Repository}}:{{.Tag}}").await?;
    tags.retain(|tag| !tag.starts_with(&format!("{LOCAL_PREFIX}copy:")) && !tag.ends_with(":<none>"));
    Ok(tags)
}

/// Returns whether it is gone. One that a container uses stays.
pub async fn remove(tag: &str) -> bool {
    docker::run(&["image", "rm", "--", tag]).await.is_ok()
}

/// Every build of the stack's `images`, under any name.
pub async fn remove_users(stack: &str, owner: &Path) -> Result<()> {
    for id in list(&format!("label={}", label(stack, owner)), "{{.ID}}").await? {
        // One may be the parent of another, and go with it.
        if docker::image_id(&id).await.is_some() {
            docker::run(&["image", "rm", "--force", &id]).await?;
        }
    }
    Ok(())
}
