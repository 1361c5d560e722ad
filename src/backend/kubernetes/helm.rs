//! Runs Helm.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use duct::cmd;
use k8s_openapi::api::core::v1::Secret;
use kube::api::DeleteParams;
use tempfile::TempDir;

use super::api::{Connection, labelled};
use super::record::{HelmRecord, REVISION_LABEL};
use crate::base::error::Problem;
use crate::base::kubeconfig::Access;
use crate::base::tool;

pub struct Helm {
    pub program: PathBuf,
    pub access: Access,
}

/// A chart with its values, under the name and in the namespace that it is to have.
pub struct Installation<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub chart: &'a Path,
    /// The text of each values file.
    pub values: &'a [String],
}

impl Installation<'_> {
    /// Values go by file, since they may hold the user's secrets.
    fn arguments(&self) -> Result<(Vec<OsString>, TempDir)> {
        let folder =
            tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir()?;
        let mut arguments = vec![self.name.into(), self.chart.into(), format!("--namespace={}", self.namespace).into()];
        for (index, text) in self.values.iter().enumerate() {
            let file = folder.path().join(format!("values-{index}.yaml"));
            fs_err::write(&file, text)?;
            arguments.extend(["--values".into(), file.into()]);
        }
        Ok((arguments, folder))
    }
}

impl Helm {
    /// Keeps the user's proxies and logins, but nothing that could point Helm at another cluster.
    async fn run(&self, options: &[&str], arguments: Vec<OsString>, needs_cluster: bool) -> Result<String> {
        let mut all: Vec<OsString> = match &self.access {
            _ if !needs_cluster => vec!["--kubeconfig=/dev/null".into()],
            Access::Kubeconfig(file) => vec!["--kubeconfig".into(), file.into()],
            Access::Context(name) => vec![format!("--kube-context={name}").into()],
        };
        all.extend(options.iter().map(OsString::from).chain(arguments));
        let redirects =
            |name: &str| ["HELM_KUBE", "HELM_NAMESPACE", "HELM_DRIVER"].iter().any(|prefix| name.starts_with(prefix));
        let environment = std::env::vars_os().filter(|(name, _)| !redirects(&name.to_string_lossy()));
        tool::run(&format!("helm {}", options[0]), cmd(&self.program, all).full_env(environment)).await
    }

    pub async fn offline(&self, options: &[&str], path: &Path) -> Result<String> {
        self.run(options, vec![path.into()], false).await
    }

    pub async fn template(&self, installation: &Installation<'_>, kubernetes_version: &str) -> Result<String> {
        let (arguments, _values) = installation.arguments()?;
        self.run(&["template", "--skip-tests", "--kube-version", kubernetes_version], arguments, false).await
    }

    /// With no `wait`, returns once the objects are applied.
    pub async fn install(
        &self,
        connection: &Connection,
        installation: &Installation<'_>,
        revision: &str,
        wait: bool,
    ) -> Result<()> {
        let Installation { name, namespace, .. } = installation;
        let latest = HelmRecord::latest(connection, namespace, name).await?;
        if latest.as_ref().is_some_and(|record| record.revision.is_none()) {
            bail!(
                Problem::failure(format!("the release {name} in namespace {namespace} was not installed by lakehouse"))
                    .hint("uninstall it with Helm, or give the stack's release another name")
            );
        }
        if let Some(latest) = latest {
            latest.delete_edited(connection).await?;
        }
        // A killed Helm leaves a pending revision that blocks every later one. The stack's lock shows that
        // no Helm of ours is still at work.
        let pending = format!("owner=helm,name={name},status in (pending-install,pending-upgrade,pending-rollback)");
        connection.within::<Secret>(namespace).delete_collection(&DeleteParams::default(), &labelled(&pending)).await?;

        let label = format!("--labels={REVISION_LABEL}={revision}");
        let mut options = vec!["upgrade", "--install", "--skip-crds", "--history-max=3", "--timeout=10m", &label];
        // Takes back fields that were edited by hand, and drops values that have left the stack file.
        options.extend(["--server-side=true", "--force-conflicts", "--reset-values"]);
        options.extend(wait.then_some("--wait"));
        let (arguments, _values) = installation.arguments()?;
        self.run(&options, arguments, true).await.map(drop)
    }

    pub async fn uninstall(&self, name: &str, namespace: &str) -> Result<()> {
        self.run(&["uninstall", name, "--namespace", namespace, "--ignore-not-found"], Vec::new(), true).await.map(drop)
    }
}
