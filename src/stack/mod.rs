//! The stack file: finding it, checking it, and turning its components into services.

pub mod artifact;
pub mod catalog;
pub mod config_file;
pub mod model;
pub mod recipe;
pub mod release;
pub mod schema;
pub mod seed;
pub mod service;
pub mod template;
mod validate;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use self::catalog::{Component, catalog};
use self::model::{Check, Cluster, Settings, StackFile, UserImage};
use self::release::Release;
use self::seed::Seed;
pub use self::validate::{is_dns_name, partition_field, property_fault, to_dns_name, variable_fault};
use crate::base::error::Problem;
use crate::base::yaml;
use crate::stack::recipe::Recipe;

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
    pub cluster: Cluster,
    /// Those listed, and everything they need.
    components: BTreeMap<String, Settings>,
    pub images: BTreeMap<String, UserImage>,
    /// The components that are charts, then those listed. Each comes after the releases that it needs.
    pub releases: Vec<Release>,
    pub seeds: BTreeMap<String, Seed>,
    pub checks: BTreeMap<String, Check>,
}

impl StackFile {
    /// Those listed, those that a release needs, and everything that they need in turn.
    fn component_names(&self) -> BTreeSet<&'static str> {
        catalog().with_needs(self.components.keys().chain(self.releases.values().flat_map(|release| &release.needs)))
    }
}

impl Stack {
    /// The nearest stack file at or above `start`.
    pub fn find(start: &Path) -> Option<PathBuf> {
        let mut candidates = start.ancestors().flat_map(|folder| FILE_NAMES.map(|name| folder.join(name)));
        candidates.find(|file| file.is_file())
    }

    pub fn load(path: &Path, name_override: Option<&str>) -> Result<Self> {
        let (file, mut mistakes) = yaml::read::<StackFile>(path)?;
        validate::check(&file, path.parent().unwrap_or(path), &mut mistakes);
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

    pub fn of_name(name: &str, folder: PathBuf) -> Result<Self> {
        Self::new(StackFile::default(), folder, Some(name))
    }

    fn at(path: &Path, file: StackFile, name_override: Option<&str>) -> Result<Self> {
        if let Some(fault) = name_override.and_then(validate::name_fault) {
            bail!(Problem::input(format!("LAKEHOUSE_NAME: {fault}")));
        }
        let absolute = std::path::absolute(path)?;
        let folder = fs_err::canonicalize(absolute.parent().context("a stack file needs a folder")?)?;
        Self::new(file, folder, name_override)
    }

    fn new(file: StackFile, folder: PathBuf, name_override: Option<&str>) -> Result<Self> {
        let settings = |name: &str| file.components.get(name).cloned().flatten().unwrap_or_default();
        let names = file.component_names();
        let charts = names.iter().map(|name| catalog().get(name)).filter(|component| !component.has_runtime());
        let listed = release::in_order(&file.releases).0.into_iter();
        let releases = charts
            .map(|component| Release::of_component(component, &settings(&component.name)))
            .chain(listed.map(|name| Release::of_listed(name, &file.releases[name], &folder)))
            .collect::<Result<_>>()?;
        Ok(Self {
            components: names.into_iter().map(|name| (name.to_owned(), settings(name))).collect(),
            name: name_override.map_or(file.name, str::to_owned),
            folder,
            cluster: file.cluster,
            images: file.images,
            releases,
            seeds: file.seeds,
            checks: file.checks,
        })
    }

    #[cfg(test)]
    pub fn from_text(text: &str) -> Result<Self> {
        let (file, mut mistakes) = yaml::parse::<StackFile>(text, Path::new("lakehouse.yaml"))?;
        validate::check(&file, Path::new(""), &mut mistakes);
        mistakes.into_result()?;
        Self::new(file, PathBuf::new(), None)
    }

    /// The project's folder, which has `jobs/` beside `stacks/`.
    pub fn root(&self) -> &Path {
        self.folder.parent().filter(|_| self.folder.ends_with("stacks")).unwrap_or(&self.folder)
    }

    pub fn components(&self) -> impl Iterator<Item = &'static Component> {
        catalog().components().filter(|component| self.has(&component.name))
    }

    pub fn services(&self) -> impl Iterator<Item = &'static Component> {
        self.components().filter(|component| component.is_service())
    }

    pub fn runtimes(&self) -> impl Iterator<Item = &'static Component> {
        self.components().filter(|component| component.has_runtime())
    }

    /// For names that come from `releases` itself.
    pub fn release(&self, name: &str) -> &Release {
        self.releases.iter().find(|release| release.name == name).expect("the stack has that release")
    }

    /// The packages of a component, with the version and the additions that the stack file chooses.
    pub fn recipe(&self, component: &Component) -> Recipe {
        let settings = self.components.get(&component.name).cloned().unwrap_or_default();
        Recipe::of_component(component, settings.version.as_deref(), &settings.packages)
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
