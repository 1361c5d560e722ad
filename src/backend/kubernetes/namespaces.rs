//! The stack's namespaces: which it may change, and what each must hold.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::objects::{self, STACK_LABEL};
use super::{Host, Kubernetes};
use crate::backend::Target;
use crate::base::error::Problem;

impl Kubernetes<'_> {
    pub(super) fn ownership(&self) -> Value {
        json!({ STACK_LABEL: self.project.stack.name })
    }

    /// All that is in a kind cluster is the stack's.
    pub(super) fn may_change(&self, labels: &BTreeMap<String, String>) -> bool {
        matches!(self.host, Host::Kind(_)) || labels.get(STACK_LABEL) == Some(&self.project.stack.name)
    }

    /// Nothing if it does not exist.
    async fn may_change_namespace(&self, name: &str) -> Result<Option<bool>> {
        let found = self.cluster().await?.all::<Namespace>().get_metadata_opt(name).await?;
        Ok(found.map(|namespace| self.may_change(namespace.labels())))
    }

    pub(super) async fn owns_namespace(&self, name: &str) -> Result<bool> {
        Ok(self.may_change_namespace(name).await? == Some(true))
    }

    pub(super) async fn require_own_or_absent(&self, name: &str) -> Result<()> {
        if self.may_change_namespace(name).await? == Some(false) {
            bail!(
                Problem::input(format!("the namespace {name} exists, and this stack did not make it"))
                    .hint("change `name:` in the stack file, which begins the name of each of its namespaces")
            );
        }
        Ok(())
    }

    pub(super) fn namespace_objects(&self, name: &str) -> Vec<Value> {
        let stack = &self.project.stack.name;
        let mut all = vec![objects::namespace(name, stack)];
        if let Host::Existing(_) = self.host {
            // Trino, the metastore and Spark have no login.
            let guarded = [("lakehouse-services", "lakehouse/worker"), ("lakehouse-jobs", "spark-role")];
            all.extend(guarded.map(|(policy, label)| objects::network_policy(policy, name, label, stack)));
        }
        all
    }

    /// Makes a namespace, with its copy of the credentials.
    pub(super) async fn open_namespace(&self, name: &str) -> Result<()> {
        self.require_own_or_absent(name).await?;
        let secret = objects::secret(name, &self.credentials().await?);
        self.cluster().await?.apply(self.namespace_objects(name).into_iter().chain([secret])).await.map(drop)
    }

    /// The stack's namespaces that have lost their credentials or a policy, which no Helm release would bring back.
    pub(super) async fn damaged_namespaces(&self) -> Result<Vec<String>> {
        let Some(cluster) = self.running_cluster().await? else { return Ok(Vec::new()) };
        let Ok(credentials) = self.credentials().await else { return Ok(Vec::new()) };
        let names =
            self.own_namespaces().await?.into_iter().filter(|name| *name != self.namespace(super::existing::HOME));
        let checks = names.map(async |name| {
            for object in
                self.namespace_objects(&name).into_iter().skip(1).chain([objects::secret(&name, &credentials)])
            {
                if super::drift::describe(&object, cluster.find(&object, &name).await?.as_ref(), false).is_some() {
                    return anyhow::Ok(Some(name));
                }
            }
            Ok(None)
        });
        Ok(futures::future::try_join_all(checks).await?.into_iter().flatten().collect())
    }

    pub(super) async fn open_job_namespace(&self) -> Result<()> {
        self.open_namespace(&self.job_namespace()).await?;
        self.cluster().await?.apply(objects::job_account(&self.job_namespace())).await.map(drop)
    }
}
