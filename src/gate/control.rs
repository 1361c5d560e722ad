//! Starts, instructs and stops a stack's gate.
//!
//! A command writes files and sends SIGHUP. The gate reads them, and answers by writing which ports it holds.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use nix::sys::signal::{Signal, kill};
use serde::{Deserialize, Serialize};
use tokio::process::Command;
use tokio::time::{Instant, sleep};

use super::{Config, Route, Upstream};
use crate::base::error::Problem;
use crate::base::files;
use crate::base::process::{Children, Process};
use crate::stack::Component;
use crate::state::Project;
use crate::state::ports::{self, Ports};

const ANSWER_LIMIT: Duration = Duration::from_secs(20);

/// Which lakehouse a gate was started from. A later one compares as greater.
#[derive(PartialEq, PartialOrd, Serialize, Deserialize)]
struct Build {
    version: Vec<u64>,
    modified: SystemTime,
}

impl Build {
    fn of_this_program() -> Result<Self> {
        let version = env!("CARGO_PKG_VERSION").split('.').map_while(|part| part.parse().ok()).collect();
        Ok(Self { version, modified: fs_err::metadata(std::env::current_exe()?)?.modified()? })
    }
}

pub struct Gate {
    pub(super) state_folder: PathBuf,
    folder: PathBuf,
    process: Process,
}

impl Gate {
    pub fn new(state_folder: &Path) -> Self {
        let folder = state_folder.join("gate");
        Self { state_folder: state_folder.to_owned(), process: Process::new(folder.clone()), folder }
    }

    pub fn of(project: &Project) -> Self {
        Self::new(&project.state_folder())
    }

    /// Exists for as long as there should be a gate.
    pub(super) fn config_file(&self) -> PathBuf {
        self.folder.join("config.json")
    }

    pub(super) fn held_ports_file(&self) -> PathBuf {
        self.folder.join("held.json")
    }

    /// Exists while the cluster's API turns the gate away. A later command may have a better environment to give it.
    pub(super) fn cut_off_mark(&self) -> PathBuf {
        self.folder.join("cut-off")
    }

    fn build_file(&self) -> PathBuf {
        self.folder.join("build.json")
    }

    fn jobs_folder(&self) -> PathBuf {
        self.folder.join("jobs")
    }

    fn job_file(&self, id: &str) -> PathBuf {
        self.jobs_folder().join(format!("{id}.json"))
    }

    pub fn config(&self) -> Result<Option<Config>> {
        files::read_json(&self.config_file())
    }

    pub(super) fn job_routes(&self) -> Result<Vec<Route>> {
        let all = files::entries(&self.jobs_folder())?;
        Ok(all.filter_map(|file| files::read_json(&file).ok()?).collect())
    }

    fn held_ports(&self) -> Option<BTreeSet<u16>> {
        files::read_json(&self.held_ports_file()).ok()?.filter(|_| self.process.is_alive().unwrap_or(false))
    }

    pub fn holds(&self, port: u16) -> bool {
        self.held_ports().is_some_and(|held| held.contains(&port))
    }

    /// Fails if the listener's port is another program's.
    pub fn require_available(&self, ports: &Ports, component: &Component, listener: &str) -> Result<()> {
        if self.holds(ports.get(&component.name, listener)) { Ok(()) } else { ports.require_free(component, listener) }
    }

    pub fn serves(&self, config: &Config) -> Result<bool> {
        Ok(self.config()?.as_ref() == Some(config) && self.held_ports().is_some() && self.unserved_routes()?.is_empty())
    }

    /// Connections that are open stay so, unless somebody is no longer allowed in.
    pub async fn open(&self, config: &Config) -> Result<()> {
        if self.config()?.is_some_and(|old| !config.allow.includes(&old.allow)) {
            self.close_keeping_jobs().await?;
        }
        self.change(|| files::write_json(&self.config_file(), config)).await
    }

    /// The routes whose ports another program has. None are known while another command is changing the gate.
    pub fn unserved_routes(&self) -> Result<Vec<Route>> {
        let Some(held) = self.held_ports() else { return Ok(Vec::new()) };
        Ok(self.config()?.unwrap_or_default().routes.into_iter().filter(|route| !held.contains(&route.port)).collect())
    }

    /// Starts one that is gone, and replaces one that is outdated. Does nothing for a stack that is down.
    pub async fn revive(&self) -> Result<()> {
        if !self.config_file().exists() || (self.held_ports().is_some() && !self.is_outdated()?) {
            return Ok(());
        }
        self.change(|| Ok(())).await
    }

    /// Serves a job's web UI, on `port` if that is free. Returns its address, unless the stack is down.
    pub async fn add_job(&self, id: &str, port: Option<u16>, upstream: Upstream) -> Result<Option<String>> {
        let port = match files::read_json::<Route>(&self.job_file(id))? {
            Some(earlier) => earlier.port,
            None => ports::bind(port.unwrap_or(0)).or_else(|_| ports::bind(0))?.local_addr()?.port(),
        };
        let route = Route { name: format!("job {id}"), port, is_http: true, keeps_idle_connections: false, upstream };
        self.change(|| files::write_json(&self.job_file(id), &route)).await?;
        let _no_other_change = self.lock().await?;
        Ok(self.holds(port).then(|| format!("http://127.0.0.1:{port}")))
    }

    pub async fn remove_job(&self, id: &str) -> Result<()> {
        let file = self.job_file(id);
        if file.exists() {
            self.change(|| Ok(files::if_present(fs_err::remove_file(&file)).map(drop)?)).await
        } else {
            Ok(())
        }
    }

    pub async fn close(&self) -> Result<()> {
        if self.folder.exists() {
            self.close_keeping_jobs().await?;
        }
        Ok(files::remove_dir(&self.jobs_folder())?)
    }

    async fn close_keeping_jobs(&self) -> Result<()> {
        let _lock = self.lock().await?;
        files::if_present(fs_err::remove_file(self.config_file()))?;
        self.stop().await
    }

    async fn lock(&self) -> Result<std::fs::File> {
        files::lock(&self.folder.join("lock"), || {}).await
    }

    /// It has nothing to save.
    async fn stop(&self) -> Result<()> {
        self.process.stop(Signal::SIGKILL, Children::Kill).await.map(drop)
    }

    fn is_outdated(&self) -> Result<bool> {
        let running = files::read_json::<Build>(&self.build_file()).unwrap_or_default();
        Ok(self.cut_off_mark().exists() || running < Some(Build::of_this_program()?))
    }

    /// Returns once a gate of this release or a later one has read what `write` wrote.
    async fn change(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let _lock = self.lock().await?;
        // First, so that the next command finishes the change if this one is killed.
        files::if_present(fs_err::remove_file(self.held_ports_file()))?;
        write()?;
        if !self.config_file().exists() {
            return Ok(());
        }
        if let Some(pid) = self.process.running_pid()?
            && !self.is_outdated()?
            && kill(pid, Signal::SIGHUP).is_ok()
            && self.answers().await?
        {
            return Ok(());
        }
        self.start_afresh().await
    }

    async fn start_afresh(&self) -> Result<()> {
        // First, so that a full disk fails this before it costs a gate that works.
        let build = self.build_file().with_added_extension("next");
        files::write_json(&build, &Build::of_this_program()?)?;
        self.stop().await?;
        for file in [self.cut_off_mark(), self.held_ports_file()] {
            files::if_present(fs_err::remove_file(file))?;
        }
        fs_err::rename(build, self.build_file())?;
        // It keeps this command's environment, which a cluster's login plugin may need.
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("gate").arg(&self.state_folder).current_dir("/");
        if let Some(list) = std::env::var_os("KUBECONFIG") {
            let absolute = std::env::split_paths(&list).filter_map(|path| std::path::absolute(path).ok());
            command.env("KUBECONFIG", std::env::join_paths(absolute)?);
        }
        self.process.rotate_log()?;
        self.process.spawn(command).await?;
        if !self.answers().await? {
            let hint = format!("{} may say why", self.folder.join("log").display());
            bail!(Problem::failure("the stack's gate did not start").hint(hint));
        }
        Ok(())
    }

    async fn answers(&self) -> Result<bool> {
        let deadline = Instant::now() + ANSWER_LIMIT;
        while self.held_ports().is_none() {
            if Instant::now() > deadline || !self.process.is_alive()? {
                return Ok(false);
            }
            sleep(Duration::from_millis(2)).await;
        }
        Ok(true)
    }
}
