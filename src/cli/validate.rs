use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::application::file::JobFile;
use crate::application::names;
use crate::application::submission::Overrides;
use crate::backend::{self, Backend};
use crate::base::error::{Problem, suggest};
use crate::stack::model::TargetName;
use crate::state::Project;
use crate::state::State;

/// Check the stack file and any jobs, without starting or downloading anything
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse validate jobs/*.yaml")]
pub struct Validate {
    /// Files of SparkApplications
    #[arg(value_name = "JOB")]
    jobs: Vec<PathBuf>,
    /// The target to check them for [default: the one that `up` would use]
    #[arg(long)]
    target: Option<TargetName>,
}

impl Validate {
    pub fn run(self, project: &Project) -> Result<()> {
        let name = State::choose_target(project.own_state()?.as_ref(), &project.stack, self.target);
        let backend = backend::open(name, project, &State::new(&project.stack));
        if let Some(releases) = &backend.releases {
            project.stack.releases.iter().try_for_each(|release| releases.check(release))?;
        }
        project.reporter.step(format!("stack {}", project.stack.name)).done("valid");
        Problem::gather(self.jobs.iter().map(|path| validate(path, project, &backend)).collect())?;
        question_checks(project, &self.jobs)?;
        project.reporter.note(if self.jobs.is_empty() { "Next: lakehouse up" } else { "Next: lakehouse run JOB" });
        Ok(())
    }
}

/// Only a warning, since the job may be kept somewhere else.
fn question_checks(project: &Project, given: &[PathBuf]) -> Result<()> {
    let checks = project.stack.checks.iter();
    let mut checks = checks.filter_map(|(name, check)| Some((name, check.after.as_ref()?))).peekable();
    if checks.peek().is_none() {
        return Ok(());
    }
    let mut known = names::in_folder(project.stack.root());
    for path in given {
        known.extend(JobFile::load(path)?.jobs.into_iter().map(|job| job.metadata.name));
    }
    for (name, after) in checks.filter(|(_, after)| !known.iter().any(|job| names::is_name_of(after, job))) {
        let fix = suggest(after, &known);
        project.reporter.note(&format!("warning: check {name} runs after `{after}`, and no such job was found; {fix}"));
    }
    Ok(())
}

fn validate(path: &Path, project: &Project, backend: &Backend) -> Result<()> {
    let file = JobFile::load(path)?;
    let translated =
        crate::job::translate(project, backend, &backend::usual_site(&project.stack), &file, &Overrides::default())?;
    let (jobs, notes): (Vec<_>, Vec<_>) = translated.into_iter().unzip();
    project.reporter.step(path.display().to_string()).done("valid");
    notes.iter().flatten().for_each(|note| project.reporter.note(&format!("  {note}")));
    for objection in backend.jobs.objections(&jobs, &file.objects) {
        project.reporter.note(&format!("  To run on this stack: {objection}"));
    }
    Ok(())
}
