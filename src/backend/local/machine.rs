//! This machine as a stack's infrastructure: there is nothing to make, and only a folder to delete.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;

use super::{Local, seal};
use crate::backend::services::stop_all;
use crate::backend::{Infrastructure, Jobs, Services, Teardown};
use crate::base::events::Step;
use crate::base::files;
use crate::base::finding::Finding;
use crate::gate::Gate;
use crate::plan::Change;
use crate::state::Credentials;

#[async_trait(?Send)]
impl Infrastructure for Local<'_> {
    async fn preflight(&self) -> Result<()> {
        Ok(())
    }

    async fn examine(&self) -> Result<(Vec<Finding>, Option<u64>)> {
        let mut system = sysinfo::System::new()?;
        system.refresh_memory();
        let memory = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        let gate = Gate::of(self.project);
        let mut ports = Vec::new();
        for component in self.project.stack.services() {
            if !self.is_running(&component.into()).await? {
                ports.extend(
                    component
                        .listeners
                        .keys()
                        .map(|listener| gate.require_available(&self.state.ports, component, listener)),
                );
            }
        }
        Ok((
            [Finding::of_ports(ports)].into_iter().chain(seal::finding(&self.project.stack)).collect(),
            Some(memory >> 20),
        ))
    }

    async fn observe(&self) -> Result<Vec<Change>> {
        Ok(Vec::new())
    }

    async fn remove_if_outdated(&self) -> Result<()> {
        Ok(())
    }

    async fn apply(&self, _step: &Step) -> Result<()> {
        Ok(())
    }

    async fn credentials(&self) -> Result<Credentials> {
        Credentials::read(&self.project.state_folder())
    }

    fn variables(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }
}

#[async_trait(?Send)]
impl Teardown for Local<'_> {
    async fn stop(&self) -> Result<()> {
        self.take_down().await
    }

    async fn take_down(&self) -> Result<()> {
        for id in self.job_ids()? {
            self.clear(&id).await?;
        }
        stop_all(self, &self.state.services, &self.project.reporter).await
    }

    async fn data_location(&self) -> Result<String> {
        Ok(self.folder.display().to_string())
    }

    async fn size_of_volumes(&self) -> Result<u64> {
        Ok(0)
    }

    async fn delete_data(&self) -> Result<()> {
        Ok(files::remove_dir_atomically(&self.folder)?)
    }
}
