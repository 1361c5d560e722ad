//! The stack file: finding it, checking it, and turning its components into services.

pub mod catalog;
pub mod config_file;
pub mod model;
pub mod service;
pub mod template;
mod validate;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use self::catalog::{Component, catalog};
use self::model::{Check, Seed, Settings, StackFile, TargetName};
pub use self::validate::{MAX_NAME_LENGTH, is_dns_name, is_variable_name};
use crate::error::Problem;
use crate::yaml;

const FILE_NAMES: [&str; 2] = ["lakehouse.yaml", "stacks/lakehouse.yaml"];

/// Holds the warehouse, so every stack with MinIO has it.
pub const WAREHOUSE_BUCKET: &str = "lakehouse";
/// Holds job files and seed records.
pub const INTERNAL_BUCKET: &str = "lakehouse-internal";
pub const REGION: &str = "us-east-1";

/// A stack file that passed validation.
pub struct Stack {
    pub name: String,
    /// The absolute folder of the file, which relative paths in it start from.
    pub folder: PathBuf,
    pub target: TargetName,
    /// Those listed, and everything they need.
    components: BTreeMap<String, Settings>,
    pub seeds: BTreeMap<String, Seed>,
    pub checks: BTreeMap<String, Check>,
}

impl Stack {
    /// The nearest stack file at or above `start`.
    pub fn find(start: &Path) -> Option<PathBuf> {
        let mut candidates = start.ancestors().flat_map(|folder| FILE_NAMES.map(|name| folder.join(name)));
        candidates.find(|file| file.is_file())
    }

    pub fn load(path: &Path, name_override: Option<&str>) -> Result<Self> {
        let (file, mut mistakes) = yaml::read::<StackFile>(path)?;
        validate::check(&file, &mut mistakes);
        mistakes.into_result()?;
        Self::at(path, file, name_override)
    }

    /// Enough to take the stack down, whatever else is wrong with its file.
    pub fn load_name_only(path: &Path, name_override: Option<&str>) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Named {
            name: String,
        }
        let (Named { name }, mut mistakes) = yaml::read(path)?;
        validate::name_fault(&name).inspect(|fault| mistakes.add(&["name"], fault));
        mistakes.into_result()?;
        Self::at(path, StackFile { name, ..StackFile::default() }, name_override)
    }

    fn at(path: &Path, file: StackFile, name_override: Option<&str>) -> Result<Self> {
        if let Some(fault) = name_override.and_then(validate::name_fault) {
            bail!(Problem::input(format!("LAKEHOUSE_NAME: {fault}")));
        }
        let absolute = std::path::absolute(path)?;
        let folder = fs_err::canonicalize(absolute.parent().context("a stack file needs a folder")?)?;
        Ok(Self::new(file, folder, name_override))
    }

    fn new(file: StackFile, folder: PathBuf, name_override: Option<&str>) -> Self {
        let settings = |name: &str| file.components.get(name).cloned().flatten().unwrap_or_default();
        let names = catalog().with_needs(file.components.keys());
        Self {
            components: names.into_iter().map(|name| (name.to_owned(), settings(name))).collect(),
            name: name_override.map_or(file.name, str::to_owned),
            folder,
            target: file.cluster.target,
            seeds: file.seeds,
            checks: file.checks,
        }
    }

    #[cfg(test)]
    pub fn from_text(text: &str) -> Result<Self> {
        let (file, mut mistakes) = yaml::parse::<StackFile>(text, Path::new("lakehouse.yaml"))?;
        validate::check(&file, &mut mistakes);
        mistakes.into_result()?;
        Ok(Self::new(file, PathBuf::new(), None))
    }

    pub fn components(&self) -> impl Iterator<Item = &'static Component> {
        catalog().components().filter(|component| self.has(&component.name))
    }

    pub fn services(&self) -> impl Iterator<Item = &'static Component> {
        self.components().filter(|component| component.is_service())
    }

    pub fn has(&self, component: &str) -> bool {
        self.components.contains_key(component)
    }

    pub fn require(&self, component: &str) -> Result<(&'static Component, &Settings)> {
        let settings = self.components.get(component).ok_or_else(|| {
            Problem::input(format!("stack `{}` has no {component}", self.name))
                .hint(format!("add `{component}: {{}}` under `components:`, then run `lakehouse up`"))
        })?;
        Ok((catalog().get(component), settings))
    }

    pub fn buckets(&self) -> BTreeSet<&str> {
        let listed = self.components.get(catalog::MINIO).into_iter().flat_map(|minio| &minio.buckets);
        listed.map(String::as_str).chain([WAREHOUSE_BUCKET, INTERNAL_BUCKET]).collect()
    }
}
