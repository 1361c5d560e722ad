//! Turns a seed's `from` or `sample` into checked files on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use parquet::file::metadata::ParquetMetaDataReader;
use url::Url;
use walkdir::WalkDir;

use super::remote;
use crate::error::Problem;
use crate::events::Step;
use crate::files;
use crate::packages::download::require_checksum;
use crate::project::Project;
use crate::stack::model::Seed;

const PARALLEL_READS: usize = 8;

pub struct SourceFile {
    pub path: PathBuf,
    /// Its path under the destination.
    pub name: String,
    pub size: u64,
    pub sha256: String,
    pub rows: Option<u64>,
}

pub struct Source {
    pub files: Vec<SourceFile>,
    /// Keeps another stack from refreshing a download while this one uploads it.
    _lock: Option<std::fs::File>,
}

/// Every file is checked before any is uploaded, so that a bad source replaces nothing.
pub async fn gather(name: &str, seed: &Seed, sample: Option<&str>, project: &Project, step: &Step) -> Result<Source> {
    let source = sample.unwrap_or(&seed.from);
    let checksum = seed.sha256.as_deref().filter(|_| sample.is_none());
    let Some(url) = Url::parse(source).ok().filter(|url| ["http", "https"].contains(&url.scheme())) else {
        let found = find(&project.stack.folder, source)
            .with_context(|| Problem::input(format!("seed {name} cannot read {source}")))?;
        return Ok(Source { files: inspect_all(found, checksum, step).await?, _lock: None });
    };

    let download = remote::Download::new(&url, &project.folders.cache)?;
    let lock = download.refresh(step).await.with_context(|| {
        let shown = format!("{}{}", url.origin().ascii_serialization(), url.path());
        Problem::failure(format!("seed {name} cannot download {shown}")).hint(match (&seed.sample, sample) {
            (Some(_), None) => "try again later, or run `lakehouse seed --sample`, which needs no network",
            _ => "try again later, or name a local file under `sample:` and run `lakehouse seed --sample`",
        })
    })?;
    let result = inspect_all(vec![(download.path(), download.name.clone())], checksum, step).await;
    if result.is_err() {
        download.forget()?;
    }
    Ok(Source { files: result?, _lock: Some(lock) })
}

/// A file, a folder or a glob, as paths with their names under the destination.
fn find(folder: &Path, source: &str) -> Result<Vec<(PathBuf, String)>> {
    let path = folder.join(source);
    let is_visible = |name: &std::ffi::OsStr| !name.as_encoded_bytes().starts_with(b".");
    let (base, paths): (PathBuf, Vec<PathBuf>) = if path.is_file() {
        (path.parent().unwrap_or(folder).to_owned(), vec![path])
    } else if path.is_dir() {
        let walk = WalkDir::new(&path).follow_links(true).into_iter();
        let entries = walk.filter_entry(|entry| entry.depth() == 0 || is_visible(entry.file_name()));
        (path, entries.map(|entry| Ok(entry?.into_path())).collect::<Result<_>>()?)
    } else {
        let is_literal = |part: &std::path::Component| !part.as_os_str().to_string_lossy().contains(['*', '?', '[']);
        let base = folder.join(Path::new(source).components().take_while(is_literal).collect::<PathBuf>());
        let pattern: PathBuf = Path::new(source).components().skip_while(is_literal).collect();
        let base = fs_err::canonicalize(base)?;
        let pattern = format!("{}/{}", glob::Pattern::escape(&base.to_string_lossy()), pattern.display());
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        (base, glob::glob_with(&pattern, options)?.collect::<Result<_, _>>()?)
    };
    let named = paths.into_iter().filter(|path| path.is_file()).map(|path| {
        let name = path
            .strip_prefix(&base)?
            .to_str()
            .with_context(|| format!("the name of {} is not UTF-8", path.display()))?;
        let name = name.to_owned();
        Ok((path, name))
    });
    let found: Vec<_> = named.collect::<Result<_>>()?;
    if found.is_empty() {
        bail!("there are no files there");
    }
    Ok(found)
}

async fn inspect_all(found: Vec<(PathBuf, String)>, checksum: Option<&str>, step: &Step) -> Result<Vec<SourceFile>> {
    step.doing("checking the files");
    let inspections = stream::iter(found).map(|(path, name)| inspect(path, name));
    let files: Vec<_> = inspections.buffered(PARALLEL_READS).try_collect().await?;
    match (checksum, &files[..]) {
        (Some(expected), [file]) => require_checksum(&file.name, &file.sha256, expected)?,
        (Some(_), _) => bail!(Problem::input(format!("`sha256` is for one file, and this seed has {}", files.len()))),
        (None, _) => {}
    }
    Ok(files)
}

async fn inspect(path: PathBuf, name: String) -> Result<SourceFile> {
    let file = fs_err::File::open(&path)?;
    let size = file.metadata()?.len();
    let rows = if name.to_lowercase().ends_with(".parquet") {
        let footer = ParquetMetaDataReader::new().parse_and_finish(file.file()).with_context(|| {
            Problem::input(format!("{name} is not a whole Parquet file"))
                .hint("it may have been cut short, or be an error page saved under that name")
        })?;
        Some(u64::try_from(footer.file_metadata().num_rows())?)
    } else {
        None
    };
    Ok(SourceFile { sha256: files::sha256_of_file(&path).await?, path, name, size, rows })
}
