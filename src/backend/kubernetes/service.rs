//! Installs a service as a release of `charts/service`.

use anyhow::Result;
use serde_json::{Value, json};

use super::helm::Installation;
use super::record::HelmRecord;
use super::{Host, Kubernetes, image, kind, objects, pods};
use crate::backend::{Health, Launch, Target};
use crate::base::embedded::SERVICE_CHART;
use crate::base::events::Step;
use crate::base::yaml;
use crate::plan::Found;
use crate::stack::catalog::Component;
use crate::stack::service::Service;
use crate::stack::template;

impl Kubernetes<'_> {
    pub(super) async fn start_service(&self, launch: &Launch<'_>, step: &Step) -> Result<()> {
        let cluster = self.cluster().await?;
        let component = launch.component;
        let namespace = self.namespace(&component.namespace);
        let (_, settings) = self.project.stack.require(&component.name)?;
        self.open_namespace(&namespace).await?;
        match (&self.host, settings.storage.as_ref().or(component.storage.as_ref())) {
            (_, None) => {}
            (Host::Kind(kind), Some(_)) => {
                cluster.apply(objects::folder_volume(component, &kind.data_folder(component).await?)).await?;
                self.copy_data_mark(component, &kind.data_mark(component)).await?;
            }
            (Host::Existing(existing), Some(size)) => {
                cluster.apply([objects::claim(component, &namespace, size, existing.storage_class())]).await?;
            }
        }
        if matches!(self.host, Host::Kind(_)) && !component.starts_after.is_empty() {
            kind::wait_for_dns(&cluster).await?;
        }
        // Otherwise Kubernetes would retry after its back-off, and an old pod would be taken for the new one.
        let found = self.find_service(component).await?;
        let is_only_unrouted =
            found.health == Health::Ready && found.drift.iter().all(|drift| drift.contains("its Service "));
        if found.applied.is_some() && !is_only_unrouted {
            cluster.delete_workloads(&namespace, &pods::selector(component)).await?;
        }

        let chart = tempfile::tempdir()?;
        SERVICE_CHART.extract(chart.path())?;
        let values = &[yaml::from_json(
            &self.service_values(component, launch.service, launch.revision, step).await?.to_string(),
        )];
        let installation = Installation { name: &component.name, namespace: &namespace, chart: chart.path(), values };
        // Helm's own wait cannot say why a pod is not ready.
        self.helm(step).await?.install(&cluster, &installation, launch.revision, false).await
    }

    pub(super) async fn find_service(&self, component: &Component) -> Result<Found> {
        let Some(cluster) = self.running_cluster().await? else { return Ok(Found::nothing(Health::Stopped)) };
        let namespace = self.namespace(&component.namespace);
        let (seen, mut found) = tokio::try_join!(
            self.observe(component),
            HelmRecord::found(&cluster, &namespace, &component.name, Health::Ready)
        )?;
        let Some(applied) = &mut found.applied else { return Ok(found) };
        applied.settings = applied.settings["service"].take();
        found.health = match seen.revision {
            Some(revision) if revision != applied.revision => Health::Starting("replacing its pod".to_owned()),
            _ => seen.health,
        };
        Ok(found)
    }

    pub(super) async fn remove_service(&self, component: &Component) -> Result<bool> {
        let cluster = self.cluster().await?;
        let namespace = self.namespace(&component.namespace);
        if !self.owns_namespace(&namespace).await? {
            return Ok(false);
        }
        let had_pods = cluster.delete_workloads(&namespace, &pods::selector(component)).await?;
        if let Some(record) = HelmRecord::latest(&cluster, &namespace, &component.name).await? {
            record.mark_down(&cluster).await?;
        }
        Ok(had_pods)
    }

    pub(super) async fn service_values(
        &self,
        component: &Component,
        service: &Service,
        revision: &str,
        step: &Step,
    ) -> Result<Value> {
        let (_, settings) = self.project.stack.require(&component.name)?;
        let is_kind = matches!(self.host, Host::Kind(_));
        let ports = component.ports.iter().map(
            |(name, port)| json!({ "name": name, "port": port, "nodePort": is_kind.then(|| kind::node_port(*port)) }),
        );
        Ok(json!({
            "service": service,
            "revision": revision,
            "address": is_kind.then(|| kind::service_address(component)),
            "image": self.name_in_cluster(&self.image(component, step).await?.tag),
            "paths": self.site().paths,
            "ports": ports.collect::<Value>(),
            "type": if is_kind { "NodePort" } else { "ClusterIP" },
            "memory": format!("{}Mi", template::memory_mib(component, settings).unwrap_or_default()),
            "secret": objects::SECRET,
            "claim": component.has_volume().then(|| objects::claim_name(component)),
            "holds": component.has_volume().then(|| self.site().paths.data.join(&component.holds)),
            "group": image::USER_ID,
            "nodes": self.main_nodes().await?,
            "workerNodes": self.any_nodes().await?,
        }))
    }
}
