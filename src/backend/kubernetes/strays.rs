//! What the stack has installed, as Helm's records show it, and which of that has left the stack file.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::Result;
use async_trait::async_trait;

use super::record::{HelmRecord, REVISION_LABEL};
use super::{Cluster, namespaces};
use crate::backend::Strays;

pub struct HelmStrays<'a> {
    pub cluster: Rc<Cluster<'a>>,
}

/// The latest record of everything that the stack has installed, services included.
pub async fn own_records(cluster: &Cluster<'_>) -> Result<Vec<HelmRecord>> {
    let Some(connection) = cluster.connection_if_running().await? else { return Ok(Vec::new()) };
    if cluster.terms.is_dedicated {
        return HelmRecord::all(connection.all(), REVISION_LABEL).await;
    }
    let namespaces = namespaces::own(cluster).await?;
    let records = namespaces.iter().map(|namespace| HelmRecord::all(connection.within(namespace), REVISION_LABEL));
    Ok(futures::future::try_join_all(records).await?.into_iter().flatten().collect())
}

impl HelmStrays<'_> {
    async fn records(&self) -> Result<Vec<HelmRecord>> {
        let stack = &self.cluster.project.stack;
        let releases = stack.releases.iter().filter(|release| release.chart.is_some());
        let wanted: BTreeSet<_> = (stack.services().map(|service| (&service.name, &service.namespace)))
            .chain(releases.map(|release| (&release.name, &release.namespace)))
            .map(|(name, namespace)| (name.clone(), self.cluster.namespace(namespace)))
            .collect();
        let mut records = own_records(&self.cluster).await?;
        records.retain(|record| {
            !record.is_down() && !wanted.contains(&(record.release.clone(), record.namespace.clone()))
        });
        Ok(records)
    }
}

#[async_trait(?Send)]
impl Strays for HelmStrays<'_> {
    async fn list(&self) -> Result<Vec<String>> {
        Ok(self.records().await?.into_iter().map(|record| record.release).collect())
    }

    async fn remove(&self, name: &str) -> Result<()> {
        for record in self.records().await?.iter().filter(|record| record.release == name) {
            record.retire(&self.cluster.connection().await?).await?;
        }
        Ok(())
    }
}
