//! The stack file: finding it, checking it, and turning its components into services.

pub mod access;
pub mod artifact;
pub mod built_in;
pub mod capability;
pub mod component;
pub mod config_file;
pub mod definition;
pub mod model;
mod order;
pub mod recipe;
pub mod release;
pub mod schema;
pub mod seed;
pub mod service;
pub mod template;
mod validate;
pub mod worktree;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::access::Allow;
use self::built_in::BuiltIns;
pub use self::capability::{Binding, Capability};
pub use self::component::Component;
use self::component::Template;
use self::model::{Check, Cluster, StackFile, UserImage};
use self::release::{Chart, Release};
use self::seed::Seed;
pub use self::validate::{is_dns_name, name_fault, partition_field, property_fault, to_dns_name, variable_fault};
use crate::base::error::Problem;
use crate::base::yaml::{self, Mistakes};

pub const FILE_NAMES: [&str; 2] = ["lakehouse.yaml", "stacks/lakehouse.yaml"];

/// Holds the warehouse, so every stack with S3 has it.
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
    pub allow: Allow,
    pub built_ins: BuiltIns,
    /// Those listed and all that they need, each after its needs.
    components: Vec<Component>,
    /// The other built-in components.
    left_out: Vec<Component>,
    pub images: BTreeMap<String, UserImage>,
    /// The components that are charts, then those listed. Each comes after the releases that it needs.
    pub releases: Vec<Release>,
    pub seeds: BTreeMap<String, Seed>,
    pub checks: BTreeMap<String, Check>,
}

impl Stack {
    /// The nearest stack file at or above `start`.
    pub fn find(start: &Path) -> Option<PathBuf> {
        let mut candidates = start.ancestors().flat_map(|folder| FILE_NAMES.map(|name| folder.join(name)));
        candidates.find(|file| file.is_file())
    }

    pub fn load(path: &Path) -> Result<Self> {
        let (file, mistakes) = yaml::read(path)?;
        Self::checked(file, mistakes, BuiltIns::load(), path.parent().unwrap_or(path), folder_of(path)?)
    }

    /// Enough to take the stack down, whatever else is wrong with its file.
    pub fn load_name_only(path: &Path) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Named {
            name: String,
        }
        let (Named { name }, mut mistakes) = yaml::read(path)?;
        name_fault(&name).inspect(|fault| mistakes.add(&["name"], fault));
        mistakes.into_result()?;
        Self::of_name(&name, folder_of(path)?)
    }

    /// With no components, and so with no need of its file.
    pub fn of_name(name: &str, folder: PathBuf) -> Result<Self> {
        Self::new(StackFile { name: name.to_owned(), ..StackFile::default() }, BuiltIns::load(), folder)
    }

    /// Messages spell the folder as `shown` does.
    fn checked(
        file: StackFile,
        mut mistakes: Mistakes,
        built_ins: BuiltIns,
        shown: &Path,
        folder: PathBuf,
    ) -> Result<Self> {
        validate::check(&file, &built_ins, shown, &mut mistakes);
        mistakes.require_none()?;
        let stack = Self::new(file, built_ins, folder)?;
        validate::check_services_together(&stack, &mut mistakes);
        mistakes.require_none().map(|()| stack)
    }

    fn new(file: StackFile, built_ins: BuiltIns, folder: PathBuf) -> Result<Self> {
        let chosen = file.built_in_names(&built_ins);
        let mut names = Vec::from_iter(built_ins.components.keys());
        names.sort_by_cached_key(|name| built_ins.with_needs([*name]).len());
        let all = names.into_iter().map(|name| {
            Component::built_in(name, file.components.get(name).cloned().flatten().unwrap_or_default(), &built_ins)
        });
        let (mut components, left_out): (Vec<_>, _) = all.partition(|component| chosen.contains(&*component.name));

        let resolved = |needs: &[String]| -> Vec<_> {
            needs.iter().filter_map(|need| file.resolve(need, &built_ins)).map(str::to_owned).collect()
        };
        for name in order::in_order(&file.service_needs()).0 {
            let definition = &file.services[name];
            let template = Template {
                name: definition.template.display().to_string(),
                source: yaml::read_text(&folder.join(&definition.template))?,
            };
            components.push(Component::of_user(name, definition, resolved(&definition.needs), template));
        }

        let charts = components.iter().filter(|component| !component.has_runtime()).map(|component| {
            let chart = Chart::of_built_in(&built_ins.components[&component.name], &component.settings);
            Release::of_component(component, chart)
        });
        let listed = order::in_order(&file.release_needs())
            .0
            .into_iter()
            .map(|name| Release::of_listed(name, &file.releases[name], resolved(&file.releases[name].needs), &folder));
        let releases = charts.chain(listed).collect::<Result<_>>()?;
        let StackFile { name, cluster, allow, images, seeds, checks, .. } = file;
        Ok(Self { name, folder, cluster, allow, built_ins, components, left_out, images, releases, seeds, checks })
    }

    #[cfg(test)]
    pub fn from_text(text: &str) -> Result<Self> {
        Self::from_text_with(text, BuiltIns::load())
    }

    /// Templates are looked for in `values/`.
    #[cfg(test)]
    pub fn from_text_with(text: &str, built_ins: BuiltIns) -> Result<Self> {
        let (file, mistakes) = yaml::parse(text, Path::new("lakehouse.yaml"))?;
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("values");
        Self::checked(file, mistakes, built_ins, &folder, folder.clone())
    }

    /// The project's folder, which has `jobs/` beside `stacks/`.
    pub fn root(&self) -> &Path {
        self.folder.parent().filter(|_| self.folder.ends_with("stacks")).unwrap_or(&self.folder)
    }

    pub fn components(&self) -> impl DoubleEndedIterator<Item = &Component> + Clone {
        self.components.iter()
    }

    pub fn services(&self) -> impl DoubleEndedIterator<Item = &Component> + Clone {
        self.components().filter(|component| component.is_service())
    }

    pub fn runtimes(&self) -> impl Iterator<Item = &Component> {
        self.components().filter(|component| component.has_runtime())
    }

    /// Its components, and the built-in ones that it leaves out. Built-in ones come first.
    pub fn possible_components(&self) -> impl Iterator<Item = &Component> {
        self.left_out.iter().chain(&self.components)
    }

    pub fn find_component(&self, name: &str) -> Option<&Component> {
        self.components().find(|component| component.name == name)
    }

    /// For names that come from the stack itself.
    pub fn component(&self, name: &str) -> &Component {
        self.find_component(name).expect("the stack has that component")
    }

    /// For names that come from `releases` itself.
    pub fn release(&self, name: &str) -> &Release {
        self.releases.iter().find(|release| release.name == name).expect("the stack has that release")
    }

    /// The named components and all that they need, each after its needs.
    pub fn with_needs<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Vec<&Component> {
        let mut wanted: BTreeSet<_> = names.into_iter().cloned().collect();
        for component in self.components().rev() {
            if wanted.contains(&component.name) {
                wanted.extend(component.needs.clone());
            }
        }
        self.components().filter(|component| wanted.contains(&component.name)).collect()
    }

    pub fn provider(&self, capability: Capability) -> Option<&Component> {
        self.components().find(|component| component.provides(capability))
    }

    /// Its provider, or else the one that it would get.
    pub fn usual_provider(&self, capability: Capability) -> &Component {
        self.possible_components().find(|component| component.provides(capability)).expect("each has a provider")
    }

    pub fn has(&self, capability: Capability) -> bool {
        self.provider(capability).is_some()
    }

    pub fn require(&self, capability: Capability) -> Result<&Component> {
        self.provider(capability).with_context(|| {
            let name = &self.usual_provider(capability).name;
            Problem::input(format!("stack `{}` has no {name}", self.name))
                .hint(format!("add `{name}: {{}}` under `components:`, then run `lakehouse up`"))
        })
    }

    /// The keys of S3's two secrets: the access key, then the secret key.
    pub fn s3_keys(&self) -> [&str; 2] {
        let Some(Binding::S3 { access_key, secret_key, .. }) = &self.usual_provider(Capability::S3).binding else {
            unreachable!("a provider has its capability's binding")
        };
        [access_key, secret_key]
    }

    pub fn buckets(&self) -> BTreeSet<&str> {
        let listed = self.provider(Capability::S3).into_iter().flat_map(|s3| &s3.settings.buckets);
        listed.map(String::as_str).chain([WAREHOUSE_BUCKET, INTERNAL_BUCKET]).collect()
    }
}

fn folder_of(file: &Path) -> Result<PathBuf> {
    Ok(fs_err::canonicalize(std::path::absolute(file)?.parent().context("a stack file needs a folder")?)?)
}
