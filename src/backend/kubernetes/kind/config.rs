//! What kind is told to make. No I/O.

use serde_json::{Value, json};

use super::Kind;
use crate::backend::kubernetes::docker;
use crate::stack::catalog::{Component, catalog};

pub fn node_image() -> String {
    docker::image_named_by("LAKEHOUSE_NODE_IMAGE", &catalog().node_image)
}

/// Within Kubernetes' range for node ports, and the same in every release.
pub fn node_port(well_known: u16) -> u16 {
    30000 + well_known % 2000
}

/// Fixed, so that a Service that is made again is where its clients remember it. Kubernetes hands out this part
/// of kind's range last.
pub fn service_address(component: &Component) -> String {
    format!("10.96.0.{}", 20 + component.ports.values().next().unwrap_or(&0) % 200)
}

impl Kind {
    pub(super) fn port_mappings(&self) -> Value {
        let mappings = catalog().components().flat_map(|component| {
            component.ports.iter().map(|(listener, port)| {
                let host_port = self.ports.get(&component.name, listener);
                json!({ "listenAddress": "127.0.0.1", "hostPort": host_port, "containerPort": node_port(*port) })
            })
        });
        mappings.collect()
    }

    /// `mounts` has those of each node, if any.
    pub fn config(&self, image: &str, mounts: &[Vec<Value>]) -> Value {
        let node = |index| {
            let mounts = mounts.get(index).cloned().unwrap_or_default();
            match index {
                0 => {
                    json!({ "role": "control-plane", "image": image, "extraMounts": mounts, "extraPortMappings": self.port_mappings() })
                }
                _ => json!({ "role": "worker", "image": image, "extraMounts": mounts }),
            }
        };
        // With one control plane, an election only delays each start.
        let unelected = json!({ "extraArgs": { "leader-elect": "false" } });
        // A claim that is seen before its volume otherwise waits fifteen seconds.
        let controllers = json!({ "extraArgs": { "leader-elect": "false", "pvclaimbinder-sync-period": "1s" } });
        let mut patches =
            vec![json!({ "kind": "ClusterConfiguration", "controllerManager": controllers, "scheduler": unelected })];
        if self.workers > 0 {
            // It has the volume and the ports, so the services run there; kind opens it only when it is alone.
            patches.push(json!({ "kind": "InitConfiguration", "nodeRegistration": { "taints": [] } }));
        }
        json!({
            "kind": "Cluster",
            "apiVersion": "kind.x-k8s.io/v1alpha4",
            "name": self.name,
            "networking": { "apiServerAddress": "127.0.0.1" },
            "kubeadmConfigPatches": patches.iter().map(Value::to_string).collect::<Value>(),
            "nodes": (0..=self.workers as usize).map(node).collect::<Value>(),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn no_two_listeners_share_a_node_port_or_an_address() {
        let ports: Vec<_> = catalog().components().flat_map(|component| component.ports.values()).collect();
        assert_eq!(ports.iter().map(|port| node_port(**port)).collect::<BTreeSet<_>>().len(), ports.len());
        assert_eq!(
            catalog().services().map(service_address).collect::<BTreeSet<_>>().len(),
            catalog().services().count()
        );
    }
}
