//! A seed's URL, cached and downloaded again only when the server has something newer.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use reqwest::StatusCode;
use reqwest::header::{CONTENT_RANGE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE, LAST_MODIFIED, RANGE};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::base::http;
use crate::packages::download;

pub struct Download {
    url: Url,
    pub name: String,
    folder: PathBuf,
}

/// How the server tells one version of the file from another.
#[derive(Default, Serialize, Deserialize)]
struct Version {
    etag: Option<String>,
    modified: Option<String>,
}

impl Version {
    /// A weak ETag does not promise the same bytes.
    fn exact(&self) -> Option<&String> {
        self.etag.as_ref().map_or(self.modified.as_ref(), |etag| Some(etag).filter(|etag| !etag.starts_with("W/")))
    }
}

impl Download {
    pub fn new(url: &Url, cache: &Path) -> Result<Self> {
        let last = url.path_segments().and_then(|mut segments| segments.next_back()).unwrap_or_default();
        let name = percent_encoding::percent_decode_str(last).decode_utf8_lossy().into_owned();
        if name.is_empty() || name.contains('/') {
            bail!(Problem::input("a seed's URL must end in the name of a file"));
        }
        Ok(Self { url: url.clone(), name, folder: cache.join("seeds").join(files::sha256(url.as_str())) })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join("content")
    }

    fn partial(&self) -> PathBuf {
        self.folder.join("partial")
    }

    fn partial_size(&self) -> u64 {
        self.partial().metadata().map_or(0, |file| file.len())
    }

    /// Of the whole file or the partial one, if that exists.
    fn version_of(path: &Path) -> Result<Version> {
        Ok(files::read_json(&path.with_extension("json"))?.filter(|_| path.exists()).unwrap_or_default())
    }

    pub fn forget(&self) -> Result<()> {
        Ok(files::remove_dir(&self.folder)?)
    }

    pub async fn refresh(&self, step: &Step) -> Result<()> {
        files::create_dir_with_mode(&self.folder, 0o700)?;
        let _downloading =
            files::lock(&self.folder.join("lock"), || step.doing("waiting for another download")).await?;
        match download::with_retries(async || self.fetch(step).await, || self.partial_size()).await {
            Err(error) if self.path().exists() && download::may_pass(&error) => {
                step.reporter.note(&format!("Using the copy of {} downloaded earlier: {error:#}", self.name));
            }
            result => result?,
        }
        Ok(())
    }

    async fn fetch(&self, step: &Step) -> Result<()> {
        let partial = self.partial();
        let had = self.partial_size();
        let cached = Self::version_of(&self.path())?;
        let begun = Self::version_of(&partial)?;
        let headers = match begun.exact().filter(|_| had > 0) {
            Some(version) => [(RANGE, Some(format!("bytes={had}-"))), (IF_RANGE, Some(version.clone()))],
            None => [(IF_NONE_MATCH, cached.etag), (IF_MODIFIED_SINCE, cached.modified)],
        };
        let is_resuming = headers[0].0 == RANGE;
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value?.parse().ok()?)));
        let response = download::send(http::internet()?.get(self.url.clone()).headers(headers.collect())).await;
        let is_past_the_end = |error: &anyhow::Error| {
            error.downcast_ref().and_then(reqwest::Error::status) == Some(StatusCode::RANGE_NOT_SATISFIABLE)
        };
        if is_resuming && response.as_ref().is_err_and(is_past_the_end) {
            return self.start_again(step).await;
        }
        let response = response?;
        let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let version = Version { etag: header(ETAG), modified: header(LAST_MODIFIED) };
        match response.status() {
            StatusCode::NOT_MODIFIED if self.path().exists() => return Ok(()),
            StatusCode::PARTIAL_CONTENT if is_resuming => {
                let rest = response
                    .content_length()
                    .map(|length| format!("bytes {had}-{}/{}", had + length - 1, had + length));
                if rest.is_none() || header(CONTENT_RANGE) != rest || version.exact() != begun.exact() {
                    return self.start_again(step).await;
                }
            }
            StatusCode::OK => {
                files::if_present(fs_err::remove_file(&partial))?;
                files::write_json(&partial.with_extension("json"), &version)?;
            }
            other => bail!("the server answered {other}"),
        }
        step.transferring(&format!("downloading {}", self.name), response.content_length());
        download::save(
            response,
            fs_err::tokio::OpenOptions::new().create(true).append(true).open(&partial).await?,
            step,
        )
        .await?;
        fs_err::File::open(&partial)?.sync_all()?;
        fs_err::rename(partial, self.path())?;
        files::write_json(&self.path().with_extension("json"), &version)
    }

    async fn start_again(&self, step: &Step) -> Result<()> {
        fs_err::remove_file(self.partial())?;
        Box::pin(self.fetch(step)).await
    }
}
