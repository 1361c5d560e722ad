//! Running a SparkApplication on whichever target the stack is on.

mod addresses;
pub mod manifest;
mod ship;
pub mod submission;

use std::collections::VecDeque;
use std::io::{LineWriter, Write};
use std::path::PathBuf;

use anyhow::Result;

use self::manifest::{Language, Manifest};
pub use self::ship::open_job_files;
use self::submission::Submission;
use crate::error::Problem;
use crate::instance::Instance;
use crate::log_excerpt::{is_stack_frame, telling_lines};
use crate::project::Project;
use crate::stack::catalog::{METASTORE, SPARK};
use crate::stack::template;
use crate::target::Died;
use crate::{files, interrupt};

/// Enough to reach back past Java's stack traces to the cause.
const LINES_KEPT: usize = 2000;

/// Holds the log of each job's latest run, named after the job.
pub fn logs_folder(project: &Project) -> PathBuf {
    project.state_folder().join("job-logs")
}

pub async fn run(instance: &Instance<'_>, manifest: &Manifest, verbose: bool) -> Result<()> {
    let (project, target) = (instance.project, &instance.target);
    let (spark, settings) = project.stack.require(SPARK)?;
    instance.reach(METASTORE, "thrift").await?;
    let step = project.reporter.step(format!("job {}", manifest.name()));
    let unhonoured = manifest.unhonoured_fields();
    if !unhonoured.is_empty() {
        project.reporter.note(&format!("These fields of the manifest have no effect here: {}", unhonoured.join(", ")));
    }

    // Nothing to do unless Spark was added to the stack since `up`, or the cache was emptied.
    target.pull_runtime(spark, &project.reporter.step("spark packages")).await?;
    target.deliver(spark, &project.reporter.step("spark image")).await?;
    let (site, _) = target.locate(spark, &step).await?;
    let mut engine = template::engine(spark, settings, &site)?;
    engine.env.0.extend(settings.env.clone());
    if verbose {
        engine.logging.insert("rootLogger.level".to_owned(), "info".to_owned());
    }
    let mut job = Submission::new(manifest, engine);
    for note in addresses::adapt(&mut job, &site) {
        project.reporter.note(&note);
    }
    ship::local_files(&mut job, &manifest.folder, instance, &site).await?;

    files::create_dir_with_mode(&logs_folder(project), 0o700)?;
    let mut log = LineWriter::new(fs_err::File::create(logs_folder(project).join(manifest.name()))?);
    let is_python = matches!(manifest.spec.language, Language::Python);
    let mut recent = VecDeque::new();
    let mut sink = |line: &str| {
        let line = instance.credentials.mask(line);
        // The frames of a JVM job are its own; under Python they are only Spark's.
        if verbose || !(is_python && is_stack_frame(&line)) {
            project.reporter.output(&line);
        }
        // The line has been shown, so failing to keep it is no reason to stop the job.
        let _ = writeln!(log, "{line}");
        if recent.len() == LINES_KEPT {
            recent.pop_front();
        }
        recent.push_back(line);
    };
    let clear = async {
        if let Err(error) = target.clear_job(&job).await {
            project.reporter.note(&format!("Could not clear up after the job: {error:#}"));
        }
    };
    let result = interrupt::with_cleanup(target.run_job(&job, &instance.credentials, &step, &mut sink), clear).await;
    result.map_err(|error| match error.downcast::<Died>() {
        Ok(Died(reason)) => {
            let (name, excerpt) = (manifest.name(), telling_lines(&recent.make_contiguous().join("\n")));
            Problem::failure(format!("job {name} failed: {reason}{excerpt}"))
                .hint(format!("`lakehouse logs {name}` shows the whole log"))
                .into()
        }
        Err(other) => other,
    })?;
    step.done("succeeded");
    Ok(())
}
