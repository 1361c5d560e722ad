//! The rules of a stack file that its types cannot express.

mod components;
mod kubernetes;
mod seeds;

use std::path::Path;

pub use self::seeds::partition_field;
use super::WAREHOUSE_BUCKET;
use super::catalog::{MINIO, SPARK, TRINO};
use super::model::{Check, Expected, StackFile};
use crate::base::error::suggest;
use crate::base::yaml::Mistakes;

/// The name becomes part of a node's host name, which has at most 63 characters.
const MAX_NAME_LENGTH: usize = 30;
const MAX_WORKERS: u32 = 16;

/// Paths in the file start from `folder`.
pub fn check(file: &StackFile, folder: &Path, mistakes: &mut Mistakes) {
    if file.version != 1 {
        mistakes.add(&["version"], "this release reads only `version: 1`");
    }
    if let Some(fault) = name_fault(&file.name) {
        mistakes.add(&["name"], fault);
    }
    components::check(file, folder, mistakes);
    kubernetes::check(file, folder, mistakes);

    let present = file.component_names();
    let sections = [
        ("images", !file.images.is_empty(), SPARK),
        ("seeds", !file.seeds.is_empty(), MINIO),
        ("seeds", file.seeds.values().any(|seed| seed.table.is_some()), TRINO),
        ("checks", !file.checks.is_empty(), TRINO),
    ];
    for (section, is_used, needed) in sections {
        if is_used && !present.contains(needed) {
            mistakes.add(&[section], format!("{section} need {needed}; add `{needed}: {{}}` under `components:`"));
        }
    }
    let listed = file.components.get(MINIO).into_iter().flatten().flat_map(|minio| &minio.buckets);
    let buckets = listed.map(String::as_str).chain([WAREHOUSE_BUCKET]).collect();
    for (name, seed) in &file.seeds {
        seeds::check(name, seed, &buckets, mistakes);
    }
    for (name, check) in &file.checks {
        check_check(name, check, file, mistakes);
    }
}

fn workers_fault(workers: u32) -> Option<String> {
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
