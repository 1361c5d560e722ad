//! Helm's records of releases, read through the API, which is far quicker than starting Helm.

use std::io::Read;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::Value;

use super::api::{Connection, labelled};
use super::{chart, drift};
use crate::plan::{Description, Drift, Found, Health};

/// On the records of every release that lakehouse installs.
pub const REVISION_LABEL: &str = "lakehouse/revision";
/// Stands in place of the revision of a release whose workloads have been removed.
const DOWN: &str = "down";
/// These hold no data, so they are safe to delete and make again.
const REPLACEABLE: [&str; 5] = ["ConfigMap", "DaemonSet", "Deployment", "Service", "StatefulSet"];
/// These run, or send requests to what runs.
const ACTIVE: [&str; 10] = [
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
    "Ingress",
    "Service",
    "CronJob",
    "DaemonSet",
    "Deployment",
    "Job",
    "Pod",
    "StatefulSet",
];

/// One revision of a release.
pub struct HelmRecord {
    secret: String,
    pub namespace: String,
    pub release: String,
    status: String,
    /// Nothing if lakehouse did not install it.
    pub revision: Option<String>,
}

#[derive(Deserialize)]
struct Contents {
    /// The values given, merged.
    #[serde(default)]
    config: Value,
    #[serde(default)]
    manifest: String,
}

impl HelmRecord {
    /// The latest of each release.
    pub async fn all(api: Api<Secret>, selector: &str) -> Result<Vec<Self>> {
        let mut secrets = api.list_metadata(&labelled(&format!("owner=helm,{selector}"))).await?.items;
        secrets.sort_by_key(|secret| secret.labels().get("version").and_then(|version| version.parse::<u32>().ok()));
        let records = secrets.iter().map(|secret| {
            let [release, status, revision] =
                ["name", "status", REVISION_LABEL].map(|label| secret.labels().get(label).cloned());
            let namespace = secret.namespace().unwrap_or_default();
            let release = release.unwrap_or_default();
            (
                (namespace.clone(), release.clone()),
                Self { secret: secret.name_any(), namespace, release, status: status.unwrap_or_default(), revision },
            )
        });
        Ok(records.collect::<std::collections::BTreeMap<_, _>>().into_values().collect())
    }

    pub async fn latest(connection: &Connection, namespace: &str, name: &str) -> Result<Option<Self>> {
        Ok(Self::all(connection.within(namespace), &format!("name={name}")).await?.pop())
    }

    pub fn is_down(&self) -> bool {
        self.revision.as_deref() == Some(DOWN)
    }

    pub async fn mark_down(&self, connection: &Connection) -> Result<()> {
        let patch = Patch::Merge(serde_json::json!({ "metadata": { "labels": { REVISION_LABEL: DOWN } } }));
        connection
            .within::<Secret>(&self.namespace)
            .patch_metadata(&self.secret, &PatchParams::default(), &patch)
            .await?;
        Ok(())
    }

    /// Its values, and each of its objects as applied and as it is now.
    async fn open(&self, connection: &Connection) -> Result<(Value, Vec<(Value, Option<Value>)>)> {
        let secret = connection.within::<Secret>(&self.namespace).get(&self.secret).await?;
        let encoded = secret.data.unwrap_or_default().remove("release").unwrap_or_default();
        let decode = || {
            let mut json = Vec::new();
            flate2::bufread::GzDecoder::new(&BASE64_STANDARD.decode(encoded.0)?[..]).read_to_end(&mut json)?;
            let contents: Contents = serde_json::from_slice(&json)?;
            anyhow::Ok((contents.config, chart::objects(&contents.manifest)?))
        };
        let (values, objects) = decode().with_context(|| format!("cannot read Helm's record {}", self.secret))?;
        let objects = objects.into_iter().filter(|object| object["metadata"]["name"].is_string());
        let pairs =
            objects.map(async |object| connection.find(&object, &self.namespace).await.map(|live| (object, live)));
        Ok((values, try_join_all(pairs).await?))
    }

    /// `health` is that of its pods.
    pub async fn found(connection: &Connection, namespace: &str, name: &str, health: Health) -> Result<Found> {
        let Some(record) = Self::latest(connection, namespace, name).await?.filter(|record| !record.is_down()) else {
            return Ok(Found::nothing(Health::Stopped));
        };
        let (settings, objects) = record.open(connection).await?;
        let is_autoscaled = objects.iter().any(|(object, _)| object["kind"] == "HorizontalPodAutoscaler");
        let drift = match record.status.as_str() {
            "deployed" => objects
                .iter()
                .filter_map(|(applied, live)| {
                    let description = drift::describe(applied, live.as_ref(), is_autoscaled)?;
                    Some(Drift { description, is_of_route: applied["kind"] == "Service" })
                })
                .collect(),
            status => vec![Drift { description: format!("Helm left it {status}"), is_of_route: false }],
        };
        Ok(Found { health, applied: record.revision.map(|revision| Description { revision, settings }), drift })
    }

    async fn delete_where(&self, connection: &Connection, is_doomed: impl Fn(&str, &Value) -> bool) -> Result<()> {
        let live = self.open(connection).await?.1.into_iter().filter_map(|(_, live)| live);
        let doomed = live.filter(|live| is_doomed(live["kind"].as_str().unwrap_or_default(), live));
        try_join_all(doomed.map(async |live| connection.delete_with_dependants(&live).await)).await.map(drop)
    }

    pub async fn delete_edited(&self, connection: &Connection) -> Result<()> {
        self.delete_where(connection, |kind, live| REPLACEABLE.contains(&kind) && drift::is_edited(live)).await
    }

    /// Leaves it installed but idle, since uninstalling would delete the claims in its chart.
    pub async fn retire(&self, connection: &Connection) -> Result<()> {
        self.delete_where(connection, |kind, _| ACTIVE.contains(&kind)).await?;
        self.mark_down(connection).await
    }
}
