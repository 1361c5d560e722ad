//! Mirrors a seed's files into its bucket.

use std::collections::BTreeMap;

use anyhow::Result;

use super::inspect::SourceFile;
use super::record::{Entry, SeedRecord};
use super::source::Source;
use crate::base::events::Step;
use crate::clients::s3::{Object, S3};
use crate::stack::seed::Seed;

const ETAG_OF_NOTHING: &str = "\"d41d8cd98f00b204e9800998ecf8427e\"";

/// The bucket, and the start that every key of the seed has.
fn destination(seed: &Seed) -> Option<(&str, &str)> {
    seed.to.as_ref().map(|to| (to.bucket.as_str(), to.prefix.split('{').next().unwrap_or_default()))
}

/// The ETag of each object where the seed's files go.
pub async fn at_destination(s3: &S3, seed: &Seed) -> Result<BTreeMap<Object, String>> {
    let Some((bucket, prefix)) = destination(seed) else { return Ok(BTreeMap::new()) };
    let listing = s3.list(bucket, prefix).await?;
    Ok(listing.into_iter().map(|(object, found)| (object, found.etag)).collect())
}

/// The caller completes `record` and writes it. Returns whether there was anything to do.
pub async fn mirror(
    s3: &S3,
    source: &Source<'_>,
    files: &[SourceFile],
    record: &mut SeedRecord,
    mut stored: BTreeMap<Object, String>,
    step: &Step,
) -> Result<bool> {
    let &Source { name, seed, is_sample, project } = source;
    let stack = &project.stack;
    let placed =
        seed.to.iter().flat_map(|to| files.iter().map(|file| (Object::new(&to.bucket, file.name.clone()), file)));
    let wanted: BTreeMap<Object, &SourceFile> = placed.collect();
    if record.objects.keys().any(|object| !wanted.contains_key(object)) {
        // A file that has moved to another seed is now that seed's to keep.
        for other in stack.seeds.keys().filter(|other| *other != name) {
            let theirs = SeedRecord::read(s3, other).await?.unwrap_or_default().objects;
            record.objects.retain(|object, _| wanted.contains_key(object) || !theirs.contains_key(object));
        }
    }
    // The listing misses what was written before `to:` changed.
    let is_listed = |object: &&Object| {
        destination(seed).is_some_and(|(bucket, prefix)| object.bucket == bucket && object.key.starts_with(prefix))
    };
    stored.append(&mut s3.etags(record.objects.keys().filter(|object| !is_listed(object))).await?);

    let is_current = |object: &Object, file: &SourceFile| {
        record.objects.get(object).is_some_and(|entry| {
            entry.hash == file.facts.hash && entry.etag.is_some() && entry.etag.as_ref() == stored.get(object)
        })
    };
    let uploads: Vec<_> = wanted
        .iter()
        .map(|(object, file)| (object, *file))
        .filter(|(object, file)| !is_current(object, file))
        .collect();
    let stale: Vec<_> = record.objects.keys().filter(|object| !wanted.contains_key(object)).cloned().collect();
    if uploads.is_empty() && stale.is_empty() {
        return Ok(false);
    }
    let touched = uploads.iter().map(|(object, _)| *object).chain(&stale);
    let overwritten: Vec<_> = touched.filter_map(|object| stored.get_key_value(object)).collect();
    confirm_losses(name, record, &overwritten, is_sample, step)?;

    let is_emptied = |(object, file): &&(&Object, &SourceFile)| {
        file.size() == 0 && stored.get(object).is_some_and(|etag| etag != ETAG_OF_NOTHING)
    };
    if let Some((object, _)) = uploads.iter().find(is_emptied) {
        step.reporter.confirm(&format!("The source of {object} is now empty. Replace it?"))?;
    }

    // Recorded first, so that the next run knows as its own whatever an interrupted one uploaded.
    record.is_complete = false;
    record.is_sample = is_sample && (record.is_sample || record.objects.is_empty());
    record.objects.extend(uploads.iter().map(|(object, file)| ((*object).clone(), Entry::pending(file))));
    record.write(s3, name).await?;

    step.transferring("uploading", Some(uploads.iter().map(|(_, file)| file.size()).sum()));
    let sources: Vec<_> = uploads.iter().map(|(object, file)| (&*file.path, *object, file.size())).collect();
    for (object, etag) in s3.upload_all(&sources, &|bytes| step.transferred(bytes)).await? {
        wanted[&object].require_unchanged()?;
        record.objects.entry(object).and_modify(|entry| entry.etag = Some(etag));
    }
    s3.delete_all(stale.iter().filter(|object| stored.contains_key(object))).await?;
    record.objects.retain(|object, _| wanted.contains_key(object));
    Ok(true)
}

/// Asks before losing anything that running the seed again could not cheaply bring back.
fn confirm_losses(
    name: &str,
    record: &SeedRecord,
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
        super::confirm_sample(name, step)?;
    }
    Ok(())
}
