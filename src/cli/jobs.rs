use anyhow::Result;

use super::run::{FollowingOptions, note_next, run_checks};
use crate::backend::JobStatus;
use crate::instance::Instance;
use crate::job;
use crate::state::Project;

/// List, follow and cancel detached and scheduled jobs
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse jobs wait spark-pi --timeout 10m")]
pub struct Jobs {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the jobs that run, are scheduled, or have ended and not yet been waited for
    #[command(after_help = "Example: lakehouse jobs list --json")]
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Follow a job to its end, run its checks, and exit with its result. Giving up leaves it running
    #[command(after_help = "Example: lakehouse jobs wait spark-pi-3fa9c1")]
    Wait {
        /// Its id, or its name if no other has that
        job: String,
        #[command(flatten)]
        following: FollowingOptions,
    },
    /// Stop a job, or remove a schedule and its runs
    #[command(after_help = "Example: lakehouse jobs cancel spark-pi-3fa9c1")]
    Cancel {
        /// Its id, or its name if no other has that
        job: String,
    },
}

impl Jobs {
    pub async fn run(self, project: &Project) -> Result<()> {
        let instance = Instance::open(project)?;
        match self.action {
            Action::List { json } => {
                let mut all = instance.backend.jobs.list().await?;
                all.sort_by(|one, other| one.submitted.cmp(&other.submitted));
                if json {
                    return super::print_json(&all);
                }
                if all.is_empty() {
                    project.reporter.note("No job is running or scheduled");
                }
                super::print(lines(&all))
            }
            Action::Wait { job, following } => {
                let job = job::find(&instance, &job).await?;
                job::wait(&instance, &job, (&following).into()).await?;
                run_checks(&instance, &job.name).await?;
                note_next(project, [job.name.as_str()].into_iter());
                Ok(())
            }
            Action::Cancel { job } => {
                let job = job::find(&instance, &job).await?;
                job::cancel(&instance, &job).await?;
                if job.schedule.is_none() {
                    project.reporter.note(&format!("Next: `lakehouse logs {}` shows how far it got", job.id));
                }
                Ok(())
            }
        }
    }
}

pub fn lines(jobs: &[JobStatus]) -> String {
    let width = jobs.iter().map(|job| job.id.len()).max().unwrap_or_default().max(15);
    let line = |job: &JobStatus| {
        let detail = job.ui.as_ref().or(job.schedule.as_ref()).map_or("", String::as_str);
        format!("{:width$} {:9} {} {detail}", job.id, job.state.to_string(), job.submitted).trim_end().to_owned() + "\n"
    };
    jobs.iter().map(line).collect()
}
