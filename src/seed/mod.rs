//! Loading files into the stack's buckets and tables, and remembering what came from which seed.

mod footer;
mod inspect;
mod objects;
mod record;
mod remote;
mod source;
mod table;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::HumanCount;

use self::record::SeedRecord;
pub use self::record::{RECORDS, rows_of};
use self::source::Source;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::clients::s3::S3;
use crate::instance::Instance;
use crate::instance::watchdog;
use crate::stack::Capability;
use crate::stack::seed::Seed;
use crate::state::Project;

/// For a caller that holds the stack's lock.
pub async fn load(instance: &Instance<'_>, s3: &S3, name: &str, sample: bool, step: &Step) -> Result<()> {
    let project = instance.project;
    let seed = &project.stack.seeds[name];
    let source = Source { name, seed, is_sample: sample && seed.sample.is_some(), project };
    let through = if seed.table.is_some() { Capability::Sql } else { Capability::S3 };
    watchdog::watch(instance, through, load_source(instance, s3, &source, step)).await
}

async fn load_source(instance: &Instance<'_>, s3: &S3, source: &Source<'_>, step: &Step) -> Result<()> {
    let &Source { name, seed, is_sample, .. } = source;
    let began = Instant::now();
    let (mut stored, record, files) =
        tokio::try_join!(objects::at_destination(s3, seed), SeedRecord::read(s3, name), source.gather(step))?;
    // What is asked about must be what is there now, and a download may have taken minutes.
    if began.elapsed() > Duration::from_secs(2) {
        stored = objects::at_destination(s3, seed).await?;
    }
    let mut record = record.unwrap_or_default();
    let disagreements = footer::disagreements(&files);
    let mut has_changed = false;
    if seed.table.is_none() {
        disagreements.iter().for_each(|sentence| step.reporter.note(&format!("warning: {sentence}")));
        record.table = None;
    } else if disagreements.is_empty() {
        has_changed = table::load(instance, s3, source, &files, &mut record, step).await?;
    } else {
        bail!(
            Problem::input(disagreements.join("\n"))
                .hint("seed the files with `to:`, and have a job read and cast each one by itself")
        );
    }
    has_changed |= objects::mirror(s3, source, &files, &mut record, stored, step).await?;

    let fingerprint = source.fingerprint_of(&files, false);
    if has_changed || !record.is_complete || record.fingerprint != fingerprint {
        (record.is_complete, record.is_sample, record.fingerprint) = (true, is_sample, fingerprint);
        record.write(s3, name).await?;
    }
    step.done(&format!("{}{}", if has_changed { "" } else { "unchanged: " }, summary(&record, files.len(), seed)));
    Ok(())
}

fn confirm_sample(name: &str, step: &Step) -> Result<()> {
    step.reporter.confirm(&format!("Replace the real data of seed {name} with its sample?"))
}

fn summary(record: &SeedRecord, files: usize, seed: &Seed) -> String {
    let rows = record.rows().map(|rows| format!(", {} rows", HumanCount(rows))).unwrap_or_default();
    let place = seed.to.as_ref().map(ToString::to_string).or(record.table.as_ref().map(|table| table.name.clone()));
    format!(
        "{} {}{rows} in {}",
        HumanCount(files as u64),
        if files == 1 { "file" } else { "files" },
        place.unwrap_or_default()
    )
}

/// Nothing if the seed is up to date. Asks no server but the stack's own.
pub async fn reason_to_load(project: &Project, s3: &S3, name: &str) -> Option<&'static str> {
    match SeedRecord::read(s3, name).await.ok().flatten() {
        None => Some("it has not been loaded"),
        Some(record) if !record.is_complete => Some("its loading was interrupted"),
        Some(SeedRecord { is_sample, fingerprint, .. }) => {
            match (Source { name, seed: &project.stack.seeds[name], is_sample, project }).fingerprint().await {
                Ok(now) => (now != fingerprint).then_some("its files or settings have changed"),
                Err(_) => Some("its files cannot be read"),
            }
        }
    }
}
