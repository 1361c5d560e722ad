//! The rules of a stack file that its types cannot express.

mod components;
mod kubernetes;
mod seeds;
mod services;

use std::path::Path;

pub use self::seeds::partition_field;
pub use self::services::check_together as check_services_together;
use super::built_in::BuiltIns;
use super::model::{Check, Expected, StackFile};
use super::order::{self, Needs};
use super::{Capability, WAREHOUSE_BUCKET};
use crate::base::error::suggest;
use crate::base::yaml::Mistakes;

/// The name becomes part of a node's host name, which has at most 63 characters.
pub const MAX_NAME_LENGTH: usize = 30;
const MAX_WORKERS: u32 = 16;

/// Paths in the file start from `folder`.
pub fn check(file: &StackFile, built_ins: &BuiltIns, folder: &Path, mistakes: &mut Mistakes) {
    if file.version != 1 {
        mistakes.add(&["version"], "this release reads only `version: 1`");
    }
    if let Some(fault) = name_fault(&file.name) {
        mistakes.add(&["name"], fault);
    }
    for (key, fault) in file.allow.faults() {
        mistakes.add(&["allow", key], fault);
    }
    components::check(file, built_ins, folder, mistakes);
    services::check(file, built_ins, folder, mistakes);
    kubernetes::check(file, built_ins, folder, mistakes);

    let present = file.built_in_names(built_ins);
    let sections = [
        ("images", !file.images.is_empty(), Capability::Spark),
        ("seeds", !file.seeds.is_empty(), Capability::S3),
        ("seeds", file.seeds.values().any(|seed| seed.table.is_some()), Capability::Sql),
        ("checks", !file.checks.is_empty(), Capability::Sql),
    ];
    for (section, is_used, capability) in sections {
        let needed = built_ins.provider(capability);
        if is_used && !present.contains(needed) {
            mistakes.add(&[section], format!("{section} need {needed}; add `{needed}: {{}}` under `components:`"));
        }
    }
    let store = built_ins.provider(Capability::S3);
    let listed = file.components.get(store).into_iter().flatten().flat_map(|s3| &s3.buckets);
    let buckets = listed.map(String::as_str).chain([WAREHOUSE_BUCKET]).collect();
    for (name, seed) in &file.seeds {
        seeds::check(name, seed, store, &buckets, mistakes);
    }
    for (name, check) in &file.checks {
        check_check(name, check, file, mistakes);
    }
}

fn check_cycle(section: &str, needs: &Needs, mistakes: &mut Mistakes) {
    if let Some(cycle) = order::cycle(needs) {
        let fault = format!("these need each other, so none can start: {}", cycle.join(" → "));
        mistakes.add(&[section, cycle[0], "needs"], fault);
    }
}

fn require_name(name: &str, what: &str, keys: &[&str], mistakes: &mut Mistakes) {
    if !is_dns_name(name, 1..=MAX_NAME_LENGTH, "-") {
        let rule = format!("use up to {MAX_NAME_LENGTH} lower-case letters, digits and inner dashes");
        mistakes.add(keys, format!("`{name}` cannot name {what}; {rule}"));
    }
}

fn require_path(folder: &Path, path: &Path, keys: &[&str], mistakes: &mut Mistakes) {
    if !folder.join(path).exists() {
        mistakes.add(keys, format!("there is no {}; paths start from the stack file", folder.join(path).display()));
    }
}

pub fn workers_fault(workers: u32) -> Option<String> {
    (workers > MAX_WORKERS).then(|| format!("{workers} workers are more than the limit of {MAX_WORKERS}"))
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

/// The words of `text`, as a name short enough for a stack. Empty if it has none.
pub fn to_dns_name(text: &str) -> String {
    let text = text.to_ascii_lowercase();
    let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!("{:.MAX_NAME_LENGTH$}", words.join("-")).trim_end_matches('-').to_owned()
}

pub fn variable_fault(name: &str) -> Option<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    (!(name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_plain)))
        .then(|| format!("`{name}` cannot name a variable; use letters, digits and underscores"))
}

pub fn property_fault(name: &str) -> Option<String> {
    (name.is_empty() || name.contains('=')).then(|| format!("`{name}` cannot name a property; write `NAME: VALUE`"))
}

fn check_check(name: &str, check: &Check, file: &StackFile, mistakes: &mut Mistakes) {
    let compares = check.equals.is_some() || check.min.is_some() || check.max.is_some();
    if compares == check.empty.is_some() {
        mistakes.add(&["checks", name], format!("check `{name}` needs `equals`, `min` or `max`, or else `empty`"));
    }
    let has_rows = matches!(check.equals, Some(Expected::Rows(_) | Expected::Column(_) | Expected::Query { .. }));
    if has_rows && (check.min.is_some() || check.max.is_some()) {
        mistakes.add(&["checks", name], "`min` and `max` are for one value, not rows; make them a check of their own");
    }
    if let Some(Expected::RowsOf { rows_of }) = &check.equals
        && !file.seeds.contains_key(rows_of)
    {
        mistakes
            .add(&["checks", name, "equals"], format!("no seed `{rows_of}`; {}", suggest(rows_of, file.seeds.keys())));
    }
}
