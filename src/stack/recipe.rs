//! What a runtime is asked to hold, before any of it is pinned.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use include_dir::Dir;
use rattler_conda_types::{MatchSpec, ParseStrictness, Subdir as Platform};
use serde::{Deserialize, Serialize, Serializer};

use super::artifact::Artifact;
use crate::base::embedded;
use crate::base::files;

/// In the name of each recipe that a stack file has added to.
pub const WITH_ADDED: &str = "-with-";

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
    /// The folders of the jars and classes that its Java is compiled against.
    #[serde(default)]
    pub class_path: Vec<PathBuf>,
    /// Texts to replace in its files, for an API that has another name in this runtime.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub renamed: BTreeMap<String, String>,
}

fn own_folder(name: &str) -> &'static Dir<'static> {
    embedded::RUNTIME_FILES.get_dir(name).expect("the definitions name real folders")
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

/// It brings its own dependencies.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Package {
    Conda(String),
    Pypi(String),
    Maven(Artifact),
}

impl TryFrom<String> for Package {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_requirement = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || " ._-[],<>=!~*+".contains(c))
        };
        let (package, example) = match text.split_once(':') {
            Some(("pypi", name)) => {
                (is_requirement(name.trim()).then(|| Self::Pypi(name.trim().to_owned())), "pypi:holidays>=0.50")
            }
            Some(("maven", name)) => (Artifact::parse(name.trim()).map(Self::Maven), "maven:GROUP:ARTIFACT:VERSION"),
            _ => {
                let is_spec = is_requirement(&text) && MatchSpec::from_str(&text, ParseStrictness::Lenient).is_ok();
                (is_spec.then(|| Self::Conda(text.clone())), "scipy>=1.11, pypi:NAME or maven:GROUP:ARTIFACT:VERSION")
            }
        };
        package.ok_or_else(|| format!("`{text}` is not a package; write it like {example}"))
    }
}

impl From<Package> for String {
    fn from(package: Package) -> Self {
        package.to_string()
    }
}

impl fmt::Display for Package {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Conda(spec) => write!(formatter, "{spec}"),
            Self::Pypi(requirement) => write!(formatter, "pypi:{requirement}"),
            Self::Maven(artifact) => write!(formatter, "maven:{artifact}"),
        }
    }
}

#[derive(Clone, Default)]
pub struct Recipe {
    /// Its entry in the lock.
    pub name: String,
    packages: Vec<Package>,
    pub(super) lists: Vec<PackageList>,
    /// Those that the stack file names.
    added: Vec<Package>,
    /// By the connector that each provides.
    pub plugins: BTreeMap<String, Placement>,
}

impl Recipe {
    pub fn new(name: &str, packages: &[Package]) -> Self {
        Self { name: name.to_owned(), packages: packages.to_vec(), ..Self::default() }
    }

    pub fn of_tool(name: &str, list: &PackageList) -> Self {
        Self { lists: vec![list.clone()], ..Self::new(name, &[]) }
    }

    pub fn with_added(mut self, packages: &[Package]) -> Self {
        if !packages.is_empty() {
            // Stack files in one folder share a lock, and may add different packages.
            self.name += &format!("{WITH_ADDED}{:.8}", files::fingerprint(&packages));
            self.added = packages.to_vec();
        }
        self
    }

    /// Whether the stack file has added to it, so that it may ask for what does not exist.
    pub fn is_amended(&self) -> bool {
        !(self.added.is_empty() && self.plugins.is_empty())
    }

    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().chain(&self.added)
    }

    pub fn conda_specs(&self, platform: Platform) -> Vec<String> {
        let conda = |packages: &[Package]| -> Vec<_> {
            packages.iter().filter(|package| matches!(package, Package::Conda(_))).map(Package::to_string).collect()
        };
        let listed = self
            .lists
            .iter()
            .flat_map(|list| list.conda.iter().chain(list.conda_on_linux.iter().filter(|_| platform.is_linux())));
        let mut specs = [conda(&self.packages), listed.cloned().collect(), conda(&self.added)].concat();
        let is_python = |spec: &String| spec.split([' ', '=', '<', '>', '!', '~', '[']).next() == Some("python");
        if self.packages().any(|package| matches!(package, Package::Pypi(_))) && !specs.iter().any(is_python) {
            specs.push("python".to_owned());
        }
        specs
    }

    /// All that a solution depends on.
    pub fn specs(&self, platform: Platform) -> Vec<String> {
        let others = self.packages().filter(|package| !matches!(package, Package::Conda(_))).map(Package::to_string);
        self.conda_specs(platform).into_iter().chain(others).collect()
    }

    /// The exact version asked of a conda package.
    pub fn version_of(&self, package: &str) -> Option<&str> {
        let mut specs = self.lists.iter().flat_map(|list| &list.conda);
        specs.find_map(|spec| spec.strip_prefix(package)?.strip_prefix(" =="))
    }

    pub fn own_files(&self) -> Vec<OwnFiles> {
        self.lists.iter().flat_map(|list| list.own.clone()).collect()
    }

    pub fn placements(&self) -> impl Iterator<Item = &Placement> {
        self.lists.iter().flat_map(|list| &list.maven).chain(self.plugins.values())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_a_name_and_never_an_option_or_markup() {
        for good in ["pandas", "scipy >=1.11", "pypi:holidays[x]==0.5", "maven:a.b:c_2.12:1.0"] {
            assert_eq!(Package::try_from(good.to_owned()).unwrap().to_string(), good);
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
        assert!(bad.iter().all(|text| Package::try_from((*text).to_owned()).is_err()));
    }
}
