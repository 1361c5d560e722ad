//! Other people's Helm charts: those of built-in components, and those listed under `releases:`.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::built_in::BuiltIn;
use super::component::{Component, Template};
use super::model::{ListedRelease, Object, Settings, Values};

use crate::base::yaml;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chart {
    /// A name within `repo`, an `oci://` address, or else a path from the stack file.
    pub name: String,
    pub repo: Option<String>,
    pub version: Option<String>,
}

impl Chart {
    pub fn is_remote(&self) -> bool {
        self.repo.is_some() || self.name.starts_with("oci://")
    }

    /// As the component's settings amend it.
    pub fn of_built_in(built_in: &BuiltIn, settings: &Settings) -> Option<Self> {
        let usual = built_in.chart.clone()?;
        Some(Self {
            repo: settings.repo.clone().or(usual.repo.filter(|_| settings.chart.is_none())),
            name: settings.chart.clone().unwrap_or(usual.name),
            version: settings.version.clone().or(usual.version),
        })
    }

    pub fn of_listed(listed: &ListedRelease) -> Self {
        Self { name: listed.chart.clone(), repo: listed.repo.clone(), version: listed.version.clone() }
    }
}

impl fmt::Display for Chart {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.name)?;
        self.version.iter().filter(|_| self.is_remote()).try_for_each(|version| write!(formatter, " {version}"))
    }
}

/// One file of Helm values.
pub enum Layer {
    Yaml(String),
    Template(Template),
}

impl Layer {
    fn inline(values: &Object) -> Result<Self> {
        Ok(Self::Yaml(yaml::from_json(&serde_json::to_string(values)?)))
    }

    /// Only `.j2` files are rendered, since plain values often hold Helm's own `{{ }}`.
    fn read(path: &Path) -> Result<Self> {
        let source = yaml::read_text(path)?;
        Ok(match path.extension().is_some_and(|extension| extension == "j2") {
            true => Self::Template(Template { name: path.display().to_string(), source }),
            false => Self::Yaml(source),
        })
    }
}

pub struct Release {
    pub name: String,
    pub namespace: String,
    /// Nothing if something else installs it.
    pub chart: Option<Chart>,
    /// A later one overrides an earlier one.
    pub values: Vec<Layer>,
    /// Components and releases that must be ready first.
    pub needs: Vec<String>,
}

impl Release {
    pub fn of_component(component: &Component, chart: Option<Chart>) -> Result<Self> {
        let settings = &component.settings;
        Ok(Self {
            name: component.name.clone(),
            namespace: component.namespace.clone(),
            chart: chart.filter(|_| !settings.installed),
            values: vec![Layer::Template(component.template.clone()), Layer::inline(&settings.values)?],
            needs: Vec::new(),
        })
    }

    pub fn of_listed(name: &str, listed: &ListedRelease, needs: Vec<String>, folder: &Path) -> Result<Self> {
        let values = listed.values.iter().map(|values| match values {
            Values::File(path) => Layer::read(&folder.join(path)),
            Values::Inline(values) => Layer::inline(values),
        });
        Ok(Self {
            name: name.to_owned(),
            namespace: listed.namespace.as_deref().unwrap_or(name).to_owned(),
            chart: Some(Chart::of_listed(listed)),
            values: values.collect::<Result<_>>()?,
            needs,
        })
    }
}
