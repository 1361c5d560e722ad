//! Turns a seed's `from` or `sample` into checked files on this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use url::Url;
use walkdir::{DirEntry, WalkDir};

use super::inspect::{self, Refused, SourceFile};
use super::remote::Download;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::packages::download::require_checksum;
use crate::stack::seed::{FileFormat, Origin, Seed};
use crate::state::Project;

const TABLE_LOGS: [(&str, &str); 3] =
    [("_delta_log", "a Delta table"), (".hoodie", "a Hudi table"), ("_spark_metadata", "the output of a Spark stream")];

pub fn format_of(seed: &Seed, name: &str) -> Option<FileFormat> {
    seed.format.or(match name.rsplit('.').next()?.to_lowercase().as_str() {
        "parquet" | "parq" => Some(FileFormat::Parquet),
        "csv" | "tsv" => Some(FileFormat::Csv),
        "jsonl" | "ndjson" | "json" => Some(FileFormat::Jsonl),
        _ => None,
    })
}

pub struct Source<'a> {
    pub name: &'a str,
    pub seed: &'a Seed,
    /// A seed with no sample is taken to be small already, and is never one.
    pub is_sample: bool,
    pub project: &'a Project,
}

fn url_of(origin: &Origin) -> Option<Url> {
    Url::parse(&origin.from).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
}

impl Source<'_> {
    fn origins(&self) -> Result<Vec<Origin>> {
        Ok(self.seed.origins(self.is_sample).map_err(Problem::input)?)
    }

    /// Every file is checked before any is uploaded, so that a bad source replaces nothing.
    pub async fn gather(&self, step: &Step) -> Result<Vec<SourceFile>> {
        let mut found = Vec::new();
        let mut downloads = Vec::new();
        let gather = async {
            for origin in self.origins()? {
                let own = match url_of(&origin) {
                    None => self.find(&origin).await?,
                    Some(url) => {
                        let download = self.download(&url, step).await?;
                        let own = vec![(download.path(), format!("{}{}", origin.prefix, download.name))];
                        downloads.push(download);
                        own
                    }
                };
                match (&origin.sha256, &own[..]) {
                    (Some(expected), [(path, name)]) => {
                        require_checksum(&name[origin.prefix.len()..], &files::sha256_of_file(path).await?, expected)
                            .map_err(|error| Refused { path: path.clone(), error })?
                    }
                    (Some(_), _) => bail!(Problem::input(format!(
                        "`sha256` is for one file, and {} has {}",
                        origin.from,
                        own.len()
                    ))),
                    (None, _) => {}
                }
                found.extend(own);
            }
            step.doing("checking the files");
            self.inspect(found, "all").await
        };
        gather.await.map_err(|error| forget_refused(error, &downloads))
    }

    /// Changes with the seed's settings and its local files. Asks no server.
    pub async fn fingerprint(&self) -> Result<String> {
        let mut found = Vec::new();
        for origin in self.origins()?.iter().filter(|origin| url_of(origin).is_none()) {
            found.extend(self.find(origin).await?);
        }
        let files = self.inspect(found, "local").await.map_err(|error| forget_refused(error, &[]))?;
        Ok(self.fingerprint_of(&files, false))
    }

    pub fn fingerprint_of(&self, files: &[SourceFile], with_downloads: bool) -> String {
        let counted = files
            .iter()
            .filter(|file| with_downloads || !file.path.starts_with(self.project.folders.cache.join("seeds")));
        files::fingerprint(&(
            self.seed,
            self.is_sample,
            counted.map(|file| (&file.name, &file.facts.hash)).collect::<Vec<_>>(),
        ))
    }

    async fn find(&self, origin: &Origin) -> Result<Vec<(PathBuf, String)>> {
        let folder = self.project.stack.folder.clone();
        let from = origin.from.clone();
        let is_one_file = folder.join(&from).is_file();
        let found = files::blocking(move || find(&folder, &from)).await;
        let found = found.with_context(|| Problem::input(format!("seed {} cannot read {}", self.name, origin.from)))?;
        if self.seed.table.is_some() && !is_one_file {
            require_loose_files(found.iter().map(|(path, _)| path.as_path()))?;
        }
        Ok(found.into_iter().map(|(path, name)| (path, format!("{}{name}", origin.prefix))).collect())
    }

    async fn download(&self, url: &Url, step: &Step) -> Result<Download> {
        let download = Download::new(url, &self.project.folders.cache)?;
        download.refresh(step).await.with_context(|| {
            let shown = format!("{}{}", url.origin().ascii_serialization(), url.path());
            Problem::failure(format!("seed {} cannot download {shown}", self.name)).hint(
                match self.seed.sample.is_some() && !self.is_sample {
                    true => "try again later, or run `lakehouse seed --sample`, which needs no network",
                    false => "try again later, or name a local file under `sample:` and run `lakehouse seed --sample`",
                },
            )
        })?;
        Ok(download)
    }

    async fn inspect(&self, found: Vec<(PathBuf, String)>, which: &str) -> Result<Vec<SourceFile>> {
        let mut by_name = BTreeMap::new();
        for (path, name) in found {
            if by_name.insert(name.clone(), path).is_some() {
                bail!(Problem::input(format!("seed {} has two files named {name}", self.name)).hint(
                    "give each source its own folder in `to` or its own seed, or name the folder that holds them all"
                ));
            }
        }
        let found = by_name.into_iter().map(|(name, path)| (path, name.clone(), format_of(self.seed, &name)));
        let memo = files::fingerprint(&(&self.project.stack.folder, self.name, self.is_sample, which));
        inspect::all(found.collect(), &self.project.folders.cache.join("seeds").join(memo + ".json")).await
    }
}

/// Drops a refused file from the cache, where a server that calls it unchanged would keep it for ever.
/// Returns the error to report.
fn forget_refused(error: anyhow::Error, downloads: &[Download]) -> anyhow::Error {
    match error.downcast() {
        Ok(Refused { path, error }) => {
            let download = downloads.iter().find(|download| download.path() == path);
            download.and_then(|download| download.forget().err()).unwrap_or(error)
        }
        Err(other) => other,
    }
}

/// The folder of a table holds files that its log has since deleted or never committed.
fn require_loose_files<'a>(paths: impl Iterator<Item = &'a Path>) -> Result<()> {
    let has_iceberg_metadata = |folder: &Path| {
        let mut names = folder.join("metadata").read_dir().into_iter().flatten().flatten();
        names.any(|entry| entry.file_name().to_string_lossy().ends_with(".metadata.json"))
    };
    for folder in paths.flat_map(|path| path.parent()).collect::<BTreeSet<_>>() {
        for folder in fs_err::canonicalize(folder)?.ancestors() {
            let by_log = TABLE_LOGS.iter().find(|(log, _)| folder.join(log).is_dir()).map(|(_, kind)| *kind);
            if let Some(kind) = by_log.or_else(|| has_iceberg_metadata(folder).then_some("an Iceberg table")) {
                let fault = format!("{} is {kind}, whose files also hold rows that are not in it", folder.display());
                let hint =
                    "read it with the tool that wrote it, save its rows as Parquet in another folder, and seed that";
                bail!(Problem::input(fault).hint(hint));
            }
        }
    }
    Ok(())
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
        let entries = entries.collect::<Result<Vec<_>, _>>()?.into_iter();
        (path, entries.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path).collect())
    } else {
        let is_literal = |part: &std::path::Component| !part.as_os_str().to_string_lossy().contains(['*', '?', '[']);
        let base = folder.join(Path::new(source).components().take_while(is_literal).collect::<PathBuf>());
        let pattern: PathBuf = Path::new(source).components().skip_while(is_literal).collect();
        let base = fs_err::canonicalize(base)?;
        let pattern = format!("{}/{}", glob::Pattern::escape(&base.to_string_lossy()), pattern.display());
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let matches = glob::glob_with(&pattern, options)?.collect::<Result<Vec<_>, _>>()?;
        (base, matches.into_iter().filter(|path| path.is_file()).collect())
    };
    let named = paths.into_iter().map(|path| {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_refused_download_is_forgotten() {
        let cases =
            [(FileFormat::Csv, "is a web page, not data"), (FileFormat::Parquet, "is not a whole Parquet file")];
        for (format, fault) in cases {
            let cache = tempfile::tempdir().unwrap();
            // The good file's name is part of the bad one's, and so of the message.
            let downloads = ["trips", "more_trips"].map(|name| {
                let download = Download::new(&format!("http://a.test/{name}").parse().unwrap(), cache.path()).unwrap();
                fs_err::create_dir_all(download.path().parent().unwrap()).unwrap();
                fs_err::write(download.path(), "<html>").unwrap();
                download
            });
            let kept = || downloads.each_ref().map(|download| download.path().exists());
            forget_refused(anyhow::anyhow!("cannot download more_trips"), &downloads);
            assert_eq!(kept(), [true, true]);

            let found = downloads.iter().zip([None, Some(format)]);
            let found = found.map(|(download, format)| (download.path(), download.name.clone(), format));
            let error = inspect::all(found.collect(), &cache.path().join("memo")).await.err().unwrap();
            let error = forget_refused(error, &downloads);
            assert_eq!(kept(), [true, false]);
            assert_eq!(error.to_string(), format!("more_trips {fault}"));
            assert!(
                error.downcast_ref::<Problem>().is_some_and(|problem| problem.is_bad_input && problem.hint.is_some())
            );
        }
    }
}
