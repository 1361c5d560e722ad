//! Services as Helm releases and Spark as pods, on a kind cluster of our own or on an existing one.

mod api;
mod chart;
mod data_mark;
mod docker;
mod drift;
mod existing;
mod forward;
mod helm;
mod host;
mod image;
mod ingress;
mod job;
mod kind;
mod logs;
mod namespaces;
mod objects;
mod operator;
mod pods;
mod record;
mod release;
mod release_pull;
mod render;
mod service;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, OnceCell};

use self::api::Connection;
use self::existing::Existing;
use self::forward::Forward;
use self::host::Host;
pub use self::host::usual_site;
use self::kind::Kind;
use super::{Jobs, Launch, LineSink, Observation, Observations, Target};
use crate::base::embedded;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::base::finding::Finding;
use crate::packages::Platform;
use crate::plan::{Action, Change, Description, Found, Resource};
use crate::stack::catalog::{Component, OPERATOR, catalog};
use crate::stack::release::Release;
use crate::stack::template::Site;
use crate::state::Project;
use crate::state::ports::Ports;
use crate::state::{Credentials, State};

pub struct Kubernetes<'a> {
    project: &'a Project,
    host: Host,
    ports: Ports,
    platform: OnceCell<Platform>,
    /// Forgotten when the cluster is made anew.
    cluster: Mutex<Option<Connection>>,
    /// By release.
    pulled: RefCell<BTreeMap<String, Rc<release_pull::Pulled>>>,
}

impl<'a> Kubernetes<'a> {
    pub fn on_kind(project: &'a Project, state: &State) -> Self {
        Self::new(
            project,
            state.ports.clone(),
            Host::Kind(Kind::new(&project.stack.name, state, project.state_folder())),
        )
    }

    pub fn on_existing(project: &'a Project, state: &State) -> Self {
        Self::new(project, state.ports.clone(), Host::Existing(Box::new(Existing::new(&state.declared))))
    }

    fn new(project: &'a Project, ports: Ports, host: Host) -> Self {
        Self { project, host, ports, platform: OnceCell::new(), cluster: Mutex::default(), pulled: RefCell::default() }
    }

    async fn clear_if_outdated(&self, kind: &Kind) -> Result<Change> {
        let change = kind.plan().await?;
        if change.action == Action::Replace {
            let reasons = change.reasons.join("; ");
            self.project.reporter.confirm(&format!(
                "The stack needs a new cluster, as {reasons}. Its tables are kept. Replace the cluster?"
            ))?;
            self.take_down().await?;
        }
        Ok(change)
    }

    async fn provision_kind(&self, kind: &Kind, step: &Step) -> Result<&'static str> {
        let change = self.clear_if_outdated(kind).await?;
        match change.action {
            Action::Create | Action::Replace => {
                step.doing("creating");
                self.cluster.lock().await.take();
                kind.create(&self.tool("kind", step).await?, step).await.map(|()| "created")
            }
            Action::Update => {
                step.doing("starting");
                kind.resume(step).await.map(|()| "started")
            }
            _ => Ok("unchanged"),
        }
    }

    /// Gives each service its own stop signal and time to flush, which deleting a node would not.
    async fn stop_services(&self) -> Result<()> {
        // The whole catalog, since a component may have left the file while it ran.
        for component in catalog().services().rev() {
            let step = self.project.reporter.step(&component.name);
            if self.remove_service(component).await? {
                step.done("stopped");
            }
        }
        Ok(())
    }

    /// On kind, a failure is only noted: a broken cluster must still go, and services recover as from a power cut.
    async fn wind_down(&self, keeps_schedules: bool) -> Result<()> {
        let stop = async {
            if self.running_cluster().await?.is_none() {
                return Ok(());
            }
            self.claim().await?;
            self.clear_all_jobs(keeps_schedules).await?;
            if let Host::Existing(_) = self.host {
                self.stop_releases().await?;
            }
            self.stop_services().await
        };
        match (stop.await, &self.host) {
            (Err(error), Host::Kind(_)) => {
                self.project.reporter.note(&format!("Could not stop the services one by one: {error:#}"));
                Ok(())
            }
            (result, _) => result,
        }
    }

    async fn plan_images(&self, step: &Step) -> Result<Vec<Change>> {
        let stack = &self.project.stack;
        let runtimes = stack.runtimes().map(async |component| {
            let is_there = self.is_delivered(&self.image(component, step).await?.tag).await;
            anyhow::Ok(Change::unless_present(Resource::Delivery(&component.name).to_string(), is_there))
        });
        let mut changes = futures::future::try_join_all(runtimes).await?;
        // Only a build shows whether one has changed, and none can be there before Spark's own.
        let can_build = !changes.iter().any(Change::is_needed);
        for name in stack.images.keys() {
            let is_there = can_build && self.is_delivered(&self.build_user_image(name, step).await?).await;
            changes.push(Change::unless_present(Resource::Image(name).to_string(), is_there));
        }
        Ok(changes)
    }
}

#[async_trait(?Send)]
impl Target for Kubernetes<'_> {
    fn shared_place(&self) -> Option<String> {
        let Host::Existing(existing) = &self.host else { return None };
        Some(format!("context {}", existing.context()))
    }

    async fn preflight(&self) -> Result<()> {
        match self.host {
            Host::Kind(_) => docker::platform().await.map(drop),
            Host::Existing(_) => self.platform().await.map(drop),
        }
    }

    async fn examine(&self) -> Result<(Vec<Finding>, Option<u64>)> {
        match &self.host {
            Host::Kind(kind) => kind.examine().await,
            Host::Existing(existing) => {
                Ok((vec![Finding::fine("cluster", format!("context {} answers", existing.context()))], None))
            }
        }
    }

    async fn plan_foundations(&self, step: &Step) -> Result<Vec<Change>> {
        let cluster = async {
            match &self.host {
                Host::Kind(kind) => kind.plan().await,
                Host::Existing(_) => {
                    Ok(Change::unless_present("namespaces", self.stored_credentials().await?.is_some()))
                }
            }
        };
        let (cluster, damaged, images, routes) =
            tokio::try_join!(cluster, self.damaged_namespaces(), self.plan_images(step), self.plan_routes())?;
        let damaged = damaged.into_iter().map(|name| {
            Change::new(format!("namespace {name}"), Action::Update)
                .because("its credentials or a policy are missing or changed")
        });
        Ok([cluster].into_iter().chain(damaged).chain(images).chain(routes).collect())
    }

    async fn claim(&self) -> Result<()> {
        match &self.host {
            Host::Kind(_) => Ok(()),
            Host::Existing(existing) => self.claim_if_present(existing).await,
        }
    }

    fn release(&self) {
        if let Host::Existing(existing) = &self.host {
            existing.release_lease();
        }
    }

    async fn credentials(&self) -> Result<Credentials> {
        match &self.host {
            Host::Kind(_) => Credentials::read(&self.project.state_folder()),
            Host::Existing(existing) => self.stored_credentials().await?.with_context(|| {
                Problem::failure(format!("the stack is not in context {}", existing.context()))
                    .hint("run `lakehouse up`")
            }),
        }
    }

    async fn pull_tools(&self, step: &Step) -> Result<Option<String>> {
        let folder = self.tools(step).await?;
        if let Host::Kind(_) = self.host {
            docker::obtain_foundation(&kind::node_image(), step).await?;
            // Now rather than at the first build, so that no cluster is made if it cannot be had.
            docker::obtain_foundation(&image::base_image(), step).await?;
        }
        step.done("ready");
        Ok(Some(folder.display().to_string()))
    }

    async fn pull_runtime(&self, component: &Component, step: &Step) -> Result<String> {
        let image = self.image(component, step).await?;
        let is_pushed = match &self.host {
            Host::Kind(_) => false,
            Host::Existing(existing) => existing.registry_has(&image.tag).await,
        };
        if !is_pushed && image.build(&self.project.packages, step).await? {
            step.done("built");
        }
        Ok(self.name_in_cluster(&image.tag))
    }

    async fn make_way(&self) -> Result<()> {
        let Host::Kind(kind) = &self.host else { return Ok(()) };
        self.clear_if_outdated(kind).await.map(drop)
    }

    async fn provision(&self, step: &Step) -> Result<()> {
        match &self.host {
            Host::Kind(kind) => step.done(self.provision_kind(kind, step).await?),
            Host::Existing(existing) => {
                let outcome = if self.move_in(existing).await? { "is new to" } else { "is already in" };
                step.done(&format!("the stack {outcome} context {}", existing.context()));
            }
        }
        for name in self.damaged_namespaces().await? {
            self.open_namespace(&name).await?;
        }
        Ok(())
    }

    async fn deliver(&self, component: &Component, step: &Step) -> Result<()> {
        let runs_anywhere = !component.is_service() || self.project.stack.require(&component.name)?.1.workers > 0;
        if let Some(outcome) = self.deliver_image(&self.image(component, step).await?.tag, runs_anywhere, step).await? {
            step.done(outcome);
        }
        Ok(())
    }

    async fn locate(&self, component: &Component, step: &Step) -> Result<(Site, String)> {
        let image = self.name_in_cluster(&self.image(component, step).await?.tag);
        Ok((self.site(), files::fingerprint(&(image, embedded::digest(&embedded::SERVICE_CHART)))))
    }

    async fn start(&self, launch: &Launch<'_>, step: &Step) -> Result<()> {
        self.start_service(launch, step).await
    }

    async fn mark_data(&self, component: &Component) -> Result<()> {
        self.set_data_mark(component).await
    }

    async fn data_mark(&self, component: &Component) -> Result<Option<String>> {
        self.find_data_mark(component).await
    }

    async fn watch(&self, component: &Component) -> Result<Observations> {
        let Some(cluster) = self.running_cluster().await? else {
            return Ok(stream::iter([Ok(Observation::STOPPED)]).boxed_local());
        };
        let snapshots = cluster.watch_pods(&self.namespace(&component.namespace), &pods::selector(component));
        Ok(snapshots.map_ok(|all| pods::representative(&all).map_or(Observation::STOPPED, pods::observe)).boxed_local())
    }

    async fn observe(&self, component: &Component) -> Result<Observation> {
        let Some(cluster) = self.running_cluster().await? else { return Ok(Observation::STOPPED) };
        let all = cluster.list_pods(&self.namespace(&component.namespace), &pods::selector(component)).await?;
        Ok(pods::representative(&all).map_or(Observation::STOPPED, pods::observe))
    }

    async fn inspect(&self, component: &Component) -> Result<Found> {
        self.find_service(component).await
    }

    async fn stop_service(&self, component: &Component) -> Result<bool> {
        self.remove_service(component).await
    }

    async fn strays(&self) -> Result<Vec<String>> {
        Ok(self.stray_records().await?.into_iter().map(|record| record.release).collect())
    }

    async fn remove_stray(&self, name: &str) -> Result<()> {
        for record in self.stray_records().await?.iter().filter(|record| record.release == name) {
            record.retire(&self.cluster().await?).await?;
        }
        Ok(())
    }

    async fn wait_for_routes(&self, component: &Component) -> Result<()> {
        // kube-proxy follows a second or more behind the pod, and reports its progress nowhere.
        if let (Host::Kind(kind), Some(port)) = (&self.host, component.ports.values().next()) {
            while !kind.routes(*port).await {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(())
    }

    async fn logs(&self, component: &Component, follow: bool, sink: LineSink<'_>) -> Result<()> {
        let cluster = self.cluster().await?;
        match pods::representative(
            &cluster.list_pods(&self.namespace(&component.namespace), &pods::selector(component)).await?,
        ) {
            Some(pod) => logs::read(&cluster, pod, follow, sink).await,
            None => Ok(()),
        }
    }

    fn endpoint(&self, component: &Component, listener: &str) -> String {
        match self.host {
            Host::Kind(_) => self.ports.on_loopback(component, listener),
            Host::Existing(_) => self.site().endpoint(&component.name, listener),
        }
    }

    async fn connect(&self, component: &Component, listener: &str) -> Result<String> {
        let Host::Existing(existing) = &self.host else { return Ok(self.endpoint(component, listener)) };
        let key = (component.name.clone(), listener.to_owned());
        if !existing.forwards.borrow().contains_key(&key) {
            let api = self.cluster().await?.pod_streams(&self.namespace(&component.namespace))?;
            let port = component.ports[listener];
            let kept = self.ports.get(&component.name, listener);
            let forward = Forward::open(api, pods::main_selector(component), port, kept).await?;
            existing.forwards.borrow_mut().entry(key.clone()).or_insert(forward);
        }
        Ok(existing.forwards.borrow()[&key].address.to_string())
    }

    fn check_releases(&self) -> Result<()> {
        self.project.stack.releases.iter().try_for_each(|release| self.values(release, serde_json::json!({})).map(drop))
    }

    async fn pull_release(&self, release: &Release, step: &Step) -> Result<Option<Description>> {
        self.describe_release(release, step).await
    }

    async fn inspect_release(&self, release: &Release) -> Result<Found> {
        self.find_release(release).await
    }

    async fn install_release(&self, release: &Release, step: &Step) -> Result<()> {
        self.install(release, step).await
    }

    async fn prove_release(&self, release: &Release, step: &Step) -> Result<()> {
        if release.name == OPERATOR { self.wait_for_operator(release, step).await } else { Ok(()) }
    }

    async fn release_logs(&self, release: &Release, follow: bool, sink: LineSink<'_>) -> Result<()> {
        self.read_release_logs(release, follow, sink).await
    }

    async fn build_image(&self, name: &str, deliver: bool, step: &Step) -> Result<()> {
        let tag = self.build_user_image(name, step).await?;
        step.done(if deliver { self.deliver_image(&tag, true, step).await?.unwrap_or("unchanged") } else { "built" });
        Ok(())
    }

    async fn publish(&self, step: &Step) -> Result<()> {
        self.publish_services(step).await
    }

    fn ingress_url(&self, name: &str) -> Option<String> {
        self.ingress_class().map(|_| format!("http://{}", self.ingress_host(name)))
    }

    fn jobs(&self) -> &dyn Jobs {
        self
    }

    async fn render(&self, folder: &Path, step: &Step) -> Result<Vec<String>> {
        self.write_for_helm(folder, step).await?;
        Ok(self.commands_for_helm())
    }

    async fn stop(&self) -> Result<()> {
        self.wind_down(true).await?;
        let (Host::Kind(kind), step) = (&self.host, self.project.reporter.step("cluster")) else { return Ok(()) };
        if kind.stop().await? {
            step.done("stopped");
        }
        Ok(())
    }

    async fn take_down(&self) -> Result<()> {
        self.wind_down(false).await?;
        let Host::Kind(kind) = &self.host else { return Ok(()) };
        let step = self.project.reporter.step("cluster");
        if kind.delete().await? {
            step.done("deleted");
        }
        Ok(())
    }

    async fn data_location(&self) -> Result<String> {
        match &self.host {
            Host::Kind(kind) if kind.has_volume().await? => Ok(format!("the Docker volume {}", kind.name)),
            Host::Kind(kind) => Ok(format!("the Docker volume {} (which this Docker engine does not have)", kind.name)),
            Host::Existing(existing) => self.describe_namespaces(existing).await,
        }
    }

    async fn delete_data(&self) -> Result<()> {
        match &self.host {
            Host::Kind(kind) => kind.delete_volumes().await,
            Host::Existing(_) => self.move_out().await,
        }
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        match &self.host {
            Host::Kind(kind) => vec![("KUBECONFIG", kind.kubeconfig().display().to_string())],
            Host::Existing(existing) => {
                let usual = || std::env::home_dir().unwrap_or_default().join(".kube/config").display().to_string();
                let kubeconfig = std::env::var("KUBECONFIG").unwrap_or_else(|_| usual());
                vec![("KUBECONFIG", kubeconfig), ("HELM_KUBECONTEXT", existing.context().to_owned())]
            }
        }
    }
}
