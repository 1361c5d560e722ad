//! The coordinates of a Maven artifact.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// `group:name:version[:type[:classifier]]`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Artifact(String);

impl TryFrom<String> for Artifact {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("`{text}` is not GROUP:ARTIFACT:VERSION"))
    }
}

impl Artifact {
    /// Its parts become paths and XML, so they may hold nothing special to either.
    pub fn parse(text: &str) -> Option<Self> {
        let is_plain = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c))
        };
        ((3..=5).contains(&text.split(':').count()) && text.split(':').all(is_plain)).then(|| Self(text.to_owned()))
    }

    /// From a line of `dependency:list`, which reads `group:name:type[:classifier]:version:scope`.
    pub fn listed(line: &str) -> Option<Self> {
        match line.split_whitespace().next()?.split(':').collect::<Vec<_>>()[..] {
            [group, name, "jar", version, _] => Self::parse(&format!("{group}:{name}:{version}")),
            [group, name, "jar", classifier, version, _] => {
                Self::parse(&format!("{group}:{name}:{version}:jar:{classifier}"))
            }
            _ => None,
        }
    }

    /// Different for artifacts of the same name in different groups.
    pub fn qualified_file_name(&self) -> String {
        format!("{}_{}", self.parts()[0], self.file_name())
    }

    pub fn parts(&self) -> [&str; 5] {
        let mut parts = self.0.split(':');
        ["", "", "", "jar", ""].map(|default| parts.next().unwrap_or(default))
    }

    pub fn file_name(&self) -> String {
        match self.parts() {
            [_, name, version, extension, ""] => format!("{name}-{version}.{extension}"),
            [_, name, version, extension, classifier] => format!("{name}-{version}-{classifier}.{extension}"),
        }
    }

    pub fn folder_in(&self, repository: &Path) -> PathBuf {
        let [group, name, version, ..] = self.parts();
        repository.join(group.replace('.', "/")).join(name).join(version)
    }

    pub fn xml(&self) -> String {
        let tags = ["groupId", "artifactId", "version", "type", "classifier"].into_iter().zip(self.parts());
        tags.map(|(tag, value)| format!("<{tag}>{value}</{tag}>")).collect()
    }
}

impl fmt::Display for Artifact {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
