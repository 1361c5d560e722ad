//! What kind is told to make. No I/O.

use serde_json::{Value, json};

use super::Kind;
use crate::backend::kubernetes::docker;
use crate::stack::{Component, Stack};

pub fn node_image(stack: &Stack) -> String {
    docker::image_named_by("LAKEHOUSE_NODE_IMAGE", &stack.built_ins.base_images.node)
}

impl Kind<'_> {
    /// Those that have a node port. Adding a component to the stack never changes them.
    pub(super) fn direct_listeners(&self) -> impl Iterator<Item = (&Component, &str)> {
        let all = self.stack.possible_components().flat_map(Component::each_listener);
        let mut direct = Vec::from_iter(all.filter(|(component, listener)| component.has_own_login(listener)));
        direct.sort_by_key(|(component, _)| &component.name);
        direct.into_iter()
    }

    pub(super) fn port_mappings(&self) -> Vec<Value> {
        let mappings = self.direct_listeners().map(|(component, listener)| {
            let host_port = self.state.ports.get(&component.name, listener);
            let node_port = self.state.routing.node_port(component, listener);
            json!({ "listenAddress": "127.0.0.1", "hostPort": host_port, "containerPort": node_port })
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
        if self.state.declared.workers > 0 {
            // It has the volume and the ports, so the services run there; kind opens it only when it is alone.
            patches.push(json!({ "kind": "InitConfiguration", "nodeRegistration": { "taints": [] } }));
        }
        json!({
            "kind": "Cluster",
            "apiVersion": "kind.x-k8s.io/v1alpha4",
            "name": self.name,
            "networking": { "apiServerAddress": "127.0.0.1" },
            "kubeadmConfigPatches": patches.iter().map(Value::to_string).collect::<Value>(),
            "nodes": (0..=self.state.declared.workers as usize).map(node).collect::<Value>(),
        })
    }
}
