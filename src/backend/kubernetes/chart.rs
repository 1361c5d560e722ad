//! Gets someone else's chart onto this machine, and finds out what it needs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::helm::{Helm, Installation};
use crate::base::events::Step;
use crate::base::files;

use crate::stack::release::Chart;
use crate::state::Project;

/// The chart's folder or archive. A version is downloaded only once.
pub async fn fetch(chart: &Chart, helm: &Helm, project: &Project, step: &Step) -> Result<PathBuf> {
    if !chart.is_remote() {
        return Ok(project.stack.folder.join(&chart.name));
    }
    let short_name = chart.name.rsplit('/').next().unwrap_or_default();
    let version = chart.version.as_deref().unwrap_or_default();
    let (name, repo) = match std::env::var("LAKEHOUSE_CHART_MIRROR").ok().filter(|mirror| !mirror.is_empty()) {
        None => (chart.name.clone(), chart.repo.clone()),
        Some(mirror) if mirror.contains("://") => (short_name.to_owned(), Some(mirror)),
        Some(folder) => {
            return Ok(fs_err::canonicalize(Path::new(&folder).join(format!("{short_name}-{version}.tgz")))?);
        }
    };
    let archive = project.packages.cache.join("charts").join(files::fingerprint(&(&name, &repo, version)) + ".tgz");
    if archive.exists() {
        return Ok(archive);
    }
    step.doing(&format!("downloading {chart}"));
    let staging = tempfile::tempdir()?;
    let mut options = vec![format!("--version={version}"), format!("--destination={}", staging.path().display())];
    let source = match repo {
        Some(registry) if registry.starts_with("oci://") => format!("{}/{name}", registry.trim_end_matches('/')),
        Some(repo) => {
            options.push(format!("--repo={repo}"));
            name
        }
        None => name,
    };
    let options: Vec<_> = ["pull"].into_iter().chain(options.iter().map(String::as_str)).chain(["--"]).collect();
    helm.offline(&options, Path::new(&source)).await?;
    let downloaded = fs_err::read_dir(staging.path())?.next().context("Helm downloaded nothing")??.path();
    files::write_atomically(&archive, fs_err::read(downloaded)?, files::PUBLIC)?;
    Ok(archive)
}

/// Changes whenever a file of the chart does.
pub fn digest(chart: &Path) -> Result<String> {
    let mut sums = Vec::new();
    for entry in walkdir::WalkDir::new(chart).follow_links(true).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            sums.push((
                entry.path().strip_prefix(chart)?.display().to_string(),
                files::sha256(fs_err::read(entry.path())?),
            ));
        }
    }
    Ok(files::fingerprint(&sums))
}

/// As Kubernetes reads what Helm renders.
pub fn objects(yaml: &str) -> Result<Vec<Value>> {
    let options = serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins, budget: None, strict_booleans: true };
    Ok(serde_saphyr::from_multiple_with_options(yaml, options)?)
}

/// Helm installs these only once, and never upgrades them.
pub async fn definitions(chart: &Path, helm: &Helm) -> Result<Vec<Value>> {
    objects(&helm.offline(&["show", "crds"], chart).await?).context("cannot read the chart's CRDs")
}

/// Remembered by `revision`, since rendering takes longer than all the rest of an idle `up`.
pub async fn images(
    installation: &Installation<'_>,
    revision: &str,
    helm: &Helm,
    project: &Project,
) -> Result<BTreeSet<String>> {
    let remembered = project.packages.cache.join("charts").join(format!("{revision}.images.json"));
    if let Some(images) = files::read_json(&remembered)? {
        return Ok(images);
    }
    let version = project.stack.built_ins.base_images.node.split([':', '@']).nth(1).unwrap_or_default();
    let mut images = BTreeSet::new();
    objects(&helm.template(installation, version).await?)?.iter().for_each(|object| gather_images(object, &mut images));
    files::write_json(&remembered, &images)?;
    Ok(images)
}

/// A pod that has a login of its own is left to pull for itself.
fn gather_images(value: &Value, images: &mut BTreeSet<String>) {
    if value["containers"].is_array() && value["imagePullSecrets"][0].is_null() {
        let containers = ["containers", "initContainers"].into_iter().filter_map(|key| value[key].as_array()).flatten();
        images.extend(containers.filter_map(|container| container["image"].as_str()).map(str::to_owned));
    }
    let children =
        value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|map| map.values()));
    children.for_each(|child| gather_images(child, images));
}
