//! Running a SparkApplication on whichever target the stack is on.

mod addresses;
mod commits;
mod diagnosis;
mod follow;
pub mod logs;
mod python_archive;
mod ship;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail};

pub use self::follow::Following;
use self::follow::follow;
pub use self::ship::open_job_files;
use crate::application::file::JobFile;
use crate::application::manifest::Language;
use crate::application::submission::{Overrides, Submission};
use crate::backend::{Backend, JobState, JobStatus};
use crate::base::error::{Interrupted, Problem, suggest};
use crate::base::events::Step;
use crate::base::interrupt;
use crate::instance::watchdog;
use crate::instance::{Instance, StackLock};
use crate::stack::Capability;
use crate::stack::template::{self, Site};
use crate::state::Project;

/// From `runtime/spark/`. It is added to whichever extensions a manifest names.
const GUARD: &str = "lakehouse.spark.Locations";

/// Each job of the file, with what the user should be told about it. Touches nothing.
pub fn translate(
    project: &Project,
    backend: &Backend,
    site: &Site,
    file: &JobFile,
    overrides: &Overrides,
) -> Result<Vec<(Submission, Vec<String>)>> {
    let spark = project.stack.require(Capability::Spark)?;
    let engine = template::engine(&project.stack, spark, site)?;
    let jobs = file.jobs.iter().map(|manifest| {
        let mut job = Submission::new(manifest, overrides, &engine, &spark.namespace);
        if job.language == Language::R && job.driver.image.is_none() {
            let problem = format!("job {} is in R, which the stack's Spark does not have", job.name());
            bail!(Problem::input(problem).hint("name an image that does, with `image:` or --image"));
        }
        // An image that is not built on the stack's lacks the class.
        if job.driver.image.as_ref().is_none_or(|image| project.stack.images.contains_key(image)) {
            let extensions = job.conf.entry("spark.sql.extensions".to_owned()).or_default();
            *extensions = format!("{extensions},{GUARD}").trim_start_matches(',').to_owned();
        }
        let mut notes = addresses::adapt(&mut job, &project.stack, site);
        let unhonoured = backend.jobs.unhonoured(&job, &file.objects);
        if !unhonoured.is_empty() {
            notes.push(format!("These parts of job {} have no effect here: {}", job.name(), unhonoured.join(", ")));
        }
        Ok((job, notes))
    });
    jobs.collect()
}

/// Refuses what would fail, before any job of the file starts, and ships the jobs' files.
pub async fn prepare(instance: &Instance<'_>, file: &JobFile, overrides: &Overrides) -> Result<Vec<Submission>> {
    let Instance { project, backend, .. } = instance;
    let spark = project.stack.require(Capability::Spark)?;
    if let Some(outage) = instance.outage(&instance.health(Capability::Spark).await?) {
        bail!(outage);
    }
    instance.require_allocated(project.stack.services().filter(|service| !service.is_built_in))?;
    let step = project.reporter.step("spark packages");
    let (site, _) = backend.runtimes.locate(spark, &step).await?;
    let mut jobs = Vec::new();
    for (job, notes) in translate(project, backend, &site, file, overrides)? {
        notes.iter().for_each(|note| project.reporter.note(note));
        jobs.push(job);
    }
    backend.jobs.admit(&jobs, &file.objects).await?;

    // Nothing to do unless Spark was added or changed since `up`, or the cache was emptied.
    backend.runtimes.pull(spark, &step).await?;
    if let Some(images) = &backend.images {
        images.deliver_runtime(spark, &project.reporter.step("spark image")).await?;
    }
    for (job, manifest) in jobs.iter_mut().zip(&file.jobs) {
        ship::local_files(job, &manifest.folder, instance, &site).await?;
    }
    Ok(jobs)
}

fn step_for(instance: &Instance, name: &str) -> Step {
    instance.project.reporter.step(format!("job {name}"))
}

async fn clear(instance: &Instance<'_>, id: &str) {
    if let Err(error) = instance.backend.jobs.clear(id).await {
        instance.project.reporter.note(&format!("Could not clear up after the job: {error:#}"));
    }
}

/// However it ends, nothing of it is left running. The lock is released once the job is listed.
pub async fn run(instance: &Instance<'_>, job: &Submission, following: Following, lock: StackLock<'_>) -> Result<()> {
    let step = step_for(instance, job.name());
    let work = async {
        instance.backend.jobs.submit(job, &step).await?;
        drop(lock);
        watchdog::watch(instance, Capability::Spark, async {
            Ok(follow(instance, job.name(), &job.id, following, &step).await??)
        })
        .await
    };
    let result = interrupt::with_cleanup(work, clear(instance, &job.id)).await;
    if result.as_ref().is_err_and(|error| error.is::<Interrupted>()) {
        step.done("cancelled");
    }
    result
}

/// Leaves it running, or installs its schedule.
pub async fn detach(instance: &Instance<'_>, job: &Submission, _lock: StackLock<'_>) -> Result<()> {
    let step = step_for(instance, job.name());
    let is_submitted = std::cell::Cell::new(false);
    let submit = async { instance.backend.jobs.submit(job, &step).await.map(|()| is_submitted.set(true)) };
    let undo = async {
        // An earlier schedule of this name stays as it was.
        if !is_submitted.get() && job.schedule.is_none() {
            clear(instance, &job.id).await;
        }
    };
    interrupt::with_cleanup(submit, undo).await?;
    step.done(if job.schedule.is_some() { "scheduled" } else { "submitted" });
    Ok(())
}

/// By its id, or by its name if only one has that.
pub async fn find(instance: &Instance<'_>, wanted: &str) -> Result<JobStatus> {
    let mut all = instance.backend.jobs.list().await?;
    let is_id = all.iter().any(|job| job.id == wanted);
    let mut found: Vec<_> = all.extract_if(.., |job| if is_id { &job.id } else { &job.name } == wanted).collect();
    match found.len() {
        1 => Ok(found.remove(0)),
        0 if all.is_empty() => bail!(Problem::input(format!("no job `{wanted}`; none is running or scheduled"))),
        0 => bail!(Problem::input(format!("no job `{wanted}`; {}", suggest(wanted, all.iter().map(|job| &job.id))))),
        _ => {
            let ids: Vec<_> = found.iter().map(|job| job.id.as_str()).collect();
            bail!(Problem::input(format!("several jobs are named {wanted}; choose one of: {}", ids.join(", "))))
        }
    }
}

/// Giving up on the wait leaves the job running.
pub async fn wait(instance: &Instance<'_>, job: &JobStatus, following: Following) -> Result<()> {
    if job.state == JobState::Scheduled {
        bail!(
            Problem::input(format!("{} is a schedule, and never ends", job.id))
                .hint("`lakehouse jobs list` shows its runs")
        );
    }
    let to_its_end = async {
        let ending = follow(instance, &job.name, &job.id, following, &step_for(instance, &job.name)).await?;
        clear(instance, &job.id).await;
        Ok(ending?)
    };
    watchdog::watch(instance, Capability::Spark, to_its_end).await
}

/// Keeps its log so far.
pub async fn cancel(instance: &Instance<'_>, job: &JobStatus) -> Result<()> {
    let step = step_for(instance, &job.name);
    let jobs = &instance.backend.jobs;
    step.doing("cancelling");
    if job.state != JobState::Scheduled {
        let mut log = logs::create(instance.project, &job.name, &job.id)?;
        let credentials = instance.credentials().await?;
        // A job must be stoppable even when its log cannot be had.
        let _ = jobs.log_so_far(&job.id, &mut |line| drop(log.write_line(&credentials.mask(line)))).await;
    }
    jobs.clear(&job.id).await?;
    step.done("cancelled");
    Ok(())
}
