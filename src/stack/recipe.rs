//! What a runtime is asked to hold, before any of it is pinned.

use std::fmt;
use std::path::PathBuf;

use include_dir::Dir;
use rattler_conda_types::{MatchSpec, ParseStrictness, Subdir as Platform};
use serde::{Deserialize, Serialize, Serializer};

use super::artifact::Artifact;
use crate::base::embedded;
use crate::base::files;
use crate::stack::catalog::{Component, catalog};

/// In the name of each recipe that a stack file has added to.
pub const WITH_EXTRAS: &str = "-with-";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PackageList {
    conda: Vec<String>,
    conda_on_linux: Vec<String>,
    maven: Vec<Placement>,
    own: Vec<OwnFiles>,
}

/// A folder of this repository's `runtime/`, and where in the runtime its files go.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnFiles {
    /// Written as its digest, so that a runtime's id changes with the files.
    #[serde(serialize_with = "as_digest")]
    from: String,
    pub into: PathBuf,
    /// The folders of the jars that its Java is compiled against.
    #[serde(default)]
    pub class_path: Vec<PathBuf>,
}

fn own_folder(name: &str) -> &'static Dir<'static> {
    embedded::RUNTIME_FILES.get_dir(name).expect("the catalog names real folders")
}

fn as_digest<S: Serializer>(name: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&embedded::digest(own_folder(name)))
}

impl OwnFiles {
    pub fn folder(&self) -> &'static Dir<'static> {
        own_folder(&self.from)
    }
}

/// Maven artifacts and where in the runtime they go.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Placement {
    pub into: PathBuf,
    pub jars: Vec<Artifact>,
    /// An archive, whose top folder becomes `into`.
    pub unpack: Option<Artifact>,
    /// The folders of the archive to keep; all of it if empty.
    pub only: Vec<PathBuf>,
}

/// A package that the stack file adds. It brings its own dependencies.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Extra {
    Conda(String),
    Pypi(String),
    Maven(Artifact),
}

impl TryFrom<String> for Extra {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_requirement = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || " ._-[],<>=!~*+".contains(c))
        };
        let (extra, example) = match text.split_once(':') {
            Some(("pypi", name)) => {
                (is_requirement(name.trim()).then(|| Self::Pypi(name.trim().to_owned())), "pypi:holidays>=0.50")
            }
            Some(("maven", name)) => (Artifact::parse(name.trim()).map(Self::Maven), "maven:GROUP:ARTIFACT:VERSION"),
            _ => {
                let is_spec = is_requirement(&text) && MatchSpec::from_str(&text, ParseStrictness::Lenient).is_ok();
                (is_spec.then(|| Self::Conda(text.clone())), "scipy>=1.11, pypi:NAME or maven:GROUP:ARTIFACT:VERSION")
            }
        };
        extra.ok_or_else(|| format!("`{text}` is not a package; write it like {example}"))
    }
}

impl From<Extra> for String {
    fn from(extra: Extra) -> Self {
        extra.to_string()
    }
}

impl fmt::Display for Extra {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Conda(spec) => write!(formatter, "{spec}"),
            Self::Pypi(requirement) => write!(formatter, "pypi:{requirement}"),
            Self::Maven(artifact) => write!(formatter, "maven:{artifact}"),
        }
    }
}

pub struct Recipe {
    /// Its entry in the lock.
    pub name: String,
    lists: Vec<&'static PackageList>,
    pub extras: Vec<Extra>,
}

impl Recipe {
    pub fn of_tool(name: &str) -> Self {
        Self { name: name.to_owned(), lists: vec![&catalog().tools[name]], extras: Vec::new() }
    }

    pub fn of_component(component: &Component, version: Option<&str>, extras: &[Extra]) -> Self {
        let component = catalog().get(&component.name);
        let chosen = component.versions.iter().find(|(name, _)| version.is_none_or(|version| version == *name));
        let mut name = component.name.clone();
        name.extend(chosen.map(|(version, _)| format!("-{version}")));
        if !extras.is_empty() {
            // Stack files in one folder share a lock, and may add different packages.
            name += &format!("{WITH_EXTRAS}{:.8}", files::fingerprint(&extras));
        }
        let lists = [&component.packages].into_iter().chain(chosen.map(|(_, list)| list)).collect();
        Self { name, lists, extras: extras.to_vec() }
    }

    /// Every version of every component, and every tool.
    pub fn all_of_the_catalog() -> impl Iterator<Item = Self> {
        let components = catalog().components().filter(|component| component.has_runtime()).flat_map(|component| {
            let versions = component.versions.keys().skip(1).map(|version| Some(version.as_str()));
            [None].into_iter().chain(versions).map(|version| Self::of_component(component, version, &[]))
        });
        components.chain(catalog().tools.keys().map(|name| Self::of_tool(name)))
    }

    pub fn conda_specs(&self, platform: Platform) -> Vec<String> {
        let listed = self
            .lists
            .iter()
            .flat_map(|list| list.conda.iter().chain(list.conda_on_linux.iter().filter(|_| platform.is_linux())));
        let added =
            self.extras.iter().filter_map(|extra| if let Extra::Conda(spec) = extra { Some(spec) } else { None });
        listed.chain(added).cloned().collect()
    }

    /// All that a solution depends on.
    pub fn specs(&self, platform: Platform) -> Vec<String> {
        let others = self.extras.iter().filter(|extra| !matches!(extra, Extra::Conda(_))).map(Extra::to_string);
        self.conda_specs(platform).into_iter().chain(others).collect()
    }

    /// The exact version asked of a conda package.
    pub fn version_of(&self, package: &str) -> Option<&'static str> {
        let mut specs = self.lists.iter().flat_map(|list| &list.conda);
        specs.find_map(|spec| spec.strip_prefix(package)?.strip_prefix(" =="))
    }

    pub fn own_files(&self) -> Vec<&'static OwnFiles> {
        self.lists.iter().flat_map(|list| &list.own).collect()
    }

    pub fn placements(&self) -> impl Iterator<Item = &Placement> {
        self.lists.iter().flat_map(|list| &list.maven)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_a_name_and_never_an_option_or_markup() {
        for good in ["pandas", "scipy >=1.11", "pypi:holidays[x]==0.5", "maven:a.b:c_2.12:1.0"] {
            assert_eq!(Extra::try_from(good.to_owned()).unwrap().to_string(), good);
        }
        let bad = [
            "",
            "pypi:",
            "pypi:-e .",
            "pypi:a\n--index-url x",
            "pip:a",
            "x::y",
            "maven:a:b",
            "maven:a:<b>:1",
            "maven:a:..:1",
        ];
        assert!(bad.iter().all(|text| Extra::try_from((*text).to_owned()).is_err()));
    }
}
