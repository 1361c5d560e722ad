//! The rules of `seeds:`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::yaml::Mistakes;
use crate::stack::seed::Seed;

/// The transform, if any, the column, and what follows it within the brackets.
pub fn partition_field(text: &str) -> Option<(Option<&str>, &str, &str)> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:(year|month|day|hour)\(([^(),]+)\)|(bucket|truncate)\(([^(),]+)(, *\d+)\)|([^(),]+))$")
            .expect("the pattern is fixed and valid")
    });
    let parts = FIELD.captures(text)?;
    let first_of = |groups: &[usize]| groups.iter().find_map(|group| Some(parts.get(*group)?.as_str()));
    Some((first_of(&[1, 3]), first_of(&[2, 4, 6])?, first_of(&[5]).unwrap_or_default()))
}

/// It goes into SQL as it is, so it must be unable to end the cast that it stands in.
fn is_type(text: &str) -> bool {
    let depth = text.chars().try_fold(0u32, |depth, c| match c {
        '(' => Some(depth + 1),
        ')' => depth.checked_sub(1),
        ',' if depth == 0 => None,
        _ => (c.is_ascii_alphanumeric() || " _,".contains(c)).then_some(depth),
    });
    depth == Some(0) && text.starts_with(|c: char| c.is_ascii_alphabetic())
}

fn other_scheme(source: &str) -> Option<&str> {
    let (scheme, _) = source.split_once("://").filter(|(scheme, _)| !scheme.contains('/'))?;
    (!["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known))).then_some(scheme)
}

/// `store` is the component that has the `buckets`.
pub fn check(name: &str, seed: &Seed, store: &str, buckets: &BTreeSet<&str>, mistakes: &mut Mistakes) {
    let mut add = |keys: &[&str], fault: &str| mistakes.add(&[&["seeds", name], keys].concat(), fault);
    if seed.to.is_some() == seed.table.is_some() {
        add(&[], "a seed needs either `to`, for files, or `table`");
    }
    if let Some(bucket) = seed.to.as_ref().map(|to| &to.bucket).filter(|bucket| !buckets.contains(bucket.as_str())) {
        add(&["to"], &format!("no bucket `{bucket}`; add it to `components.{store}.buckets`"));
    }
    let origins = seed.origins(false);
    let sources = origins.iter().flatten().map(|origin| ("from", &origin.from));
    let sources = sources.chain(seed.sample.iter().map(|sample| ("sample", sample)));
    // The rest of the address is left out, as it may hold a password.
    for (key, scheme) in sources.filter_map(|(key, source)| Some((key, other_scheme(source)?))).collect::<BTreeSet<_>>()
    {
        add(
            &[key],
            &format!("a seed cannot read `{scheme}://`; name a file, a folder, a glob, or an http or https URL"),
        );
    }
    match origins {
        Ok(origins)
            if origins.iter().flat_map(|origin| origin.prefix.split('/')).any(|part| part == "." || part == "..") =>
        {
            add(&["to"], "S3 has no `.` or `..` folders; write the path in full");
        }
        Ok(_) => {}
        Err(fault) => add(&["each"], &fault),
    }
    if seed.sha256.0.iter().any(|sum| hex::decode(sum).map_or(true, |bytes| bytes.len() != 32)) {
        add(&["sha256"], "a SHA-256 checksum is 64 hexadecimal digits");
    }
    let is_plain = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if seed.table.is_some() && !seed.table_name().is_some_and(|(schema, table)| is_plain(schema) && is_plain(table)) {
        add(&["table"], "write SCHEMA.TABLE, in letters, digits and underscores");
    }
    for (key, is_used) in [("partition_by", !seed.partition_by.is_empty()), ("columns", !seed.columns.is_empty())] {
        if is_used && seed.table.is_none() {
            add(&[key], &format!("`{key}` is for a seed with a `table`"));
        }
    }
    for field in seed.partition_by.iter().filter(|field| partition_field(field).is_none()) {
        add(&["partition_by"], &format!("`{field}` is not a column, nor like month(COLUMN) or \"bucket(COLUMN, 8)\""));
    }
    for (column, sql_type) in seed.columns.iter().filter(|(_, sql_type)| !is_type(sql_type)) {
        add(
            &["columns", column],
            &format!(
                "`{sql_type}` is not a type; write one like bigint or \"decimal(10, 2)\", in quotes if it has a comma"
            ),
        );
    }
    if seed.csv.delimiter.is_some_and(|delimiter| !delimiter.is_ascii()) {
        add(&["csv", "delimiter"], "a delimiter is one ASCII character");
    }
}
