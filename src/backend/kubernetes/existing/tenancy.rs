//! The stack's share of a cluster that others use too: its namespaces, its credentials and its Lease.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim};
use kube::api::{DeleteParams, ListParams};
use kube::runtime::watcher;

use super::{Existing, HOME, credentials_in, lease, stored_credentials};
use crate::backend::kubernetes::services::HelmServices;
use crate::backend::kubernetes::strays::own_records;
use crate::backend::kubernetes::{Cluster, api, job, namespaces, objects, release_pull};
use crate::backend::services::stop_all;
use crate::backend::{Infrastructure, SharedPlace, Teardown};
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::finding::Finding;
use crate::plan::{Action, Change};
use crate::state::Credentials;

pub struct Tenancy<'a> {
    cluster: Rc<Cluster<'a>>,
    existing: Rc<Existing>,
    lease: RefCell<Option<lease::Held>>,
}

impl<'a> Tenancy<'a> {
    pub fn new(cluster: Rc<Cluster<'a>>, existing: Rc<Existing>) -> Self {
        Self { cluster, existing, lease: RefCell::default() }
    }

    fn home(&self) -> String {
        self.cluster.namespace(HOME)
    }

    async fn take_lease(&self) -> Result<()> {
        if self.lease.borrow().is_none() {
            let api = self.cluster.connection().await?.within(&self.home());
            self.lease.replace(Some(lease::acquire(api, &self.cluster.project.reporter).await?));
        }
        Ok(())
    }

    async fn require_room(&self) -> Result<()> {
        let cluster = &*self.cluster;
        let stack = &cluster.project.stack;
        let releases = stack.releases.iter().filter(|release| release_pull::reason_to_skip(cluster, release).is_none());
        let needed = stack.runtimes().map(|component| &*component.namespace);
        for namespace in BTreeSet::from_iter(needed.chain(releases.map(|release| &*release.namespace)).chain([HOME])) {
            namespaces::require_own_or_absent(cluster, &cluster.namespace(namespace)).await?;
        }
        if stored_credentials(cluster).await?.is_none() {
            self.existing.require_storage_class(&cluster.connection().await?).await?;
        }
        Ok(())
    }

    /// New credentials would not open data that is already there.
    async fn require_no_data(&self) -> Result<()> {
        for namespace in namespaces::own(&self.cluster).await? {
            let claims = self.cluster.connection().await?.within::<PersistentVolumeClaim>(&namespace);
            if !claims.list_metadata(&ListParams::default()).await?.items.is_empty() {
                let problem = format!(
                    "the stack's data is locked with the Secret {} in {}, which is gone",
                    objects::SECRET,
                    self.home()
                );
                bail!(Problem::failure(problem).hint(format!("copy the one in {namespace} there")));
            }
        }
        Ok(())
    }

    async fn stop_workloads(&self, keeps_schedules: bool) -> Result<()> {
        let cluster = &self.cluster;
        let Cluster { project, state, .. } = &**cluster;
        self.lock().await?;
        job::clear_all(cluster, keeps_schedules).await?;
        // The recorded services stop afterwards, in their own order. A teammate may have started others.
        for record in own_records(cluster).await?.iter().filter(|record| !record.is_down()) {
            let is_recorded = state.services.iter().any(|service| {
                service.name == record.release && cluster.namespace(&service.namespace) == record.namespace
            });
            if !is_recorded {
                record.retire(&cluster.connection().await?).await?;
                project.reporter.step(&record.release).done("stopped");
            }
        }
        stop_all(&HelmServices::new(cluster.clone()), &state.services, &project.reporter).await
    }
}

#[async_trait(?Send)]
impl SharedPlace for Tenancy<'_> {
    fn name(&self) -> String {
        format!("context {}", self.existing.context())
    }

    async fn lock(&self) -> Result<()> {
        if namespaces::own(&self.cluster).await?.contains(&self.home()) { self.take_lease().await } else { Ok(()) }
    }

    fn unlock(&self) {
        self.lease.take();
    }
}

#[async_trait(?Send)]
impl Infrastructure for Tenancy<'_> {
    async fn preflight(&self) -> Result<()> {
        self.cluster.platform().await.map(drop)
    }

    async fn examine(&self) -> Result<(Vec<Finding>, Option<u64>)> {
        Ok((vec![Finding::fine("cluster", format!("{} answers", self.name()))], None))
    }

    async fn observe(&self) -> Result<Vec<Change>> {
        let (stored, repairs) =
            tokio::try_join!(stored_credentials(&self.cluster), namespaces::repairs(&self.cluster))?;
        let change = Change::unless_present("namespaces", stored.is_some());
        let change = match stored.is_some_and(|mut stored| stored.add_missing(&self.cluster.project.stack)) {
            true => Change { action: Action::Update, ..change }.because("the stack has a new secret"),
            false => change,
        };
        Ok([change].into_iter().chain(repairs).collect())
    }

    /// The cluster is not the stack's to replace.
    async fn remove_if_outdated(&self) -> Result<()> {
        Ok(())
    }

    /// Gives the stack its home and its credentials, unless a teammate already has.
    async fn apply(&self, step: &Step) -> Result<()> {
        let stack = &self.cluster.project.stack;
        let connection = self.cluster.connection().await?;
        self.require_room().await?;
        connection.apply([objects::namespace(&self.home(), &stack.name)]).await?;
        self.take_lease().await?;
        let stored = stored_credentials(&self.cluster).await?;
        let outcome = match &stored {
            Some(_) => "is already in",
            None => self.require_no_data().await.map(|()| "is new to")?,
        };
        let mut credentials = stored.clone().unwrap_or_default();
        // A secret that only a copy still has may be one that data is locked with.
        for namespace in namespaces::own(&self.cluster).await?.iter().filter(|_| stored.is_some()) {
            credentials.absorb(credentials_in(&self.cluster, namespace).await?.unwrap_or_default());
        }
        credentials.add_missing(stack);
        if stored.as_ref() != Some(&credentials) {
            connection.apply([objects::secret(&self.home(), &credentials)]).await?;
        }
        step.done(&format!("the stack {outcome} {}", self.name()));
        namespaces::repair(&self.cluster).await
    }

    async fn credentials(&self) -> Result<Credentials> {
        self.cluster.credentials().await
    }

    fn variables(&self) -> BTreeMap<String, String> {
        let usual = || std::env::home_dir().unwrap_or_default().join(".kube/config").display().to_string();
        BTreeMap::from([
            ("KUBECONFIG".to_owned(), std::env::var("KUBECONFIG").unwrap_or_else(|_| usual())),
            ("HELM_KUBECONTEXT".to_owned(), self.existing.context().to_owned()),
        ])
    }
}

#[async_trait(?Send)]
impl Teardown for Tenancy<'_> {
    async fn stop(&self) -> Result<()> {
        self.stop_workloads(true).await
    }

    async fn take_down(&self) -> Result<()> {
        self.stop_workloads(false).await
    }

    async fn data_location(&self) -> Result<String> {
        let names = namespaces::own(&self.cluster).await?.join(", ");
        Ok(format!("the namespaces [{names}] of {}, for all who use them", self.name()))
    }

    async fn size_of_volumes(&self) -> Result<u64> {
        Ok(0)
    }

    /// CRDs stay, since deleting one would delete everybody's objects of its kind.
    async fn delete_data(&self) -> Result<()> {
        let cluster = &*self.cluster;
        let api = cluster.connection().await?.all::<Namespace>();
        let step = cluster.project.reporter.step("namespaces");
        step.doing("deleting");
        let mut names = namespaces::own(cluster).await?;
        // The credentials go last, so that an interrupted purge leaves no data without them.
        names.sort_by_key(|name| *name == self.home());
        for record in own_records(cluster).await? {
            cluster.helm(&step).await?.uninstall(&record.release, &record.namespace).await?;
        }
        for name in names {
            // The Lease goes with its namespace, which must not look like losing it.
            if name == self.home() {
                self.unlock();
            }
            api::if_found(api.delete(&name, &DeleteParams::default()).await)?;
        }
        let own = api::watch(api, watcher::Config::default().labels(&namespaces::own_selector(cluster)), ());
        api::wait_for("the stack's namespaces to go", own, <[_]>::is_empty).await?;
        step.done("deleted");
        Ok(())
    }
}
