//! Services as processes on loopback, and Spark in local mode.

mod account;
mod command;
mod job;
mod job_ui;
mod machine;
mod probe;
pub mod seal;
mod service;
mod services;

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use async_trait::async_trait;

pub use self::account::public_cache;
use self::service::LocalService;
use super::{Backend, Runtimes};
use crate::base::events::Step;
use crate::packages::{Packages, Platform, Runtime, host_platform};
use crate::stack::Component;
use crate::stack::template::{Address, Site};
use crate::state::{Project, State};

const LOOPBACK: &str = "127.0.0.1";

struct Local<'a> {
    project: &'a Project,
    state: State,
    folder: PathBuf,
}

pub fn open<'a>(project: &'a Project, state: &State) -> Backend<'a> {
    let local = Rc::new(Local { project, state: state.clone(), folder: project.state_folder().join("local") });
    Backend {
        infrastructure: local.clone(),
        runtimes: local.clone(),
        services: local.clone(),
        jobs: local.clone(),
        strays: local.clone(),
        teardown: local,
        shared: None,
        images: None,
        releases: None,
        routes: None,
    }
}

impl Local<'_> {
    fn service(&self, component: &Component) -> LocalService {
        LocalService::new(self.folder.join(&component.name), component, self.project.state_folder())
    }

    /// Nothing unless the service runs under a seal.
    fn sealed_ports(&self, component: &Component) -> Option<Vec<u16>> {
        let inner = component.listeners.keys().filter_map(|listener| self.state.ports.inner(component, listener));
        (!component.is_built_in && seal::is_possible()).then(|| inner.collect())
    }

    async fn runtime(&self, component: &Component, step: &Step) -> Result<(Runtime, PathBuf)> {
        let packages = &self.project.packages;
        let runtime = packages.resolve(&component.recipe, host_platform()?, step).await?;
        let prefix = runtime.prefix_in(account::cache_for(component, &packages.cache));
        Ok((runtime, prefix))
    }
}

#[async_trait(?Send)]
impl Runtimes for Local<'_> {
    async fn platform(&self) -> Result<Platform> {
        host_platform()
    }

    async fn pull_tools(&self, _step: &Step) -> Result<Option<String>> {
        Ok(None)
    }

    async fn pull(&self, component: &Component, step: &Step) -> Result<String> {
        let (runtime, prefix) = self.runtime(component, step).await?;
        if self.project.packages.install(&runtime, &prefix, step).await? {
            account::open_runtime(component, &prefix)?;
            step.done("installed");
        }
        Ok(prefix.display().to_string())
    }

    async fn is_in_place(&self, component: &Component, step: &Step) -> Result<bool> {
        Ok(Packages::is_installed(&self.runtime(component, step).await?.1))
    }

    async fn locate(&self, component: &Component, step: &Step) -> Result<(Site, String)> {
        let (runtime, prefix) = self.runtime(component, step).await?;
        let ports = &self.state.ports;
        let mut site =
            Site::new(&self.project.stack, self.service(component).paths(prefix), LOOPBACK, |owner, listener| {
                let published = Address::at(LOOPBACK, ports.get(&owner.name, listener));
                Address { listen_port: ports.inner(owner, listener).unwrap_or(published.port), ..published }
            });
        site.needs_login = true;
        // A data folder is made at a start, whether or not the template uses it.
        let storage = if component.has_volume() && !component.is_built_in { " with storage" } else { "" };
        let sealed = self.sealed_ports(component).map(|ports| format!(" sealing {ports:?}")).unwrap_or_default();
        Ok((site, runtime.id() + storage + &sealed))
    }
}
