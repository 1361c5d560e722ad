use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use anyhow::{Result, bail};

use crate::error::{Problem, suggest};
use crate::instance::Instance;
use crate::job;
use crate::project::Project;
use crate::target::{Died, JobState, JobStatus, LineSink};

/// A job's time of submission is rounded down to this.
const SECOND: Duration = Duration::from_secs(1);

/// Show the log of a service, a release or a job
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse logs trino -f")]
// Here -f means follow, so the stack file's option is declared again without it.
#[command(arg(super::stack_file_option().short(None)))]
pub struct Logs {
    /// A service, a release, a job's id, or its name for its latest run
    name: String,
    /// Keep showing the log as it grows
    #[arg(short, long)]
    follow: bool,
}

impl Logs {
    pub async fn run(self, project: &Project) -> Result<()> {
        let instance = Instance::open(project)?;
        let (credentials, (stop, mut stopped)) = (instance.credentials().await?, tokio::sync::mpsc::channel(1));
        let mut show = |line: &str| {
            if let Err(error) = super::print(credentials.mask(line) + "\n") {
                let _ = stop.try_send(error);
            }
        };
        tokio::select! {
            result = self.read(&instance, &mut show) => result,
            Some(error) = stopped.recv() => Err(error),
        }
    }

    async fn read(&self, instance: &Instance<'_>, sink: LineSink<'_>) -> Result<()> {
        let (stack, target) = (&instance.project.stack, &instance.target);
        if let Some(service) = stack.services().find(|service| service.name == self.name) {
            return target.logs(service, self.follow, sink).await;
        }
        if let Some(release) = stack.releases.iter().find(|release| release.name == self.name) {
            return target.release_logs(release, self.follow, sink).await;
        }
        let (all_kept, present) = (job::logs::all(instance.project), target.jobs().list().await?);
        let kept = all_kept.iter().find(|log| log.id == self.name || log.name == self.name);
        let runs = present
            .iter()
            .filter(|job| job.state != JobState::Scheduled && (job.id == self.name || job.name == self.name));
        let is_latest = |job: &&JobStatus| {
            kept.is_none_or(|log| {
                log.id == job.id
                    || humantime::parse_rfc3339(&job.submitted).is_ok_and(|time| time + SECOND > log.written)
            })
        };
        match (runs.max_by_key(|job| &job.submitted).filter(is_latest), kept) {
            (Some(job), _) if self.follow => {
                let result = target.jobs().follow(&job.id, &instance.project.reporter.step(&job.id), sink).await;
                result.or_else(|error| error.downcast::<Died>().map(drop))
            }
            (Some(job), _) => target.jobs().log_so_far(&job.id, sink).await,
            (None, Some(log)) => {
                BufReader::new(fs_err::File::open(&log.path)?)
                    .lines()
                    .try_for_each(|line| line.map(|line| sink(&line)))?;
                Ok(())
            }
            (None, None) => {
                let names = stack
                    .services()
                    .map(|service| &service.name)
                    .chain(stack.releases.iter().map(|release| &release.name));
                let known: BTreeSet<_> = names
                    .chain(all_kept.iter().map(|log| &log.name))
                    .chain(present.iter().map(|job| &job.name))
                    .collect();
                bail!(Problem::input(format!("no service or job `{}`; {}", self.name, suggest(&self.name, known))))
            }
        }
    }
}
