//! The rules of a stack file that its types cannot express.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::{Component, MINIO, TRINO, catalog};
use super::model::{Check, Expected, Seed, Settings, StackFile};
use super::{INTERNAL_BUCKET, WAREHOUSE_BUCKET};
use crate::error::suggest;
use crate::quantity::kubernetes_mib;
use crate::yaml::Mistakes;

/// The name becomes part of a node's host name, which has at most 63 characters.
pub const MAX_NAME_LENGTH: usize = 30;
const MIN_MEMORY_MIB: u64 = 64;

pub fn check(file: &StackFile, mistakes: &mut Mistakes) {
    if file.version != 1 {
        mistakes.add(&["version"], "this release reads only `version: 1`");
    }
    if let Some(fault) = name_fault(&file.name) {
        mistakes.add(&["name"], fault);
    }
    if file.cluster.workers > 0 {
        mistakes.add(&["cluster", "workers"], "a cluster has one node; write `workers: 0`");
    }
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
        for (listener, port) in &settings.ports {
            if let Some(other) = pinned_ports.insert(port, name) {
                mistakes.add(&["components", name, "ports", listener], format!("{other} already has port {port}"));
            }
        }
    }

    let present = catalog().with_needs(file.components.keys());
    for (section, is_used, needed) in
        [("seeds", !file.seeds.is_empty(), MINIO), ("checks", !file.checks.is_empty(), TRINO)]
    {
        if is_used && !present.contains(needed) {
            mistakes.add(&[section], format!("{section} need {needed}; add `{needed}: {{}}` under `components:`"));
        }
    }
    let listed = file.components.get(MINIO).into_iter().flatten().flat_map(|minio| &minio.buckets);
    let buckets = listed.map(String::as_str).chain([WAREHOUSE_BUCKET]).collect();
    for (name, seed) in &file.seeds {
        check_seed(name, seed, &buckets, mistakes);
    }
    for (name, check) in &file.checks {
        check_check(name, check, file, mistakes);
    }
}

pub fn name_fault(name: &str) -> Option<String> {
    (!is_dns_name(name, 1..=MAX_NAME_LENGTH, "-")).then(|| {
        format!("`{name}` cannot name a stack; use up to {MAX_NAME_LENGTH} lower-case letters, digits and inner dashes")
    })
}

pub fn is_dns_name(name: &str, length: std::ops::RangeInclusive<usize>, separators: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    length.contains(&name.len())
        && name.starts_with(is_plain)
        && name.ends_with(is_plain)
        && name.chars().all(|c| is_plain(c) || separators.contains(c))
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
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
    if let Some(memory) = &settings.memory
        && kubernetes_mib(memory).is_none_or(|mib| mib < MIN_MEMORY_MIB)
    {
        add(&["memory"], format!("`{memory}` is not {MIN_MEMORY_MIB}Mi of memory or more; write it like 512Mi or 2Gi"));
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
    for variable in settings.env.keys().filter(|variable| !is_variable_name(variable)) {
        add(&["env", variable], format!("`{variable}` cannot name a variable; use letters, digits and underscores"));
    }
    for (section, properties) in [("config", &settings.config), ("conf", &settings.conf)] {
        for key in properties.keys().filter(|key| key.is_empty() || key.contains('=')) {
            add(&[section, key], format!("`{key}` cannot name a property; write `NAME: VALUE`"));
        }
    }
    for catalog in settings.catalogs.keys().filter(|catalog| !is_dns_name(catalog, 1..=100, "_-")) {
        add(
            &["catalogs", catalog],
            format!("`{catalog}` cannot name a catalog; use lower-case letters, digits and underscores"),
        );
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

fn check_seed(name: &str, seed: &Seed, buckets: &BTreeSet<&str>, mistakes: &mut Mistakes) {
    let bucket = &seed.to.bucket;
    if !buckets.contains(bucket.as_str()) {
        mistakes.add(&["seeds", name, "to"], format!("no bucket `{bucket}`; add it to `components.minio.buckets`"));
    }
    if seed.to.prefix.split('/').any(|part| part == "." || part == "..") {
        mistakes.add(&["seeds", name, "to"], "S3 has no `.` or `..` folders; write the path in full");
    }
    if seed.sha256.as_ref().is_some_and(|sum| hex::decode(sum).map_or(true, |bytes| bytes.len() != 32)) {
        mistakes.add(&["seeds", name, "sha256"], "a SHA-256 checksum is 64 hexadecimal digits");
    }
}

fn check_check(name: &str, check: &Check, file: &StackFile, mistakes: &mut Mistakes) {
    let compares = check.equals.is_some() || check.min.is_some() || check.max.is_some();
    if compares == check.empty.is_some() {
        mistakes.add(&["checks", name], format!("check `{name}` needs `equals`, `min` or `max`, or else `empty`"));
    }
    if let Some(Expected::RowsOf { rows_of }) = &check.equals
        && !file.seeds.contains_key(rows_of)
    {
        mistakes
            .add(&["checks", name, "equals"], format!("no seed `{rows_of}`; {}", suggest(rows_of, file.seeds.keys())));
    }
}
