//! The objects that live outside Helm releases, so that no upgrade or uninstall can touch them.

use serde_json::{Value, json};

use crate::application::submission::SERVICE_ACCOUNT;
use crate::stack::Component;
use crate::state::Credentials;

pub const SECRET: &str = "lakehouse-credentials";
/// Holds the name of the stack that made a namespace or a CRD.
pub const STACK_LABEL: &str = "lakehouse/stack";

pub fn namespace(name: &str, stack: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name, "labels": { STACK_LABEL: stack } } })
}

pub fn secret(namespace: &str, credentials: &Credentials) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": { "name": SECRET, "namespace": namespace },
        "stringData": credentials,
    })
}

/// Only the stack's own namespaces may reach the pods that have `label`. Port-forwards are not affected.
pub fn network_policy(name: &str, namespace: &str, label: &str, stack: &str) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": { "name": name, "namespace": namespace },
        "spec": {
            "podSelector": { "matchExpressions": [{ "key": label, "operator": "Exists" }] },
            "policyTypes": ["Ingress"],
            "ingress": [{ "from": [{ "namespaceSelector": { "matchLabels": { STACK_LABEL: stack } } }] }],
        },
    })
}

pub fn claim_name(component: &Component) -> String {
    format!("{}-data", component.name)
}

/// With no class, the cluster's default applies.
pub fn claim(component: &Component, namespace: &str, size: &str, class: Option<&str>) -> Value {
    let mut spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": size } } });
    class.into_iter().for_each(|class| spec["storageClassName"] = class.into());
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": { "name": claim_name(component), "namespace": namespace },
        "spec": spec,
    })
}

/// A folder on the node, and a claim that is bound to it.
pub fn folder_volume(component: &Component, node_path: &str) -> [Value; 2] {
    let name = claim_name(component);
    let namespace = &component.namespace;
    // A folder has no quota; the sizes only have to match.
    let size = "100Gi";
    let volume = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": { "name": name },
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": { "storage": size },
            "claimRef": { "name": name, "namespace": namespace },
            "hostPath": { "path": node_path, "type": "Directory" },
            "persistentVolumeReclaimPolicy": "Retain",
        },
    });
    let mut claim = claim(component, namespace, size, Some(""));
    claim["spec"]["volumeName"] = name.into();
    [volume, claim]
}

/// What `spark-submit` and a driver need to manage their pods.
pub fn job_account(namespace: &str) -> [Value; 3] {
    let metadata = json!({ "name": SERVICE_ACCOUNT, "namespace": namespace });
    [
        json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata }),
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "Role",
            "metadata": metadata,
            "rules": [{
                "apiGroups": [""],
                "resources": ["pods", "configmaps", "services", "persistentvolumeclaims"],
                "verbs": ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"],
            }],
        }),
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": SERVICE_ACCOUNT },
            "subjects": [{ "kind": "ServiceAccount", "name": SERVICE_ACCOUNT, "namespace": namespace }],
        }),
    ]
}
