//! What only a target with Kubernetes does: other people's charts, the ingress, and writing the stack out for Helm.

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;

use super::LineSink;
use crate::base::events::Step;
use crate::gate::Upstream;
use crate::plan::{Change, Description, Found};
use crate::stack::Component;
use crate::stack::release::Release;
use crate::stack::service::Service;

#[async_trait(?Send)]
pub trait Releases {
    /// Renders its values. No I/O.
    fn check(&self, release: &Release) -> Result<()>;

    /// Downloads its chart and images. Nothing if this target does not install it.
    async fn pull(&self, release: &Release, step: &Step) -> Result<Option<Description>>;

    async fn inspect(&self, release: &Release) -> Result<Found>;

    /// Returns once its pods are ready.
    async fn install(&self, release: &Release, step: &Step) -> Result<()>;

    /// Fails unless it does its work, where ready pods do not show that.
    async fn verify(&self, release: &Release, step: &Step) -> Result<()>;

    async fn logs(&self, release: &Release, follow: bool, sink: LineSink<'_>) -> Result<()>;

    /// Starts to write what plain kind and Helm need to run the stack.
    fn export(&self, folder: &Path) -> Result<Box<dyn Export + '_>>;
}

/// `needs` names the services and releases that must be ready first. They were added earlier.
#[async_trait(?Send)]
pub trait Export {
    fn add_image(&mut self, name: String);

    async fn add_service(
        &mut self,
        component: &Component,
        service: &Service,
        needs: &[&str],
        step: &Step,
    ) -> Result<()>;

    async fn add_release(&mut self, release: &Release, needs: &[&str], step: &Step) -> Result<()>;

    /// Returns the commands that run what was written.
    fn finish(self: Box<Self>) -> Result<Vec<String>>;
}

/// The services, behind the ingress.
#[async_trait(?Send)]
pub trait Routes {
    async fn observe(&self) -> Result<Vec<Change>>;

    async fn apply(&self, step: &Step) -> Result<()>;

    /// Where the gate finds the ingress controller, on a cluster that can have one.
    fn upstream(&self) -> Option<Upstream>;

    /// Where the ingress serves `host`, if the stack has one.
    fn url(&self, host: &str) -> Option<String>;
}
