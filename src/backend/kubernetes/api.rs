//! What lakehouse does through the Kubernetes API.

use std::collections::hash_map::{Entry, HashMap};
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::stream::LocalBoxStream;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::core::{GroupVersion, TypeMeta};
use kube::discovery::{self, ApiGroup, Scope};
use kube::runtime::wait::{await_condition, conditions};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Client, Config, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

pub const WAIT_LIMIT: Duration = Duration::from_secs(180);
/// Just over the time after which the server ends a quiet watch.
const SILENCE_LIMIT: Duration = Duration::from_secs(300);
/// How long the API may be out of reach before a watch or a log gives up.
pub const OUTAGE_LIMIT: Duration = Duration::from_secs(60);

pub type Snapshots<K> = LocalBoxStream<'static, Result<Vec<Arc<K>>>>;

pub fn has_status<T>(result: &kube::Result<T>, code: u16) -> bool {
    matches!(result, Err(kube::Error::Api(status)) if status.code == code)
}

pub fn if_found<T>(result: kube::Result<T>) -> Result<Option<T>> {
    if has_status(&result, 404) { Ok(None) } else { Ok(Some(result?)) }
}

pub fn labelled(selector: &str) -> ListParams {
    ListParams::default().labels(selector)
}

/// All the matching objects: now, and after each change.
pub fn watch<K>(api: Api<K>, config: watcher::Config, kind: K::DynamicType) -> Snapshots<K>
where
    K: Resource<DynamicType: Eq + Hash + Clone> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let writer = reflector::store::Writer::new(kind);
    let store = writer.as_reader();
    let mut has_listed = false;
    let mut outage = None::<(Instant, Instant)>;
    let snapshots = watcher(api, config).default_backoff().reflect(writer).filter_map(move |event| {
        std::future::ready(match event {
            Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => None,
            Ok(_) => {
                (has_listed, outage) = (true, None);
                Some(Ok(store.state()))
            }
            // The watcher retries by itself. A quiet watch shows its recovery only by failing no more.
            Err(error) => {
                let ongoing = outage.filter(|(_, latest)| latest.elapsed() < OUTAGE_LIMIT);
                let began = ongoing.map_or_else(Instant::now, |(began, _)| began);
                outage = Some((began, Instant::now()));
                (!has_listed || began.elapsed() > OUTAGE_LIMIT)
                    .then(|| Err(anyhow::Error::new(error).context("cannot reach the Kubernetes API")))
            }
        })
    });
    snapshots.boxed_local()
}

#[derive(Clone)]
pub struct Connection {
    client: Client,
    config: Arc<Config>,
    /// What each API version serves. Nothing for one that the cluster lacks.
    groups: Arc<Mutex<HashMap<String, Option<ApiGroup>>>>,
}

impl Connection {
    pub fn connect(mut config: Config) -> Result<Self> {
        config.read_timeout = Some(SILENCE_LIMIT);
        config.connect_timeout = Some(Duration::from_secs(15));
        Ok(Self { client: config.clone().try_into()?, config: Arc::new(config), groups: Arc::default() })
    }

    /// For logs, which may be silent for hours.
    pub fn pod_streams(&self, namespace: &str) -> Result<Api<Pod>> {
        let mut config = Config::clone(&self.config);
        config.read_timeout = None;
        Ok(Api::namespaced(config.try_into()?, namespace))
    }

    pub fn within<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    pub fn all<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    pub fn pods(&self, namespace: &str) -> Api<Pod> {
        self.within(namespace)
    }

    pub fn of_kind(&self, kind: &GroupVersionKind, namespace: Option<&str>) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(kind);
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        }
    }

    /// For an object of any kind, which is in `namespace` unless it names its own or has none.
    async fn api_for(&self, object: &Value, namespace: &str) -> Result<Option<Api<DynamicObject>>> {
        let kind = GroupVersionKind::try_from(serde_json::from_value::<TypeMeta>(object.clone())?)?;
        let mut groups = self.groups.lock().await;
        let group = match groups.entry(kind.api_version()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(if_found(
                discovery::pinned_group(&self.client, &GroupVersion::gv(&kind.group, &kind.version)).await,
            )?),
        };
        let served = group.as_ref().and_then(|group| group.recommended_kind(&kind.kind));
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(namespace);
        Ok(served.map(|(resource, abilities)| match abilities.scope {
            Scope::Namespaced => Api::namespaced_with(self.client.clone(), namespace, &resource),
            Scope::Cluster => Api::all_with(self.client.clone(), &resource),
        }))
    }

    /// The object of the same kind and name, as the cluster has it.
    pub async fn find(&self, object: &Value, namespace: &str) -> Result<Option<Value>> {
        let Some(api) = self.api_for(object, namespace).await? else { return Ok(None) };
        let found = api.get_opt(object["metadata"]["name"].as_str().unwrap_or_default()).await?;
        Ok(found.map(serde_json::to_value).transpose()?)
    }

    /// Returns once they are all gone.
    pub async fn delete_with_dependants(&self, live: &Value) -> Result<()> {
        let (Some(api), Some(name)) = (self.api_for(live, "").await?, live["metadata"]["name"].as_str()) else {
            return Ok(());
        };
        if_found(api.delete(name, &DeleteParams::foreground()).await)?;
        let gone =
            await_condition(api, name, conditions::is_deleted(live["metadata"]["uid"].as_str().unwrap_or_default()));
        timeout(WAIT_LIMIT, gone).await.with_context(|| format!("gave up waiting for {name} to go"))??;
        Ok(())
    }

    /// Server-side, in order.
    pub async fn apply(&self, objects: impl IntoIterator<Item = Value>) -> Result<Vec<DynamicObject>> {
        let mut applied = Vec::new();
        for object in objects {
            applied.push(self.apply_with(object, PatchParams::apply("lakehouse")).await?);
        }
        Ok(applied)
    }

    pub async fn dry_run(&self, object: Value) -> Result<()> {
        self.apply_with(object, PatchParams::apply("lakehouse").dry_run()).await.map(drop)
    }

    async fn apply_with(&self, object: Value, parameters: PatchParams) -> Result<DynamicObject> {
        let object: DynamicObject = serde_json::from_value(object)?;
        let kind = GroupVersionKind::try_from(object.types.clone().unwrap_or_default())?;
        let name = object.name_any();
        let api = self.of_kind(&kind, object.metadata.namespace.as_deref());
        let result = api.patch(&name, &parameters.force(), &Patch::Apply(&object)).await.map_err(|error| match error {
            // Its own text repeats the whole reply.
            kube::Error::Api(status) => anyhow::anyhow!("{}", status.message),
            other => other.into(),
        });
        result.with_context(|| format!("cannot apply {} {name}", kind.kind))
    }

    pub fn watch_pods(&self, namespace: &str, selector: &str) -> Snapshots<Pod> {
        watch(self.pods(namespace), watcher::Config::default().labels(selector), ())
    }

    pub async fn list_pods(&self, namespace: &str, selector: &str) -> Result<Vec<Arc<Pod>>> {
        Ok(self.pods(namespace).list(&labelled(selector)).await?.into_iter().map(Arc::new).collect())
    }

    pub async fn events_of(&self, pod: &Pod) -> Result<Vec<Event>> {
        let about = ListParams::default().fields(&format!("involvedObject.uid={}", pod.uid().unwrap_or_default()));
        Ok(self.within::<Event>(&pod.namespace().unwrap_or_default()).list(&about).await?.items)
    }

    pub async fn delete_pods(&self, namespace: &str, selector: &str) -> Result<()> {
        self.pods(namespace).delete_collection(&DeleteParams::default(), &labelled(selector)).await?;
        Ok(())
    }

    /// Waits for their pods to end. Returns whether there were any.
    pub async fn delete_workloads(&self, namespace: &str, selector: &str) -> Result<bool> {
        let had_pods = !self.list_pods(namespace, selector).await?.is_empty();
        let kinds = [
            ("apps", "Deployment"),
            ("apps", "StatefulSet"),
            ("apps", "DaemonSet"),
            ("batch", "CronJob"),
            ("batch", "Job"),
        ];
        for (group, kind) in kinds {
            let api = self.of_kind(&GroupVersionKind::gvk(group, "v1", kind), Some(namespace));
            api.delete_collection(&DeleteParams::background(), &labelled(selector)).await?;
        }
        self.delete_pods(namespace, selector).await?;
        wait_for(&format!("the pods in {namespace} to end"), self.watch_pods(namespace, selector), <[_]>::is_empty)
            .await?;
        Ok(had_pods)
    }
}

pub async fn wait_for<K>(what: &str, snapshots: Snapshots<K>, holds: impl Fn(&[Arc<K>]) -> bool) -> Result<()> {
    let mut matching = snapshots.try_filter(|all| std::future::ready(holds(all)));
    timeout(WAIT_LIMIT, matching.try_next()).await.with_context(|| format!("gave up waiting for {what}"))??;
    Ok(())
}
