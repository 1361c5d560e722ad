//! Snapshots: the catalog and the objects as they were at one moment, kept on this machine.

mod replace;
mod restore;
mod store;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::HumanBytes;
use serde::Serialize;

pub use self::restore::{finish_interrupted, finish_without_waiting, lock_stack, restore};
use self::store::{Entry, FORMAT, Manifest, PARALLEL_OBJECTS, Store};
use crate::backend::{JobState, JobStatus};
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::clients::catalog::DumpTools;
use crate::clients::s3::{Object, S3, Stored};
use crate::instance::Instance;
use crate::instance::watchdog;
use crate::stack::Capability;
use crate::stack::INTERNAL_BUCKET;
use crate::state::Project;

#[derive(Serialize)]
pub struct Summary {
    pub name: String,
    pub saved: String,
    pub objects: usize,
    pub bytes: u64,
}

impl Summary {
    fn new(name: &str, manifest: &Manifest) -> Self {
        let bytes = manifest.contents().map(|content| content.size).sum();
        Self { name: name.to_owned(), saved: manifest.saved.clone(), objects: manifest.objects.len(), bytes }
    }
}

/// The oldest first. One that cannot be read is noted.
pub fn list(project: &Project) -> Result<Vec<Summary>> {
    let store = Store::of(project);
    let mut all = Vec::new();
    for name in store.names()? {
        match store.read(&name) {
            Ok(manifest) => all.push(Summary::new(&name, &manifest)),
            Err(error) => project.reporter.note(&format!("warning: {error:#}")),
        }
    }
    all.sort_by(|one, other| one.saved.cmp(&other.saved));
    Ok(all)
}

pub async fn delete(project: &Project, name: &str) -> Result<()> {
    project.state()?;
    let store = Store::of(project);
    if !store.has(name)? {
        store.read(name)?;
    }
    project.reporter.confirm(&format!("Delete snapshot {name} for good?"))?;
    let _using = store.lock().await?;
    restore::require_unneeded(project, name)?;
    store.delete(name)
}

pub async fn save(instance: &Instance<'_>, name: &str) -> Result<()> {
    let project = instance.project;
    let store = Store::of(instance.project);
    let _lock = lock_stack(instance).await?;
    let _using = store.lock().await?;
    // Only now, as the command that held the lock may have saved one of this name.
    if store.has(name)? {
        project.reporter.confirm(&format!("Replace the snapshot {name}?"))?;
    }
    require_no_jobs(instance, &[JobState::Starting, JobState::Running]).await?;
    let step = project.reporter.step(format!("snapshot {name}"));
    let source = if project.stack.has(Capability::Catalog) { Capability::Catalog } else { Capability::S3 };
    note_what_is_left_out(project);
    let result = watchdog::watch(instance, source, capture(instance, &store, name, &step)).await;
    // After a failure too, above all one for want of space.
    result.and(store.collect_garbage())
}

async fn require_no_jobs(instance: &Instance<'_>, states: &[JobState]) -> Result<()> {
    let jobs = instance.backend.jobs.list().await?;
    let Some(JobStatus { id, state, .. }) = jobs.iter().find(|job| states.contains(&job.state)) else { return Ok(()) };
    bail!(match state {
        JobState::Scheduled => Problem::failure(format!("the schedule {id} could start a job at any moment"))
            .hint(format!("remove it with `lakehouse jobs cancel {id}`, and install it again afterwards")),
        _ => Problem::failure(format!("job {id} is running"))
            .hint(format!("wait for it with `lakehouse jobs wait {id}`, or stop it with `lakehouse jobs cancel {id}`")),
    })
}

/// Of the internal bucket, only the seeds' records describe data. The rest belongs to this stack's jobs.
async fn data_in(s3: &S3, buckets: &BTreeSet<String>) -> Result<BTreeMap<Object, Stored>> {
    let mut all = BTreeMap::new();
    for bucket in buckets {
        all.append(&mut s3.list(bucket, if bucket == INTERNAL_BUCKET { crate::seed::RECORDS } else { "" }).await?);
    }
    Ok(all)
}

/// Nothing if the stack has no catalog.
async fn dump_tools(instance: &Instance<'_>, step: &Step) -> Result<Option<DumpTools>> {
    let Project { stack, packages, .. } = instance.project;
    if !stack.has(Capability::Catalog) {
        return Ok(None);
    }
    let database = instance.catalog_database().await?;
    let runtime = packages.install_here(&stack.require(Capability::Database)?.recipe, step).await?;
    Ok(Some(DumpTools::new(database, &runtime)))
}

/// A restore would otherwise seem to take these back too.
fn note_what_is_left_out(project: &Project) {
    let services = project.stack.services().filter(|service| service.has_volume() && !service.is_built_in);
    let names = Vec::from_iter(services.map(|service| service.name.as_str()));
    if !names.is_empty() {
        project
            .reporter
            .note(&format!("A snapshot does not hold the data of {}, which stays as it is", names.join(" or ")));
    }
}

async fn capture(instance: &Instance<'_>, store: &Store, name: &str, step: &Step) -> Result<()> {
    let s3 = instance.s3().await?;
    let database = dump_tools(instance, step).await?;
    let mut frozen = None;
    let mut dump = None;
    if let Some(database) = &database {
        step.doing("saving the catalog");
        frozen = Some(database.freeze().await?);
        let file = store.scratch().join("dump");
        database.dump(&file).await?;
        dump = Some(store.add_file(&file).await?);
    }
    let buckets = s3.buckets().await?;
    let objects =
        copy_objects(&s3, data_in(&s3, &buckets).await?, store, step).await.context("cannot save the objects")?;
    if let Some(frozen) = frozen {
        frozen.thaw().await?;
    }
    let saved = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let manifest = Manifest { version: FORMAT, saved, database: dump, buckets, objects };
    store.commit(name, &manifest)?;
    let Summary { objects, bytes, .. } = Summary::new(name, &manifest);
    step.done(&format!("saved: {objects} objects, {}", HumanBytes(bytes)));
    Ok(())
}

/// Leaves a verified copy of each in the store. Reads only those of which no snapshot has one, which also mends a
/// copy that is damaged.
async fn copy_objects(s3: &S3, mut listed: BTreeMap<Object, Stored>, store: &Store, step: &Step) -> Result<Vec<Entry>> {
    let earlier =
        store.names()?.into_iter().filter_map(|name| store.read(&name).ok()).flat_map(|manifest| manifest.objects);
    let unchanged = earlier.filter(|entry| {
        listed.get(&entry.object).is_some_and(|stored| (&stored.etag, stored.size) == (&entry.etag, entry.content.size))
    });
    let unchanged: BTreeMap<_, _> = unchanged.map(|entry| (entry.object.clone(), entry)).collect();
    let checked =
        stream::iter(unchanged.into_values()).map(async |entry| store.is_whole(&entry.content).await.then_some(entry));
    let mut entries: Vec<_> = checked.buffer_unordered(PARALLEL_OBJECTS).filter_map(std::future::ready).collect().await;
    entries.iter().for_each(|entry| drop(listed.remove(&entry.object)));

    step.transferring("copying", Some(listed.values().map(|stored| stored.size).sum()));
    let copy = async |object: Object| {
        // One that has gone since the listing belonged to no table, as none can have changed.
        let Some((etag, mut body)) = s3.open(&object).await? else { return Ok(None) };
        let mut incoming = store.begin()?;
        while let Some(bytes) = body.try_next().await.with_context(|| format!("cannot read {object}"))? {
            incoming.write(&bytes)?;
            step.transferred(bytes.len() as u64);
        }
        anyhow::Ok(Some(Entry { object, content: store.finish(incoming).await?, etag }))
    };
    let copied: Vec<_> =
        stream::iter(listed.into_keys()).map(copy).buffer_unordered(PARALLEL_OBJECTS).try_collect().await?;
    entries.extend(copied.into_iter().flatten());
    entries.sort_by(|one, other| one.object.cmp(&other.object));
    Ok(entries)
}
