//! Loading files into the stack's buckets, and remembering which objects came from which seed.

mod record;
mod remote;
mod source;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};

pub use self::record::rows_of;
use self::record::{Entry, Record};
use self::source::SourceFile;
use crate::error::{Problem, suggest};
use crate::events::Step;
use crate::instance::Instance;
use crate::s3::{Object, S3};
use crate::stack::Stack;
use crate::stack::model::Seed;

const PARALLEL_FILES: usize = 16;

/// The seeds named, or all of them.
pub async fn run(instance: &Instance<'_>, names: &[String], sample: bool) -> Result<()> {
    let project = instance.project;
    let seeds = &project.stack.seeds;
    if let Some(unknown) = names.iter().find(|name| !seeds.contains_key(*name)) {
        bail!(Problem::input(format!("no seed `{unknown}`; {}", suggest(unknown, seeds.keys()))));
    }
    if seeds.is_empty() {
        project.reporter.note("The stack file has no seeds");
        return Ok(());
    }
    let _changing = project.lock().await?;
    instance.target.claim().await?;
    let s3 = instance.s3().await?;
    for (name, seed) in seeds.iter().filter(|(name, _)| names.is_empty() || names.contains(name)) {
        let step = project.reporter.step(format!("seed {name}"));
        // A seed with no sample is taken to be small already.
        let sample = seed.sample.as_deref().filter(|_| sample);
        let source = source::gather(name, seed, sample, project, &step).await?;
        load(&s3, &project.stack, name, source.files, sample.is_some(), &step).await?;
    }
    Ok(())
}

async fn load(s3: &S3, stack: &Stack, name: &str, files: Vec<SourceFile>, is_sample: bool, step: &Step) -> Result<()> {
    let seed = &stack.seeds[name];
    let destination = |file: &SourceFile| Object::new(&seed.to.bucket, format!("{}{}", seed.to.prefix, file.name));
    let wanted: BTreeMap<Object, SourceFile> = files.into_iter().map(|file| (destination(&file), file)).collect();
    let mut record = Record::read(s3, name).await?.unwrap_or_default();
    if record.objects.keys().any(|object| !wanted.contains_key(object)) {
        // A file that has moved to another seed is now that seed's to keep.
        for other in stack.seeds.keys().filter(|other| *other != name) {
            let theirs = Record::read(s3, other).await?.unwrap_or_default().objects;
            record.objects.retain(|object, _| wanted.contains_key(object) || !theirs.contains_key(object));
        }
    }
    let mut stored = s3.list(&seed.to.bucket, &seed.to.prefix).await?;
    for object in record.objects.keys() {
        // It is outside the listing if `to:` has changed.
        if !stored.contains_key(object) {
            stored.extend(s3.etag(object).await?.map(|etag| (object.clone(), etag)));
        }
    }

    let is_current = |object: &Object, file: &SourceFile| {
        record.objects.get(object).is_some_and(|entry| {
            entry.sha256 == file.sha256 && entry.etag.is_some() && entry.etag.as_ref() == stored.get(object)
        })
    };
    let uploads: Vec<_> = wanted.iter().filter(|(object, file)| !is_current(object, file)).collect();
    let stale: Vec<_> = record.objects.keys().filter(|object| !wanted.contains_key(object)).cloned().collect();
    if uploads.is_empty() && stale.is_empty() && record.is_complete && record.is_sample == is_sample {
        step.done(&format!("unchanged: {}", summary(&record, seed)));
        return Ok(());
    }
    let touched = uploads.iter().map(|(object, _)| *object).chain(&stale);
    let overwritten: Vec<_> = touched.filter_map(|object| stored.get_key_value(object)).collect();
    confirm_losses(name, &record, &overwritten, is_sample, step)?;

    // Recorded first, so that the next run knows as its own whatever an interrupted one uploaded.
    record.is_complete = false;
    record.is_sample = is_sample && (record.is_sample || record.objects.is_empty());
    record.objects.extend(uploads.iter().map(|(object, file)| ((*object).clone(), Entry::pending(file))));
    record.write(s3, name).await?;

    step.transferring("uploading", Some(uploads.iter().map(|(_, file)| file.size).sum()));
    let upload = async |&(object, file): &(&Object, &SourceFile)| {
        let etag = s3.upload(&file.path, object, &|bytes| step.transferred(bytes)).await?;
        anyhow::Ok((object.clone(), Entry { etag: Some(etag), ..Entry::pending(file) }))
    };
    let uploaded: Vec<_> = stream::iter(&uploads).map(upload).buffer_unordered(PARALLEL_FILES).try_collect().await?;
    record.objects.extend(uploaded);
    let deletions = stream::iter(stale.iter().filter(|object| stored.contains_key(object)).map(Ok));
    deletions.try_for_each_concurrent(PARALLEL_FILES, |object| s3.delete(object)).await?;
    record.objects.retain(|object, _| wanted.contains_key(object));
    (record.is_complete, record.is_sample) = (true, is_sample);
    record.write(s3, name).await?;
    step.done(&summary(&record, seed));
    Ok(())
}

/// Asks before losing anything that running the seed again could not cheaply bring back.
fn confirm_losses(
    name: &str,
    record: &Record,
    overwritten: &[(&Object, &String)],
    is_sample: bool,
    step: &Step,
) -> Result<()> {
    let foreign: Vec<_> = overwritten.iter().filter(|(object, etag)| !record.wrote(object, etag)).collect();
    if let [(first, _), others @ ..] = &foreign[..] {
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        step.reporter.confirm(&format!("Seed {name} did not write what is now at {first}{more}. Replace it?"))?;
    }
    if is_sample && !record.is_sample && overwritten.len() > foreign.len() {
        step.reporter.confirm(&format!("Replace the real data of seed {name} with its sample?"))?;
    }
    Ok(())
}

fn summary(record: &Record, seed: &Seed) -> String {
    let files = match record.objects.len() {
        1 => "1 file".to_owned(),
        count => format!("{count} files"),
    };
    let rows = record.rows().map(|rows| format!(", {} rows", indicatif::HumanCount(rows))).unwrap_or_default();
    format!("{files}{rows} in {}", seed.to)
}
