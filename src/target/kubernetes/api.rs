//! What lakehouse does through the Kubernetes API.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::stream::LocalBoxStream;
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, LogParams, Patch, PatchParams,
};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::pods;
use crate::stack::catalog::{Component, catalog};
use crate::target::LineSink;

const WAIT_LIMIT: Duration = Duration::from_secs(180);
const DNS: (&str, &str) = ("kube-system", "k8s-app=kube-dns");

pub type PodSnapshots = LocalBoxStream<'static, Result<Vec<Arc<Pod>>>>;

pub struct Cluster(Client);

impl Cluster {
    /// Reads this file and no other: never the user's own kubeconfig.
    pub async fn connect(kubeconfig: PathBuf) -> Result<Self> {
        let mut config =
            Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        // A job may print nothing for hours.
        config.read_timeout = None;
        Ok(Self(config.try_into()?))
    }

    pub fn pods(&self, namespace: &str) -> Api<Pod> {
        Api::namespaced(self.0.clone(), namespace)
    }

    pub async fn nodes_and_pods(&self) -> Result<(Vec<Node>, Vec<Pod>)> {
        let (nodes, pods, all) =
            (Api::<Node>::all(self.0.clone()), Api::<Pod>::all(self.0.clone()), ListParams::default());
        let (nodes, pods) = tokio::try_join!(nodes.list(&all), pods.list(&all))?;
        Ok((nodes.items, pods.items))
    }

    fn api(&self, kind: &GroupVersionKind, namespace: Option<&str>) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(kind);
        match namespace {
            Some(namespace) => Api::namespaced_with(self.0.clone(), namespace, &resource),
            None => Api::all_with(self.0.clone(), &resource),
        }
    }

    /// Server-side, in order.
    pub async fn apply(&self, objects: impl IntoIterator<Item = Value>) -> Result<Vec<DynamicObject>> {
        let mut applied = Vec::new();
        for object in objects {
            let object: DynamicObject = serde_json::from_value(object)?;
            let (kind, name) =
                (GroupVersionKind::try_from(object.types.clone().unwrap_or_default())?, object.name_any());
            let api = self.api(&kind, object.metadata.namespace.as_deref());
            let result = api.patch(&name, &PatchParams::apply("lakehouse").force(), &Patch::Apply(&object)).await;
            applied.push(result.with_context(|| format!("cannot apply {} {name}", kind.kind))?);
        }
        Ok(applied)
    }

    /// All the matching pods: now, and after each change.
    pub fn watch_pods(&self, namespace: &str, selector: &str) -> PodSnapshots {
        let (store, writer) = reflector::store();
        let events = watcher(self.pods(namespace), watcher::Config::default().labels(selector)).reflect(writer);
        let snapshots = events.filter_map(move |event| {
            std::future::ready(match event {
                Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => None,
                Ok(_) => Some(Ok(store.state())),
                // The watcher resumes after these by itself, and reports it if it cannot.
                Err(watcher::Error::WatchError(_) | watcher::Error::WatchFailed(_)) => None,
                Err(error) => Some(Err(anyhow::Error::new(error).context("cannot reach the Kubernetes API"))),
            })
        });
        snapshots.boxed_local()
    }

    async fn wait_for(
        &self,
        what: &str,
        (namespace, selector): (&str, &str),
        holds: impl Fn(&[Arc<Pod>]) -> bool,
    ) -> Result<()> {
        let mut matching = self.watch_pods(namespace, selector).try_filter(|all| std::future::ready(holds(all)));
        timeout(WAIT_LIMIT, matching.try_next()).await.with_context(|| format!("gave up waiting for {what}"))??;
        Ok(())
    }

    pub async fn wait_for_dns(&self) -> Result<()> {
        self.wait_for("cluster DNS", DNS, |all| {
            all.iter().any(|pod| pod.metadata.deletion_timestamp.is_none() && pods::is_ready(pod))
        })
        .await
    }

    /// After a node restarts, the API goes on calling the old pods ready for a while; new ones cannot lie.
    pub async fn recover_from_restart(&self) -> Result<()> {
        let services: Vec<_> =
            catalog().services().map(|service| (service.namespace.as_str(), pods::selector(service))).collect();
        let replace_pods = async {
            for (namespace, selector) in
                services.iter().map(|(namespace, selector)| (*namespace, selector.as_str())).chain([DNS])
            {
                while self.delete_pods(namespace, selector).await.is_err() {
                    sleep(Duration::from_millis(250)).await;
                }
            }
        };
        timeout(WAIT_LIMIT, replace_pods).await.context("the node started, but its Kubernetes API does not answer")
    }

    pub async fn delete_pods(&self, namespace: &str, selector: &str) -> Result<()> {
        self.pods(namespace)
            .delete_collection(&DeleteParams::default(), &ListParams::default().labels(selector))
            .await?;
        Ok(())
    }

    pub async fn wait_until_gone(&self, namespace: &str, selector: &str) -> Result<()> {
        self.wait_for(&format!("the pods {selector} to end"), (namespace, selector), <[_]>::is_empty).await
    }

    /// Waits for its pod to end. Returns whether there was one.
    pub async fn delete_workload(&self, component: &Component) -> Result<bool> {
        let kind = GroupVersionKind::gvk("apps", "v1", if component.volume { "StatefulSet" } else { "Deployment" });
        match self.api(&kind, Some(&component.namespace)).delete(&component.name, &DeleteParams::background()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(false),
            result => result?,
        };
        self.wait_until_gone(&component.namespace, &pods::selector(component)).await?;
        Ok(true)
    }

    /// A killed Helm leaves a pending revision that blocks every later one. The stack's lock shows that
    /// no Helm of ours is still at work.
    pub async fn forget_interrupted_release(&self, component: &Component) -> Result<()> {
        let pending =
            format!("owner=helm,name={},status in (pending-install,pending-upgrade,pending-rollback)", component.name);
        let records = Api::<Secret>::namespaced(self.0.clone(), &component.namespace);
        records.delete_collection(&DeleteParams::default(), &ListParams::default().labels(&pending)).await?;
        Ok(())
    }

    /// Of each container that has run, in order.
    pub async fn read_logs(&self, pod: &Pod, follow: bool, sink: LineSink<'_>) -> Result<()> {
        let api = self.pods(&pod.namespace().unwrap_or_default());
        for container in pods::containers(pod) {
            let state = container.state.clone().unwrap_or_default();
            let has_crashed = container.last_state.as_ref().is_some_and(|last| last.terminated.is_some());
            if state.waiting.is_some() && !has_crashed {
                continue;
            }
            // A container that was just restarted has not yet said what is wrong.
            let previous = has_crashed && state.running.is_some() && !container.ready && !follow;
            let parameters =
                LogParams { container: Some(container.name.clone()), follow, previous, ..LogParams::default() };
            let mut log = std::pin::pin!(api.log_stream(&pod.name_any(), &parameters).await?);
            let mut line = Vec::new();
            while log.read_until(b'\n', &mut line).await? > 0 {
                sink(String::from_utf8_lossy(&std::mem::take(&mut line)).trim_end_matches('\n'));
            }
        }
        Ok(())
    }
}
