//! The objects that live outside Helm releases, so that no upgrade or uninstall can touch them.

use serde_json::{Value, json};

use crate::job::submission::SERVICE_ACCOUNT;
use crate::stack::catalog::Component;
use crate::state::Credentials;

pub const SECRET: &str = "lakehouse-credentials";

/// A namespace and its copy of the credentials.
pub fn namespace(name: &str, credentials: &Credentials) -> Vec<Value> {
    vec![
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } }),
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": SECRET, "namespace": name },
            "stringData": credentials.all(),
        }),
    ]
}

pub fn claim_name(component: &Component) -> String {
    format!("{}-data", component.name)
}

/// A folder on the node, and a claim bound to it.
pub fn volume(component: &Component, node_path: &str) -> [Value; 2] {
    let (name, namespace) = (claim_name(component), &component.namespace);
    // A folder has no quota; the sizes only have to match.
    let size = json!({ "storage": "100Gi" });
    [
        json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": { "name": name },
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "capacity": size,
                "claimRef": { "name": name, "namespace": namespace },
                "hostPath": { "path": node_path, "type": "Directory" },
                "persistentVolumeReclaimPolicy": "Retain",
            },
        }),
        json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": { "name": name, "namespace": namespace },
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "resources": { "requests": size },
                "storageClassName": "",
                "volumeName": name,
            },
        }),
    ]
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
