//! The kept log of every run, as `job-logs/NAME/ID`.

use std::io::LineWriter;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use walkdir::WalkDir;

use crate::files;
use crate::project::Project;

pub struct Kept {
    pub name: String,
    pub id: String,
    pub path: PathBuf,
    pub written: SystemTime,
}

fn folder(project: &Project) -> PathBuf {
    project.state_folder().join("job-logs")
}

pub fn create(project: &Project, name: &str, id: &str) -> Result<LineWriter<fs_err::File>> {
    let folder = folder(project).join(name);
    files::create_dir_with_mode(&folder, 0o700)?;
    Ok(LineWriter::new(fs_err::File::create(folder.join(id))?))
}

/// The latest first.
pub fn all(project: &Project) -> Vec<Kept> {
    let entries = WalkDir::new(folder(project)).min_depth(2).into_iter().filter_map(|entry| {
        let entry = entry.ok()?;
        let (name, id) =
            (entry.path().parent()?.file_name()?.to_str()?.to_owned(), entry.file_name().to_str()?.to_owned());
        Some(Kept { name, id, written: entry.metadata().ok()?.modified().ok()?, path: entry.into_path() })
    });
    let mut all: Vec<_> = entries.collect();
    all.sort_by_key(|log| std::cmp::Reverse(log.written));
    all
}
