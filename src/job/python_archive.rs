//! Packs a folder of Python code into an archive that Python can import from.

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tempfile::NamedTempFile;
use walkdir::{DirEntry, WalkDir};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use crate::base::error::Problem;
use crate::base::files;

const SIZE_LIMIT: u64 = 512 << 20;

/// The same bytes for the same code, so that it is uploaded only once.
pub async fn of_folder(folder: PathBuf) -> Result<NamedTempFile> {
    files::blocking(move || {
        // A package is imported by its own name; any other folder is a place to import from.
        let is_package = folder.join("__init__.py").exists();
        let root = folder.parent().filter(|_| is_package).unwrap_or(&folder);
        // It only crosses loopback, or a cluster's own network.
        let options = SimpleFileOptions::DEFAULT
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(DateTime::DEFAULT);
        let file = NamedTempFile::new()?;
        let mut archive = ZipWriter::new(BufWriter::new(file.reopen()?));
        for entry in contents(&folder)?.iter().filter(|entry| entry.path() != root) {
            let name = entry.path().strip_prefix(root)?;
            if entry.file_type().is_dir() {
                archive.add_directory_from_path(name, options)?;
            } else if entry.file_type().is_file() {
                archive.start_file_from_path(name, options)?;
                std::io::copy(&mut fs_err::File::open(entry.path())?, &mut archive)?;
            }
        }
        archive.finish()?.into_inner()?;
        Ok(file)
    })
    .await
}

fn contents(folder: &Path) -> Result<Vec<DirEntry>> {
    let is_code = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || !(name.starts_with('.') || name == "__pycache__" || entry.path().join("pyvenv.cfg").exists())
    };
    let mut entries = Vec::new();
    let mut size = 0;
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_code) {
        let entry = entry?;
        size += entry.metadata()?.len();
        if size > SIZE_LIMIT {
            let problem = format!("{} holds more than the limit of {} MiB", folder.display(), SIZE_LIMIT >> 20);
            bail!(
                Problem::input(problem)
                    .hint("name only the code; data belongs in `seeds:`, libraries in `spark.packages`")
            );
        }
        entries.push(entry);
    }
    Ok(entries)
}
