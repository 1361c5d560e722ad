//! Jobs as pods: through the Spark operator if the stack has one, and otherwise through `spark-submit`.

mod admit;
mod application;
mod fit;
mod follow;
mod pod_template;
mod submit;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::TryStreamExt;
use kube::api::{DeleteParams, DynamicObject, ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::api::{WAIT_LIMIT, if_found};
use super::{Cluster, docker, images, ingress, logs, namespaces, pods};
use crate::application::file::Supporting;
use crate::application::manifest::{APPLICATION, SCHEDULED};
use crate::application::submission::{Role, Submission};
use crate::backend::{JobState, JobStatus, Jobs, LineSink};
use crate::base::events::Step;
use crate::gate::Gate;
use crate::stack::Capability;

pub const RUN_LABEL: &str = "lakehouse/run";
const NAME_LABEL: &str = "lakehouse/job";
const PULL_POLICY: &str = "spark.kubernetes.container.image.pullPolicy";

/// Kubernetes expands `$(NAME)` in commands and variables; doubling each `$` keeps the text as it is.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn labels(job: &Submission) -> Value {
    json!({ RUN_LABEL: job.id, NAME_LABEL: job.name() })
}

/// Makes `object` go when `owner` does.
fn owned_by(owner: &DynamicObject, mut object: Value) -> Value {
    let kind = owner.types.clone().unwrap_or_default();
    object["metadata"]["ownerReferences"] =
        json!([{ "apiVersion": kind.api_version, "kind": kind.kind, "name": owner.name_any(), "uid": owner.uid() }]);
    object
}

async fn applications(cluster: &Cluster<'_>, kind: &str) -> Result<Api<DynamicObject>> {
    Ok(cluster.connection().await?.of_kind(&application::kind(kind), Some(&cluster.job_namespace())))
}

/// Whether the operator has the job, and the selector of its pods.
async fn route_of(cluster: &Cluster<'_>, id: &str) -> Result<(bool, String)> {
    let is_operated =
        cluster.has_operator() && if_found(applications(cluster, APPLICATION).await?.get_metadata(id).await)?.is_some();
    Ok((is_operated, format!("{}={id}", if is_operated { application::POD_LABEL } else { RUN_LABEL })))
}

/// Gives each role an image that the nodes can get.
async fn resolve_images(cluster: &Cluster<'_>, job: &mut Submission, stack_image: &str, step: &Step) -> Result<()> {
    let mut resolved = BTreeMap::new();
    for image in BTreeSet::from(Role::BOTH.map(|role| job.part(role).image.clone())) {
        let found = match &image {
            None => Some(stack_image.to_owned()),
            Some(image) => supply_image(cluster, image, step).await?,
        };
        resolved.insert(image, found);
    }
    for part in job.parts_mut() {
        if let Some(image) = resolved[&part.image].clone() {
            part.image = Some(image);
            part.template.spec.others.entry("nodeSelector").or_insert(cluster.any_nodes().await?);
        }
    }
    if resolved.values().any(Option::is_some)
        && job.conf.insert(PULL_POLICY.to_owned(), "IfNotPresent".to_owned()).is_some_and(|policy| policy == "Always")
    {
        step.reporter.note("The job's image comes from this machine, so its pull policy is IfNotPresent, not Always");
    }
    Ok(())
}

/// Nothing if the nodes must pull it themselves.
async fn supply_image(cluster: &Cluster<'_>, image: &str, step: &Step) -> Result<Option<String>> {
    let step = step.reporter.step(format!("image {image}"));
    if cluster.project.stack.images.contains_key(image) {
        let tag = images::build_users(cluster, image, &step).await?;
        step.done(cluster.provider.deliver(&tag, true, &step).await?.unwrap_or("unchanged"));
        return Ok(Some(cluster.provider.name_in_cluster(&tag)));
    }
    if !cluster.terms.is_dedicated {
        return Ok(None);
    }
    let Some(id) = docker::image_id(image).await else { return Ok(None) };
    if cluster.provider.offer(image, &id, true, &step).await? {
        step.done("loaded from Docker");
    }
    Ok(Some(image.to_owned()))
}

fn ui_objects(cluster: &Cluster<'_>, job: &Submission) -> Vec<Value> {
    let Some(class) = ingress::class(cluster).filter(|_| job.schedule.is_none()) else { return Vec::new() };
    let name = format!("{}-ui", job.id);
    let namespace = cluster.job_namespace();
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": { "name": name, "namespace": namespace },
        "spec": {
            "selector": { RUN_LABEL: job.id, "spark-role": "driver" },
            "ports": [{ "name": "ui", "port": 4040, "targetPort": "spark-ui" }],
        },
    });
    vec![service, ingress::object(class, &job.id, &namespace, &name, "ui")]
}

fn status(cluster: &Cluster<'_>, id: String, metadata: &ObjectMeta, state: JobState) -> JobStatus {
    let label = |label| metadata.labels.as_ref()?.get(label);
    JobStatus {
        name: label(NAME_LABEL).unwrap_or(&id).clone(),
        submitted: metadata.creation_timestamp.as_ref().map(|time| time.0.to_string()).unwrap_or_default(),
        // The runs of a schedule have no route of their own.
        ui: ingress::url(cluster, &id).filter(|_| state == JobState::Running && label(RUN_LABEL) == Some(&id)),
        schedule: None,
        state,
        id,
    }
}

/// Whether or not the stack file still has the operator.
pub async fn clear_all(cluster: &Cluster<'_>, keeps_schedules: bool) -> Result<()> {
    let namespace = cluster.job_namespace();
    if namespaces::is_own(cluster, &namespace).await? {
        for kind in [SCHEDULED, APPLICATION].into_iter().skip(keeps_schedules.into()) {
            if_found(
                applications(cluster, kind)
                    .await?
                    .delete_collection(&DeleteParams::background(), &ListParams::default())
                    .await,
            )?;
        }
        cluster.connection().await?.delete_pods(&namespace, RUN_LABEL).await?;
    }
    Ok(())
}

pub struct PodJobs<'a> {
    pub cluster: Rc<Cluster<'a>>,
}

#[async_trait(?Send)]
impl Jobs for PodJobs<'_> {
    fn unhonoured(&self, job: &Submission, _objects: &[Supporting]) -> Vec<String> {
        let mut job = job.clone();
        pod_template::fold_fields(&mut job);
        let mut fields = job.other_fields();
        fields.retain(|field| !self.cluster.has_operator() || application::WITHHELD.contains(&field.as_str()));
        fields
    }

    fn objections(&self, jobs: &[Submission], objects: &[Supporting]) -> Vec<String> {
        admit::misplaced(&self.cluster, jobs, objects)
            .into_iter()
            .chain(admit::unlisted_accounts(jobs, objects).map(|account| admit::no_account(&self.cluster, account)))
            .collect()
    }

    async fn admit(&self, jobs: &[Submission], objects: &[Supporting]) -> Result<()> {
        admit::admit(&self.cluster, jobs, objects).await
    }

    async fn submit(&self, job: &Submission, step: &Step) -> Result<()> {
        let connection = self.cluster.connection().await?;
        let namespace = self.cluster.job_namespace();
        let mut job = job.clone();
        let spark = self.cluster.project.stack.require(Capability::Spark)?;
        let stack_image = images::name_in_cluster(&self.cluster, spark, step).await?;
        pod_template::fold_fields(&mut job);
        fit::fit(&self.cluster, &mut job, step).await?;
        resolve_images(&self.cluster, &mut job, &stack_image, step).await?;

        step.doing("submitting");
        connection.apply([pod_template::logging(&job, &namespace)]).await?;
        let anchor = if self.cluster.has_operator() {
            let version = spark.recipe.version_of("pyspark").unwrap_or_default();
            connection.apply([application::object(&job, &namespace, version)]).await?.remove(0)
        } else {
            let submitter = connection
                .apply([submit::pod(&job, &namespace, &stack_image, self.cluster.any_nodes().await?)])
                .await?
                .remove(0);
            connection.apply([owned_by(&submitter, submit::files(&job, &namespace))]).await?;
            submitter
        };
        connection
            .apply(ui_objects(&self.cluster, &job).into_iter().map(|object| owned_by(&anchor, object)))
            .await
            .map(drop)
    }

    async fn follow(&self, id: &str, step: &Step, sink: LineSink<'_>) -> Result<()> {
        follow::follow(&self.cluster, id, step, sink).await
    }

    async fn log_so_far(&self, id: &str, sink: LineSink<'_>) -> Result<()> {
        let connection = self.cluster.connection().await?;
        let (_, selector) = route_of(&self.cluster, id).await?;
        let all = connection.list_pods(&self.cluster.job_namespace(), &selector).await?;
        match verdict::driver(&all).or(verdict::submitter(&all)) {
            Some(pod) => logs::read(&connection, pod, false, sink).await,
            None => Ok(()),
        }
    }

    async fn list(&self) -> Result<Vec<JobStatus>> {
        let Some(connection) = self.cluster.connection_if_running().await? else { return Ok(Vec::new()) };
        let mut runs = BTreeMap::<_, Vec<_>>::new();
        for pod in connection
            .list_pods(&self.cluster.job_namespace(), &format!("{RUN_LABEL},!{}", application::POD_LABEL))
            .await?
        {
            runs.entry(pod.labels()[RUN_LABEL].clone()).or_default().push(pod);
        }
        let submitted = runs.into_iter().filter_map(|(id, all)| {
            Some(status(
                &self.cluster,
                id,
                &verdict::submitter(&all).filter(|pod| pods::is_staying(pod))?.metadata,
                verdict::state_of_pods(&all),
            ))
        });
        let mut all: Vec<_> = submitted.collect();
        for kind in [APPLICATION, SCHEDULED].into_iter().filter(|_| self.cluster.has_operator()) {
            for object in if_found(applications(&self.cluster, kind).await?.list(&ListParams::default()).await)?
                .into_iter()
                .flatten()
            {
                let schedule = object.data["spec"]["schedule"].as_str().map(str::to_owned);
                let state =
                    if kind == SCHEDULED { JobState::Scheduled } else { verdict::state_of_application(&object) };
                all.push(JobStatus { schedule, ..status(&self.cluster, object.name_any(), &object.metadata, state) });
            }
        }
        Ok(all)
    }

    /// Everything else that a run makes is owned by its application or one of its pods, and goes with it.
    async fn clear(&self, id: &str) -> Result<()> {
        let connection = self.cluster.connection().await?;
        let namespace = self.cluster.job_namespace();
        // A gate that cannot be told must not keep the job running.
        let _ = Gate::of(self.cluster.project).remove_job(id).await;
        let (_, selector) = route_of(&self.cluster, id).await?;
        for kind in [SCHEDULED, APPLICATION].into_iter().filter(|_| self.cluster.has_operator()) {
            if_found(applications(&self.cluster, kind).await?.delete(id, &DeleteParams::background()).await)?;
        }
        let mut snapshots = connection.watch_pods(&namespace, &selector);
        // A submitter or driver that is being stopped may still create another pod.
        let remove = async {
            while let Some(all) = snapshots.try_next().await?.filter(|all| !all.is_empty()) {
                if pods::current(&all).is_some() {
                    connection.delete_pods(&namespace, &selector).await?;
                }
            }
            Ok(())
        };
        tokio::time::timeout(WAIT_LIMIT, remove).await.with_context(|| format!("the pods of {id} do not end"))?
    }
}
