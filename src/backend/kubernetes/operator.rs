//! Whether a Spark operator will take the stack's jobs.

use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::api::{has_status, labelled};
use super::{Cluster, namespaces};
use crate::application::manifest::{API_GROUP, API_VERSION, APPLICATION};
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::stack::release::Release;

const START_LIMIT: Duration = Duration::from_secs(120);

struct Controller {
    namespace: String,
    /// Nothing if it watches every namespace, or chooses them by label.
    watched: Option<Vec<String>>,
}

impl Controller {
    fn of(deployment: &Deployment) -> Self {
        let pod = deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
        let arguments: Vec<_> =
            pod.iter().flat_map(|pod| &pod.containers).flat_map(|container| container.args.iter().flatten()).collect();
        let listed = arguments.iter().find_map(|argument| argument.strip_prefix("--namespaces="));
        let watched =
            listed.map(|list| list.split(',').map(|name| name.trim_matches('"').to_owned()).collect::<Vec<_>>());
        let has_selector = arguments.iter().any(|argument| argument.starts_with("--namespace-selector"));
        let watched = watched.filter(|names| !has_selector && !names.contains(&String::new()));
        Self { namespace: deployment.namespace().unwrap_or_default(), watched }
    }

    fn may_watch(&self, namespace: &String) -> bool {
        self.watched.as_ref().is_none_or(|names| names.contains(namespace))
    }
}

/// Those that the upstream chart installed, as far as the user may see them.
async fn controllers(cluster: &Cluster<'_>) -> Result<Vec<Controller>> {
    let selector = labelled("app.kubernetes.io/name=spark-operator,app.kubernetes.io/component=controller");
    let found = cluster.connection().await?.all::<Deployment>().list(&selector).await;
    Ok(if has_status(&found, 403) { Vec::new() } else { found?.iter().map(Controller::of).collect() })
}

/// Two would each submit every job.
pub async fn require_no_other(cluster: &Cluster<'_>) -> Result<()> {
    let ours = cluster.job_namespace();
    if let Some(other) =
        controllers(cluster).await?.iter().find(|found| found.namespace != ours && found.may_watch(&ours))
    {
        let problem = format!("the Spark operator in namespace {} already watches {ours}", other.namespace);
        bail!(Problem::input(problem).hint("to use it, write `spark-operator: { installed: true }`"));
    }
    Ok(())
}

pub async fn require_watched(cluster: &Cluster<'_>) -> Result<()> {
    let ours = cluster.job_namespace();
    let controllers = controllers(cluster).await?;
    if !controllers.is_empty() && !controllers.iter().any(|found| found.may_watch(&ours)) {
        let watched: Vec<_> = controllers.into_iter().filter_map(|found| found.watched).flatten().collect();
        bail!(
            Problem::failure(format!("the operator watches {}; this stack's jobs are in {ours}", watched.join(", ")))
                .hint(format!("add {ours} to the operator's `spark.jobNamespaces`"))
        );
    }
    Ok(())
}

/// Its pods are ready before its webhook's certificate and route are.
pub async fn wait_until_it_accepts_jobs(cluster: &Cluster<'_>, release: &Release, step: &Step) -> Result<()> {
    namespaces::open_for_jobs(cluster).await?;
    require_watched(cluster).await?;
    let probe = json!({
        "apiVersion": format!("{API_GROUP}/{API_VERSION}"),
        "kind": APPLICATION,
        "metadata": { "name": "lakehouse-probe", "namespace": cluster.job_namespace() },
        "spec": {
            "type": "Python", "sparkVersion": "3.5", "mainApplicationFile": "local:///probe.py", "driver": {}, "executor": {},
        },
    });
    let deadline = Instant::now() + if release.chart.is_some() { START_LIMIT } else { Duration::ZERO };
    while let Err(error) = cluster.connection().await?.dry_run(probe.clone()).await {
        if Instant::now() >= deadline {
            let hint = match release.chart {
                Some(_) => "see `lakehouse logs spark-operator`",
                None => "install one, or remove `installed: true` to have the stack's own",
            };
            return Err(error.context(Problem::failure("no Spark operator accepts jobs").hint(hint)));
        }
        step.doing("waiting for its webhook");
        sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}
