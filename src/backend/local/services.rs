//! The stack's services, each in a folder of its name.

use anyhow::Result;
use async_trait::async_trait;

use super::service::Processes;
use super::{Local, account, seal};
use crate::backend::{Launch, LineSink, Observation, Observations, Services, Strays};
use crate::base::events::Step;
use crate::gate::Upstream;
use crate::plan::Found;
use crate::stack::Component;
use crate::stack::access::Login;
use crate::state::ServiceRecord;

#[async_trait(?Send)]
impl Services for Local<'_> {
    async fn start(&self, launch: &Launch<'_>, step: &Step) -> Result<()> {
        let (_, prefix) = self.runtime(launch.component, step).await?;
        self.stop(&launch.component.into()).await?;
        let component = launch.component;
        component
            .listeners
            .keys()
            .try_for_each(|listener| self.state.ports.require_free_to_listen(component, listener))?;
        self.service(component).start(launch, prefix, self.sealed_ports(component)).await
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

    /// The gate was there first.
    async fn wait_for_routes(&self, _component: &Component) -> Result<()> {
        Ok(())
    }

    fn upstream(&self, component: &Component, listener: &str) -> Option<Upstream> {
        let sealed = self.sealed_ports(component).map(|_| Login::Signature);
        let login = component.logins.get(listener).cloned().or(sealed);
        Some(Upstream::Loopback { port: self.state.ports.inner(component, listener)?, login })
    }

    fn other_account(&self) -> Option<String> {
        let mut users = self.project.stack.services().filter(|service| !service.is_built_in);
        (users.any(account::must_drop_root) && !seal::is_possible()).then(|| account::NOBODY.to_owned())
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
