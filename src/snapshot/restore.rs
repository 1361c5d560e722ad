//! Restores a snapshot in steps that can each be repeated, with a journal that says a restore is unfinished.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::database::Database;
use super::store::{FORMAT, Store};
use super::{PARALLEL_OBJECTS, capture, data_in, require_no_jobs};
use crate::error::Problem;
use crate::events::Step;
use crate::instance::Instance;
use crate::plan::Resource;
use crate::project::Project;
use crate::stack::catalog::{METASTORE, MINIO, POSTGRES, TRINO, catalog};
use crate::stack::model::TargetName;
use crate::trino::identifier;
use crate::{converge, files, format};

#[derive(Serialize, Deserialize)]
struct Journal {
    version: u64,
    snapshot: String,
    /// The snapshot of what was there before.
    backup: String,
    /// Those whose restore was given up half way, and whose objects may have been uploaded.
    abandoned: Vec<String>,
    /// From then on the stack may be in use again, and its data must not be touched.
    is_replaced: bool,
}

/// Each target has its own data, and so its own journal.
fn journal_path(project: &Project, target: TargetName) -> PathBuf {
    project.state_folder().join(format!("restore-{target}.json"))
}

fn read_journal(project: &Project, target: TargetName) -> Result<Option<Journal>> {
    format::read(&journal_path(project, target), FORMAT)
}

pub fn require_unneeded(project: &Project, name: &str) -> Result<()> {
    for target in project.state()?.into_iter().flat_map(|state| state.used_targets) {
        if read_journal(project, target)?.is_some_and(|journal| {
            journal.abandoned.iter().chain([&journal.snapshot, &journal.backup]).any(|needed| needed == name)
        }) {
            bail!(
                Problem::failure(format!("an unfinished restore needs {name}"))
                    .hint(format!("`lakehouse up --target {target}` finishes it"))
            );
        }
    }
    Ok(())
}

pub async fn restore(instance: &Instance<'_>, name: &str) -> Result<()> {
    let (project, target, store) = (instance.project, instance.state.target, Store::of(instance.project));
    let (_changing, _using) = (project.lock().await?, store.lock().await?);
    let manifest = store.read(name)?;
    project.stack.require(MINIO)?;
    if manifest.database.is_some() != project.stack.has(METASTORE) {
        let (with, without) =
            if manifest.database.is_some() { ("the snapshot", "this stack") } else { ("this stack", "the snapshot") };
        bail!(
            Problem::input(format!("{with} has a metastore, and {without} has none"))
                .hint("restore it into a stack like the one it came from")
        );
    }
    instance.target.claim().await?;
    require_no_jobs(instance).await?;
    let step = project.reporter.step(format!("snapshot {name}"));
    step.doing("checking");
    let contents = stream::iter(manifest.contents().collect::<BTreeSet<_>>()).map(Ok);
    let checked = contents.try_for_each_concurrent(PARALLEL_OBJECTS, |content| store.require_whole(content)).await;
    checked.with_context(|| format!("snapshot {name} cannot be restored, and nothing was changed"))?;
    drop(step);

    // Half of an earlier restore is not worth saving; what it replaced is.
    let (backup, abandoned) = match read_journal(project, target)?.filter(|journal| !journal.is_replaced) {
        Some(earlier) => (earlier.backup, [earlier.abandoned, vec![earlier.snapshot]].concat()),
        None => {
            // The metastore has made its database, so there is something to save.
            if project.stack.has(METASTORE) && !converge::is_converged(project) {
                converge::all(instance).await?;
            }
            (jiff::Timestamp::now().strftime("before-restore-%Y%m%d-%H%M%S%.3f").to_string(), Vec::new())
        }
    };
    let journal = Journal { version: FORMAT, snapshot: name.to_owned(), backup, abandoned, is_replaced: false };
    files::write_json(&journal_path(project, target), &journal)?;
    carry_out(instance, &store, journal).await
}

/// Every command that uses the data calls this first. With `may_wait`, it waits for a restore that is under way.
pub async fn finish_interrupted(project: &Project, may_wait: bool) -> Result<()> {
    let Some(state) = project.own_state()? else { return Ok(()) };
    let Some(journal) = read_journal(project, state.target)? else { return Ok(()) };
    if !may_wait && project.is_being_changed()? {
        bail!(
            Problem::failure(format!("snapshot {} is being restored", journal.snapshot))
                .hint("try again when that has finished")
        );
    }
    let store = Store::of(project);
    let (_changing, _using) = (project.lock().await?, store.lock().await?);
    let Some(journal) = read_journal(project, state.target)? else { return Ok(()) };
    project.reporter.note(&format!("Finishing the interrupted restore of snapshot {}", journal.snapshot));
    carry_out(&Instance::as_it_was(project)?, &store, journal).await
}

async fn carry_out(instance: &Instance<'_>, store: &Store, mut journal: Journal) -> Result<()> {
    let project = instance.project;
    let (path, step) =
        (journal_path(project, instance.state.target), project.reporter.step(format!("snapshot {}", journal.snapshot)));
    if !journal.is_replaced {
        let has_metastore = project.stack.has(METASTORE);
        converge::only(
            instance,
            [Resource::Buckets].into_iter().chain(has_metastore.then_some(Resource::Service(POSTGRES))),
        )
        .await?;
        if has_metastore {
            // Nothing commits without it, and it remembers ids that the restored database may have given out.
            instance.target.stop_service(catalog().get(METASTORE)).await?;
        }
        if !store.has(&journal.backup)?
            && let Err(error) = capture(instance, store, &journal.backup, &project.reporter.step("present state")).await
        {
            fs_err::remove_file(&path)?;
            store.collect_garbage()?;
            return Err(error.context(
                Problem::failure("cannot save the present state, so nothing was restored")
                    .hint("`lakehouse up` resumes the stack as it was"),
            ));
        }
        replace(instance, store, &journal, &step).await.with_context(|| {
            let hint =
                format!("the next command finishes it; `lakehouse snapshot restore {}` goes back", journal.backup);
            Problem::failure(format!("the restore of {} is unfinished", journal.snapshot)).hint(hint)
        })?;
        journal.is_replaced = true;
        files::write_json(&path, &journal)?;
    }
    converge::all(instance).await?;
    step.doing("reading each table");
    let outcomes = read_tables(instance).await?;
    fs_err::remove_file(path)?;
    let faults: Vec<_> =
        outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).map(|error| format!("\n  {error:#}")).collect();
    let undo = format!("`lakehouse snapshot restore {}` brings back what was there before", journal.backup);
    if !faults.is_empty() {
        bail!(
            Problem::failure(format!(
                "snapshot {} is restored, but not every table can be read:{}",
                journal.snapshot,
                faults.concat()
            ))
            .hint(undo)
        );
    }
    step.done(&format!("restored; tables read: {}", outcomes.len()));
    project.reporter.note(&undo);
    Ok(())
}

/// The old catalog's objects stay until the new catalog is in place.
async fn replace(instance: &Instance<'_>, store: &Store, journal: &Journal, step: &Step) -> Result<()> {
    let (wanted, backup) = (store.read(&journal.snapshot)?, store.read(&journal.backup)?);
    let s3 = instance.s3().await?;
    let buckets = s3.buckets().await?;
    for bucket in wanted.buckets.difference(&buckets) {
        s3.create_bucket(bucket).await?;
    }
    let mut live = data_in(&s3, &buckets).await?;
    let saved: BTreeMap<_, _> = backup.objects.iter().map(|entry| (&entry.object, entry)).collect();
    let mut uploads = Vec::new();
    for entry in &wanted.objects {
        let same = [Some(entry), saved.get(&entry.object).copied()]
            .into_iter()
            .flatten()
            .filter(|known| known.content == entry.content);
        if !live.remove(&entry.object).is_some_and(|stored| same.into_iter().any(|known| known.etag == stored.etag)) {
            uploads.push(entry);
        }
    }
    step.transferring("uploading", Some(uploads.iter().map(|entry| entry.content.size).sum()));
    let paths: Vec<_> = uploads.iter().map(|entry| store.path(&entry.content)).collect();
    let sources: Vec<_> =
        uploads.iter().zip(&paths).map(|(entry, path)| (&**path, &entry.object, entry.content.size)).collect();
    s3.upload_all(&sources, &|bytes| step.transferred(bytes)).await?;

    if let (Some(database), Some(dump)) = (Database::of(instance, step).await?, &wanted.database) {
        step.doing("replacing the catalog");
        database.replace(&store.path(dump)).await?;
    }
    // What was written since the backup is in no snapshot, and so is kept.
    let mut uploaded = BTreeSet::new();
    for name in &journal.abandoned {
        uploaded.extend(store.read(name)?.objects.into_iter().map(|entry| (entry.object, entry.content.size)));
    }
    live.retain(|object, stored| {
        saved.get(object).is_some_and(|entry| entry.etag == stored.etag)
            || uploaded.contains(&(object.clone(), stored.size))
    });
    s3.delete_all(live.keys()).await
}

/// Reads a row of each table through Trino, if the stack has one.
async fn read_tables(instance: &Instance<'_>) -> Result<Vec<Result<()>>> {
    if !instance.project.stack.has(TRINO) {
        return Ok(Vec::new());
    }
    let trino = instance.trino().await?;
    let listing = "SELECT table_schema, table_name FROM hive.information_schema.tables WHERE table_type = 'BASE TABLE' AND table_schema <> 'information_schema'";
    let tables = trino.first_rows(listing, usize::MAX).await?.rows;
    let reads = tables.iter().map(async |row| {
        let name = row.iter().map(|cell| identifier(&cell.text().unwrap_or_default())).collect::<Vec<_>>().join(".");
        let read = async |catalog| {
            trino.first_rows(&format!("SELECT * FROM {catalog}.{name} LIMIT 1"), usize::MAX).await.map(drop)
        };
        match read("lakehouse").await {
            // The two catalogs share the metastore, and each refuses the other's tables.
            Err(_) if read("hive").await.is_ok() => Ok(()),
            result => result.with_context(|| name.clone()),
        }
    });
    Ok(stream::iter(reads).buffered(4).collect().await)
}
