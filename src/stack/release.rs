//! Other people's Helm charts: those of the catalog, and those listed under `releases:`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::catalog::Component;
use super::model::{ListedRelease, Object, Settings, Values};
use crate::base::embedded::VALUES;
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

    /// The catalog's chart, as the component's settings amend it.
    pub fn of_component(component: &Component, settings: &Settings) -> Option<Self> {
        let usual = component.chart.clone()?;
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
    Template { name: String, source: String },
}

impl Layer {
    fn inline(values: &Object) -> Result<Self> {
        Ok(Self::Yaml(yaml::from_json(&serde_json::to_string(values)?)))
    }

    /// Only `.j2` files are rendered, since plain values often hold Helm's own `{{ }}`.
    fn read(path: &Path) -> Result<Self> {
        let source = yaml::read_text(path)?;
        Ok(match path.extension().is_some_and(|extension| extension == "j2") {
            true => Self::Template { name: path.display().to_string(), source },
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
    pub fn of_component(component: &Component, settings: &Settings) -> Result<Self> {
        let name = format!("{}.yaml.j2", component.name);
        let source = VALUES.get_file(&name).and_then(|file| file.contents_utf8()).unwrap_or_default().to_owned();
        Ok(Self {
            name: component.name.clone(),
            namespace: component.namespace.clone(),
            chart: Chart::of_component(component, settings).filter(|_| !settings.installed),
            values: vec![Layer::Template { name, source }, Layer::inline(&settings.values)?],
            needs: Vec::new(),
        })
    }

    pub fn of_listed(name: &str, listed: &ListedRelease, folder: &Path) -> Result<Self> {
        let values = listed.values.iter().map(|values| match values {
            Values::File(path) => Layer::read(&folder.join(path)),
            Values::Inline(values) => Layer::inline(values),
        });
        Ok(Self {
            name: name.to_owned(),
            namespace: listed.namespace.as_deref().unwrap_or(name).to_owned(),
            chart: Some(Chart::of_listed(listed)),
            values: values.collect::<Result<_>>()?,
            needs: listed.needs.clone(),
        })
    }
}

/// Each after the releases that it needs, and then those that can never start because their needs go in a circle.
pub fn in_order(listed: &BTreeMap<String, ListedRelease>) -> (Vec<&str>, Vec<&str>) {
    let (mut ordered, mut waiting) = (Vec::new(), listed.iter().collect::<BTreeMap<_, _>>());
    loop {
        let ready = waiting.iter().filter(|(_, release)| release.needs.iter().all(|need| !waiting.contains_key(need)));
        let ready: Vec<&String> = ready.map(|(name, _)| *name).collect();
        if ready.is_empty() {
            return (ordered, waiting.into_keys().map(String::as_str).collect());
        }
        for name in ready {
            waiting.remove(name);
            ordered.push(name.as_str());
        }
    }
}

/// Some releases that each need the next, ending with the first again.
pub fn cycle(listed: &BTreeMap<String, ListedRelease>) -> Option<Vec<&str>> {
    let blocked = in_order(listed).1;
    let mut walk = Vec::new();
    let mut next = *blocked.first()?;
    while !walk.contains(&next) {
        walk.push(next);
        next = listed[next].needs.iter().find(|need| blocked.contains(&need.as_str()))?;
    }
    Some(walk.into_iter().skip_while(|name| *name != next).chain([next]).collect())
}
