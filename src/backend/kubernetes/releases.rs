//! Converges someone else's chart.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::DeleteParams;
use kube::runtime::wait::{await_condition, conditions};
use serde_json::json;

use super::export::Helmfile;
use super::objects::STACK_LABEL;
use super::pods::{self, PendingPods};
use super::record::HelmRecord;
use super::release_pull::{self, Pulled};
use super::{Cluster, chart, job, logs, namespaces, operator};
use crate::backend::{Died, Export, Health, LineSink, Releases};
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::log_excerpt::error_excerpt;
use crate::plan::{Description, Found};
use crate::stack::Capability;
use crate::stack::release::Release;

/// Many charts crash a few times while what they need is starting.
const CRASHES_ALLOWED: i32 = 2;
/// How long an upgrade has to replace a pod that was already failing.
const REPLACEMENT_LIMIT: Duration = Duration::from_secs(20);

pub struct HelmReleases<'a> {
    cluster: Rc<Cluster<'a>>,
    /// By release.
    pulled: RefCell<BTreeMap<String, Rc<Pulled>>>,
}

impl<'a> HelmReleases<'a> {
    pub fn new(cluster: Rc<Cluster<'a>>) -> Self {
        Self { cluster, pulled: RefCell::default() }
    }

    async fn pulled(&self, release: &Release, step: &Step) -> Result<Option<Rc<Pulled>>> {
        if !self.pulled.borrow().contains_key(&release.name) {
            let pulled = release_pull::with_images(&self.cluster, release, step).await?;
            self.pulled.borrow_mut().extend(pulled.map(|pulled| (release.name.clone(), Rc::new(pulled))));
        }
        Ok(self.pulled.borrow().get(&release.name).cloned())
    }
}

#[async_trait(?Send)]
impl Releases for HelmReleases<'_> {
    fn check(&self, release: &Release) -> Result<()> {
        release_pull::values(&self.cluster, release, json!({})).map(drop)
    }

    async fn pull(&self, release: &Release, step: &Step) -> Result<Option<Description>> {
        self.pulled(release, step).await?.map(|pulled| release_pull::describe(release, &pulled)).transpose()
    }

    async fn inspect(&self, release: &Release) -> Result<Found> {
        let cluster = &*self.cluster;
        let installed_elsewhere = release.chart.is_none().then_some(Health::Skipped("something else installs it"));
        if let Some(skipped) = release_pull::reason_to_skip(cluster, release).or(installed_elsewhere) {
            return Ok(Found::nothing(skipped));
        }
        let Some(connection) = cluster.connection_if_running().await? else {
            return Ok(Found::nothing(Health::Stopped));
        };
        let mut lasting = release_pods(cluster, release).await?;
        lasting.retain(|pod| !["Succeeded", "Failed"].contains(&pods::phase(pod)));
        let health = match lasting.iter().find_map(|pod| pods::failure(pod)) {
            Some(reason) => Health::Failed(reason),
            None if lasting.iter().all(|pod| pods::is_ready(pod)) => Health::Ready,
            None => Health::Starting("starting".to_owned()),
        };
        HelmRecord::found(&connection, &cluster.namespace(&release.namespace), &release.name, health).await
    }

    async fn install(&self, release: &Release, step: &Step) -> Result<()> {
        let cluster = &*self.cluster;
        let Some(pulled) = self.pulled(release, step).await? else { return Ok(()) };
        if release_pull::provides(cluster, release, Capability::Operator) {
            operator::require_no_other(cluster).await?;
        }
        let connection = cluster.connection().await?;
        let helm = cluster.helm(step).await?;
        namespaces::open(cluster, &pulled.namespace).await?;
        let earlier = release_pods(cluster, release).await?;
        // The built-in charts are held to the control plane.
        let runs_anywhere = cluster.project.stack.find_component(&release.name).is_none();
        for (image, id) in &pulled.images {
            let is_new = cluster.provider.offer(image, id, runs_anywhere, step).await?;
            let runs_it = |pod: &&Arc<Pod>| {
                pod.spec.iter().flat_map(|spec| &spec.containers).any(|own| own.image.as_ref() == Some(image))
            };
            for pod in earlier.iter().filter(|_| is_new).filter(runs_it) {
                super::api::if_found(
                    connection.pods(&pulled.namespace).delete(&pod.name_any(), &DeleteParams::default()).await,
                )?;
            }
        }
        cluster.provider.wait_for_dns(&connection).await?;
        step.doing("starting");
        apply_definitions(cluster, chart::definitions(&pulled.chart, &helm).await?, step).await?;
        let installation = pulled.installation();
        tokio::select! {
            result = helm.install(&connection, &installation, &pulled.revision, true) => {
                result.with_context(|| format!("cannot install {}", release.name))
            }
            failure = first_failure(cluster, release, &earlier) => bail!(failure?),
        }
    }

    async fn verify(&self, release: &Release, step: &Step) -> Result<()> {
        match release_pull::provides(&self.cluster, release, Capability::Operator) {
            true => operator::wait_until_it_accepts_jobs(&self.cluster, release, step).await,
            false => Ok(()),
        }
    }

    async fn logs(&self, release: &Release, follow: bool, sink: LineSink<'_>) -> Result<()> {
        let cluster = &*self.cluster;
        let connection = cluster.connection().await?;
        let sink = RefCell::new(sink);
        let all = release_pods(cluster, release).await?;
        let readers = all.iter().map(async |pod| {
            logs::read(&connection, pod, follow, &mut |line| sink.borrow_mut()(&format!("[{}] {line}", pod.name_any())))
                .await
        });
        futures::future::try_join_all(readers).await.map(drop)
    }

    fn export(&self, folder: &Path) -> Result<Box<dyn Export + '_>> {
        Ok(Box::new(Helmfile::begin(&self.cluster, folder)?))
    }
}

/// Those in its namespace that are neither a job's nor another release's.
async fn release_pods(cluster: &Cluster<'_>, release: &Release) -> Result<Vec<Arc<Pod>>> {
    let selector = format!("!spark-role,!{},!lakehouse/worker", job::RUN_LABEL);
    let mut all = cluster.connection().await?.list_pods(&cluster.namespace(&release.namespace), &selector).await?;
    all.retain(|pod| {
        pods::is_staying(pod)
            && pod.labels().get("app.kubernetes.io/instance").is_none_or(|owner| *owner == release.name)
    });
    Ok(all)
}

async fn apply_definitions(cluster: &Cluster<'_>, definitions: Vec<serde_json::Value>, step: &Step) -> Result<()> {
    let connection = cluster.connection().await?;
    let api = connection.all::<CustomResourceDefinition>();
    for mut definition in definitions.into_iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
        let name = definition["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        if api.get_metadata_opt(&name).await?.is_some_and(|found| !namespaces::may_change(cluster, found.labels())) {
            step.reporter.note(&format!("The cluster already has the CRD {name}, which is left as it is"));
            continue;
        }
        json_patch::merge(
            &mut definition,
            &json!({ "metadata": { "labels": { STACK_LABEL: cluster.project.stack.name } } }),
        );
        connection.apply([definition]).await?;
        let established = await_condition(api.clone(), &name, conditions::is_crd_established());
        tokio::time::timeout(Duration::from_secs(60), established)
            .await
            .with_context(|| format!("the CRD {name} was never accepted"))??;
    }
    Ok(())
}

/// Helm's own wait cannot say why a pod is not ready, and takes minutes to give up.
async fn first_failure(cluster: &Cluster<'_>, release: &Release, earlier: &[Arc<Pod>]) -> Result<Problem> {
    let earlier: BTreeSet<_> = earlier.iter().map(|pod| pod.uid()).collect();
    let connection = cluster.connection().await?;
    let began = Instant::now();
    let mut pending = PendingPods::default();
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let mut judged = release_pods(cluster, release).await?;
        if began.elapsed() < REPLACEMENT_LIMIT || judged.iter().any(|pod| !earlier.contains(&pod.uid())) {
            judged.retain(|pod| !earlier.contains(&pod.uid()));
        }
        for pod in judged {
            let keeps_crashing = pods::containers(&pod).any(|container| container.restart_count >= CRASHES_ALLOWED);
            let is_down = pods::containers(&pod)
                .any(|container| container.state.as_ref().is_some_and(|state| state.waiting.is_some()));
            let crash = pods::crash(&pod).filter(|_| keeps_crashing && is_down).map(Died::new);
            let Some(Died { reason, fix }) = pending.judge(&connection, &pod).await.or(crash) else { continue };
            let mut log = String::new();
            // The reason is worth reporting even when there is no log to go with it.
            let _ = logs::read(&connection, &pod, false, &mut |line| log.extend([line, "\n"])).await;
            let name = &release.name;
            let excerpt = error_excerpt(&cluster.credentials().await?.mask(&log));
            let fix = fix.unwrap_or_else(|| format!("`lakehouse logs {name}` shows the whole log"));
            return Ok(Problem::failure(format!("{name} failed: {reason}{excerpt}")).hint(fix));
        }
    }
}
