use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::application::file::JobFile;
use crate::application::manifest::local_path;
use crate::application::names::is_name_of;
use crate::application::rules;
use crate::application::submission::{Overrides, Submission};
use crate::base::error::Problem;

use crate::instance::Instance;
use crate::job;
use crate::job::Following;
use crate::snapshot;
use crate::stack::Capability;
use crate::stack::model::Check;
use crate::stack::variable_fault;
use crate::state::Project;

/// Run a Spark job, follow its log, then run the checks that name it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lakehouse run jobs/main_iceberg.yaml
  lakehouse run app.py --py-files mypackage --executors 2 -- 2009-01")]
pub struct Run {
    /// A file of SparkApplications, or a bare .py, .jar or .R program
    job: PathBuf,
    /// The main class of a jar
    #[arg(long)]
    class: Option<String>,
    /// How many executors to start
    #[arg(long, value_name = "COUNT")]
    executors: Option<u16>,
    /// The driver's heap, such as 512m or 2g
    #[arg(long, value_name = "SIZE", value_parser = checked(rules::memory_fault))]
    driver_memory: Option<String>,
    /// Each executor's heap
    #[arg(long, value_name = "SIZE", value_parser = checked(rules::memory_fault))]
    executor_memory: Option<String>,
    /// A Spark property; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair(rules::conf_fault))]
    conf: Vec<(String, String)>,
    /// A variable for the driver and executors; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair(|name, _| variable_fault(name)))]
    env: Vec<(String, String)>,
    /// Modules, folders, zips and wheels to ship, separated by commas
    #[arg(long, value_name = "PATHS", value_delimiter = ',', value_parser = python_file)]
    py_files: Vec<String>,
    /// An image, or the name of one of the stack file's `images`
    #[arg(long, value_parser = checked(rules::image_fault))]
    image: Option<String>,
    /// Leave the job running, for `lakehouse jobs`. Those before it in the file still run to their end
    #[arg(long, conflicts_with = "timeout")]
    detach: bool,
    /// Install a ScheduledSparkApplication, rather than run it once
    #[arg(long)]
    schedule: bool,
    #[command(flatten)]
    following: FollowingOptions,
    /// The job's arguments, in place of the manifest's
    #[arg(last = true, value_name = "ARGS")]
    arguments: Option<Vec<String>>,
}

#[derive(clap::Args)]
pub struct FollowingOptions {
    /// Give up on a job that takes longer, such as 90s or 10m
    #[arg(long, value_name = "TIME")]
    timeout: Option<humantime::Duration>,
    /// Show Spark's own INFO messages and stack frames too
    #[arg(short, long)]
    verbose: bool,
}

impl From<&FollowingOptions> for Following {
    fn from(options: &FollowingOptions) -> Self {
        Self { verbose: options.verbose, timeout: options.timeout.map(Into::into) }
    }
}

fn checked(fault: fn(&str) -> Option<String>) -> impl Fn(&str) -> Result<String, String> + Clone {
    move |text| fault(text).map_or_else(|| Ok(text.to_owned()), Err)
}

fn pair(fault: fn(&str, &str) -> Option<String>) -> impl Fn(&str) -> Result<(String, String), String> + Clone {
    move |text| {
        let (key, value) = text.split_once('=').ok_or("there is no `=` in it")?;
        fault(key, value).map_or_else(|| Ok((key.to_owned(), value.to_owned())), Err)
    }
}

/// From the current folder, where the manifest's own paths start from the manifest.
fn python_file(entry: &str) -> Result<String, String> {
    let here = std::env::current_dir().map_err(|error| error.to_string())?;
    let absolute = local_path(entry, &here).map_or(entry.to_owned(), |path| path.display().to_string());
    rules::file_fault(entry, &here, true).map_or(Ok(absolute), Err)
}

impl Run {
    pub async fn run(self, project: &Project) -> Result<()> {
        let file = JobFile::load(&self.job)?;
        self.require_an_ending(&file, &self.job)?;
        let instance = Instance::open(project)?;
        instance.announce();
        let following = Following::from(&self.following);
        let detach = self.detach;
        // A restore refuses to start while a job is listed, and the lock keeps one from starting until then.
        let mut first_lock = Some(snapshot::lock_stack(&instance).await?);
        let jobs = job::prepare(&instance, &file, &self.overrides()).await?;
        for (number, job) in (1..).zip(&jobs) {
            let lock = match first_lock.take() {
                Some(lock) => lock,
                None => snapshot::lock_stack(&instance).await?,
            };
            if job.schedule.is_some() || (detach && number == jobs.len()) {
                job::detach(&instance, job, lock).await?;
                note_waiting_checks(project, job);
                super::print(format!("{}\n", job.id))?;
                let next = if job.schedule.is_some() {
                    "list` shows its runs".to_owned()
                } else {
                    format!("wait {}` follows it", job.id)
                };
                project
                    .reporter
                    .note(&format!("`lakehouse jobs {next}, and `lakehouse jobs cancel {}` stops it", job.id));
            } else {
                job::run(&instance, job, following, lock).await?;
                run_checks(&instance, job.name()).await?;
                if number == jobs.len() {
                    note_next(project, jobs.iter().map(Submission::name));
                }
            }
        }
        Ok(())
    }

    fn require_an_ending(&self, file: &JobFile, path: &Path) -> Result<()> {
        if self.schedule && file.jobs.iter().all(|job| job.schedule.is_none()) {
            bail!(Problem::input(format!("{} has no ScheduledSparkApplication to install", path.display())));
        }
        let followed = &file.jobs[..file.jobs.len() - usize::from(self.detach)];
        let mut followed = followed.iter().filter(|job| !(self.schedule && job.schedule.is_some()));
        if let Some(endless) = followed.find(|job| job.spec.restart_policy() == "Always") {
            let place = endless.lines.place(&endless.keys(&["restartPolicy", "type"]));
            bail!(
                Problem::input(format!("{place}: with `Always`, the job never ends"))
                    .hint("add --detach, with this job last in its file")
            );
        }
        Ok(())
    }

    fn overrides(self) -> Overrides {
        let sizes = [
            ("spark.executor.instances", self.executors.map(|count| count.to_string())),
            ("spark.driver.memory", self.driver_memory),
            ("spark.executor.memory", self.executor_memory),
        ];
        let sizes = sizes.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        Overrides {
            conf: self.conf.into_iter().chain(sizes).collect(),
            env: self.env.into_iter().collect(),
            py_files: self.py_files,
            image: self.image,
            class: self.class,
            arguments: self.arguments,
            verbose: self.following.verbose,
            schedule: self.schedule,
        }
    }
}

fn follows(check: &Check, job: &str) -> bool {
    check.after.as_ref().is_some_and(|after| is_name_of(after, job))
}

pub async fn run_checks(instance: &Instance<'_>, job: &str) -> Result<()> {
    let verdicts = super::verify::run_chosen(instance, |_, check| follows(check, job)).await?;
    for verdict in verdicts.iter().filter(|verdict| verdict.passed) {
        instance.project.reporter.step(format!("check {}", verdict.name)).done(&format!("passed: {}", verdict.detail));
    }
    super::verify::require_all_passed(instance, &verdicts).await
}

fn note_waiting_checks(project: &Project, job: &Submission) {
    if project.stack.checks.values().any(|check| follows(check, job.name())) {
        project.reporter.note("Its checks run only in `lakehouse jobs wait` or `lakehouse verify`");
    }
}

/// Names the checks that were left out, so that a misspelt `after:` cannot pass unseen.
pub fn note_next<'a>(project: &Project, jobs: impl Iterator<Item = &'a str> + Clone) {
    let left_out = project.stack.checks.values().filter(|check| !jobs.clone().any(|job| follows(check, job)));
    let others: BTreeSet<_> = left_out.filter_map(|check| check.after.as_deref()).collect();
    if !others.is_empty() {
        let others = Vec::from_iter(others).join(", ");
        let ran = Vec::from_iter(jobs).join(", ");
        project.reporter.note(&format!("Not run: the checks after {others}, as this was {ran}"));
    }
    if project.stack.has(Capability::Sql) {
        project.reporter.note("Next: `lakehouse sql` queries the tables");
    }
}
