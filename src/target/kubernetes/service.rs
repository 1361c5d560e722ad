//! Installs a service as a release of `charts/service`.

use anyhow::Result;
use serde_json::{Value, json};

use super::helm::Installation;
use super::{Host, Kubernetes, image, kind, objects, pods};
use crate::embedded::SERVICE_CHART;
use crate::events::Step;
use crate::stack::template;
use crate::target::{Health, Launch, Target};
use crate::yaml;

impl Kubernetes<'_> {
    pub(super) async fn start_service(&self, launch: &Launch<'_>, step: &Step) -> Result<()> {
        let (cluster, component) = (self.cluster().await?, launch.component);
        let (namespace, (_, settings)) =
            (self.namespace(&component.namespace), self.project.stack.require(&component.name)?);
        self.open_namespace(&namespace).await?;
        match (&self.host, settings.storage.as_ref().or(component.storage.as_ref())) {
            (_, None) => {}
            (Host::Kind(kind), Some(_)) => {
                cluster.apply(objects::folder_volume(component, &kind.data_folder(component).await?)).await?;
            }
            (Host::Existing(existing), Some(size)) => {
                cluster.apply([objects::claim(component, &namespace, size, existing.storage_class())]).await?;
            }
        }
        if let Host::Kind(_) = self.host {
            kind::wait_for_dns(cluster).await?;
        }
        // Otherwise Kubernetes would retry after its back-off, and the old failure would be reported again.
        if matches!(self.observe(component).await?.health, Health::Failed(_)) {
            cluster.delete_pods(&namespace, &pods::selector(component)).await?;
        }

        let is_kind = matches!(self.host, Host::Kind(_));
        let ports = component.ports.iter().map(
            |(name, port)| json!({ "name": name, "port": port, "nodePort": is_kind.then(|| kind::node_port(*port)) }),
        );
        let values = json!({
            "service": launch.service,
            "revision": launch.revision,
            "image": self.name_in_cluster(&self.image(component, step).await?.tag),
            "paths": self.site().paths,
            "ports": ports.collect::<Value>(),
            "type": if is_kind { "NodePort" } else { "ClusterIP" },
            "memory": format!("{}Mi", template::memory_mib(component, settings).unwrap_or_default()),
            "secret": objects::SECRET,
            "claim": component.has_volume().then(|| objects::claim_name(component)),
            "group": image::USER_ID,
            "nodes": self.main_nodes().await?,
            "workerNodes": self.any_nodes().await?,
        });
        let chart = tempfile::tempdir()?;
        SERVICE_CHART.extract(chart.path())?;
        let values = &[yaml::from_json(&values.to_string())];
        let installation = Installation { name: &component.name, namespace: &namespace, chart: chart.path(), values };
        // Helm's own wait cannot say why a pod is not ready.
        self.helm(step).await?.install(cluster, &installation, launch.revision, false).await
    }
}
