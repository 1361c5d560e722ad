//! Runs a job with `spark-submit` in local mode, where the driver's JVM also does the executors' work.

use std::path::Path;

use anyhow::{Result, bail};

use super::LOOPBACK;
use super::process::{self, Process};
use crate::error::Problem;
use crate::events::Step;
use crate::files;
use crate::job::submission::{Role, Submission};
use crate::stack::model::Properties;
use crate::state::Credentials;
use crate::target::{Died, LineSink};

const IMAGE_SPARK_HOME: &str = "local:///opt/spark/";

pub async fn run(
    job: &Submission,
    runtime: &Path,
    folder: &Path,
    credentials: &Credentials,
    step: &Step,
    sink: LineSink<'_>,
) -> Result<()> {
    let mut job = job.clone();
    if let Some(image) = &job.image {
        step.reporter
            .note(&format!("The local target has no images, so the job runs on the stack's Spark, not {image}"));
    }
    let home = job.spark_home.clone();
    for file in job.files_mut() {
        *file = outside_the_image(file, &home)?;
    }
    let scratch = folder.join("scratch");
    files::create_dir_with_mode(&scratch, 0o700)?;
    files::write_atomically(&folder.join("log4j2.properties"), &job.logging, files::PUBLIC)?;

    let (threads, heap_mib) = size(&job, std::thread::available_parallelism()?.get() as u64);
    let mut placement = Properties::from(
        [
            ("spark.master", format!("local[{threads}]")),
            ("spark.submit.deployMode", "client".to_owned()),
            ("spark.driver.memory", format!("{heap_mib}m")),
            ("spark.driver.host", LOOPBACK.to_owned()),
            ("spark.driver.bindAddress", LOOPBACK.to_owned()),
        ]
        .map(|(key, value)| (key.to_owned(), value)),
    );
    // One process serves both roles; Python workers, at least, can still tell them apart.
    let differing = job.executor_env.iter().filter(|(name, value)| job.driver_env.get(*name) != Some(value));
    placement.extend(differing.map(|(name, value)| (format!("spark.executorEnv.{name}"), value.clone())));

    let mut command = process::command(&job.command_line(placement), runtime, &scratch)?;
    command.envs(&job.executor_env);
    process::set_variables(&mut command, &job.driver_env, &job.secret_env, credentials);
    command.env("SPARK_HOME", &home).env("SPARK_CONF_DIR", folder).env("SPARK_LOCAL_DIRS", &scratch);
    // No property keeps the Spark UI on loopback; only this does.
    command.env("SPARK_LOCAL_IP", LOOPBACK);
    // Relative to the working folder, since Spark splits these options at spaces.
    command.env("SPARK_SUBMIT_OPTS", "-Djava.io.tmpdir=.");

    step.doing("running");
    let process = Process::new(folder.to_owned());
    let mut child = process.spawn(command).await?;
    process.read_log(true, sink).await?;
    if let Some(pid) = child.id() {
        process::kill_survivors(nix::unistd::Pid::from_raw(pid.cast_signed()));
    }
    let status = child.wait().await?;
    if !status.success() {
        bail!(Died(format!("spark-submit ended with {status}")));
    }
    Ok(())
}

fn outside_the_image(file: &str, home: &Path) -> Result<String> {
    match file.strip_prefix(IMAGE_SPARK_HOME) {
        Some(rest) => Ok(format!("{}/{rest}", url::Url::from_file_path(home).expect("the cache's path is absolute"))),
        None if file.starts_with("local:") => bail!(
            Problem::input(format!("{file} is inside an image, and the local target has none"))
                .hint("name a file beside the manifest, or use `lakehouse up --target kind`")
        ),
        None => Ok(file.to_owned()),
    }
}

/// As many threads as the job asks for and the machine has, with the memory of the executors they replace.
fn size(job: &Submission, machine_cores: u64) -> (u64, u64) {
    let cores = job.cores(Role::Executor);
    let threads = (job.executors() * cores).clamp(1, machine_cores);
    (threads, job.memory_mib(Role::Driver) + threads.div_ceil(cores) * job.memory_mib(Role::Executor))
}
