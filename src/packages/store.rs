//! Downloaded files, filed under their checksum. Nothing gets in without being hashed.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::download::require_checksum;
use super::lock::Pin;
use crate::base::files;

pub struct Store(pub PathBuf);

impl Store {
    pub fn path(&self, pin: &Pin, file_name: &str) -> PathBuf {
        self.0.join(&pin.sha256).join(file_name)
    }

    pub fn has(&self, pin: &Pin) -> bool {
        self.0.join(&pin.sha256).read_dir().is_ok_and(|mut entries| entries.next().is_some())
    }

    /// Moves the file in, unless it differs from what was `expected`.
    pub async fn add(&self, file: &Path, expected: Option<&Pin>) -> Result<Pin> {
        let name = file.file_name().context("a download needs a name")?.to_string_lossy();
        let pin = Pin { sha256: files::sha256_of_file(file).await?, size: fs_err::metadata(file)?.len() };
        if let Some(expected) = expected {
            require_checksum(&name, &pin.sha256, &expected.sha256)?;
        }
        fs_err::set_permissions(file, PermissionsExt::from_mode(files::PUBLIC))?;
        fs_err::File::open(file)?.sync_all()?;
        fs_err::create_dir_all(self.0.join(&pin.sha256))?;
        fs_err::rename(file, self.path(&pin, &name))?;
        Ok(pin)
    }
}
