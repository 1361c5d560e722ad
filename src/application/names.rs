//! What jobs are called, and which jobs a project has.

use std::collections::BTreeSet;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::file::{JobFile, language_of};
use super::manifest::local_path;
use crate::stack::to_dns_name;

const SEARCH_DEPTH: usize = 4;
/// Enough for any project's code, and quick to get through in a folder of data.
const SEARCH_LIMIT: usize = 20_000;

/// Of a program that is run with no manifest.
pub fn of_program(path: &Path) -> String {
    let name = if language_of(path).is_some() { path.file_stem() } else { path.file_name() };
    let name = to_dns_name(&name.unwrap_or_default().to_string_lossy());
    if name.starts_with(char::is_alphabetic) { name } else { to_dns_name(&format!("job-{name}")) }
}

/// A program's job may also be named as its file is: `build_gold` or `jobs/build_gold.py` for `build-gold`.
pub fn is_name_of(written: &str, job: &str) -> bool {
    written == job || of_program(Path::new(written)) == job
}

/// Of the manifests under `folder`, and of the programs there that no manifest runs.
pub fn in_folder(folder: &Path) -> BTreeSet<String> {
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_installed = name == "node_modules" || entry.path().join("pyvenv.cfg").exists();
        entry.depth() == 0 || !(name.starts_with('.') || is_installed)
    };
    let walk = WalkDir::new(folder).max_depth(SEARCH_DEPTH).into_iter().filter_entry(is_own).take(SEARCH_LIMIT);
    let (programs, others): (Vec<_>, Vec<_>) =
        walk.flatten().map(DirEntry::into_path).partition(|path| language_of(path).is_some());
    let yaml = others.iter().filter(|path| path.extension().is_some_and(|kind| kind == "yaml" || kind == "yml"));
    let manifests: Vec<_> = yaml.filter_map(|path| JobFile::load(path).ok()).flat_map(|file| file.jobs).collect();
    let main_files = manifests.iter().filter_map(|job| local_path(&job.spec.main_application_file, &job.folder));
    let main_files: BTreeSet<_> = main_files.filter_map(|path| path.canonicalize().ok()).collect();
    let bare = programs.iter().filter(|path| path.canonicalize().is_ok_and(|path| !main_files.contains(&path)));
    bare.map(|path| of_program(path)).chain(manifests.iter().map(|job| job.metadata.name.clone())).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_program_is_known_by_its_file_and_by_its_job(stem in "[a-zA-Z0-9][a-zA-Z0-9é _.-]{0,50}x") {
            let file = format!("jobs/{stem}.py");
            let job = of_program(Path::new(&file));
            prop_assert!([&stem, &file, &job].iter().all(|written| is_name_of(written, &job)));
        }
    }
}
