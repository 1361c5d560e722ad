//! Runs a job with `spark-submit` in local mode, where the driver's JVM also does the executors' work.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, bail};
use async_trait::async_trait;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::{LOOPBACK, Local, command};
use crate::application::file::Supporting;
use crate::application::manifest::Language;
use crate::application::submission::{Role, Submission};
use crate::backend::{Died, Infrastructure, JobState, JobStatus, Jobs, LineSink};
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::base::process::{self, Children, Process};
use crate::gate::Gate;
use crate::stack::Capability;
use crate::stack::model::Properties;

const IMAGE_SPARK_HOME: &str = "local:///opt/spark/";
const ON_KUBERNETES: &str = "use `lakehouse up --target kind`";
/// A detached job has no parent to take its exit status.
const KEEP_STATUS: &str = r#""$@"; echo $? >../status"#;

#[derive(Serialize, Deserialize)]
struct JobRecord {
    name: String,
    submitted: String,
    ui: Option<String>,
}

impl Local<'_> {
    pub(super) fn job_folder(&self, id: &str) -> PathBuf {
        self.folder.join("jobs").join(id)
    }

    pub(super) fn job_ids(&self) -> Result<Vec<String>> {
        let entries = files::if_present(fs_err::read_dir(self.job_folder("")))?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn record(&self, id: &str) -> Result<Option<JobRecord>> {
        files::read_json(&self.job_folder(id).join("job.json"))
    }

    fn exit_status(&self, id: &str) -> Result<Option<u8>> {
        files::read_json(&self.job_folder(id).join("status"))
    }
}

#[async_trait(?Send)]
impl Jobs for Local<'_> {
    fn unhonoured(&self, job: &Submission, objects: &[Supporting]) -> Vec<String> {
        let mut fields = [job.other_fields(), job.pod_fields.clone()].concat();
        fields.extend(job.namespace.iter().map(|_| "namespace".to_owned()));
        fields.extend(job.driver.image.iter().map(|_| "image".to_owned()));
        for role in Role::BOTH {
            fields.extend(job.part(role).account.iter().map(|_| format!("{role}.serviceAccount")));
            fields.extend(job.part(role).linked_env.keys().map(|name| format!("{role}.env.{name}.valueFrom")));
        }
        fields.extend(objects.iter().map(|object| format!("{} {}", object.kind, object.metadata.name)));
        fields
    }

    fn objections(&self, jobs: &[Submission], _objects: &[Supporting]) -> Vec<String> {
        jobs.iter().filter_map(|job| Some(require_no_kubernetes(job).err()?.to_string())).collect()
    }

    async fn admit(&self, jobs: &[Submission], _objects: &[Supporting]) -> Result<()> {
        jobs.iter().try_for_each(require_no_kubernetes)
    }

    async fn submit(&self, job: &Submission, step: &Step) -> Result<()> {
        let folder = self.job_folder(&job.id);
        let mut job = job.clone();
        let home = job.spark_home.clone();
        for (_, file) in job.files_mut() {
            *file = outside_the_image(file, &home)?;
        }
        let scratch = folder.join("scratch");
        files::create_dir_with_mode(&scratch, 0o700)?;
        files::write_atomically(&folder.join("log4j2.properties"), &job.logging, files::PUBLIC)?;
        let ui = self.guard_ui(&mut job).await?;

        let keeping_status = ["/bin/sh", "-c", KEEP_STATUS, "job"].map(str::to_owned);
        let argv = [&keeping_status[..], &job.command_line(placement(&job)?)].concat();
        let mut command = command::new(
            &argv,
            &self.runtime(self.project.stack.require(Capability::Spark)?, step).await?.1,
            &scratch,
        )?;
        command.envs(&job.executor.env);
        command::set_variables(&mut command, &job.driver.env, &job.secret_env, &self.credentials().await?)?;
        command.env("SPARK_HOME", &home).env("SPARK_CONF_DIR", &folder).env("SPARK_LOCAL_DIRS", &scratch);
        // No property keeps the Spark UI on loopback; only this does.
        command.env("SPARK_LOCAL_IP", LOOPBACK);
        // Relative to the working folder, since Spark splits these options at spaces.
        command.env("SPARK_SUBMIT_OPTS", "-Djava.io.tmpdir=.");
        Process::new(folder.clone()).spawn(command).await?;

        let submitted = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();

        files::write_json(&folder.join("job.json"), &JobRecord { name: job.name().to_owned(), submitted, ui })
    }

    async fn follow(&self, id: &str, step: &Step, sink: LineSink<'_>) -> Result<()> {
        let process = Process::new(self.job_folder(id));
        let running = process.running_pid()?;
        if let Some(ui) = running.and(self.record(id)?).and_then(|record| record.ui) {
            step.reporter.note(&format!("Spark UI: {ui}"));
        }
        step.doing("running");
        process.read_log(true, sink).await?;
        running.into_iter().for_each(process::kill_survivors);
        match self.exit_status(id)? {
            Some(0) => Ok(()),
            Some(137) => bail!(
                Died::new("it was killed, as the system does when it runs out of memory")
                    .fix("free some memory, or lower --driver-memory, --executor-memory or --executors")
            ),
            Some(status) => bail!(Died::new(format!("spark-submit exited with status {status}"))),
            None => bail!(Died::new("it was stopped")),
        }
    }

    async fn log_so_far(&self, id: &str, sink: LineSink<'_>) -> Result<()> {
        Process::new(self.job_folder(id)).read_log(false, sink).await
    }

    async fn list(&self) -> Result<Vec<JobStatus>> {
        let mut all = Vec::new();
        for id in self.job_ids()? {
            let Some(JobRecord { name, submitted, ui }) = self.record(&id)? else { continue };
            let (state, ui) = match (Process::new(self.job_folder(&id)).is_alive()?, self.exit_status(&id)?) {
                (true, _) => (JobState::Running, ui),
                (false, Some(0)) => (JobState::Succeeded, None),
                (false, _) => (JobState::Failed, None),
            };
            all.push(JobStatus { id, name, state, submitted, ui, schedule: None });
        }
        Ok(all)
    }

    async fn clear(&self, id: &str) -> Result<()> {
        Process::new(self.job_folder(id)).stop(Signal::SIGTERM, Children::Kill).await?;
        // A gate that cannot be told, as on a full disk, must not stand in the way of `down`.
        let _ = Gate::of(self.project).remove_job(id).await;
        Ok(files::remove_dir(&self.job_folder(id))?)
    }
}

fn require_no_kubernetes(job: &Submission) -> Result<()> {
    if job.language == Language::R {
        bail!(Problem::input("R needs an image of its own, and the local target has none").hint(ON_KUBERNETES));
    }
    if job.schedule.is_some() {
        bail!(Problem::input("a schedule needs the Spark operator, and so Kubernetes").hint(ON_KUBERNETES));
    }
    job.clone().files_mut().try_for_each(|(_, file)| outside_the_image(file, &job.spark_home).map(drop))
}

fn placement(job: &Submission) -> Result<Properties> {
    let (threads, heap_mib) = size(job, std::thread::available_parallelism()?.get() as u64);
    let mut placement = Properties::from(
        [
            ("spark.master", format!("local[{threads}]")),
            ("spark.submit.deployMode", "client".to_owned()),
            ("spark.driver.memory", format!("{heap_mib}m")),
            ("spark.driver.host", LOOPBACK.to_owned()),
            ("spark.driver.bindAddress", LOOPBACK.to_owned()),
            // Spark then makes up a secret for its RPC and block ports.
            ("spark.authenticate", "true".to_owned()),
        ]
        .map(|(key, value)| (key.to_owned(), value)),
    );
    // One process serves both roles; Python workers, at least, can still tell them apart.
    let differing = job.executor.env.iter().filter(|(name, value)| job.driver.env.get(*name) != Some(value));
    placement.extend(differing.map(|(name, value)| (format!("spark.executorEnv.{name}"), value.clone())));
    Ok(placement)
}

fn outside_the_image(file: &str, home: &Path) -> Result<String> {
    match file.strip_prefix(IMAGE_SPARK_HOME) {
        Some(rest) => Ok(format!("{}/{rest}", url::Url::from_file_path(home).expect("the cache's path is absolute"))),
        None if file.starts_with("local:") => bail!(
            Problem::input(format!("{file} is inside an image, and the local target has none"))
                .hint(format!("name a file beside the manifest, or {ON_KUBERNETES}"))
        ),
        None => Ok(file.to_owned()),
    }
}

/// As many threads as the job asks for and the machine has, with the memory of the executors they replace.
fn size(job: &Submission, machine_cores: u64) -> (u64, u64) {
    let cores = job.cores(Role::Executor);
    let threads = (job.executors() * cores).clamp(1, machine_cores);
    (threads, job.heap_mib(Role::Driver) + threads.div_ceil(cores) * job.heap_mib(Role::Executor))
}
