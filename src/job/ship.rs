//! Puts a job's local files where any driver and executor can fetch them over plain HTTP.
//!
//! HTTP is the one scheme that Spark fetches with no jars, keys or init container. The addresses need no
//! login, but cannot be listed or guessed: each holds a hash of the file and of the stack's secret key.

use std::path::Path;

use anyhow::{Context, Result};
use url::Url;

use super::python_archive;
use crate::application::manifest::{PY_FILES, local_path};
use crate::application::submission::Submission;
use crate::base::files;
use crate::clients::s3::{Object, S3};
use crate::instance::Instance;
use crate::stack::template::Site;
use crate::stack::{Capability, INTERNAL_BUCKET};

const FOLDER: &str = "jobs";

pub async fn open_job_files(s3: &S3) -> Result<()> {
    s3.allow_anonymous_reads(INTERNAL_BUCKET, FOLDER).await
}

/// Replaces each file beside the manifest with its address.
pub async fn local_files(job: &mut Submission, folder: &Path, instance: &Instance<'_>, site: &Site) -> Result<()> {
    let s3 = instance.s3().await?;
    let stack = &instance.project.stack;
    let [_, secret_key] = stack.s3_keys();
    for (list, entry) in job.files_mut() {
        let Some(mut path) = local_path(entry, folder) else { continue };
        let alias = entry.rsplit_once('#').filter(|_| !path.ends_with(&entry)).map(|(_, alias)| alias.to_owned());
        if path.is_dir() {
            path = fs_err::canonicalize(path)?;
        }
        let mut name =
            path.file_name().with_context(|| format!("`{entry}` is not a file"))?.to_string_lossy().into_owned();
        // Spark puts only archives of this extension on Python's path, and a wheel is one.
        if list == PY_FILES && (path.is_dir() || name.ends_with(".whl")) {
            name += ".zip";
        }
        let archive = if path.is_dir() { Some(python_archive::of_folder(path.clone()).await?) } else { None };
        let path = archive.as_ref().map_or(path, |archive| archive.path().to_owned());
        let hash = files::sha256(files::sha256_of_file(&path).await? + instance.credentials().await?.get(secret_key)?);
        let object = Object::new(INTERNAL_BUCKET, format!("{FOLDER}/{hash}/{name}"));
        if s3.etag(&object).await?.is_none() {
            s3.upload(&path, &object, &|_| {}).await?;
        }
        let name_in_url = percent_encoding::utf8_percent_encode(&name, UNSAFE_IN_LIST);
        let mut url = Url::parse(&format!(
            "http://{}/{INTERNAL_BUCKET}/{FOLDER}/{hash}/{name_in_url}",
            site.bound_endpoint(stack.require(Capability::S3)?)
        ))?;
        url.set_fragment(alias.as_deref());
        *entry = url.into();
    }
    Ok(())
}

/// Spark also splits its lists of files at commas.
const UNSAFE_IN_LIST: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
