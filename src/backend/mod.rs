//! The one boundary between what a stack is and where it runs.

mod jobs;
mod kubernetes;
mod local;

use std::path::Path;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::LocalBoxStream;

pub use self::jobs::{JobState, JobStatus, Jobs};
pub use self::kubernetes::usual_site;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::finding::Finding;
pub use crate::plan::Health;
use crate::plan::{Change, Description, Found};
use crate::stack::catalog::{Component, catalog};
use crate::stack::model::TargetName;
use crate::stack::release::Release;
use crate::stack::service::Service;
use crate::stack::template::Site;
use crate::state::Project;
use crate::state::{Credentials, State};

const NEEDS_KUBERNETES: Health = Health::Skipped("it needs Kubernetes");

pub struct Observation {
    pub health: Health,
    /// Which description of the service this is.
    pub revision: Option<String>,
}

impl Observation {
    const STOPPED: Self = Self { health: Health::Stopped, revision: None };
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

    fn fix(self, fix: impl Into<String>) -> Self {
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
pub type LineSink<'a> = &'a mut dyn FnMut(&str);

/// Every method that changes something is safe to repeat, and quick when there is nothing to do.
#[async_trait(?Send)]
pub trait Target {
    /// Where the stack is, if that is away from this machine, where others may be using it.
    fn shared_place(&self) -> Option<String> {
        None
    }

    /// Fails if this machine cannot run the target at all.
    async fn preflight(&self) -> Result<()> {
        Ok(())
    }

    /// What only this target needs of the machine, and how much memory it has, in MiB, if that can be known.
    async fn examine(&self) -> Result<(Vec<Finding>, Option<u64>)>;

    /// What `up` would do to everything that services run on or from.
    async fn plan_foundations(&self, step: &Step) -> Result<Vec<Change>>;

    /// Keeps other machines from changing the stack, until `release` or until the target is dropped.
    async fn claim(&self) -> Result<()> {
        Ok(())
    }

    fn release(&self) {}

    async fn credentials(&self) -> Result<Credentials>;

    /// Returns the folder that they are in, if there are any.
    async fn pull_tools(&self, _step: &Step) -> Result<Option<String>> {
        Ok(None)
    }

    /// Returns where the runtime now is: a folder or an image.
    async fn pull_runtime(&self, component: &Component, step: &Step) -> Result<String>;

    /// Takes down what services run on if it has to be made anew, after asking.
    async fn make_way(&self) -> Result<()> {
        Ok(())
    }

    /// Creates whatever services run on.
    async fn provision(&self, _step: &Step) -> Result<()> {
        Ok(())
    }

    /// Puts a pulled runtime on what was provisioned.
    async fn deliver(&self, _component: &Component, _step: &Step) -> Result<()> {
        Ok(())
    }

    /// Where the component runs, and a text that changes whenever what the target runs it from does.
    async fn locate(&self, component: &Component, step: &Step) -> Result<(Site, String)>;

    /// Replaces whatever runs under the component's name. Does not wait for it to be ready.
    async fn start(&self, launch: &Launch<'_>, step: &Step) -> Result<()>;

    /// Records that the service has its data. From then on it does not start without it.
    async fn mark_data(&self, component: &Component) -> Result<()>;

    /// If the service has had data, what to do should that be gone.
    async fn data_mark(&self, component: &Component) -> Result<Option<String>>;

    /// The service as it is now, and then as it changes.
    async fn watch(&self, component: &Component) -> Result<Observations>;

    async fn observe(&self, component: &Component) -> Result<Observation> {
        self.watch(component).await?.try_next().await?.context("the watch ended")
    }

    /// All that planning needs to know of a service.
    async fn inspect(&self, component: &Component) -> Result<Found>;

    /// Keeps its data.
    async fn stop_service(&self, component: &Component) -> Result<bool>;

    /// The services and releases that were started and have since left the stack file.
    async fn strays(&self) -> Result<Vec<String>>;

    /// Keeps its data.
    async fn remove_stray(&self, name: &str) -> Result<()> {
        self.stop_service(catalog().get(name)).await.map(drop)
    }

    /// Returns once the addresses of a service that has just become ready lead to it.
    async fn wait_for_routes(&self, _component: &Component) -> Result<()> {
        Ok(())
    }

    async fn logs(&self, component: &Component, follow: bool, sink: LineSink<'_>) -> Result<()>;

    /// The host and port to show for a listener.
    fn endpoint(&self, component: &Component, listener: &str) -> String;

    /// The host and port at which this machine reaches a listener, until the target is dropped.
    async fn connect(&self, component: &Component, listener: &str) -> Result<String> {
        Ok(self.endpoint(component, listener))
    }

    /// Renders each release's values. No I/O.
    fn check_releases(&self) -> Result<()> {
        Ok(())
    }

    /// Downloads a release's chart and images. Nothing if this target does not install it.
    async fn pull_release(&self, _release: &Release, _step: &Step) -> Result<Option<Description>> {
        Ok(None)
    }

    async fn inspect_release(&self, _release: &Release) -> Result<Found> {
        Ok(Found::nothing(NEEDS_KUBERNETES))
    }

    /// Returns once its pods are ready.
    async fn install_release(&self, _release: &Release, _step: &Step) -> Result<()> {
        Ok(())
    }

    /// Fails unless it does its work, where ready pods do not show that.
    async fn prove_release(&self, _release: &Release, _step: &Step) -> Result<()> {
        Ok(())
    }

    async fn release_logs(&self, _release: &Release, _follow: bool, _sink: LineSink<'_>) -> Result<()> {
        Ok(())
    }

    /// Builds one of the stack file's `images`, and with `deliver` also puts it on what was provisioned.
    async fn build_image(&self, _name: &str, _deliver: bool, step: &Step) -> Result<()> {
        step.done(&NEEDS_KUBERNETES.to_string());
        Ok(())
    }

    /// Puts the services behind the ingress, if there is one.
    async fn publish(&self, _step: &Step) -> Result<()> {
        Ok(())
    }

    /// Where the ingress serves `name`, if there is one.
    fn ingress_url(&self, _name: &str) -> Option<String> {
        None
    }

    fn jobs(&self) -> &dyn Jobs;

    /// Writes what plain kind and Helm need to run the stack, and returns the commands that do so.
    async fn render(&self, _folder: &Path, _step: &Step) -> Result<Vec<String>> {
        Err(Problem::input("only a stack on Kubernetes can be rendered").hint("add `--target kind`").into())
    }

    /// Frees CPU and memory, and keeps whatever makes the next start quicker.
    async fn stop(&self) -> Result<()> {
        self.take_down().await
    }

    /// Removes everything that runs, dependants first. Keeps the data.
    async fn take_down(&self) -> Result<()>;

    async fn data_location(&self) -> Result<String>;

    async fn delete_data(&self) -> Result<()>;

    /// Variables for the user's own tools, beyond the services' addresses.
    fn variables(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}

/// The shared place that the stack was last in on this target, if the stack file now names another.
pub fn abandoned_place(name: TargetName, project: &Project, state: &State) -> Option<String> {
    let mut edited = state.clone();
    edited.declared = project.stack.cluster.clone();
    let [before, now] = [state, &edited].map(|state| open(name, project, state).shared_place());
    before.filter(|before| now.as_ref() != Some(before))
}

pub fn open<'a>(name: TargetName, project: &'a Project, state: &State) -> Box<dyn Target + 'a> {
    match name {
        TargetName::Local => Box::new(local::Local::new(project, state)),
        TargetName::Kind => Box::new(kubernetes::Kubernetes::on_kind(project, state)),
        TargetName::Existing => Box::new(kubernetes::Kubernetes::on_existing(project, state)),
    }
}
