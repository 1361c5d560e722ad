use std::io::{BufRead, BufReader};

use anyhow::{Result, bail};

use crate::error::{Problem, suggest};
use crate::instance::Instance;
use crate::project::Project;
use crate::{files, job};

/// Show the log of a service, or of a job's latest run
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse logs trino -f")]
// Here -f means follow, so the stack file's option is declared again without it.
#[command(arg(super::stack_file_option().short(None)))]
pub struct Logs {
    /// A service or a job
    name: String,
    /// Keep showing a service's log as it grows
    #[arg(short, long)]
    follow: bool,
}

impl Logs {
    pub async fn run(self, project: &Project) -> Result<()> {
        let instance = Instance::open(project)?;
        if let Some(service) = project.stack.services().find(|service| service.name == self.name) {
            let (stop, mut stopped) = tokio::sync::mpsc::channel(1);
            let mut show = |line: &str| {
                if let Err(error) = super::print(instance.credentials.mask(line) + "\n") {
                    let _ = stop.try_send(error);
                }
            };
            return tokio::select! {
                result = instance.target.logs(service, self.follow, &mut show) => result,
                Some(error) = stopped.recv() => Err(error),
            };
        }
        let folder = job::logs_folder(project);
        let entries = files::if_present(fs_err::read_dir(&folder))?.into_iter().flatten();
        let jobs: Vec<_> = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
        if !jobs.contains(&self.name) {
            let known = project.stack.services().map(|service| &service.name).chain(&jobs);
            bail!(Problem::input(format!("no service or past job `{}`; {}", self.name, suggest(&self.name, known))));
        }
        BufReader::new(fs_err::File::open(folder.join(&self.name))?)
            .lines()
            .try_for_each(|line| super::print(line? + "\n"))
    }
}
