//! Serves services and Spark UIs under `*.localhost` names, on one loopback port.

use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;
use reqwest::header::HOST;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::api::labelled;
use super::{Host, Kubernetes, drift};
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::http;
use crate::plan::{Action, Change};
use crate::stack::catalog::{INGRESS, catalog};

/// Holds the name of the Service that an Ingress of ours leads to.
const ROUTE_LABEL: &str = "lakehouse/route";
const START_LIMIT: Duration = Duration::from_secs(120);

/// By host name and with no rewriting, since S3 signs both the host and the path.
pub fn object(class: &str, name: &str, namespace: &str, service: &str, port: &str) -> Value {
    let nginx = [
        ("proxy-body-size", "0"),
        ("proxy-request-buffering", "off"),
        ("proxy-read-timeout", "3600"),
        ("proxy-send-timeout", "3600"),
    ];
    let annotations = nginx.map(|(key, value)| (format!("nginx.ingress.kubernetes.io/{key}"), Value::from(value)));
    let backend = json!({ "service": { "name": service, "port": { "name": port } } });
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": { "name": name, "namespace": namespace, "labels": { ROUTE_LABEL: service }, "annotations": Value::from_iter(annotations) },
        "spec": {
            "ingressClassName": class,
            "rules": [{
                "host": format!("{name}.localhost"),
                "http": { "paths": [{ "path": "/", "pathType": "Prefix", "backend": backend }] },
            }],
        },
    })
}

impl Kubernetes<'_> {
    /// Never on an existing cluster, where anyone who reaches the controller could name these hosts.
    pub(super) fn ingress_class(&self) -> Option<&str> {
        let stack = &self.project.stack;
        let class = stack.cluster.ingress_class.as_deref().or(stack.has(INGRESS).then_some("nginx"));
        class.filter(|_| matches!(self.host, Host::Kind(_)))
    }

    pub(super) fn ingress_host(&self, name: &str) -> String {
        format!("{name}.localhost:{}", self.ports.get(INGRESS, "http"))
    }

    /// By host name.
    pub(super) fn service_routes(&self) -> Vec<(&str, Value)> {
        let routes =
            self.project.stack.services().flat_map(|service| service.hosts.iter().map(move |route| (service, route)));
        let routes = routes.filter_map(|(service, (listener, name))| {
            Some((
                name.as_str(),
                object(self.ingress_class()?, name, &self.namespace(&service.namespace), &service.name, listener),
            ))
        });
        routes.collect()
    }

    async fn stray_routes(&self) -> Result<Vec<Ingress>> {
        let (Host::Kind(_), Some(cluster)) = (&self.host, self.running_cluster().await?) else { return Ok(Vec::new()) };
        let services: Vec<_> = catalog().services().map(|service| service.name.as_str()).collect();
        let mut all = cluster
            .all::<Ingress>()
            .list(&labelled(&format!("{ROUTE_LABEL} in ({})", services.join(","))))
            .await?
            .items;
        all.retain(|route| !self.service_routes().iter().any(|(name, _)| *name == route.name_any()));
        Ok(all)
    }

    pub(super) async fn plan_routes(&self) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for (name, route) in self.service_routes() {
            let live = match self.running_cluster().await? {
                Some(cluster) => cluster.find(&route, "").await?,
                None => None,
            };
            let change = Change::unless_present(format!("route {name}"), live.is_some());
            changes.push(match live.and_then(|live| drift::first_difference("", &route, &live)) {
                Some(field) => Change { action: Action::Update, ..change }.because(format!("{field} differs")),
                None => change,
            });
        }
        changes.extend(
            self.stray_routes()
                .await?
                .iter()
                .map(|route| Change::new(format!("route {}", route.name_any()), Action::Delete)),
        );
        Ok(changes)
    }

    pub(super) async fn publish_services(&self, step: &Step) -> Result<()> {
        let cluster = self.cluster().await?;
        for route in self.stray_routes().await? {
            cluster.delete_with_dependants(&serde_json::to_value(route)?).await?;
        }
        let checks = self.service_routes().into_iter().map(async |(name, route)| {
            cluster.apply([route]).await?;
            self.wait_for_host(name, step).await
        });
        if !futures::future::try_join_all(checks).await?.is_empty() {
            step.done("answered");
        }
        Ok(())
    }

    /// A controller answers 404 for a host that it does not know yet, and 5xx while it has no pod for it.
    async fn wait_for_host(&self, name: &str, step: &Step) -> Result<()> {
        let port = self.ports.get(INGRESS, "http");
        let deadline = Instant::now() + START_LIMIT;
        loop {
            let request =
                http::loopback().get(format!("http://127.0.0.1:{port}/")).header(HOST, self.ingress_host(name));
            let answer = match request.timeout(Duration::from_secs(3)).send().await.map(|response| response.status()) {
                Ok(status) if status != 404 && !status.is_server_error() => return Ok(()),
                Ok(status) => format!("answers {status}"),
                Err(_) => "does not answer".to_owned(),
            };
            if Instant::now() > deadline {
                bail!(Problem::failure(format!("the ingress {answer} at http://{}", self.ingress_host(name)))
                    .hint("its controller needs a NodePort Service on `{{ ingress_node_port }}`, and the class that the stack names"));
            }
            step.doing("waiting for the controller");
            sleep(Duration::from_millis(250)).await;
        }
    }
}
