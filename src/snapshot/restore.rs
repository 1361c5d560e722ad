//! Restores a snapshot in steps that can each be repeated, with a journal that says a restore is unfinished.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::replace::{self, backup_name, listing};
use super::store::{FORMAT, Store};
use super::tables::{self, Tables};
use super::{capture, note_what_is_left_out, require_no_jobs};
use crate::backend::JobState;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::base::format;
use crate::graph;
use crate::graph::Node;
use crate::instance::watchdog;
use crate::instance::{Instance, StackLock};
use crate::stack::Capability;
use crate::stack::model::TargetName;
use crate::state::Project;

/// A job that wrote files before a restore and committed after it would leave a table without its files.
const IN_THE_WAY: [JobState; 3] = [JobState::Starting, JobState::Running, JobState::Scheduled];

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
    /// As they were before, as far as could be told.
    #[serde(default)]
    tables: Tables,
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
    let project = instance.project;
    let target = instance.state.target;
    let store = Store::of(instance.project);
    let _lock = instance.lock_stack().await?;
    let _using = store.lock().await?;
    let manifest = store.read(name)?;
    project.stack.require(Capability::S3)?;
    instance.require_allocated(project.stack.services())?;
    if manifest.database.is_some() != project.stack.has(Capability::Catalog) {
        let (with, without) =
            if manifest.database.is_some() { ("the snapshot", "this stack") } else { ("this stack", "the snapshot") };
        let catalog = &project.stack.usual_provider(Capability::Catalog).title;
        bail!(
            Problem::input(format!("{with} has a {catalog}, and {without} has none"))
                .hint("restore it into a stack like the one it came from")
        );
    }
    require_no_jobs(instance, &IN_THE_WAY).await?;
    let step = project.reporter.step(format!("snapshot {name}"));
    note_what_is_left_out(project);
    step.doing("checking");
    let checked = store.require_whole(&manifest).await;
    checked.with_context(|| format!("snapshot {name} cannot be restored, and nothing was changed"))?;

    // Half of an earlier restore is not worth saving; what it replaced is.
    let (backup, abandoned, tables) = match read_journal(project, target)?.filter(|journal| !journal.is_replaced) {
        Some(earlier) => (earlier.backup, [earlier.abandoned, vec![earlier.snapshot]].concat(), earlier.tables),
        None => (backup_name(), Vec::new(), present_tables(instance).await?),
    };
    drop(step);
    let journal = Journal { version: FORMAT, snapshot: name.to_owned(), backup, abandoned, is_replaced: false, tables };
    files::write_json(&journal_path(project, target), &journal)?;
    carry_out(instance, &store, journal).await
}

async fn present_tables(instance: &Instance<'_>) -> Result<Tables> {
    let stack = &instance.project.stack;
    if !stack.has(Capability::Catalog) {
        return Ok(Tables::default());
    }
    // So that the metastore has made its database, and there is something to save.
    if !graph::is_converged(instance.project) {
        graph::converge(instance).await?;
    }
    // A stack that is broken can be restored all the same.
    let reader = if stack.has(Capability::Sql) { Capability::Sql } else { Capability::Catalog };
    Ok(watchdog::watch(instance, reader, tables::read_each(instance)).await.unwrap_or_default().0)
}

/// For commands that change the data or start jobs. They wait for a restore that is under way, and never see half
/// of one that was interrupted.
pub async fn lock_stack<'a>(instance: &'a Instance<'_>) -> Result<StackLock<'a>> {
    let lock = instance.lock_stack().await?;
    finish_interrupted(instance).await.map(|()| lock)
}

/// For commands that read, which never wait.
pub async fn finish_without_waiting(project: &Project) -> Result<()> {
    let Some(state) = project.own_state()? else { return Ok(()) };
    let Some(journal) = read_journal(project, state.target)? else { return Ok(()) };
    if project.is_being_changed()? {
        bail!(
            Problem::failure(format!("snapshot {} is being restored", journal.snapshot))
                .hint("try again when that has finished")
        );
    }
    lock_stack(&Instance::as_it_was(project)?).await.map(drop)
}

/// For a caller that holds the stack's lock.
pub async fn finish_interrupted(instance: &Instance<'_>) -> Result<()> {
    let project = instance.project;
    let Some(journal) = read_journal(project, instance.state.target)? else { return Ok(()) };
    instance.require_allocated(project.stack.services())?;
    let store = Store::of(project);
    let _using = store.lock().await?;
    project.reporter.note(&format!("Finishing the interrupted restore of snapshot {}", journal.snapshot));
    carry_out(instance, &store, journal).await
}

async fn carry_out(instance: &Instance<'_>, store: &Store, mut journal: Journal) -> Result<()> {
    let project = instance.project;
    let path = journal_path(project, instance.state.target);
    let step = project.reporter.step(format!("snapshot {}", journal.snapshot));
    if !journal.is_replaced {
        let database = project.stack.provider(Capability::Database).filter(|_| project.stack.has(Capability::Catalog));
        let database = database.map(|database| Node::Service(&database.name));
        graph::converge_only(instance, [Node::Buckets].into_iter().chain(database)).await?;
        // A teammate may have started one while the restore stood interrupted.
        require_no_jobs(instance, &IN_THE_WAY).await?;
        stop_writers(instance).await?;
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
        let second_backup = replace(instance, store, &journal, &step).await.with_context(|| {
            let hint =
                format!("the next command finishes it; `lakehouse snapshot restore {}` goes back", journal.backup);
            Problem::failure(format!("the restore of {} is unfinished", journal.snapshot)).hint(hint)
        })?;
        journal.backup = second_backup.unwrap_or(journal.backup);
        journal.is_replaced = true;
        files::write_json(&path, &journal)?;
    }
    graph::converge(instance).await?;
    step.doing("reading each table");
    let (tables, faults) = tables::read_each(instance).await?;
    fs_err::remove_file(path)?;

    let before = &journal.tables;
    let reporter = &project.reporter;
    listing("table", before.all.difference(&tables.all)).inspect(|tables| reporter.note(&format!("Removed {tables}")));
    let engine = &project.stack.usual_provider(Capability::Sql).title;
    let mut broken = String::new();
    for (name, fault) in faults {
        match before.readable.contains(&name) {
            true => broken += &format!("\n  {name}: {fault}"),
            false => reporter.note(&format!("warning: {engine} cannot read {name}: {fault}")),
        }
    }
    let undo = format!("`lakehouse snapshot restore {}` brings back what was there before", journal.backup);
    if !broken.is_empty() {
        let problem =
            format!("snapshot {} is restored, but not every table can still be read:{broken}", journal.snapshot);
        bail!(Problem::failure(problem).hint(undo));
    }
    step.done(&format!("restored; tables read: {}", tables.readable.len()));
    reporter.note(&undo);
    Ok(())
}

async fn stop_writers(instance: &Instance<'_>) -> Result<()> {
    let project = instance.project;
    let services = &instance.backend.services;
    if project.stack.has(Capability::Catalog) {
        // Nothing commits without it, and it remembers ids that the restored database may have given out.
        services.stop(&project.stack.require(Capability::Catalog)?.into()).await?;
    }
    // A query that is under way would commit afterwards, and one that is killed may still be committing. No other
    // can start without the metastore. This query is a transaction itself.
    let transactions =
        async { instance.sql().await?.first_rows("SELECT 1 FROM system.runtime.transactions", usize::MAX).await };
    if let Some(engine) = project.stack.provider(Capability::Sql)
        && !transactions.await.is_ok_and(|found| found.rows.len() <= 1)
        && services.stop(&engine.into()).await?
    {
        project.reporter.note(&format!("Stopped {}, to end the queries that it was running", engine.title));
    }
    Ok(())
}

async fn replace(instance: &Instance<'_>, store: &Store, journal: &Journal, step: &Step) -> Result<Option<String>> {
    let wanted = store.read(&journal.snapshot)?;
    let backup = store.read(&journal.backup)?;
    let abandoned = journal.abandoned.iter().map(|name| store.read(name)).collect::<Result<Vec<_>>>()?;
    store.require_whole(&wanted).await?;
    replace::run(instance, store, &wanted, &backup, &abandoned, step).await
}
