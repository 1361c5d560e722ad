//! One service's folder and processes.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::{account, command, probe, seal};
use crate::backend::{Died, Health, Launch, LineSink, Observation, Observations};
use crate::base::error::Problem;
use crate::base::files;
use crate::base::process::{Children, POLL_INTERVAL, Process};
use crate::gate;
use crate::plan::{Description, Found};
use crate::stack::Component;
use crate::stack::access::{GATE_KEY, GATE_KEY_VARIABLE};
use crate::stack::model::Properties;
use crate::stack::service::{Probe, SecretEnv, Task};
use crate::stack::template::Paths;
use crate::state::{Credentials, DataMark};

/// Exists from when the service is started until it is stopped on purpose.
#[derive(Serialize, Deserialize)]
struct Started {
    revision: String,
    settings: serde_json::Value,
    probe: Probe,
    workers: u32,
    /// Format 1 lacks it.
    #[serde(default)]
    runtime: PathBuf,
    /// Nothing unless it runs under a seal.
    sealed_ports: Option<Vec<u16>>,
}

/// The part of a description that every process of the service gets.
#[derive(Deserialize)]
struct Variables {
    env: Properties,
    secret_env: SecretEnv,
}

/// Enough to stop a service, with no need of its definition.
pub struct Processes {
    pub main: Process,
    folder: PathBuf,
}

impl Processes {
    pub fn new(folder: PathBuf) -> Self {
        Self { main: Process::new(folder.clone()), folder }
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

    pub fn were_started(&self) -> bool {
        self.record().exists() || self.main.is_alive().unwrap_or(false)
    }

    /// Returns whether the service was running.
    pub async fn stop(&self, signal: Signal) -> Result<bool> {
        try_join_all(self.workers().map(async |worker| worker.stop(signal, Children::Await).await)).await?;
        let was_running = self.main.stop(signal, Children::Await).await?;
        files::if_present(fs_err::remove_file(self.record()))?;
        Ok(was_running)
    }
}

pub struct LocalService {
    processes: Processes,
    folder: PathBuf,
    state_folder: PathBuf,
    drops_root: bool,
    /// What must exist once `data_mark` is set. Nothing for a service with no storage.
    holds: Option<PathBuf>,
    pub data_mark: DataMark,
}

fn paths_in(folder: &Path, runtime: PathBuf) -> Paths {
    let [config, secrets, data, scratch] = ["config", "secrets", "data", "scratch"].map(|name| folder.join(name));
    Paths { runtime, config, secrets, data, scratch }
}

impl LocalService {
    pub fn new(folder: PathBuf, component: &Component, state_folder: PathBuf) -> Self {
        let mut holds = paths_in(&folder, PathBuf::new()).data;
        holds.extend(&component.holds);
        Self {
            processes: Processes::new(folder.clone()),
            drops_root: account::must_drop_root(component),
            holds: component.has_volume().then_some(holds),
            data_mark: DataMark::new(&state_folder, &format!("local-{}", component.name)),
            folder,
            state_folder,
        }
    }

    /// As the service must spell them.
    pub fn paths(&self, runtime: PathBuf) -> Paths {
        paths_in(&if self.drops_root { account::inherited_folder() } else { self.folder.clone() }, runtime)
    }

    fn lost_data(&self) -> Option<&PathBuf> {
        self.holds.as_ref().filter(|holds| self.data_mark.is_set() && !holds.exists())
    }

    pub async fn start(&self, launch: &Launch<'_>, runtime: PathBuf, sealed_ports: Option<Vec<u16>>) -> Result<()> {
        if let Some(lost) = self.lost_data() {
            let problem = format!("{} held the data of {}, and is gone", lost.display(), launch.component.name);
            bail!(Problem::failure(problem).hint(self.data_mark.hint()));
        }
        self.lay_out(launch, &paths_in(&self.folder, runtime.clone()))?;
        self.processes.main.rotate_log()?;
        let workers = launch.service.workers.as_ref();
        let started = Started {
            revision: launch.revision.to_owned(),
            settings: serde_json::to_value(launch.service)?,
            probe: launch.service.probe.clone(),
            workers: workers.map_or(0, |workers| workers.count),
            runtime,
            sealed_ports,
        };
        for task in &launch.service.setup {
            self.run_task(task, &started).await?;
        }
        self.processes.main.spawn(self.command(&launch.service.command, &started)?).await?;
        files::remove_dir(&self.folder.join("workers"))?;
        if let Some(workers) = workers {
            for number in 1..=workers.count {
                Process::new(self.processes.worker_folder(number))
                    .spawn(self.command(&workers.command, &started)?)
                    .await?;
            }
        }
        files::write_json(&self.processes.record(), &started)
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
            let path = paths.secrets.join(name);
            files::write_atomically(&path, launch.credentials.get(name)?, files::PRIVATE)?;
            hand_over(&path)?;
        }
        Ok(())
    }

    async fn run_task(&self, task: &Task, started: &Started) -> Result<()> {
        let on_this_side =
            |path: &PathBuf| self.folder.join(path.strip_prefix(account::inherited_folder()).unwrap_or(path));
        let product = task.creates.as_ref().map(on_this_side);
        if let Some(product) = &product {
            if fs_err::exists(product)? {
                return Ok(());
            }
            let partial = product.with_added_extension("partial");
            if partial.is_file() { fs_err::remove_file(partial)? } else { files::remove_dir(&partial)? }
        }
        let status = self.processes.main.spawn(self.command(&task.command, started)?).await?.wait().await?;
        if !status.success() {
            bail!(Died::new(format!("its {} step ended with {status}", task.name)));
        }
        if let Some(product) = &product {
            fs_err::rename(product.with_added_extension("partial"), product)?;
            fs_err::File::open(product.parent().unwrap_or(product))?.sync_all()?;
        }
        Ok(())
    }

    /// For the service, its workers, its tasks and its probe alike.
    fn command(&self, argv: &[String], started: &Started) -> Result<Command> {
        let Variables { env, mut secret_env } = Variables::deserialize(&started.settings)?;
        let mut argv = argv.to_vec();
        if let Some(ports) = &started.sealed_ports {
            argv = seal::around(&argv, ports, self.drops_root)?;
            secret_env.insert(GATE_KEY_VARIABLE.to_owned(), GATE_KEY.to_owned());
        }
        let paths = self.paths(started.runtime.clone());
        let mut command = command::new(&argv, &paths.runtime, &paths.scratch)?;
        let credentials =
            if secret_env.is_empty() { Credentials::default() } else { Credentials::read(&self.state_folder)? };
        command::set_variables(&mut command, &env, &secret_env, &credentials)?;
        if self.drops_root {
            account::pass_folder(command.as_std_mut(), &self.folder)?;
            if started.sealed_ports.is_none() {
                account::run_as_nobody(command.as_std_mut())?;
            }
        }
        Ok(command)
    }

    async fn is_ready(&self, started: &Started) -> bool {
        let connect = async |port| match started.sealed_ports.as_ref().is_some_and(|ports| ports.contains(&port)) {
            true => gate::connect_on_loopback(port, Some(Credentials::read(&self.state_folder)?.get(GATE_KEY)?)).await,
            false => gate::connect_on_loopback(port, None).await,
        };
        probe::passes(&started.probe, connect, |argv| self.command(argv, started)).await
    }

    pub async fn inspect(&self) -> Result<Found> {
        let Some(started) = files::read_json::<Started>(&self.processes.record())? else {
            return Ok(Found::nothing(Health::Stopped));
        };
        let health = if self.processes.main.has_exited()? {
            Health::Failed("its process exited".to_owned())
        } else if self.lost_data().is_some() {
            Health::Failed("its data is gone".to_owned())
        } else if self.processes.workers().filter(|worker| !worker.has_exited().unwrap_or(true)).count()
            < started.workers as usize
        {
            Health::Failed("one of its workers exited".to_owned())
        } else if self.is_ready(&started).await {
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
        self.processes.main.read_log(follow, sink).await?;
        if self.processes.main.running_pid()?.is_some()
            && let Some(dead) = self.processes.workers().find(|worker| !worker.is_alive().unwrap_or(true))
        {
            dead.read_log(false, sink).await?;
        }
        Ok(())
    }

    pub async fn observe(&self) -> Result<Observation> {
        let Found { health, applied, .. } = self.inspect().await?;
        Ok(Observation { health, revision: applied.map(|applied| applied.revision) })
    }

    pub fn watch(self) -> Observations {
        let polls = stream::unfold((self, std::time::Duration::ZERO), async |(service, pause)| {
            tokio::time::sleep(pause).await;
            let seen = service.observe().await;
            let is_settled = seen.as_ref().is_ok_and(|seen| seen.health == Health::Ready);
            Some((seen, (service, POLL_INTERVAL * if is_settled { 10 } else { 2 })))
        });
        polls.boxed_local()
    }
}
