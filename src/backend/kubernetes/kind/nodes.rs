//! A kind cluster as a stack's infrastructure.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use async_trait::async_trait;

use super::Kind;
use crate::backend::kubernetes::services::HelmServices;
use crate::backend::kubernetes::{Cluster, docker, job, namespaces};
use crate::backend::services::stop_all;
use crate::backend::{Infrastructure, Teardown};
use crate::base::events::Step;
use crate::base::finding::Finding;
use crate::gate::Gate;
use crate::plan::{Action, Change};
use crate::state::Credentials;

pub struct Nodes<'a> {
    pub cluster: Rc<Cluster<'a>>,
    pub kind: Rc<Kind<'a>>,
}

impl Nodes<'_> {
    /// Asks first, and then takes the cluster down.
    async fn remove_for(&self, change: &Change) -> Result<()> {
        let reasons = change.reasons.join("; ");
        let question =
            format!("The stack needs a new cluster, as {reasons}. Its tables are kept. Replace the cluster?");
        self.cluster.project.reporter.confirm(&question)?;
        // The new cluster may want one of its ports.
        Gate::of(self.cluster.project).close().await?;
        self.take_down().await
    }

    /// A failure is only noted: a broken cluster must still go, and services recover as from a power cut.
    async fn stop_workloads(&self, keeps_schedules: bool) {
        let cluster = &self.cluster;
        let reporter = &cluster.project.reporter;
        let stop = async {
            if cluster.connection_if_running().await?.is_some() {
                job::clear_all(cluster, keeps_schedules).await?;
                stop_all(&HelmServices::new(cluster.clone()), &cluster.state.services, reporter).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = stop.await {
            reporter.note(&format!("Could not stop the services one by one: {error:#}"));
        }
    }
}

#[async_trait(?Send)]
impl Infrastructure for Nodes<'_> {
    async fn preflight(&self) -> Result<()> {
        docker::platform().await.map(drop)
    }

    async fn examine(&self) -> Result<(Vec<Finding>, Option<u64>)> {
        self.kind.examine().await
    }

    async fn observe(&self) -> Result<Vec<Change>> {
        let (change, repairs) = tokio::try_join!(self.kind.plan(), namespaces::repairs(&self.cluster))?;
        Ok([change].into_iter().chain(repairs).collect())
    }

    async fn remove_if_outdated(&self) -> Result<()> {
        let change = self.kind.plan().await?;
        if change.action == Action::Replace { self.remove_for(&change).await } else { Ok(()) }
    }

    async fn apply(&self, step: &Step) -> Result<()> {
        let change = self.kind.plan().await?;
        if change.action == Action::Replace {
            self.remove_for(&change).await?;
        }
        match change.action {
            Action::Create | Action::Replace => {
                step.doing("creating");
                self.cluster.disconnect().await;
                self.kind.create(&self.cluster.tools(step).await?.join("bin/kind"), step).await?;
                step.done("created");
            }
            Action::Update => {
                step.doing("starting");
                self.kind.resume(step).await?;
                step.done("started");
            }
            _ => step.done("unchanged"),
        }
        namespaces::repair(&self.cluster).await
    }

    async fn credentials(&self) -> Result<Credentials> {
        self.cluster.credentials().await
    }

    fn variables(&self) -> BTreeMap<String, String> {
        BTreeMap::from([("KUBECONFIG".to_owned(), self.kind.kubeconfig().display().to_string())])
    }
}

#[async_trait(?Send)]
impl Teardown for Nodes<'_> {
    async fn stop(&self) -> Result<()> {
        self.stop_workloads(true).await;
        let step = self.cluster.project.reporter.step("cluster");
        if self.kind.stop().await? {
            step.done("stopped");
        }
        Ok(())
    }

    async fn take_down(&self) -> Result<()> {
        self.stop_workloads(false).await;
        let step = self.cluster.project.reporter.step("cluster");
        if self.kind.delete().await? {
            step.done("deleted");
        }
        Ok(())
    }

    async fn data_location(&self) -> Result<String> {
        let absence = if self.kind.has_volume().await? { "" } else { " (which this Docker engine does not have)" };
        Ok(format!("the Docker volume {}{absence}", self.kind.name))
    }

    async fn size_of_volumes(&self) -> Result<u64> {
        self.kind.size_of_volumes().await
    }

    async fn delete_data(&self) -> Result<()> {
        self.kind.delete_volumes().await
    }
}
