//! Buckets are created, and never deleted.

use anyhow::{Result, bail};

use crate::backend::Health;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::clients::s3::S3;
use crate::instance::Instance;
use crate::job;
use crate::plan::{Action, Change};
use crate::stack::WAREHOUSE_BUCKET;
use crate::stack::catalog::{MINIO, catalog};

async fn missing<'a>(instance: &Instance<'a>, s3: &S3) -> Result<Vec<&'a str>> {
    let existing = s3.buckets().await?;
    Ok(instance.project.stack.buckets().into_iter().filter(|bucket| !existing.contains(*bucket)).collect())
}

pub async fn changes(instance: &Instance<'_>) -> Result<Vec<Change>> {
    let stack = &instance.project.stack;
    if !stack.has(MINIO) {
        return Ok(Vec::new());
    }
    let listing = async {
        anyhow::ensure!(instance.target.observe(catalog().get(MINIO)).await?.health == Health::Ready);
        missing(instance, &instance.s3().await?).await
    };
    let missing = listing.await.ok();
    let change = |bucket: &str| match &missing {
        Some(missing) => Change::unless_present(format!("bucket {bucket}"), !missing.contains(&bucket)),
        None => Change::new(format!("bucket {bucket}"), Action::Create).because("unless MinIO turns out to have it"),
    };
    Ok(stack.buckets().into_iter().map(change).collect())
}

pub async fn create(instance: &Instance<'_>, step: &Step) -> Result<()> {
    let s3 = instance.s3().await?;
    let missing = missing(instance, &s3).await?;
    let minio = catalog().get(MINIO);
    if missing.contains(&WAREHOUSE_BUCKET)
        && let Some(hint) = instance.target.data_mark(minio).await?
    {
        bail!(
            Problem::failure(format!("the bucket {WAREHOUSE_BUCKET} held the stack's tables, and is gone")).hint(hint)
        );
    }
    for bucket in &missing {
        s3.create_bucket(bucket).await?;
    }
    job::open_job_files(&s3).await?;
    instance.target.mark_data(minio).await?;
    step.done(if missing.is_empty() { "unchanged" } else { "created" });
    Ok(())
}
