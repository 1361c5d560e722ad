//! The components and tools that come with lakehouse, read from `values/components.yaml`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Deserialize;

use super::access::Login;
use super::artifact::Artifact;
use super::capability::{Binding, Capability};
use super::definition::Definition;
use super::model::Settings;
use super::recipe::{PackageList, Placement, Recipe};
use super::release::Chart;

pub const TEXT: &str = include_str!("../../values/components.yaml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BuiltIns {
    pub components: BTreeMap<String, BuiltIn>,
    tools: BTreeMap<String, PackageList>,
    pub base_images: BaseImages,
}

/// The two images that are pulled. All others are built.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BaseImages {
    pub node: String,
    pub service: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BuiltIn {
    /// What messages call it.
    pub title: Option<String>,
    pub role: Role,
    pub namespace: String,
    pub provides: Option<Binding>,
    /// The keys that it takes in the stack file.
    pub settings: Vec<String>,
    pub definition: Definition,
    /// How each listener knows who may use it.
    pub logins: BTreeMap<String, Login>,
    /// The component whose runtime it shares, and that it needs.
    pub runtime_of: Option<String>,
    /// It starts beside what it needs, not after.
    pub starts_early: bool,
    /// What its volume has from its first use on, so that its absence means lost data.
    pub holds: Option<PathBuf>,
    /// Begins the keys of its secrets, in place of its name.
    pub secret_prefix: Option<String>,
    /// What its runtime has beside the definition's packages.
    pub files: PackageList,
    /// What `version:` can choose, each added to its runtime. The first is the default.
    pub versions: BTreeMap<String, PackageList>,
    pub connectors: Option<Connectors>,
    pub chart: Option<Chart>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Runs for as long as the stack is up.
    #[default]
    Service,
    /// Runs only for a job.
    Engine,
    /// Someone else's Helm chart.
    Release,
}

/// Where the plugin comes from for each connector that `catalogs:` names.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Connectors {
    /// Those that its runtime always has.
    installed: Vec<String>,
    /// The catalogs that its template defines, which need no connector.
    pub catalogs: Vec<String>,
    /// Coordinates, with `NAME` for the plugin.
    plugin: String,
    /// The plugins that are not named after their connectors.
    renamed: BTreeMap<String, String>,
    into: PathBuf,
}

impl Connectors {
    pub const PROPERTY: &str = "connector.name";

    /// Nothing if no connector can have that name.
    pub fn plugin(&self, connector: &str) -> Option<Placement> {
        let name = self.renamed.get(connector).cloned().unwrap_or_else(|| connector.replace('_', "-"));
        let is_plain = connector.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
        let artifact = Artifact::parse(&self.plugin.replace("NAME", &name)).filter(|_| is_plain && !name.is_empty())?;
        Some(Placement { into: self.into.join(name), unpack: Some(artifact), ..Placement::default() })
    }

    /// Whether lakehouse supplies the plugins. A folder of the user's own may hold any connector.
    pub fn are_managed(settings: &Settings) -> bool {
        !settings.config.contains_key("plugin.dir")
    }

    /// By connector.
    pub fn plugins(&self, settings: &Settings) -> BTreeMap<String, Placement> {
        let named = settings.catalogs.values().filter_map(|properties| properties.get(Self::PROPERTY));
        let added = named.filter(|name| Self::are_managed(settings) && !self.installed.contains(name));
        added.filter_map(|name| Some((name.clone(), self.plugin(name)?))).collect()
    }

    pub fn is_plugin(&self, coordinates: &str) -> bool {
        let (start, end) = self.plugin.split_once("NAME").unwrap_or_default();
        coordinates.starts_with(start) && coordinates.ends_with(end)
    }
}

impl BuiltIns {
    pub fn load() -> Self {
        serde_saphyr::from_str(TEXT).expect("the embedded definitions are valid")
    }

    pub fn tools(&self) -> BTreeMap<String, Recipe> {
        self.tools.iter().map(|(name, list)| (name.clone(), Recipe::of_tool(name, list))).collect()
    }

    pub fn provider(&self, capability: Capability) -> &str {
        let provides = |built_in: &BuiltIn| built_in.provides.as_ref().map(Binding::capability) == Some(capability);
        self.components.iter().find(|(_, built_in)| provides(built_in)).expect("each capability has a provider").0
    }

    /// The component that has this name, or provides the capability of this name.
    pub fn find(&self, name: &str) -> Option<&str> {
        let named = self.components.get_key_value(name).map(|(name, _)| name.as_str());
        named.or_else(|| Some(self.provider(Capability::named(name)?)))
    }

    /// Unknown names are left out.
    pub fn with_needs<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> BTreeSet<&str> {
        let mut all = BTreeSet::new();
        let mut pending: Vec<_> = names.into_iter().filter_map(|name| self.find(name)).collect();
        while let Some(name) = pending.pop() {
            if all.insert(name) {
                pending.extend(self.components[name].definition.needs.iter().filter_map(|need| self.find(need)));
            }
        }
        all
    }

    /// Every version of every component, and every tool.
    pub fn recipes(&self) -> Vec<Recipe> {
        let mut all = Vec::from_iter(self.tools().into_values());
        let has_its_own = |built_in: &BuiltIn| built_in.role != Role::Release && built_in.runtime_of.is_none();
        for (name, built_in) in self.components.iter().filter(|(_, built_in)| has_its_own(built_in)) {
            let others = built_in.versions.keys().skip(1).cloned().map(Some);
            let choices = [None].into_iter().chain(others).map(|version| Settings { version, ..Settings::default() });
            all.extend(choices.map(|settings| built_in.recipe(name, &settings)));
        }
        all
    }
}

impl BuiltIn {
    /// With the version, packages and connectors that the stack file chooses.
    pub fn recipe(&self, name: &str, settings: &Settings) -> Recipe {
        let mut recipe = Recipe::new(name, &self.definition.packages);
        recipe.lists.push(self.files.clone());
        let is_chosen = |version: &String| settings.version.as_ref().is_none_or(|chosen| chosen == version);
        if let Some((version, list)) = self.versions.iter().find(|(version, _)| is_chosen(version)) {
            recipe.name += &format!("-{version}");
            recipe.lists.push(list.clone());
        }
        recipe.plugins = self.connectors.iter().flat_map(|connectors| connectors.plugins(settings)).collect();
        recipe.with_added(&settings.packages)
    }
}
