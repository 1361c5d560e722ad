//! The stack's services, each in a folder of its name.

use anyhow::Result;
use async_trait::async_trait;

use super::Local;
use super::service::Processes;
use crate::backend::{Launch, LineSink, Observation, Observations, Services, Strays};
use crate::base::events::Step;
use crate::plan::Found;
use crate::stack::Component;
use crate::state::ServiceRecord;

#[async_trait(?Send)]
impl Services for Local<'_> {
    async fn start(&self, launch: &Launch<'_>, step: &Step) -> Result<()> {
        let (_, prefix) = self.runtime(launch.component, step).await?;
        self.stop(&launch.component.into()).await?;
        self.state.ports.require_free(launch.component)?;
        self.service(launch.component).start(launch, prefix).await
    }

    async fn stop(&self, service: &ServiceRecord) -> Result<bool> {
        Processes::new(self.folder.join(&service.name)).stop(service.stop_signal.parse()?).await
    }

    async fn is_running(&self, service: &ServiceRecord) -> Result<bool> {
        Processes::new(self.folder.join(&service.name)).main.is_alive()
    }

    async fn observe(&self, component: &Component) -> Result<Observation> {
        self.service(component).observe().await
    }

    async fn watch(&self, component: &Component) -> Result<Observations> {
        Ok(self.service(component).watch())
    }

    async fn inspect(&self, component: &Component) -> Result<Found> {
        self.service(component).inspect().await
    }

    async fn logs(&self, component: &Component, follow: bool, sink: LineSink<'_>) -> Result<()> {
        self.service(component).read_logs(follow, sink).await
    }

    /// Nothing stands between a process and its port.
    async fn wait_for_routes(&self, _component: &Component) -> Result<()> {
        Ok(())
    }

    fn endpoint(&self, component: &Component, listener: &str) -> String {
        self.state.ports.on_loopback(component, listener)
    }

    async fn connect(&self, component: &Component, listener: &str) -> Result<String> {
        Ok(self.endpoint(component, listener))
    }

    async fn mark_data(&self, component: &Component) -> Result<()> {
        self.service(component).data_mark.set()
    }

    async fn data_mark(&self, component: &Component) -> Result<Option<String>> {
        Ok(self.service(component).data_mark.hint_if_set())
    }
}

#[async_trait(?Send)]
impl Strays for Local<'_> {
    async fn list(&self) -> Result<Vec<String>> {
        let recorded = self.state.services.iter().rev().map(|service| &service.name);
        let left = recorded.filter(|name| self.project.stack.find_component(name).is_none());
        Ok(left.filter(|name| Processes::new(self.folder.join(name)).were_started()).cloned().collect())
    }

    async fn remove(&self, name: &str) -> Result<()> {
        for service in self.state.services.iter().filter(|service| service.name == name) {
            self.stop(service).await?;
        }
        Ok(())
    }
}
