//! A cluster that others use too: the stack's identity in it, and the limits on what may be changed.

mod lease;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolumeClaim, Secret};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{DeleteParams, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::watcher;
use kube::{Config, ResourceExt};

use super::api::{self, Connection, has_status, labelled};
use super::forward::Forward;
use super::image::LOCAL_PREFIX;
use super::objects::{self, STACK_LABEL};
use super::{Kubernetes, docker};
use crate::backend::Target;
use crate::base::error::{Problem, suggest};
use crate::base::events::Step;
use crate::packages::Platform;
use crate::stack::catalog::{Component, catalog};
use crate::stack::model;
use crate::state::Credentials;

/// Holds the credentials that all other copies are made from, and the Lease.
pub const HOME: &str = "lakehouse";

pub struct Existing {
    settings: model::Cluster,
    lease: RefCell<Option<lease::Held>>,
    /// By component and listener.
    pub forwards: RefCell<BTreeMap<(String, String), Forward>>,
}

impl Existing {
    pub fn new(settings: &model::Cluster) -> Self {
        Self { settings: settings.clone(), lease: RefCell::default(), forwards: RefCell::default() }
    }

    pub fn context(&self) -> &str {
        self.settings.context.as_deref().unwrap_or_default()
    }

    pub fn release_lease(&self) {
        self.lease.take();
    }

    pub fn storage_class(&self) -> Option<&str> {
        self.settings.storage_class.as_deref()
    }

    /// Never the current context, which may be anything.
    pub async fn connect(&self) -> Result<Connection> {
        let (Some(context), Some(_)) = (&self.settings.context, &self.settings.registry) else {
            bail!(
                Problem::input("the stack file does not say which cluster and registry to use")
                    .hint("under `cluster:`, give a kubeconfig `context:` and a `registry:` to push images to")
            );
        };
        let kubeconfig = Kubeconfig::read().context(Problem::input("cannot read your kubeconfig"))?;
        let known = kubeconfig.contexts.iter().map(|known| &known.name);
        if !known.clone().any(|known| known == context) {
            bail!(Problem::input(format!("your kubeconfig has no context `{context}`; {}", suggest(context, known))));
        }
        let options = KubeConfigOptions { context: Some(context.clone()), ..KubeConfigOptions::default() };
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        // As kubectl does.
        if config.cluster_url.host().is_some_and(|host| ["127.0.0.1", "localhost", "[::1]"].contains(&host)) {
            config.proxy_url = None;
        }
        Connection::connect(config)
    }

    /// That of most nodes.
    pub async fn platform(&self, cluster: &Connection) -> Result<Platform> {
        let nodes = cluster.all::<Node>().list_metadata(&ListParams::default()).await;
        let nodes = nodes.with_context(|| format!("cannot list the nodes of context {}", self.context()))?.items;
        let on_arm =
            nodes.iter().filter(|node| node.labels().get("kubernetes.io/arch").is_some_and(|arch| arch == "arm64"));
        Ok(if on_arm.count() * 2 > nodes.len() { Platform::LinuxAarch64 } else { Platform::Linux64 })
    }

    /// A claim of a class that does not exist would wait for ever.
    pub async fn require_storage_class(&self, cluster: &Connection) -> Result<()> {
        let classes = cluster.all::<StorageClass>().list_metadata(&ListParams::default()).await;
        if has_status(&classes, 403) {
            return Ok(());
        }
        let classes = classes?.items;
        let names: Vec<_> = classes.iter().map(ResourceExt::name_any).collect();
        let default = "storageclass.kubernetes.io/is-default-class";
        match self.storage_class() {
            Some(class) if !names.iter().any(|name| name == class) => {
                bail!(Problem::input(format!("the cluster has no storage class `{class}`; {}", suggest(class, names))))
            }
            None if !classes
                .iter()
                .any(|class| class.annotations().get(default).is_some_and(|value| value == "true")) =>
            {
                bail!(
                    Problem::input("the cluster has no default storage class")
                        .hint(format!("set `cluster.storage_class`; {}", suggest("", names)))
                )
            }
            _ => Ok(()),
        }
    }

    pub fn name_in_registry(&self, tag: &str) -> String {
        format!("{}/{}", self.settings.registry.as_deref().unwrap_or_default(), tag.trim_start_matches(LOCAL_PREFIX))
    }

    pub async fn registry_has(&self, tag: &str) -> bool {
        let name = self.name_in_registry(tag);
        // The engine talks plain HTTP to a registry on loopback unasked, and the client has to be told.
        let is_loopback = ["localhost:", "localhost/", "127.0.0.1:"].iter().any(|host| name.starts_with(host));
        docker::run(&["manifest", "inspect", &format!("--insecure={is_loopback}"), &name]).await.is_ok()
    }

    /// For a tag that changes with its image. Returns whether the registry lacked it.
    pub async fn push(&self, tag: &str, step: &Step) -> Result<bool> {
        if self.registry_has(tag).await {
            return Ok(false);
        }
        step.doing("pushing");
        let name = self.name_in_registry(tag);
        docker::run(&["tag", tag, &name]).await?;
        docker::run(&["push", "--quiet", &name]).await.with_context(|| {
            Problem::failure(format!("cannot push {name}")).hint("check `cluster.registry`, and `docker login` to it")
        })?;
        Ok(true)
    }
}

impl Kubernetes<'_> {
    pub(super) async fn own_namespaces(&self) -> Result<Vec<String>> {
        let all = self.cluster().await?.all::<Namespace>().list_metadata(&labelled(&self.own_selector())).await?;
        Ok(all.iter().map(ResourceExt::name_any).collect())
    }

    fn own_selector(&self) -> String {
        format!("{STACK_LABEL}={}", self.project.stack.name)
    }

    pub(super) async fn stored_credentials(&self) -> Result<Option<Credentials>> {
        let secret = self.cluster().await?.within::<Secret>(&self.namespace(HOME)).get_opt(objects::SECRET).await?;
        let Some(secret) = secret else { return Ok(None) };
        let values = secret
            .data
            .into_iter()
            .flatten()
            .map(|(name, value)| (name, String::from_utf8_lossy(&value.0).into_owned()));
        serde_json::from_value(values.collect()).context("the stack's credentials in the cluster are damaged")
    }

    pub(super) async fn take_lease(&self, existing: &Existing) -> Result<()> {
        if existing.lease.borrow().is_none() {
            let api = self.cluster().await?.within(&self.namespace(HOME));
            existing.lease.replace(Some(lease::acquire(api, &self.project.reporter).await?));
        }
        Ok(())
    }

    /// Gives the stack its identity, unless a teammate already has. Returns whether it is new.
    pub(super) async fn move_in(&self, existing: &Existing) -> Result<bool> {
        let cluster = self.cluster().await?;
        let home = self.namespace(HOME);
        let stack = &self.project.stack;
        let needed =
            stack.components().filter(|component| component.has_runtime()).map(|component| &component.namespace);
        let needed = needed.chain(
            stack.releases.iter().filter(|release| self.skips(release).is_none()).map(|release| &release.namespace),
        );
        for namespace in needed.collect::<BTreeSet<_>>() {
            self.require_own_or_absent(&self.namespace(namespace)).await?;
        }
        self.require_own_or_absent(&home).await?;
        if self.stored_credentials().await?.is_none() {
            existing.require_storage_class(&cluster).await?;
        }
        cluster.apply([objects::namespace(&home, &stack.name)]).await?;
        self.take_lease(existing).await?;
        if self.stored_credentials().await?.is_some() {
            return Ok(false);
        }
        for namespace in self.own_namespaces().await? {
            if !cluster
                .within::<PersistentVolumeClaim>(&namespace)
                .list_metadata(&ListParams::default())
                .await?
                .items
                .is_empty()
            {
                let problem =
                    format!("the stack's data is locked with the Secret {} in {home}, which is gone", objects::SECRET);
                bail!(Problem::failure(problem).hint(format!("copy the one in {namespace} there")));
            }
        }
        cluster.apply([objects::secret(&home, &Credentials::generate())]).await?;
        Ok(true)
    }

    pub(super) async fn claim_if_present(&self, existing: &Existing) -> Result<()> {
        if self.own_namespaces().await?.contains(&self.namespace(HOME)) {
            self.take_lease(existing).await?;
        }
        Ok(())
    }

    pub(super) async fn stop_releases(&self) -> Result<()> {
        // Services stop afterwards, in their own order.
        let is_service = |name: &str| catalog().find(name).is_some_and(Component::is_service);
        for record in
            self.own_records().await?.iter().filter(|record| !record.is_down() && !is_service(&record.release))
        {
            record.retire(&self.cluster().await?).await?;
            self.project.reporter.step(&record.release).done("stopped");
        }
        Ok(())
    }

    /// CRDs stay, since deleting one would delete everybody's objects of its kind.
    pub(super) async fn move_out(&self) -> Result<()> {
        let cluster = self.cluster().await?;
        let step = self.project.reporter.step("namespaces");
        step.doing("deleting");
        let mut namespaces = self.own_namespaces().await?;
        // The credentials go last, so that an interrupted purge leaves no data without them.
        namespaces.sort_by_key(|namespace| *namespace == self.namespace(HOME));
        for record in self.own_records().await? {
            self.helm(&step).await?.uninstall(&record.release, &record.namespace).await?;
        }
        for namespace in namespaces {
            // The Lease goes with its namespace, which must not look like losing it.
            if namespace == self.namespace(HOME) {
                self.release();
            }
            api::if_found(cluster.all::<Namespace>().delete(&namespace, &DeleteParams::default()).await)?;
        }
        let own = api::watch(cluster.all::<Namespace>(), watcher::Config::default().labels(&self.own_selector()), ());
        api::wait_for("the stack's namespaces to go", own, <[_]>::is_empty).await?;
        step.done("deleted");
        Ok(())
    }

    pub(super) async fn describe_namespaces(&self, existing: &Existing) -> Result<String> {
        Ok(format!(
            "the namespaces [{}] of context {}, for all who use them",
            self.own_namespaces().await?.join(", "),
            existing.context()
        ))
    }
}
