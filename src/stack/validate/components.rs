//! The rules of `components:`.

use std::collections::BTreeMap;
use std::path::Path;

use super::{is_dns_name, kubernetes, property_fault, variable_fault, workers_fault};
use crate::base::error::suggest;
use crate::base::quantity::kubernetes_mib;
use crate::base::yaml::Mistakes;
use crate::stack::INTERNAL_BUCKET;
use crate::stack::catalog::{Component, catalog};
use crate::stack::model::{Settings, StackFile};
use crate::stack::release::Chart;

const MIN_MIB: u64 = 64;
const CONNECTORS: [&str; 2] = ["hive", "iceberg"];
const BUILT_IN_CATALOGS: [&str; 2] = ["hive", "lakehouse"];

pub fn check(file: &StackFile, folder: &Path, mistakes: &mut Mistakes) {
    if file.components.is_empty() {
        mistakes.add(&["components"], "a stack needs a component; `trino: {}` alone is a working one");
    }
    let mut pinned_ports = BTreeMap::new();
    for (name, settings) in &file.components {
        let Some(component) = catalog().find(name) else {
            let fix = suggest(name, catalog().components().map(|known| &known.name));
            mistakes.add(&["components", name], format!("unknown component `{name}`; {fix}"));
            continue;
        };
        let Some(settings) = settings else { continue };
        check_settings(component, settings, mistakes);
        if let Some(chart) = Chart::of_component(component, settings) {
            kubernetes::check_chart(&chart, folder, &["components", name], mistakes);
        }
        for (listener, port) in &settings.ports {
            if let Some(other) = pinned_ports.insert(port, name) {
                mistakes.add(&["components", name, "ports", listener], format!("{other} already has port {port}"));
            }
        }
    }
}

fn check_settings(component: &Component, settings: &Settings, mistakes: &mut Mistakes) {
    let name = component.name.as_str();
    let mut add = |keys: &[&str], message: String| mistakes.add(&[&["components", name], keys].concat(), message);

    let [given, defaults] = [settings, &Settings::default()].map(|settings| serde_json::json!(settings));
    for (key, value) in given.as_object().into_iter().flatten() {
        if *value != defaults[key] && !component.settings.contains(key) {
            add(&[key], format!("{name} has no setting `{key}`; {}", suggest(key, &component.settings)));
        }
    }
    for (key, size) in [("memory", &settings.memory), ("storage", &settings.storage)] {
        if let Some(size) = size.as_ref().filter(|size| kubernetes_mib(size).is_none_or(|mib| mib < MIN_MIB)) {
            add(&[key], format!("`{size}` is not {MIN_MIB}Mi of {key} or more; write it like 512Mi or 2Gi"));
        }
    }
    if let Some(fault) = workers_fault(settings.workers) {
        add(&["workers"], fault);
    }
    let versions = &component.versions;
    if let Some(version) = &settings.version
        && !(versions.is_empty() || versions.contains_key(version))
    {
        let known: Vec<_> = versions.keys().map(String::as_str).collect();
        add(&["version"], format!("there is no {name} `{version}`; choose {}", known.join(" or ")));
    }
    for (listener, port) in &settings.ports {
        if !component.ports.contains_key(listener) {
            add(
                &["ports", listener],
                format!("{name} has no port `{listener}`; {}", suggest(listener, component.ports.keys())),
            );
        } else if *port < 1024 {
            add(&["ports", listener], format!("port {port} is reserved; choose one from 1024 up"));
        }
    }
    for variable in settings.env.keys() {
        variable_fault(variable).into_iter().for_each(|fault| add(&["env", variable], fault));
    }
    for (section, properties) in [("config", &settings.config), ("conf", &settings.conf)] {
        for key in properties.keys() {
            property_fault(key).into_iter().for_each(|fault| add(&[section, key], fault));
        }
    }
    for catalog in settings.catalogs.keys().filter(|catalog| !is_dns_name(catalog, 1..=100, "_-")) {
        add(
            &["catalogs", catalog],
            format!("`{catalog}` cannot name a catalog; use lower-case letters, digits and underscores"),
        );
    }
    // A plugin folder of the user's own may hold any connector.
    for (catalog, properties) in settings.catalogs.iter().filter(|_| !settings.config.contains_key("plugin.dir")) {
        let installed = CONNECTORS.join(" and ");
        match properties.get("connector.name") {
            _ if catalog == "system" => {
                add(&["catalogs", catalog], "`system` is Trino's own catalog; choose another name".to_owned())
            }
            Some(connector) if !CONNECTORS.contains(&connector.as_str()) => {
                let fault = format!("the connector `{connector}` is not installed; only {installed} are");
                add(&["catalogs", catalog, "connector.name"], fault);
            }
            None if !BUILT_IN_CATALOGS.contains(&catalog.as_str()) => {
                add(
                    &["catalogs", catalog],
                    format!("catalog `{catalog}` needs a `connector.name`; {installed} are installed"),
                );
            }
            _ => {}
        }
    }
    for bucket in &settings.buckets {
        if bucket == INTERNAL_BUCKET {
            add(&["buckets"], format!("lakehouse keeps its own files in `{bucket}`; choose another name"));
        } else if !is_dns_name(bucket, 3..=63, ".-") || bucket.contains("..") {
            add(
                &["buckets"],
                format!("`{bucket}` cannot name a bucket; use 3 to 63 lower-case letters, digits, dots and dashes"),
            );
        }
    }
}
