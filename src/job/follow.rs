//! Shows and keeps a job's log, and says how the job ended.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Result, bail};

use super::commits::Commits;
use super::{diagnosis, logs};
use crate::backend::Died;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::log_excerpt::{error_excerpt, is_stack_frame};
use crate::instance::Instance;

/// Enough to reach back past Java's stack traces to the cause.
const LINES_KEPT: usize = 2000;
/// A log this short is still on the screen, and is not quoted again.
const LINES_IN_SIGHT: usize = 20;

#[derive(Clone, Copy, Default)]
pub struct Following {
    pub verbose: bool,
    pub timeout: Option<Duration>,
}

/// The outer error is of the following, which leaves the job as it is; the inner one is the job's own.
pub async fn follow(
    instance: &Instance<'_>,
    name: &str,
    id: &str,
    following: Following,
    step: &Step,
) -> Result<Result<(), Problem>> {
    let reporter = &instance.project.reporter;
    let credentials = instance.credentials().await?;
    let mut log = logs::create(instance.project, name, id)?;
    let mut recent = VecDeque::new();
    let mut commits = Commits::default();
    let mut sink = |line: &str| {
        let line = credentials.mask(line);
        let is_report = commits.read(&line);
        if following.verbose || !(is_report || is_library_frame(&line)) {
            reporter.output(&line);
        }
        if is_report {
            return;
        }
        // The line has been shown, so failing to keep it is no reason to stop the job.
        let _ = log.write_line(&line);
        if recent.len() == LINES_KEPT {
            recent.pop_front();
        }
        recent.push_back(line);
    };
    let limit = following.timeout.unwrap_or(Duration::MAX);
    let Ok(result) = tokio::time::timeout(limit, instance.backend.jobs.follow(id, step, &mut sink)).await else {
        bail!("job {name} did not finish within {}", humantime::format_duration(limit));
    };
    if let Err(error) = result {
        let is_in_sight = reporter.0.shows_output() && recent.len() <= LINES_IN_SIGHT;
        return Ok(Err(explain(name, error.downcast()?, &recent.make_contiguous().join("\n"), is_in_sight)));
    }
    step.done("succeeded");
    commits.summaries().for_each(|(table, change)| reporter.step(format!("table {table}")).done(&change));
    Ok(Ok(()))
}

fn explain(name: &str, Died { reason, fix }: Died, log: &str, is_in_sight: bool) -> Problem {
    let excerpt = if is_in_sight { String::new() } else { error_excerpt(log) };
    let problem = Problem::failure(format!("job {name} failed: {reason}{excerpt}"));
    let whole_log = (!log.is_empty()).then(|| format!("`lakehouse logs {name}` shows its log"));
    let hints: Vec<_> = fix.or(diagnosis::fix(log).map(str::to_owned)).into_iter().chain(whole_log).collect();
    if hints.is_empty() { problem } else { problem.hint(hints.join(". ")) }
}

/// The frames of a job's own classes are worth seeing; those of what it runs on are not.
fn is_library_frame(line: &str) -> bool {
    const LIBRARIES: [&str; 10] = [
        "org.apache.",
        "org.sparkproject.",
        "scala.",
        "java.",
        "jdk.",
        "sun.",
        "py4j.",
        "io.",
        "com.amazonaws.",
        "software.amazon.",
    ];
    let frame = line.trim_start().strip_prefix("at ");
    is_stack_frame(line) && frame.is_none_or(|frame| LIBRARIES.iter().any(|prefix| frame.starts_with(prefix)))
}
