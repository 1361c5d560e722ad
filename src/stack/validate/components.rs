//! The rules of `components:`.

use std::collections::BTreeMap;
use std::path::Path;

use super::{is_dns_name, kubernetes, property_fault, variable_fault, workers_fault};
use crate::base::error::suggest;
use crate::base::quantity::kubernetes_mib;
use crate::base::yaml::Mistakes;
use crate::stack::Capability;
use crate::stack::INTERNAL_BUCKET;
use crate::stack::built_in::{BuiltIn, BuiltIns, Connectors};
use crate::stack::definition::Listener;
use crate::stack::model::{Properties, Settings, StackFile};
use crate::stack::release::Chart;

const MIN_MIB: u64 = 64;

pub fn check(file: &StackFile, built_ins: &BuiltIns, folder: &Path, mistakes: &mut Mistakes) {
    if file.components.is_empty() && file.services.is_empty() {
        let example = built_ins.provider(Capability::Sql);
        mistakes.add(&["components"], format!("a stack needs a component; `{example}: {{}}` alone is a working one"));
    }
    for (name, settings) in &file.components {
        let Some(component) = built_ins.components.get(name) else {
            let fix = suggest(name, built_ins.components.keys());
            mistakes.add(&["components", name], format!("unknown component `{name}`; {fix}"));
            continue;
        };
        let Some(settings) = settings else { continue };
        check_settings(name, component, settings, &mut |keys, fault| {
            mistakes.add(&[&["components", name], keys].concat(), fault)
        });
        if let Some(chart) = Chart::of_built_in(component, settings) {
            kubernetes::check_chart(&chart, folder, &["components", name], mistakes);
        }
    }
    let of_components =
        file.components.iter().filter_map(|(name, settings)| Some(("components", name, &settings.as_ref()?.ports)));
    let of_services = file.services.iter().map(|(name, service)| ("services", name, &service.ports));
    let mut pinned = BTreeMap::new();
    for (section, name, ports) in of_components.chain(of_services) {
        for (listener, port) in ports {
            if let Some(other) = pinned.insert(port, name) {
                mistakes.add(&[section, name, "ports", listener], format!("{other} already has port {port}"));
            }
        }
    }
}

/// Takes the keys that lead from a component or service to a mistake, and what it is.
type Add<'a> = &'a mut dyn FnMut(&[&str], String);

pub fn check_sizes(memory: &Option<String>, storage: &Option<String>, add: Add) {
    for (key, size) in [("memory", memory), ("storage", storage)] {
        if let Some(size) = size.as_ref().filter(|size| kubernetes_mib(size).is_none_or(|mib| mib < MIN_MIB)) {
            add(&[key], format!("`{size}` is not {MIN_MIB}Mi of {key} or more; write it like 512Mi or 2Gi"));
        }
    }
}

pub fn check_pins(name: &str, ports: &BTreeMap<String, u16>, listeners: &BTreeMap<String, Listener>, add: Add) {
    for (listener, port) in ports {
        if !listeners.contains_key(listener) {
            let fix = suggest(listener, listeners.keys());
            add(&["ports", listener], format!("{name} has no port `{listener}`; {fix}"));
        } else if *port < 1024 {
            add(&["ports", listener], format!("port {port} is reserved; choose one from 1024 up"));
        }
    }
}

pub fn check_env(env: &Properties, add: Add) {
    for variable in env.keys() {
        variable_fault(variable).into_iter().for_each(|fault| add(&["env", variable], fault));
    }
}

fn check_catalogs(title: &str, connectors: &Connectors, settings: &Settings, add: Add) {
    for (catalog, properties) in &settings.catalogs {
        let at = ["catalogs", catalog];
        match properties.get(Connectors::PROPERTY) {
            _ if !is_dns_name(catalog, 1..=100, "_-") => {
                add(&at, format!("`{catalog}` cannot name a catalog; use lower-case letters, digits and underscores"))
            }
            _ if !Connectors::are_managed(settings) => {}
            _ if catalog == "system" => add(&at, format!("`system` is {title}'s own catalog; choose another name")),
            Some(connector) if connectors.plugin(connector).is_none() => add(
                &["catalogs", catalog, Connectors::PROPERTY],
                format!("`{connector}` cannot name a connector; write it like tpch or delta_lake"),
            ),
            None if !connectors.catalogs.contains(catalog) => {
                add(&at, format!("catalog `{catalog}` needs a `{}`", Connectors::PROPERTY))
            }
            _ => {}
        }
    }
}

fn check_settings(name: &str, component: &BuiltIn, settings: &Settings, add: Add) {
    let [given, defaults] = [settings, &Settings::default()].map(|settings| serde_json::json!(settings));
    for (key, value) in given.as_object().into_iter().flatten() {
        if *value != defaults[key] && !component.settings.contains(key) {
            add(&[key], format!("{name} has no setting `{key}`; {}", suggest(key, &component.settings)));
        }
    }
    check_sizes(&settings.memory, &settings.storage, add);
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
    check_pins(name, &settings.ports, &component.definition.listeners, add);
    check_env(&settings.env, add);
    for (section, properties) in [("config", &settings.config), ("conf", &settings.conf)] {
        for key in properties.keys() {
            property_fault(key).into_iter().for_each(|fault| add(&[section, key], fault));
        }
    }
    if let Some(connectors) = &component.connectors {
        check_catalogs(component.title.as_deref().unwrap_or(name), connectors, settings, add);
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
