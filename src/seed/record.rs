//! What a seed last wrote. It is kept in the object store, so that it always travels with the data.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::inspect::SourceFile;
use crate::base::format;
use crate::clients::s3::{Object, S3};
use crate::stack::INTERNAL_BUCKET;

const FORMAT: u64 = 1;
/// The folder of the internal bucket that holds them.
pub const RECORDS: &str = "seeds/";

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub hash: String,
    /// From the footer, for Parquet.
    pub rows: Option<u64>,
    /// Unknown until the upload has finished.
    pub etag: Option<String>,
}

impl Entry {
    pub fn pending(file: &SourceFile) -> Self {
        Self { hash: file.facts.hash.clone(), rows: file.facts.footer.as_ref().map(|footer| footer.rows), etag: None }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    /// Of the files and settings that it was made from.
    pub made_from: String,
    pub rows: u64,
    /// Its Iceberg snapshot when the seed last saw it.
    pub snapshot: Option<String>,
    /// The id of the query that was to replace it, which the snapshot that it made will hold.
    pub query: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct SeedRecord {
    version: u64,
    pub is_sample: bool,
    pub is_complete: bool,
    /// Of the seed's settings and local files, to tell without loading it that it is stale.
    pub fingerprint: String,
    #[serde(serialize_with = "as_pairs", deserialize_with = "from_pairs")]
    pub objects: BTreeMap<Object, Entry>,
    pub table: Option<Table>,
}

fn as_pairs<S: serde::Serializer>(objects: &BTreeMap<Object, Entry>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(objects)
}

fn from_pairs<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<Object, Entry>, D::Error> {
    Vec::<(Object, Entry)>::deserialize(deserializer).map(BTreeMap::from_iter)
}

fn location(seed: &str) -> Object {
    let name = percent_encoding::utf8_percent_encode(seed, percent_encoding::NON_ALPHANUMERIC);
    Object::new(INTERNAL_BUCKET, format!("{RECORDS}{name}.json"))
}

impl SeedRecord {
    pub async fn read(s3: &S3, seed: &str) -> Result<Option<Self>> {
        let location = location(seed);
        s3.read(&location).await?.map(|json| format::parse(&json, FORMAT, &location)).transpose()
    }

    pub async fn write(&mut self, s3: &S3, seed: &str) -> Result<()> {
        self.version = FORMAT;
        s3.write(&location(seed), serde_json::to_vec(self)?).await.map(drop)
    }

    /// Whether what is stored is this seed's own, as far as an interrupted upload lets us tell.
    pub fn wrote(&self, object: &Object, etag: &str) -> bool {
        self.objects.get(object).is_some_and(|entry| entry.etag.as_deref().is_none_or(|own| own == etag))
    }

    /// Nothing if there is neither a table nor a Parquet file.
    pub fn rows(&self) -> Option<u64> {
        let in_files = || self.objects.values().filter_map(|entry| entry.rows).reduce(u64::saturating_add);
        self.table.as_ref().map(|table| table.rows).or_else(in_files)
    }
}

/// The rows that the seed last loaded.
pub async fn rows_of(s3: &S3, seed: &str) -> Result<u64> {
    let record = SeedRecord::read(s3, seed).await?.filter(|record| record.is_complete);
    let record = record.with_context(|| format!("seed `{seed}` has not been loaded; run `lakehouse seed`"))?;
    record.rows().with_context(|| format!("seed `{seed}` has no Parquet file, so its rows are not known"))
}
