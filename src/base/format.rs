//! Whatever lakehouse stores carries a `version`, which is read first, since a newer one may have any shape.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::base::error::Problem;
use crate::base::files;

#[derive(Deserialize)]
pub struct Versioned {
    version: u64,
}

impl Versioned {
    pub fn require_at_most(&self, known: u64, name: impl Display) -> Result<()> {
        if self.version > known {
            let problem = format!(
                "{name} was written by a newer lakehouse: it has format {}, and this reads up to {known}",
                self.version
            );
            bail!(Problem::input(problem).hint("upgrade lakehouse"));
        }
        Ok(())
    }
}

pub fn parse<T: DeserializeOwned>(json: &[u8], known: u64, name: impl Display) -> Result<T> {
    let damaged = || format!("{name} is damaged");
    serde_json::from_slice::<Versioned>(json).with_context(damaged)?.require_at_most(known, &name)?;
    serde_json::from_slice(json).with_context(damaged)
}

pub fn read<T: DeserializeOwned>(path: &Path, known: u64) -> Result<Option<T>> {
    files::if_present(fs_err::read(path))?.map(|json| parse(&json, known, path.display())).transpose()
}
