//! Converges someone else's chart.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::DeleteParams;
use kube::runtime::wait::{await_condition, conditions};

use super::pods::{self, PendingPods};
use super::record::{HelmRecord, REVISION_LABEL};
use super::{Host, Kubernetes, chart, job, kind, logs};
use crate::backend::{Died, Health, LineSink, Target};
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::log_excerpt::error_excerpt;
use crate::plan::Found;
use crate::stack::catalog::{INGRESS, OPERATOR, catalog};
use crate::stack::release::Release;

/// Many charts crash a few times while what they need is starting.
const CRASHES_ALLOWED: i32 = 2;
/// How long an upgrade has to replace a pod that was already failing.
const REPLACEMENT_LIMIT: Duration = Duration::from_secs(20);

impl Kubernetes<'_> {
    pub(super) fn skips(&self, release: &Release) -> Option<Health> {
        let is_unsafe = release.name == INGRESS && matches!(self.host, Host::Existing(_));
        is_unsafe.then_some(Health::Skipped("it would open the services to all who can reach the cluster"))
    }

    /// The latest record of everything that the stack has installed, services included.
    pub(super) async fn own_records(&self) -> Result<Vec<HelmRecord>> {
        let Some(cluster) = self.running_cluster().await? else { return Ok(Vec::new()) };
        if let Host::Kind(_) = self.host {
            return HelmRecord::all(cluster.all(), REVISION_LABEL).await;
        }
        let namespaces = self.own_namespaces().await?;
        let records = namespaces.iter().map(|namespace| HelmRecord::all(cluster.within(namespace), REVISION_LABEL));
        Ok(futures::future::try_join_all(records).await?.into_iter().flatten().collect())
    }

    pub(super) async fn stray_records(&self) -> Result<Vec<HelmRecord>> {
        let stack = &self.project.stack;
        let releases = stack
            .releases
            .iter()
            .filter(|release| release.chart.is_some())
            .map(|release| (&release.name, &release.namespace));
        let wanted = stack.services().map(|service| (&service.name, &service.namespace)).chain(releases);
        let wanted: BTreeSet<_> = wanted.map(|(name, namespace)| (name.clone(), self.namespace(namespace))).collect();
        let mut records = self.own_records().await?;
        records.retain(|record| {
            !record.is_down() && !wanted.contains(&(record.release.clone(), record.namespace.clone()))
        });
        Ok(records)
    }

    /// Those in its namespace that are neither a job's nor another release's.
    async fn release_pods(&self, release: &Release) -> Result<Vec<Arc<Pod>>> {
        let selector = format!("!spark-role,!{},!lakehouse/worker", job::RUN_LABEL);
        let mut all = self.cluster().await?.list_pods(&self.namespace(&release.namespace), &selector).await?;
        all.retain(|pod| {
            pods::is_staying(pod)
                && pod.labels().get("app.kubernetes.io/instance").is_none_or(|owner| *owner == release.name)
        });
        Ok(all)
    }

    pub(super) async fn find_release(&self, release: &Release) -> Result<Found> {
        let installed_elsewhere = release.chart.is_none().then_some(Health::Skipped("something else installs it"));
        if let Some(skipped) = self.skips(release).or(installed_elsewhere) {
            return Ok(Found::nothing(skipped));
        }
        let Some(cluster) = self.running_cluster().await? else { return Ok(Found::nothing(Health::Stopped)) };
        let mut lasting = self.release_pods(release).await?;
        lasting.retain(|pod| !["Succeeded", "Failed"].contains(&pods::phase(pod)));
        let health = match lasting.iter().find_map(|pod| pods::failure(pod)) {
            Some(reason) => Health::Failed(reason),
            None if lasting.iter().all(|pod| pods::is_ready(pod)) => Health::Ready,
            None => Health::Starting("starting".to_owned()),
        };
        HelmRecord::found(&cluster, &self.namespace(&release.namespace), &release.name, health).await
    }

    pub(super) async fn read_release_logs(&self, release: &Release, follow: bool, sink: LineSink<'_>) -> Result<()> {
        let cluster = self.cluster().await?;
        let sink = std::cell::RefCell::new(sink);
        let all = self.release_pods(release).await?;
        let readers = all.iter().map(async |pod| {
            logs::read(&cluster, pod, follow, &mut |line| sink.borrow_mut()(&format!("[{}] {line}", pod.name_any())))
                .await
        });
        futures::future::try_join_all(readers).await.map(drop)
    }

    pub(super) async fn install(&self, release: &Release, step: &Step) -> Result<()> {
        let Some(pulled) = self.pulled(release, step).await? else { return Ok(()) };
        if release.name == OPERATOR {
            self.require_no_other_operator().await?;
        }
        let cluster = self.cluster().await?;
        let helm = self.helm(step).await?;
        self.open_namespace(&pulled.namespace).await?;
        let earlier = self.release_pods(release).await?;
        if let Host::Kind(kind) = &self.host {
            for (image, id) in &pulled.images {
                // The catalog's charts are held to the control plane.
                let is_new = kind.load_under_its_name(image, id, catalog().find(&release.name).is_none(), step).await?;
                let runs_it = |pod: &&Arc<Pod>| {
                    pod.spec.iter().flat_map(|spec| &spec.containers).any(|own| own.image.as_ref() == Some(image))
                };
                for pod in earlier.iter().filter(|_| is_new).filter(runs_it) {
                    super::api::if_found(
                        cluster.pods(&pulled.namespace).delete(&pod.name_any(), &DeleteParams::default()).await,
                    )?;
                }
            }
            kind::wait_for_dns(&cluster).await?;
        }
        step.doing("starting");
        self.apply_definitions(chart::definitions(&pulled.chart, &helm).await?, step).await?;
        let installation = pulled.installation();
        tokio::select! {
            result = helm.install(&cluster, &installation, &pulled.revision, true) => {
                result.with_context(|| format!("cannot install {}", release.name))
            }
            failure = self.first_failure(release, &earlier) => bail!(failure?),
        }
    }

    async fn apply_definitions(&self, definitions: Vec<serde_json::Value>, step: &Step) -> Result<()> {
        let cluster = self.cluster().await?;
        let api = cluster.all::<CustomResourceDefinition>();
        for mut definition in definitions.into_iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
            let name = definition["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            if api.get_metadata_opt(&name).await?.is_some_and(|found| !self.may_change(found.labels())) {
                step.reporter.note(&format!("The cluster already has the CRD {name}, which is left as it is"));
                continue;
            }
            json_patch::merge(&mut definition, &serde_json::json!({ "metadata": { "labels": self.ownership() } }));
            cluster.apply([definition]).await?;
            let established = await_condition(api.clone(), &name, conditions::is_crd_established());
            tokio::time::timeout(Duration::from_secs(60), established)
                .await
                .with_context(|| format!("the CRD {name} was never accepted"))??;
        }
        Ok(())
    }

    /// Helm's own wait cannot say why a pod is not ready, and takes minutes to give up.
    async fn first_failure(&self, release: &Release, earlier: &[Arc<Pod>]) -> Result<Problem> {
        let earlier: BTreeSet<_> = earlier.iter().map(|pod| pod.uid()).collect();
        let cluster = self.cluster().await?;
        let began = Instant::now();
        let mut pending = PendingPods::default();
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let mut judged = self.release_pods(release).await?;
            if began.elapsed() < REPLACEMENT_LIMIT || judged.iter().any(|pod| !earlier.contains(&pod.uid())) {
                judged.retain(|pod| !earlier.contains(&pod.uid()));
            }
            for pod in judged {
                let keeps_crashing = pods::containers(&pod).any(|container| container.restart_count >= CRASHES_ALLOWED);
                let is_down = pods::containers(&pod)
                    .any(|container| container.state.as_ref().is_some_and(|state| state.waiting.is_some()));
                let crash = pods::crash(&pod).filter(|_| keeps_crashing && is_down).map(Died::new);
                let Some(Died { reason, fix }) = pending.judge(&cluster, &pod).await.or(crash) else { continue };
                let mut log = String::new();
                // The reason is worth reporting even when there is no log to go with it.
                let _ = logs::read(&cluster, &pod, false, &mut |line| log.extend([line, "\n"])).await;
                let name = &release.name;
                let excerpt = error_excerpt(&self.credentials().await?.mask(&log));
                let fix = fix.unwrap_or_else(|| format!("`lakehouse logs {name}` shows the whole log"));
                return Ok(Problem::failure(format!("{name} failed: {reason}{excerpt}")).hint(fix));
            }
        }
    }
}
