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
use crate::events::Step;
use crate::files;
use crate::packages::{Runtime, host_platform};
use crate::project::Project;
use crate::stack::catalog::{Component, catalog};
use crate::stack::template::Site;
use crate::state::ports::Ports;
use crate::state::{Credentials, State};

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
        LocalService::new(self.folder.join(&component.name), component)
    }

    async fn runtime(&self, component: &Component, step: &Step) -> Result<(Runtime, PathBuf)> {
        let packages = &self.project.packages;
        let runtime = packages.resolve(&self.project.stack.recipe(component), host_platform()?, step).await?;
        let prefix = account::cache_for(component, &packages.cache).join("runtimes").join(runtime.id());
        Ok((runtime, prefix))
    }
}

#[async_trait(?Send)]
impl Target for Local<'_> {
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

    async fn watch(&self, component: &Component) -> Result<Observations> {
        Ok(self.service(component).watch())
    }

    async fn logs(&self, component: &Component, follow: bool, sink: LineSink<'_>) -> Result<()> {
        self.service(component).read_logs(follow, sink).await
    }

    fn endpoint(&self, component: &Component, listener: &str) -> String {
        format!("{LOOPBACK}:{}", self.ports.get(&component.name, listener))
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
        Ok(files::remove_dir(&self.folder)?)
    }
}
