//! A stack's secrets: generated once, and readable only by its owner.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::random_hex;
use crate::base::error::Problem;
use crate::base::files;
use crate::stack::service::SecretName;

const FILE: &str = "credentials.json";

/// Deliberately not `Debug`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Credentials {
    s3_access_key: String,
    s3_secret_key: String,
    postgres_password: String,
}

impl Credentials {
    pub fn generate() -> Self {
        Self {
            s3_access_key: random_hex::<10>(),
            s3_secret_key: random_hex::<20>(),
            postgres_password: random_hex::<20>(),
        }
    }

    pub fn create(folder: &Path) -> Result<()> {
        if folder.join(FILE).exists() {
            return Ok(());
        }
        // Only a stack that has run has any of these.
        if folder.join(super::DATA_MARKS).exists() {
            return Self::read(folder).map(drop);
        }
        files::write_json(&folder.join(FILE), &Self::generate())
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let lost = || {
            Problem::failure(format!(
                "the stack's data is locked with the credentials in {}, which is gone",
                path.display()
            ))
            .hint(format!(
                "restore that file, or start afresh: `lakehouse down --purge`, and delete {} if it remains",
                folder.display()
            ))
        };
        Ok(files::read_json(&path)?.ok_or_else(lost)?)
    }

    pub fn get(&self, name: SecretName) -> &str {
        match name {
            SecretName::S3AccessKey => &self.s3_access_key,
            SecretName::S3SecretKey => &self.s3_secret_key,
            SecretName::PostgresPassword => &self.postgres_password,
        }
    }

    pub fn all(&self) -> BTreeMap<SecretName, &str> {
        [SecretName::S3AccessKey, SecretName::S3SecretKey, SecretName::PostgresPassword]
            .map(|name| (name, self.get(name)))
            .into()
    }

    /// For text that other programs wrote.
    pub fn mask(&self, text: &str) -> String {
        self.all().into_iter().fold(text.to_owned(), |text, (name, value)| text.replace(value, &format!("[{name}]")))
    }
}
