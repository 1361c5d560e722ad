//! Installs a service as a release of `charts/service`.

use std::path::Path;

use anyhow::{Context, Result};
use duct::cmd;
use serde_json::{Value, json};

use super::{kind, objects};
use crate::embedded::SERVICE_CHART;
use crate::stack::catalog::Component;
use crate::stack::template::Paths;
use crate::target::Launch;
use crate::tool;

pub fn values(launch: &Launch, image: &str, paths: &Paths, memory_mib: Option<u64>) -> Value {
    let component = launch.component;
    let ports = component
        .ports
        .iter()
        .map(|(name, port)| json!({ "name": name, "port": port, "nodePort": kind::node_port(*port) }));
    json!({
        "service": launch.service,
        "revision": launch.revision,
        "image": image,
        "paths": paths,
        "ports": ports.collect::<Value>(),
        "memory": format!("{}Mi", memory_mib.unwrap_or_default()),
        "secret": objects::SECRET,
        "claim": component.volume.then(|| objects::claim_name(component)),
    })
}

/// Returns once the objects are applied: Helm's own wait cannot say why a pod is not ready.
pub async fn install(program: &Path, kubeconfig: &Path, component: &Component, values: &Value) -> Result<()> {
    let scratch = tempfile::tempdir_in(kubeconfig.parent().context("a kubeconfig needs a folder")?)?;
    let (chart, values_file) = (scratch.path().join("chart"), scratch.path().join("values.json"));
    fs_err::create_dir(&chart)?;
    SERVICE_CHART.extract(&chart)?;
    fs_err::write(&values_file, crate::yaml::from_json(&values.to_string()))?;
    #[rustfmt::skip]
    let command = cmd!(
        program, "upgrade", "--install", &component.name, chart,
        "--namespace", &component.namespace,
        "--values", values_file,
        "--kubeconfig", kubeconfig,
        "--history-max", "3",
        // Takes back fields that were edited by hand.
        "--server-side", "true", "--force-conflicts",
    );
    // Without the user's environment, where a HELM_KUBE* variable could point it at another cluster.
    tool::run("helm upgrade", command.full_env([("HOME", scratch.path())])).await.map(drop)
}
