//! Makes the objects and the catalog those of a snapshot. Nothing is overwritten or deleted without a verified copy.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use anyhow::Result;

use super::store::{Entry, Manifest, Store};
use super::{capture, copy_objects, data_in, dump_tools};
use crate::base::events::Step;
use crate::clients::s3::{Object, S3};
use crate::instance::Instance;

const NAMES_SHOWN: usize = 5;

pub fn backup_name() -> String {
    jiff::Timestamp::now().strftime("before-restore-%Y%m%d-%H%M%S%.3f").to_string()
}

/// As in `7 tables: a, b, c, d, e and 2 more`. Nothing if there are none.
pub fn listing<T: Display>(noun: &str, all: impl IntoIterator<Item = T>) -> Option<String> {
    let names: Vec<_> = all.into_iter().map(|name| name.to_string()).collect();
    let count = names.len();
    let shown = names[..names.len().min(NAMES_SHOWN)].join(", ");
    let more = if count > NAMES_SHOWN { format!(" and {} more", count - NAMES_SHOWN) } else { String::new() };
    (count > 0).then(|| format!("{count} {noun}{}: {shown}{more}", if count == 1 { "" } else { "s" }))
}

/// `backup` is of the state before the restore, and `abandoned` are those whose objects it may have uploaded since.
/// The old catalog's objects stay until the new catalog is in place.
///
/// Returns the name of another backup, if it had to save one because the first is damaged.
pub async fn run(
    instance: &Instance<'_>,
    store: &Store,
    wanted: &Manifest,
    backup: &Manifest,
    abandoned: &[Manifest],
    step: &Step,
) -> Result<Option<String>> {
    let s3 = instance.s3().await?;
    let reporter = &instance.project.reporter;
    let buckets = s3.buckets().await?;
    for bucket in wanted.buckets.difference(&buckets) {
        s3.create_bucket(bucket).await?;
    }
    let mut live = data_in(&s3, &buckets).await?;
    let is_in_place = |entry: &&Entry| live.get(&entry.object).is_some_and(|stored| stored.etag == entry.etag);
    let (in_place, others): (Vec<_>, Vec<_>) = wanted.objects.iter().partition(is_in_place);
    in_place.iter().for_each(|entry| drop(live.remove(&entry.object)));

    let copies = copy_objects(&s3, live, store, step).await?;
    let mut extra: BTreeMap<_, _> = copies.iter().map(|entry| (&entry.object, entry)).collect();
    let mut uploads = Vec::new();
    let mut overwritten = Vec::new();
    for entry in others {
        let present = extra.remove(&entry.object);
        if present.is_none_or(|present| present.content != entry.content) {
            uploads.push(entry);
            overwritten.extend(present);
        }
    }
    let saved = abandoned.iter().chain([backup]).flat_map(|manifest| &manifest.objects);
    let saved: BTreeSet<_> = saved.map(|entry| (&entry.object, &entry.content)).collect();
    let is_saved = |entry: &Entry| saved.contains(&(&entry.object, &entry.content));
    // Either can have happened while the restore stood interrupted.
    let second = backup_name();
    let is_damaged = store.require_whole(backup).await.is_err();
    if is_damaged || !overwritten.iter().all(|entry| is_saved(entry)) {
        capture(instance, store, &second, &reporter.step(format!("snapshot {second}"))).await?;
    }
    // What was written since the backup is kept.
    extra.retain(|_, entry| is_saved(entry));
    let changes = [
        ("Overwriting", listing("object", overwritten.iter().map(|entry| &entry.object))),
        ("Removing", listing("object", extra.keys())),
    ];
    for (verb, objects) in changes {
        objects.iter().for_each(|objects| reporter.note(&format!("{verb} {objects}")));
    }

    upload(&s3, store, &uploads, step).await?;
    if let (Some(database), Some(dump)) = (dump_tools(instance, step).await?, &wanted.database) {
        step.doing("replacing the catalog");
        database.replace(&store.path(dump)).await?;
    }
    delete_unless_changed(&s3, &buckets, &extra).await?;
    Ok(is_damaged.then_some(second))
}

async fn upload(s3: &S3, store: &Store, entries: &[&Entry], step: &Step) -> Result<()> {
    step.transferring("uploading", Some(entries.iter().map(|entry| entry.content.size).sum()));
    let paths: Vec<_> = entries.iter().map(|entry| store.path(&entry.content)).collect();
    let sources: Vec<_> =
        entries.iter().zip(&paths).map(|(entry, path)| (&**path, &entry.object, entry.content.size)).collect();
    s3.upload_all(&sources, &|bytes| step.transferred(bytes)).await.map(drop)
}

/// Lists them afresh, as the uploads may have taken minutes.
async fn delete_unless_changed(s3: &S3, buckets: &BTreeSet<String>, copies: &BTreeMap<&Object, &Entry>) -> Result<()> {
    let mut live = data_in(s3, buckets).await?;
    live.retain(|object, stored| copies.get(object).is_some_and(|copy| copy.etag == stored.etag));
    s3.delete_all(live.keys()).await
}
