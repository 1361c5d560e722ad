//! The rules of `cluster:`, `images:` and `releases:`.

use std::path::Path;

use oci_spec::distribution::Reference;

use super::{check_cycle, require_name, require_path, workers_fault};
use crate::base::error::suggest;
use crate::base::yaml::Mistakes;
use crate::stack::Capability;
use crate::stack::built_in::BuiltIns;
use crate::stack::model::{ListedRelease, StackFile, TargetName, Values};
use crate::stack::release::Chart;

pub fn check(file: &StackFile, built_ins: &BuiltIns, folder: &Path, mistakes: &mut Mistakes) {
    check_cluster(file, built_ins, mistakes);
    for (name, image) in &file.images {
        require_name(name, "an image", &["images", name], mistakes);
        require_path(folder, &image.dockerfile, &["images", name, "dockerfile"], mistakes);
        image.context.iter().for_each(|path| require_path(folder, path, &["images", name, "context"], mistakes));
    }
    for (name, release) in &file.releases {
        check_release(name, release, file, built_ins, folder, mistakes);
    }
    check_cycle("releases", &file.release_needs(), mistakes);
}

fn check_cluster(file: &StackFile, built_ins: &BuiltIns, mistakes: &mut Mistakes) {
    let cluster = &file.cluster;
    if let Some(fault) = workers_fault(cluster.workers) {
        mistakes.add(&["cluster", "workers"], fault);
    }
    if cluster.target == TargetName::Existing && (cluster.context.is_none() || cluster.registry.is_none()) {
        mistakes.add(&["cluster", "target"], "`existing` needs a kubeconfig `context:`, and a `registry:` to push to");
    }
    // With no host, Docker would push to the public hub.
    let names_a_host = |registry: &str| {
        format!("{registry}/image").parse::<Reference>().is_ok_and(|image| registry.starts_with(image.registry()))
    };
    if let Some(registry) = cluster.registry.as_ref().filter(|registry| !names_a_host(registry)) {
        let message = format!("`{registry}` is not a registry; write HOST[:PORT][/PATH], with no scheme");
        mistakes.add(&["cluster", "registry"], message);
    }
    let ingress = built_ins.provider(Capability::Ingress);
    if cluster.ingress_class.is_some() && file.built_in_names(built_ins).contains(ingress) {
        mistakes.add(&["cluster", "ingress_class"], format!("this takes the place of {ingress}; remove one of them"));
    }
}

fn check_release(
    name: &str,
    release: &ListedRelease,
    file: &StackFile,
    built_ins: &BuiltIns,
    folder: &Path,
    mistakes: &mut Mistakes,
) {
    require_name(name, "a release", &["releases", name], mistakes);
    if built_ins.components.contains_key(name) {
        mistakes.add(&["releases", name], format!("`{name}` is a component; list it there, or rename this release"));
    }
    if let Some(namespace) = &release.namespace {
        require_name(namespace, "a namespace", &["releases", name, "namespace"], mistakes);
    }
    check_chart(&Chart::of_listed(release), folder, &["releases", name], mistakes);
    if let Some(Values::File(path)) = &release.values {
        require_path(folder, path, &["releases", name, "values"], mistakes);
    }
    for need in &release.needs {
        if file.resolve(need, built_ins).is_none() {
            let known = built_ins.components.keys().chain(file.services.keys()).chain(file.releases.keys());
            let message = format!("no component or release `{need}`; {}", suggest(need, known));
            mistakes.add(&["releases", name, "needs"], message);
        }
    }
}

pub fn check_chart(chart: &Chart, folder: &Path, keys: &[&str], mistakes: &mut Mistakes) {
    let keys = [keys, &["chart"]].concat();
    let is_exact = |version: &String| !version.contains(['*', '^', '~', '<', '>', ' ']) && !version.ends_with(".x");
    if chart.is_remote() && !chart.version.as_ref().is_some_and(is_exact) {
        mistakes.add(&keys, format!("give `{}` an exact `version:`, so that every `up` installs the same", chart.name));
    } else if !chart.is_remote() && !folder.join(&chart.name).exists() {
        let path = folder.join(&chart.name);
        mistakes.add(&keys, format!("there is no chart at {}; for one in a repository, add `repo:`", path.display()));
    }
}
