//! Serves services and Spark UIs under `*.localhost` names, on one loopback port.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;
use reqwest::header::HOST;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::api::labelled;
use super::{Cluster, drift};
use crate::backend::Routes;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::http;
use crate::gate::{PodPort, Upstream};
use crate::plan::{Action, Change};
use crate::stack::service::Probe;
use crate::stack::{Capability, template};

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

/// Never on an existing cluster, where anyone who reaches the controller could name these hosts.
pub fn class<'a>(cluster: &Cluster<'a>) -> Option<&'a str> {
    let stack = &cluster.project.stack;
    let class = stack.cluster.ingress_class.as_deref().or(stack.has(Capability::Ingress).then_some("nginx"));
    class.filter(|_| cluster.terms.is_dedicated)
}

fn port(cluster: &Cluster) -> u16 {
    let ingress = cluster.project.stack.usual_provider(Capability::Ingress);
    cluster.state.ports.get(&ingress.name, ingress.bound_listener())
}

/// Where the ingress serves `name`, if the stack has one.
pub fn url(cluster: &Cluster, name: &str) -> Option<String> {
    class(cluster).map(|_| format!("http://{}", authority(cluster, name)))
}

fn authority(cluster: &Cluster<'_>, name: &str) -> String {
    format!("{name}.localhost:{}", port(cluster))
}

/// By host name.
pub fn service_routes<'a>(cluster: &Cluster<'a>) -> Vec<(&'a str, Value)> {
    let routes =
        cluster.project.stack.services().flat_map(|service| service.hosts().map(move |route| (service, route)));
    let routes = routes.filter_map(|(service, (name, listener))| {
        Some((name, object(class(cluster)?, name, &cluster.namespace(&service.namespace), &service.name, listener)))
    });
    routes.collect()
}

async fn stray_routes(cluster: &Cluster<'_>) -> Result<Vec<Ingress>> {
    let services: Vec<_> = cluster.state.services.iter().map(|service| service.name.as_str()).collect();
    if services.is_empty() || !cluster.terms.is_dedicated {
        return Ok(Vec::new());
    }
    let Some(connection) = cluster.connection_if_running().await? else { return Ok(Vec::new()) };
    let mut all =
        connection.all::<Ingress>().list(&labelled(&format!("{ROUTE_LABEL} in ({})", services.join(",")))).await?.items;
    all.retain(|route| !service_routes(cluster).iter().any(|(name, _)| *name == route.name_any()));
    Ok(all)
}

/// A path for which the service behind the host does not answer 404 itself, if one is known.
fn known_path(cluster: &Cluster, host: &str) -> Result<Option<String>> {
    let stack = &cluster.project.stack;
    for service in stack.services().filter(|service| !service.is_built_in) {
        if let Some((_, listener)) = service.hosts().find(|(name, _)| *name == host) {
            return Ok(match template::service(stack, service, &cluster.site_of(service))?.probe {
                Probe::Http { port, path } if port == service.listeners[listener].port => {
                    Some(path.trim_start_matches('/').to_owned())
                }
                _ => None,
            });
        }
    }
    Ok(Some(String::new()))
}

/// A controller answers 404 for a host that it does not know yet, and 5xx while it has no pod for it.
async fn wait_for_host(cluster: &Cluster<'_>, name: &str, path: &str, step: &Step) -> Result<()> {
    let port = port(cluster);
    let deadline = Instant::now() + START_LIMIT;
    loop {
        let request =
            http::loopback().get(format!("http://127.0.0.1:{port}/{path}")).header(HOST, authority(cluster, name));
        let answer = match request.timeout(Duration::from_secs(3)).send().await.map(|response| response.status()) {
            Ok(status) if status != 404 && !status.is_server_error() => return Ok(()),
            Ok(status) => format!("answers {status}"),
            Err(_) => "does not answer".to_owned(),
        };
        if Instant::now() > deadline {
            bail!(Problem::failure(format!("the ingress {answer} at http://{}", authority(cluster, name)))
                    .hint("its controller needs a NodePort Service on `{{ ingress_node_port }}`, and the class that the stack names"));
        }
        step.doing("waiting for the controller");
        sleep(Duration::from_millis(250)).await;
    }
}

pub struct Ingresses<'a> {
    pub cluster: Rc<Cluster<'a>>,
}

#[async_trait(?Send)]
impl Routes for Ingresses<'_> {
    async fn observe(&self) -> Result<Vec<Change>> {
        let cluster = &*self.cluster;
        let mut changes = Vec::new();
        for (name, route) in service_routes(cluster) {
            let live = match cluster.connection_if_running().await? {
                Some(connection) => connection.find(&route, "").await?,
                None => None,
            };
            let change = Change::unless_present(format!("route {name}"), live.is_some());
            changes.push(match live.and_then(|live| drift::first_difference("", &route, &live)) {
                Some(field) => Change { action: Action::Update, ..change }.because(format!("{field} differs")),
                None => change,
            });
        }
        changes.extend(
            stray_routes(cluster)
                .await?
                .iter()
                .map(|route| Change::new(format!("route {}", route.name_any()), Action::Delete)),
        );
        Ok(changes)
    }

    async fn apply(&self, step: &Step) -> Result<()> {
        let cluster = &*self.cluster;
        let connection = cluster.connection().await?;
        for route in stray_routes(cluster).await? {
            connection.delete_with_dependants(&serde_json::to_value(route)?).await?;
        }
        let checks = service_routes(cluster).into_iter().map(async |(name, route)| {
            connection.apply([route]).await?;
            let Some(path) = known_path(cluster, name)? else { return Ok(()) };
            wait_for_host(cluster, name, &path, step).await
        });
        if !futures::future::try_join_all(checks).await?.is_empty() {
            step.done("answered");
        }
        Ok(())
    }

    fn upstream(&self) -> Option<Upstream> {
        let Cluster { project, state, terms, .. } = &*self.cluster;
        let ingress = project.stack.usual_provider(Capability::Ingress);
        let pod = PodPort::BehindNodePort(state.routing.node_port(ingress, ingress.bound_listener()));
        terms.is_dedicated.then(|| Upstream::Pod(terms.access.clone(), pod))
    }

    fn url(&self, host: &str) -> Option<String> {
        url(&self.cluster, host)
    }
}
