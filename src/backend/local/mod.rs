//! Services as processes on loopback, and Spark in local mode.

mod account;
mod job;
mod probe;
mod process;
mod service;

use std::path::PathBuf;

use anyhow::Result;
use async_trait::async_trait;

use self::service::LocalService;
use super::{Jobs, Launch, LineSink, Observations, Target};
use crate::base::events::Step;
use crate::base::files;
use crate::base::finding::Finding;
use crate::packages::{Packages, Runtime, host_platform};
use crate::plan::{Change, Found, Resource};
use crate::stack::catalog::{Component, catalog};
use crate::stack::template::Site;
use crate::state::Project;
use crate::state::ports::Ports;
use crate::state::{Credentials, DataMark, State};

const LOOPBACK: &str = "127.0.0.1";

pub struct Local<'a> {
    project: &'a Project,
    ports: Ports,
    folder: PathBuf,
}

impl<'a> Local<'a> {
    pub fn new(project: &'a Project, state: &State) -> Self {
        Self { project, ports: state.ports.clone(), folder: project.state_folder().join("local") }
    }

    fn service(&self, component: &Component) -> LocalService {
        let made = DataMark::new(&self.project.state_folder(), &format!("local-{}", component.name));
        LocalService::new(self.folder.join(&component.name), component, made)
    }

    async fn runtime(&self, component: &Component, step: &Step) -> Result<(Runtime, PathBuf)> {
        let packages = &self.project.packages;
        let runtime = packages.resolve(&self.project.stack.recipe(component), host_platform()?, step).await?;
        let prefix = runtime.prefix_in(account::cache_for(component, &packages.cache));
        Ok((runtime, prefix))
    }
}

#[async_trait(?Send)]
impl Target for Local<'_> {
    async fn examine(&self) -> Result<(Vec<Finding>, Option<u64>)> {
        let mut system = sysinfo::System::new()?;
        system.refresh_memory();
        let memory = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        let mut ports = Vec::new();
        for component in self.project.stack.services() {
            if !self.service(component).is_running()? {
                ports.push(self.ports.require_free(component));
            }
        }
        Ok((vec![Finding::of_ports(ports)], Some(memory >> 20)))
    }

    async fn plan_foundations(&self, step: &Step) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for component in self.project.stack.runtimes() {
            let is_installed = Packages::is_installed(&self.runtime(component, step).await?.1);
            changes.push(Change::unless_present(Resource::Runtime(&component.name).to_string(), is_installed));
        }
        Ok(changes)
    }

    async fn credentials(&self) -> Result<Credentials> {
        Credentials::read(&self.project.state_folder())
    }

    async fn pull_runtime(&self, component: &Component, step: &Step) -> Result<String> {
        let (runtime, prefix) = self.runtime(component, step).await?;
        if self.project.packages.install(&runtime, &prefix, step).await? {
            account::open_runtime(component)?;
            step.done("installed");
        }
        Ok(prefix.display().to_string())
    }

    async fn locate(&self, component: &Component, step: &Step) -> Result<(Site, String)> {
        let (runtime, prefix) = self.runtime(component, step).await?;
        let locate = |owner: &Component, listener: &str| (LOOPBACK.to_owned(), self.ports.get(&owner.name, listener));
        Ok((Site::new(self.service(component).paths(prefix), LOOPBACK, locate), runtime.id()))
    }

    async fn start(&self, launch: &Launch<'_>, step: &Step) -> Result<()> {
        let (_, prefix) = self.runtime(launch.component, step).await?;
        let service = self.service(launch.component);
        service.stop().await?;
        self.ports.require_free(launch.component)?;
        service.start(launch, prefix).await
    }

    async fn mark_data(&self, component: &Component) -> Result<()> {
        self.service(component).made.set()
    }

    async fn data_mark(&self, component: &Component) -> Result<Option<String>> {
        Ok(self.service(component).made.hint_if_set())
    }

    async fn inspect(&self, component: &Component) -> Result<Found> {
        self.service(component).inspect().await
    }

    async fn stop_service(&self, component: &Component) -> Result<bool> {
        self.service(component).stop().await
    }

    async fn strays(&self) -> Result<Vec<String>> {
        let left = catalog().services().rev().filter(|component| !self.project.stack.has(&component.name));
        Ok(left
            .filter(|component| self.service(component).was_started())
            .map(|component| component.name.clone())
            .collect())
    }

    async fn watch(&self, component: &Component) -> Result<Observations> {
        Ok(self.service(component).watch())
    }

    async fn logs(&self, component: &Component, follow: bool, sink: LineSink<'_>) -> Result<()> {
        self.service(component).read_logs(follow, sink).await
    }

    fn endpoint(&self, component: &Component, listener: &str) -> String {
        self.ports.on_loopback(component, listener)
    }

    fn jobs(&self) -> &dyn Jobs {
        self
    }

    async fn take_down(&self) -> Result<()> {
        for id in self.job_ids()? {
            self.clear(&id).await?;
        }
        // The whole catalog, since a component may have left the file while it ran.
        for component in catalog().services().rev() {
            let step = self.project.reporter.step(&component.name);
            if self.service(component).stop().await? {
                step.done("stopped");
            }
        }
        Ok(())
    }

    async fn data_location(&self) -> Result<String> {
        Ok(self.folder.display().to_string())
    }

    async fn delete_data(&self) -> Result<()> {
        // Out of the way first, so that no later start can find half of it.
        let doomed = self.folder.with_added_extension("deleted");
        files::remove_dir(&doomed)?;
        files::if_present(fs_err::rename(&self.folder, &doomed))?;
        Ok(files::remove_dir(&doomed)?)
    }
}
