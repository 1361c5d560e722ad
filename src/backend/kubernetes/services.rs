//! Runs each service as a release of `charts/service`.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::cluster::VOLUME_MOUNT;
use super::helm::Installation;
use super::record::HelmRecord;
use super::{Cluster, data_mark, image, images, logs, namespaces, objects, pods};
use crate::backend::{Health, Launch, LineSink, Observation, Observations, Services};
use crate::base::embedded::SERVICE_CHART;
use crate::base::events::Step;
use crate::base::yaml;
use crate::gate::{PodPort, Upstream};
use crate::plan::Found;
use crate::stack::service::Service;
use crate::stack::{Binding, Component};
use crate::state::ServiceRecord;

pub struct HelmServices<'a> {
    cluster: Rc<Cluster<'a>>,
}

impl<'a> HelmServices<'a> {
    pub fn new(cluster: Rc<Cluster<'a>>) -> Self {
        Self { cluster }
    }

    async fn pods(&self, service: &ServiceRecord) -> Result<Vec<Arc<Pod>>> {
        let Some(connection) = self.cluster.connection_if_running().await? else { return Ok(Vec::new()) };
        connection.list_pods(&self.cluster.namespace(&service.namespace), &pods::selector(&service.name)).await
    }
}

fn observation(all: &[Arc<Pod>]) -> Observation {
    pods::representative(all).map_or(Observation::STOPPED, pods::observe)
}

#[async_trait(?Send)]
impl Services for HelmServices<'_> {
    async fn start(&self, launch: &Launch<'_>, step: &Step) -> Result<()> {
        let cluster = &*self.cluster;
        let component = launch.component;
        let connection = cluster.connection().await?;
        let namespace = cluster.namespace(&component.namespace);
        namespaces::open(cluster, &namespace).await?;
        if let Some(size) = &component.storage {
            cluster.provider.provide_storage(cluster, component, size).await?;
            data_mark::copy_to_cluster(cluster, component).await?;
        }
        if !(component.needs.is_empty() || component.starts_early) {
            cluster.provider.wait_for_dns(&connection).await?;
        }
        // Otherwise Kubernetes would retry after its back-off, and an old pod would be taken for the new one.
        let found = self.inspect(component).await?;
        let is_only_unrouted = found.health == Health::Ready && found.drift.iter().all(|drift| drift.is_of_route);
        if found.applied.is_some() && !is_only_unrouted {
            connection.delete_workloads(&namespace, &pods::selector(&component.name)).await?;
        }

        let chart = tempfile::tempdir()?;
        SERVICE_CHART.extract(chart.path())?;
        let values = values(cluster, component, launch.service, launch.revision, step).await?;
        let values = &[yaml::from_json(&values.to_string())];
        let installation = Installation { name: &component.name, namespace: &namespace, chart: chart.path(), values };
        // Helm's own wait cannot say why a pod is not ready.
        cluster.helm(step).await?.install(&connection, &installation, launch.revision, false).await
    }

    async fn stop(&self, service: &ServiceRecord) -> Result<bool> {
        let connection = self.cluster.connection().await?;
        let namespace = self.cluster.namespace(&service.namespace);
        if !namespaces::is_own(&self.cluster, &namespace).await? {
            return Ok(false);
        }
        let had_pods = connection.delete_workloads(&namespace, &pods::selector(&service.name)).await?;
        if let Some(record) = HelmRecord::latest(&connection, &namespace, &service.name).await? {
            record.mark_down(&connection).await?;
        }
        Ok(had_pods)
    }

    async fn is_running(&self, service: &ServiceRecord) -> Result<bool> {
        Ok(pods::current(&self.pods(service).await?).is_some())
    }

    async fn observe(&self, component: &Component) -> Result<Observation> {
        Ok(observation(&self.pods(&component.into()).await?))
    }

    async fn watch(&self, component: &Component) -> Result<Observations> {
        let Some(connection) = self.cluster.connection_if_running().await? else {
            return Ok(stream::iter([Ok(Observation::STOPPED)]).boxed_local());
        };
        let namespace = self.cluster.namespace(&component.namespace);
        let snapshots = connection.watch_pods(&namespace, &pods::selector(&component.name));
        Ok(snapshots.map_ok(|all| observation(&all)).boxed_local())
    }

    async fn inspect(&self, component: &Component) -> Result<Found> {
        let Some(connection) = self.cluster.connection_if_running().await? else {
            return Ok(Found::nothing(Health::Stopped));
        };
        let namespace = self.cluster.namespace(&component.namespace);
        let (seen, mut found) = tokio::try_join!(
            self.observe(component),
            HelmRecord::found(&connection, &namespace, &component.name, Health::Ready)
        )?;
        let Some(applied) = &mut found.applied else { return Ok(found) };
        applied.settings = applied.settings["service"].take();
        found.health = match seen.revision {
            Some(revision) if revision != applied.revision => Health::Starting("replacing its pod".to_owned()),
            _ => seen.health,
        };
        Ok(found)
    }

    async fn logs(&self, component: &Component, follow: bool, sink: LineSink<'_>) -> Result<()> {
        let connection = self.cluster.connection().await?;
        match pods::representative(&self.pods(&component.into()).await?) {
            Some(pod) => logs::read(&connection, pod, follow, sink).await,
            None => Ok(()),
        }
    }

    async fn wait_for_routes(&self, component: &Component) -> Result<()> {
        // One is enough, as a Service's ports are routed together. Not all of them need listen.
        let bound = component.binding.as_ref().and_then(Binding::listener);
        let listeners = component.listeners.keys().filter(|name| bound.is_none_or(|bound| bound == *name));
        let waits = listeners.map(|listener| self.cluster.provider.wait_for_route(component, listener));
        FuturesUnordered::from_iter(waits).next().await;
        Ok(())
    }

    fn upstream(&self, component: &Component, listener: &str) -> Option<Upstream> {
        let cluster = &self.cluster;
        let pod = PodPort::Labelled {
            namespace: cluster.namespace(&component.namespace),
            selector: pods::main_selector(&component.name),
            port: component.listeners[listener].port,
        };
        node_port(cluster, component, listener).is_none().then(|| Upstream::Pod(cluster.terms.access.clone(), pod))
    }

    fn other_account(&self) -> Option<String> {
        None
    }

    async fn mark_data(&self, component: &Component) -> Result<()> {
        data_mark::set(&self.cluster, component).await
    }

    async fn data_mark(&self, component: &Component) -> Result<Option<String>> {
        data_mark::find(&self.cluster, component).await
    }
}

/// Anyone on this machine can reach a node's port, so only a listener with a login of its own gets one.
fn node_port(cluster: &Cluster, component: &Component, listener: &str) -> Option<u16> {
    (cluster.terms.is_dedicated && component.has_own_login(listener))
        .then(|| cluster.state.routing.node_port(component, listener))
}

/// For `charts/service`.
pub async fn values(
    cluster: &Cluster<'_>,
    component: &Component,
    service: &Service,
    revision: &str,
    step: &Step,
) -> Result<Value> {
    let routing = cluster.terms.is_dedicated.then_some(&cluster.state.routing);
    let ports = component.listeners.iter().map(|(name, listener)| {
        json!({ "name": name, "port": listener.port, "nodePort": node_port(cluster, component, name) })
    });
    let has_node_ports = component.listeners.keys().any(|name| node_port(cluster, component, name).is_some());
    let paths = cluster.site_of(component).paths;
    let holds = component.holds.as_ref().map_or(paths.data.clone(), |holds| paths.data.join(holds));
    Ok(json!({
        "service": service,
        "revision": revision,
        "address": routing.and_then(|routing| routing.address(component)),
        "image": images::name_in_cluster(cluster, component, step).await?,
        "paths": paths,
        "mount": VOLUME_MOUNT,
        "ports": ports.collect::<Value>(),
        "type": if has_node_ports { "NodePort" } else { "ClusterIP" },
        "memory": format!("{}Mi", component.memory_mib),
        "secret": objects::SECRET,
        "claim": component.has_volume().then(|| objects::claim_name(component)),
        "holds": component.has_volume().then_some(holds),
        "group": image::USER_ID,
        "nodes": cluster.main_nodes().await?,
        "workerNodes": cluster.any_nodes().await?,
    }))
}
