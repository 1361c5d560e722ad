//! What a seed last wrote. It is kept in the object store, so that it always travels with the data.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::source::SourceFile;
use crate::error::Problem;
use crate::s3::{Object, S3};
use crate::stack::INTERNAL_BUCKET;

const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub sha256: String,
    /// From the footer, for Parquet.
    pub rows: Option<u64>,
    /// Unknown until the upload has finished.
    pub etag: Option<String>,
}

impl Entry {
    pub fn pending(file: &SourceFile) -> Self {
        Self { sha256: file.sha256.clone(), rows: file.rows, etag: None }
    }
}

#[derive(Default)]
pub struct Record {
    pub is_sample: bool,
    pub is_complete: bool,
    pub objects: BTreeMap<Object, Entry>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    is_sample: bool,
    is_complete: bool,
    objects: Vec<(Object, Entry)>,
}

fn location(seed: &str) -> Object {
    let name = percent_encoding::utf8_percent_encode(seed, percent_encoding::NON_ALPHANUMERIC);
    Object::new(INTERNAL_BUCKET, format!("seeds/{name}.json"))
}

impl Record {
    pub async fn read(s3: &S3, seed: &str) -> Result<Option<Self>> {
        let location = location(seed);
        let Some(json) = s3.read(&location).await? else { return Ok(None) };
        let stored: Stored = serde_json::from_slice(&json).with_context(|| format!("{location} is damaged"))?;
        if stored.version > FORMAT {
            bail!(Problem::failure(format!("{location} was written by a newer lakehouse")).hint("upgrade lakehouse"));
        }
        Ok(Some(Self {
            is_sample: stored.is_sample,
            is_complete: stored.is_complete,
            objects: stored.objects.into_iter().collect(),
        }))
    }

    pub async fn write(&self, s3: &S3, seed: &str) -> Result<()> {
        let objects = self.objects.clone().into_iter().collect();
        let stored = Stored { version: FORMAT, is_sample: self.is_sample, is_complete: self.is_complete, objects };
        s3.write(&location(seed), serde_json::to_vec(&stored)?).await.map(drop)
    }

    /// Whether what is stored is this seed's own, as far as an interrupted upload lets us tell.
    pub fn wrote(&self, object: &Object, etag: &str) -> bool {
        self.objects.get(object).is_some_and(|entry| entry.etag.as_deref().is_none_or(|own| own == etag))
    }

    /// Nothing if there is no Parquet file.
    pub fn rows(&self) -> Option<u64> {
        self.objects.values().filter_map(|entry| entry.rows).reduce(u64::saturating_add)
    }
}

/// The rows that the footers of the last seeded files declare.
pub async fn rows_of(s3: &S3, seed: &str) -> Result<u64> {
    let record = Record::read(s3, seed).await?.filter(|record| record.is_complete);
    let record = record.with_context(|| format!("seed `{seed}` has not been loaded; run `lakehouse seed`"))?;
    record.rows().with_context(|| format!("seed `{seed}` has no Parquet file, so its rows are not known"))
}
