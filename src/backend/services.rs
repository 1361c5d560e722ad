//! What a target does for services.

use anyhow::Result;
use async_trait::async_trait;
use futures::stream::LocalBoxStream;

use crate::base::events::{Reporter, Step};
use crate::base::process::LineSink;
use crate::gate::Upstream;
use crate::plan::{Found, Health};
use crate::stack::Component;
use crate::stack::service::Service;
use crate::state::{Credentials, ServiceRecord};

pub struct Observation {
    pub health: Health,
    /// Which description of the service this is.
    pub revision: Option<String>,
}

impl Observation {
    pub(super) const STOPPED: Self = Self { health: Health::Stopped, revision: None };
}

/// A service, a setup task or a job ended badly. Its log has the rest.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Died {
    pub reason: String,
    pub fix: Option<String>,
}

impl Died {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), fix: None }
    }

    pub(super) fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

pub struct Launch<'a> {
    pub component: &'a Component,
    pub service: &'a Service,
    pub revision: &'a str,
    pub credentials: &'a Credentials,
}

pub type Observations = LocalBoxStream<'static, Result<Observation>>;

#[async_trait(?Send)]
pub trait Services {
    /// Replaces whatever runs under the component's name. Does not wait for it to be ready.
    async fn start(&self, launch: &Launch<'_>, step: &Step) -> Result<()>;

    /// Keeps its data. Returns whether it was running.
    async fn stop(&self, service: &ServiceRecord) -> Result<bool>;

    /// Whether it has a process or a pod, well or not.
    async fn is_running(&self, service: &ServiceRecord) -> Result<bool>;

    async fn observe(&self, component: &Component) -> Result<Observation>;

    /// The service as it is now, and then as it changes.
    async fn watch(&self, component: &Component) -> Result<Observations>;

    /// All that planning needs to know of it.
    async fn inspect(&self, component: &Component) -> Result<Found>;

    async fn logs(&self, component: &Component, follow: bool, sink: LineSink<'_>) -> Result<()>;

    /// Returns once the addresses of a service that has just become ready lead to it.
    async fn wait_for_routes(&self, component: &Component) -> Result<()>;

    /// Where the gate finds a listener. Nothing for one that has its loopback port to itself.
    fn upstream(&self, component: &Component, listener: &str) -> Option<Upstream>;

    /// The user whom the gate must also let in, as services that run as that user could otherwise reach no others.
    fn other_account(&self) -> Option<String>;

    /// Records that the service has its data. From then on it does not start without it.
    async fn mark_data(&self, component: &Component) -> Result<()>;

    /// If the service has had data, what to do should that be gone.
    async fn data_mark(&self, component: &Component) -> Result<Option<String>>;
}

/// One at a time and dependants first, so that each has its own stop signal and time to flush.
pub async fn stop_all(services: &dyn Services, recorded: &[ServiceRecord], reporter: &Reporter) -> Result<()> {
    for service in recorded.iter().rev() {
        let step = reporter.step(&service.name);
        if services.stop(service).await? {
            step.done("stopped");
        }
    }
    Ok(())
}
