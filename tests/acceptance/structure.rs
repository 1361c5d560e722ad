//! Holds `src/` to the design in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::harness::files_under;

crate::trials![
    #[parallel]
    each_folder_uses_only_those_below_it,
    #[parallel]
    only_clients_name_a_program,
    #[parallel]
    no_trait_has_more_than_a_dozen_methods,
];

/// Each file by its path within `src/`, without comments and unit tests.
fn code() -> BTreeMap<PathBuf, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = files_under(&root).into_iter().filter(|file| !file.to_string_lossy().ends_with("tests.rs"));
    let code = files.map(|file| {
        let text = std::fs::read_to_string(&file).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let lines: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        (file.strip_prefix(&root).unwrap().to_owned(), lines.join("\n"))
    });
    code.collect()
}

fn each_folder_uses_only_those_below_it() {
    let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/architecture.md")).unwrap();
    let table = page.split_once("| In `src/`").unwrap().1.split_once("\n\n").unwrap().0;
    let first_cells = table.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
    let listed: Vec<_> =
        first_cells.flat_map(|cell| cell.split(", ")).map(|name| name.trim_matches(['`', '/'])).collect();
    let mention = Regex::new(r"\bcrate::(?:\{([^}]*)\}|(\w+))").unwrap();
    let mut folders = BTreeSet::new();
    for (file, text) in code().iter().filter(|(file, _)| file.iter().count() > 1) {
        let folder = file.iter().next().unwrap().to_str().unwrap();
        let allowed = &listed[listed.iter().position(|name| *name == folder).expect(folder)..];
        for used in mention.captures_iter(text).flat_map(|found| found.extract::<1>().1[0].split(", ")) {
            assert!(allowed.contains(&used), "{} uses {used}, which is above it", file.display());
        }
        folders.insert(folder.to_owned());
    }
    assert_eq!(folders.len(), listed.len());
}

fn only_clients_name_a_program() {
    let program = Regex::new("(?i)minio|postgres|metastore|trino").unwrap();
    let code = code();
    let naming = code.iter().filter(|(_, text)| program.is_match(text)).map(|(file, _)| file);
    let (clients, others): (Vec<_>, Vec<_>) = naming.partition(|file| file.starts_with("clients"));
    assert!(others.is_empty() && !clients.is_empty(), "{others:?} should ask for a capability");
}

fn no_trait_has_more_than_a_dozen_methods() {
    let definition = Regex::new(r"(?ms)^(?:pub\S* )?trait (\w+).*?^\}").unwrap();
    let all: String = code().into_values().map(|text| text + "\n").collect();
    let sizes = BTreeMap::from_iter(
        definition.captures_iter(&all).map(|found| (found[1].to_owned(), found[0].matches(" fn ").count())),
    );
    assert!(sizes["Services"] > 1 && sizes.values().all(|methods| *methods <= 12), "{sizes:?}");
}
