//! Buckets are created, and never deleted.

use anyhow::{Result, bail};

use crate::backend::Health;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::clients::s3::S3;
use crate::graph::Walk;
use crate::instance::Instance;
use crate::job;
use crate::plan::{Action, Change};
use crate::stack::{Capability, WAREHOUSE_BUCKET};

async fn missing<'a>(instance: &Instance<'a>, s3: &S3) -> Result<Vec<&'a str>> {
    let existing = s3.buckets().await?;
    Ok(instance.project.stack.buckets().into_iter().filter(|bucket| !existing.contains(*bucket)).collect())
}

pub async fn observe(walk: &Walk<'_>) -> Result<Vec<Change>> {
    let instance = walk.instance;
    let stack = &instance.project.stack;
    let store = stack.require(Capability::S3)?;
    let listing = async {
        anyhow::ensure!(instance.backend.services.observe(store).await?.health == Health::Ready);
        missing(instance, &instance.s3().await?).await
    };
    let missing = listing.await.ok();
    let change = |bucket: &str| match &missing {
        Some(missing) => Change::unless_present(format!("bucket {bucket}"), !missing.contains(&bucket)),
        None => Change::new(format!("bucket {bucket}"), Action::Create)
            .because(format!("unless {} turns out to have it", store.title)),
    };
    Ok(stack.buckets().into_iter().map(change).collect())
}

pub async fn apply(walk: &Walk<'_>, step: &Step) -> Result<()> {
    let instance = walk.instance;
    let s3 = instance.s3().await?;
    let missing = missing(instance, &s3).await?;
    let store = instance.project.stack.require(Capability::S3)?;
    if missing.contains(&WAREHOUSE_BUCKET)
        && let Some(hint) = instance.backend.services.data_mark(store).await?
    {
        bail!(
            Problem::failure(format!("the bucket {WAREHOUSE_BUCKET} held the stack's tables, and is gone")).hint(hint)
        );
    }
    for bucket in &missing {
        s3.create_bucket(bucket).await?;
    }
    job::open_job_files(&s3).await?;
    instance.backend.services.mark_data(store).await?;
    step.done(if missing.is_empty() { "unchanged" } else { "created" });
    Ok(())
}
