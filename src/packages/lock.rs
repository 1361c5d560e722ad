//! `lakehouse.lock`: the name, size and checksum of every file, and never where it comes from.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use serde::{Deserialize, Serialize, Serializer};

use super::pypi::Wheels;
use super::{Platform, Runtime};
use crate::base::embedded::DEFAULT_LOCK;
use crate::base::files;
use crate::base::format::Versioned;
use crate::base::yaml;
use crate::stack::artifact::Artifact;
use crate::stack::recipe::WITH_ADDED;

const FORMAT: u64 = 1;
const HEADER: &str = "# Written by lakehouse; commit it. `lakehouse lock` refreshes it.\n";

#[derive(Clone, Serialize, Deserialize)]
pub struct Pin {
    #[serde(deserialize_with = "files::checksum")]
    pub sha256: String,
    pub size: u64,
}

/// By `subdir/file` for conda, and by coordinates for Maven.
pub type Pins = BTreeMap<String, Pin>;

fn one_per_line<S: Serializer>(pins: &Pins, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pins.iter().map(|(name, pin)| (name, serde_saphyr::FlowMap(pin))))
}

/// What a recipe came to on one platform.
#[derive(Clone, Serialize, Deserialize)]
pub struct Solution {
    pub specs: Vec<String>,
    #[serde(serialize_with = "one_per_line")]
    pub conda: Pins,
    #[serde(default, skip_serializing_if = "Wheels::is_empty")]
    pub pypi: Wheels,
    /// The added Maven packages, with all that they need.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jars: Vec<Artifact>,
}

#[derive(Serialize, Deserialize)]
#[serde(default)]
pub struct Lock {
    version: u64,
    /// By name, then platform.
    runtimes: BTreeMap<String, BTreeMap<String, Solution>>,
    #[serde(serialize_with = "one_per_line")]
    maven: Pins,
}

impl Default for Lock {
    fn default() -> Self {
        Self { version: FORMAT, runtimes: BTreeMap::new(), maven: Pins::new() }
    }
}

impl Lock {
    /// A stack with no lock of its own gets the one that this release was tested with.
    pub fn read(path: &Path) -> Result<Self> {
        let text = if path.exists() { yaml::read_text(path)? } else { DEFAULT_LOCK.to_owned() };
        let lock = yaml::parse::<Self>(&text, path);
        // Parsing twice is left to the rare case.
        if !lock.as_ref().is_ok_and(|(lock, _)| lock.version <= FORMAT) {
            yaml::parse::<Versioned>(&text, path)?.0.require_at_most(FORMAT, path.display())?;
        }
        Ok(lock?.0)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::write_atomically(path, format!("{HEADER}{}", serde_saphyr::to_string(self)?), files::PUBLIC)
    }

    /// Nothing if no runtime was solved for these specs. Its own solution comes first, then that of any other.
    pub fn solution(&self, runtime: &str, platform: Platform, specs: &[String]) -> Option<Solution> {
        let candidates = self.runtimes.get(runtime).into_iter().chain(self.runtimes.values());
        candidates.filter_map(|platforms| platforms.get(platform.as_str())).find(|found| found.specs == specs).cloned()
    }

    /// Those of the artifacts that are pinned. A jar that is newer than this lock has the release's own pin.
    pub fn maven<'a>(&self, artifacts: impl Iterator<Item = &'a Artifact>) -> Pins {
        static BUILT_IN: LazyLock<Lock> =
            LazyLock::new(|| serde_saphyr::from_str(DEFAULT_LOCK).expect("the embedded lock is valid"));
        let pin = |name: &String| self.maven.get(name).or_else(|| BUILT_IN.maven.get(name)).cloned();
        artifacts.map(Artifact::to_string).filter_map(|name| pin(&name).map(|pin| (name, pin))).collect()
    }

    pub fn platforms(&self) -> Result<Vec<Platform>> {
        self.runtimes.values().flat_map(BTreeMap::keys).map(|name| Ok(name.parse()?)).collect()
    }

    /// Other stack files in the folder may need them.
    pub fn keep_added_packages_of(&mut self, earlier: &Self, is_plugin: impl Fn(&str) -> bool) {
        self.maven.extend(earlier.maven.clone().into_iter().filter(|(name, _)| is_plugin(name)));
        for (name, platforms) in earlier.runtimes.iter().filter(|(name, _)| name.contains(WITH_ADDED)) {
            let kept = self.runtimes.entry(name.clone()).or_insert_with(|| platforms.clone());
            self.maven.extend(earlier.maven(kept.values().flat_map(|solution| &solution.jars)));
        }
    }

    pub fn record(&mut self, runtime: &Runtime) {
        let platforms = self.runtimes.entry(runtime.name.clone()).or_default();
        platforms.insert(runtime.platform.to_string(), runtime.solution.clone());
        self.maven.extend(runtime.maven.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_of_an_earlier_release_covers_the_jars_that_this_one_adds() {
        let jars = ["org.apache.iceberg:iceberg-api:1.12.0", "g:unknown:1"].map(|name| Artifact::parse(name).unwrap());
        assert_eq!(Vec::from_iter(Lock::default().maven(jars.iter()).into_keys()), [jars[0].to_string()]);
    }

    #[test]
    fn a_refresh_keeps_what_other_stack_files_added() {
        let pin = format!("{{ sha256: {}, size: 1 }}", "a".repeat(64));
        let text = format!(
            "runtimes:
  spark-with-1: {{ linux-64: {{ specs: [], conda: {{}}, jars: ['g:added:1'] }} }}
  gone: {{ linux-64: {{ specs: [], conda: {{}} }} }}
maven: {{ 'g:added:1': {pin}, 'g:gone:1': {pin}, 'g:plugin:1': {pin} }}"
        );
        let mut fresh = Lock::default();
        fresh.keep_added_packages_of(&serde_saphyr::from_str(&text).unwrap(), |name| name == "g:plugin:1");
        assert_eq!(fresh.runtimes.keys().collect::<Vec<_>>(), ["spark-with-1"]);
        assert_eq!(fresh.maven.keys().collect::<Vec<_>>(), ["g:added:1", "g:plugin:1"]);
    }
}
