//! A seed's URL, cached and downloaded again only when the server has something newer.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use reqwest::StatusCode;
use reqwest::header::{ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use url::Url;

use crate::error::Problem;
use crate::events::Step;
use crate::packages::download;
use crate::{files, http};

pub struct Download {
    url: Url,
    pub name: String,
    folder: PathBuf,
}

/// The request headers that ask whether the cached copy is still current.
type Conditions = Vec<(String, String)>;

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

    fn conditions_file(&self) -> PathBuf {
        self.folder.join("conditions.json")
    }

    pub fn forget(&self) -> Result<()> {
        Ok(files::remove_dir(&self.folder)?)
    }

    /// Returns a lock that keeps other stacks from replacing the file.
    pub async fn refresh(&self, step: &Step) -> Result<File> {
        files::create_dir_with_mode(&self.folder, 0o700)?;
        let lock = files::lock(&self.folder.join("lock"), || step.doing("waiting for another download")).await?;
        match download::with_retries(|| self.fetch(step)).await {
            Err(error) if self.path().exists() && error.is::<reqwest::Error>() => {
                step.reporter.note(&format!("Using the copy of {} downloaded earlier: {error:#}", self.name));
            }
            result => result?,
        }
        Ok(lock)
    }

    async fn fetch(&self, step: &Step) -> Result<()> {
        let conditions = files::read_json::<Conditions>(&self.conditions_file())?.filter(|_| self.path().exists());
        let request = http::internet()?.get(self.url.clone());
        let request =
            conditions.into_iter().flatten().fold(request, |request, (name, value)| request.header(name, value));
        let response = download::send(request).await?;
        if response.status() == StatusCode::NOT_MODIFIED {
            return Ok(());
        }
        let conditions: Conditions = [(ETAG, IF_NONE_MATCH), (LAST_MODIFIED, IF_MODIFIED_SINCE)]
            .into_iter()
            .filter_map(|(given, asked)| {
                Some((asked.to_string(), response.headers().get(given)?.to_str().ok()?.to_owned()))
            })
            .collect();
        step.transferring("downloading", response.content_length());
        let partial = self.folder.join("partial");
        download::save(response, &partial, step).await?;
        fs_err::File::open(&partial)?.sync_all()?;
        fs_err::rename(partial, self.path())?;
        files::write_json(&self.conditions_file(), &conditions)
    }
}
