use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::backend::{JobState, LineSink};
use crate::base::error::{Problem, suggest};
use crate::instance::Instance;
use crate::job;
use crate::state::Project;

/// Show the log of a service, a release or a job
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse logs spark-pi -f")]
// Here -f means follow, so the stack file's option is declared again without it.
#[command(arg(super::stack_file_option().short(None)))]
pub struct Logs {
    /// A service, a release, a job's id, or its name for its latest run
    #[arg(required_unless_present = "all")]
    name: Option<String>,
    /// Write every log to a file of its own, as CI keeps them
    #[arg(long, requires = "out", conflicts_with_all = ["name", "follow"])]
    all: bool,
    /// The folder for --all
    #[arg(long, value_name = "DIR", requires = "all")]
    out: Option<PathBuf>,
    /// Keep showing the log as it grows
    #[arg(short, long)]
    follow: bool,
}

impl Logs {
    pub async fn run(self, project: &Project) -> Result<()> {
        let instance = Instance::as_it_was(project)?;
        if let Some(folder) = &self.out {
            return self.write_all(&instance, folder).await;
        }
        let credentials = instance.credentials().await?;
        let (stop, mut stopped) = tokio::sync::mpsc::channel(1);
        let mut show = |line: &str| {
            if let Err(error) = super::print(credentials.mask(line) + "\n") {
                let _ = stop.try_send(error);
            }
        };
        tokio::select! {
            result = self.read(&instance, self.name.as_deref().unwrap_or_default(), &mut show) => result,
            Some(error) = stopped.recv() => Err(error),
        }
    }

    async fn write_all(&self, instance: &Instance<'_>, folder: &Path) -> Result<()> {
        let project = instance.project;
        let credentials = instance.credentials().await?;
        let names = project
            .stack
            .services()
            .map(|service| service.name.clone())
            .chain(project.stack.releases.iter().map(|release| release.name.clone()));
        let present = instance
            .backend
            .jobs
            .list()
            .await?
            .into_iter()
            .filter(|job| job.state != JobState::Scheduled)
            .map(|job| job.id);
        fs_err::create_dir_all(folder)?;
        for name in
            names.chain(present).chain(job::logs::all(project).into_iter().map(|log| log.id)).collect::<BTreeSet<_>>()
        {
            let mut file = BufWriter::new(fs_err::File::create(folder.join(format!("{name}.log")))?);
            let mut written = Ok(());
            let mut write =
                |line: &str| writeln!(file, "{}", credentials.mask(line)).unwrap_or_else(|error| written = Err(error));
            // The others are still worth having.
            if let Err(error) = self.read(instance, &name, &mut write).await {
                project.reporter.note(&format!("Cannot read the log of {name}: {error:#}"));
            }
            written.and(file.flush())?;
        }
        project.reporter.step("logs").done(&format!("wrote {}", folder.display()));
        Ok(())
    }

    async fn read(&self, instance: &Instance<'_>, name: &str, sink: LineSink<'_>) -> Result<()> {
        let stack = &instance.project.stack;
        let backend = &instance.backend;
        if let Some(service) = stack.services().find(|service| service.name == name) {
            return backend.services.logs(service, self.follow, sink).await;
        }
        if let Some(release) = stack.releases.iter().find(|release| release.name == name) {
            let Some(releases) = &backend.releases else { return Ok(()) };
            return releases.logs(release, self.follow, sink).await;
        }
        if job::logs::read(instance, name, self.follow, sink).await? {
            return Ok(());
        }
        let names =
            stack.services().map(|service| &service.name).chain(stack.releases.iter().map(|release| &release.name));
        let kept = job::logs::all(instance.project).into_iter().map(|log| log.name);
        let present = backend.jobs.list().await?.into_iter().map(|job| job.name);
        let known: BTreeSet<_> = names.cloned().chain(kept).chain(present).collect();
        bail!(Problem::input(format!("no service or job `{name}`; {}", suggest(name, known))))
    }
}
