//! One service's folder and process.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use tokio::process::Child;

use super::process::{self, POLL_INTERVAL, Process};
use super::{account, probe};
use crate::backend::{Died, Health, Launch, LineSink, Observation, Observations};
use crate::base::error::Problem;
use crate::base::files;
use crate::plan::{Description, Found};
use crate::stack::catalog::Component;
use crate::stack::service::{Probe, Task};
use crate::stack::template::Paths;
use crate::state::DataMark;

/// Exists from when the service is started until it is stopped on purpose.
#[derive(Serialize, Deserialize)]
struct Started {
    revision: String,
    settings: serde_json::Value,
    probe: Probe,
    workers: u32,
}

pub struct LocalService {
    process: Process,
    folder: PathBuf,
    drops_root: bool,
    stop_signal: Signal,
    /// What must exist once `made` is set.
    holds: PathBuf,
    pub made: DataMark,
}

fn paths_in(folder: &Path, runtime: PathBuf) -> Paths {
    let [config, secrets, data, scratch] = ["config", "secrets", "data", "scratch"].map(|name| folder.join(name));
    Paths { runtime, config, secrets, data, scratch }
}

impl LocalService {
    pub fn new(folder: PathBuf, component: &Component, made: DataMark) -> Self {
        Self {
            holds: paths_in(&folder, PathBuf::new()).data.join(&component.holds),
            made,
            process: Process::new(folder.clone()),
            folder,
            drops_root: account::must_drop_root(component),
            stop_signal: component.stop_signal().parse().expect("the catalog names real signals"),
        }
    }

    /// As the service must spell them.
    pub fn paths(&self, runtime: PathBuf) -> Paths {
        paths_in(&if self.drops_root { account::inherited_folder() } else { self.folder.clone() }, runtime)
    }

    fn record(&self) -> PathBuf {
        self.folder.join("started.json")
    }

    fn worker_folder(&self, number: u32) -> PathBuf {
        self.folder.join("workers").join(number.to_string())
    }

    fn workers(&self) -> impl Iterator<Item = Process> {
        (1..).map(|number| self.worker_folder(number)).take_while(|folder| folder.exists()).map(Process::new)
    }

    pub fn is_running(&self) -> Result<bool> {
        self.process.is_alive()
    }

    pub fn was_started(&self) -> bool {
        self.record().exists() || self.is_running().unwrap_or(false)
    }

    fn has_lost_its_data(&self) -> bool {
        self.made.is_set() && !self.holds.exists()
    }

    /// Returns whether it was running.
    pub async fn stop(&self) -> Result<bool> {
        try_join_all(self.workers().map(async |worker| worker.stop(self.stop_signal).await)).await?;
        let was_running = self.process.stop(self.stop_signal).await?;
        files::if_present(fs_err::remove_file(self.record()))?;
        Ok(was_running)
    }

    pub async fn start(&self, launch: &Launch<'_>, runtime: PathBuf) -> Result<()> {
        if self.has_lost_its_data() {
            let problem = format!("{} held the data of {}, and is gone", self.holds.display(), launch.component.name);
            bail!(Problem::failure(problem).hint(self.made.hint()));
        }
        self.lay_out(launch, &paths_in(&self.folder, runtime.clone()))?;
        self.process.rotate_log()?;
        let paths = self.paths(runtime);
        for task in &launch.service.setup {
            self.run_task(task, launch, &paths).await?;
        }
        self.spawn(&self.process, &launch.service.command, launch, &paths).await?;
        files::remove_dir(&self.folder.join("workers"))?;
        let mut started = Started {
            revision: launch.revision.to_owned(),
            settings: serde_json::to_value(launch.service)?,
            probe: launch.service.probe.clone(),
            workers: 0,
        };
        if let Some(workers) = &launch.service.workers {
            for number in 1..=workers.count {
                self.spawn(&Process::new(self.worker_folder(number)), &workers.command, launch, &paths).await?;
            }
            started.workers = workers.count;
        }
        files::write_json(&self.record(), &started)
    }

    fn lay_out(&self, launch: &Launch, paths: &Paths) -> Result<()> {
        let hand_over = |path: &Path| if self.drops_root { account::hand_over(path) } else { Ok(()) };
        // The stack's folder, above this one, is what keeps other users out.
        files::create_dir_with_mode(&self.folder, 0o755)?;
        for folder in [&paths.config, &paths.secrets, &paths.scratch] {
            files::remove_dir(folder)?;
            files::create_dir_with_mode(folder, 0o755)?;
        }
        hand_over(&paths.scratch)?;
        if launch.component.has_volume() {
            files::create_dir_with_mode(&paths.data, 0o700)?;
            hand_over(&paths.data)?;
        }
        for name in &launch.service.stale_files {
            files::if_present(fs_err::remove_file(paths.data.join(name)))?;
        }
        for (name, file) in &launch.service.files {
            files::write_atomically(&paths.config.join(name), &file.0, files::PUBLIC)?;
        }
        for name in &launch.service.secret_files {
            let path = paths.secrets.join(name.to_string());
            files::write_atomically(&path, launch.credentials.get(*name), files::PRIVATE)?;
            hand_over(&path)?;
        }
        Ok(())
    }

    async fn run_task(&self, task: &Task, launch: &Launch<'_>, paths: &Paths) -> Result<()> {
        let on_this_side =
            |path: &PathBuf| self.folder.join(path.strip_prefix(account::inherited_folder()).unwrap_or(path));
        let product = task.creates.as_ref().map(on_this_side);
        if let Some(product) = &product {
            if fs_err::exists(product)? {
                return Ok(());
            }
            files::remove_dir(&product.with_added_extension("partial"))?;
        }
        let status = self.spawn(&self.process, &task.command, launch, paths).await?.wait().await?;
        if !status.success() {
            bail!(Died::new(format!("its {} step ended with {status}", task.name)));
        }
        if let Some(product) = &product {
            fs_err::rename(product.with_added_extension("partial"), product)?;
            fs_err::File::open(product.join(".."))?.sync_all()?;
        }
        Ok(())
    }

    async fn spawn(&self, process: &Process, argv: &[String], launch: &Launch<'_>, paths: &Paths) -> Result<Child> {
        let mut command = process::command(argv, &paths.runtime, &paths.scratch)?;
        process::set_variables(&mut command, &launch.service.env.0, &launch.service.secret_env, launch.credentials);
        if self.drops_root {
            account::drop_root(&mut command, &self.folder)?;
        }
        process.spawn(command).await
    }

    pub async fn inspect(&self) -> Result<Found> {
        let Some(started) = files::read_json::<Started>(&self.record())? else {
            return Ok(Found::nothing(Health::Stopped));
        };
        let health = if !self.process.is_alive()? {
            Health::Failed("its process exited".to_owned())
        } else if self.has_lost_its_data() {
            Health::Failed("its data is gone".to_owned())
        } else if self.workers().filter(|worker| worker.is_alive().unwrap_or(false)).count() < started.workers as usize
        {
            Health::Failed("one of its workers exited".to_owned())
        } else if probe::passes(&started.probe).await {
            Health::Ready
        } else {
            Health::Starting("starting".to_owned())
        };
        Ok(Found {
            applied: Some(Description { revision: started.revision, settings: started.settings }),
            ..Found::nothing(health)
        })
    }

    /// That of a worker that has died comes last, where the cause of a failure is looked for.
    pub async fn read_logs(&self, follow: bool, sink: LineSink<'_>) -> Result<()> {
        self.process.read_log(follow, sink).await?;
        if let (Some(_), Some(dead)) =
            (self.process.running_pid()?, self.workers().find(|worker| !worker.is_alive().unwrap_or(true)))
        {
            dead.read_log(false, sink).await?;
        }
        Ok(())
    }

    pub fn watch(self) -> Observations {
        let polls = stream::unfold((self, std::time::Duration::ZERO), async |(service, pause)| {
            tokio::time::sleep(pause).await;
            let found = service.inspect().await;
            let seen = found.map(|found| Observation {
                health: found.health,
                revision: found.applied.map(|applied| applied.revision),
            });
            let is_settled = seen.as_ref().is_ok_and(|seen| seen.health == Health::Ready);
            Some((seen, (service, POLL_INTERVAL * if is_settled { 10 } else { 2 })))
        });
        polls.boxed_local()
    }
}
