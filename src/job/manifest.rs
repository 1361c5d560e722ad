//! The SparkApplication of Kubeflow's Spark operator, as far as `spark-submit` can carry it out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::quantity::{millicores, spark_mib};
use crate::stack::catalog::{SPARK, catalog};
use crate::stack::is_variable_name;
use crate::stack::model::Properties;
use crate::yaml::{self, Mistakes};

const API_VERSION: &str = "sparkoperator.k8s.io/v1beta2";
/// Fields that describe the job without changing how it runs.
const DESCRIPTIVE: [&str; 4] = ["mode", "pythonVersion", "sparkVersion", "timeToLiveSeconds"];

/// Fields that lakehouse does not act on. They are named to the user, never silently dropped.
type Others = BTreeMap<String, IgnoredAny>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    api_version: String,
    kind: String,
}

#[derive(Deserialize)]
pub struct Manifest {
    metadata: Metadata,
    pub spec: Spec,
    /// Where files with no scheme are looked for.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    namespace: Option<String>,
}

#[derive(Deserialize)]
pub enum Language {
    Python,
    Scala,
    Java,
    R,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    #[serde(rename = "type")]
    pub language: Language,
    pub main_application_file: String,
    pub main_class: Option<String>,
    pub image: Option<String>,
    pub image_pull_policy: Option<String>,
    #[serde(default)]
    pub arguments: Vec<String>,
    #[serde(default)]
    pub spark_conf: Properties,
    #[serde(default)]
    pub hadoop_conf: Properties,
    #[serde(default)]
    pub deps: Dependencies,
    #[serde(default)]
    pub driver: RoleSpec,
    #[serde(default)]
    pub executor: RoleSpec,
    restart_policy: Option<RestartPolicy>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Deserialize)]
struct RestartPolicy {
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Dependencies {
    jars: Vec<String>,
    py_files: Vec<String>,
    files: Vec<String>,
    archives: Vec<String>,
    #[serde(flatten)]
    others: Others,
}

impl Dependencies {
    /// Each list, with its field and the Spark property that it becomes.
    pub fn lists(&self) -> [(&'static str, &'static str, &Vec<String>); 4] {
        [
            ("jars", "spark.jars", &self.jars),
            ("pyFiles", "spark.submit.pyFiles", &self.py_files),
            ("files", "spark.files", &self.files),
            ("archives", "spark.archives", &self.archives),
        ]
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RoleSpec {
    pub instances: Option<u16>,
    pub cores: Option<std::num::NonZeroU16>,
    pub core_request: Option<String>,
    pub core_limit: Option<String>,
    pub memory: Option<String>,
    pub memory_overhead: Option<String>,
    pub java_options: Option<String>,
    pub labels: Properties,
    pub annotations: Properties,
    env: Vec<Variable>,
    env_vars: Properties,
    service_account: Option<String>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Variable {
    name: String,
    value: Option<String>,
    value_from: Option<IgnoredAny>,
}

impl RoleSpec {
    pub fn variables(&self) -> Properties {
        let plain = self.env.iter().filter(|variable| variable.value_from.is_none());
        let listed = plain.map(|variable| (variable.name.clone(), variable.value.clone().unwrap_or_default()));
        self.env_vars.clone().into_iter().chain(listed).collect()
    }
}

/// The file that an entry names, if it has no scheme. An archive's `#folder` is not part of it.
pub fn local_path(entry: &str, folder: &Path) -> Option<PathBuf> {
    let is_url = url::Url::parse(entry).is_ok_and(|url| !url.cannot_be_a_base());
    let unaliased = || folder.join(entry.rsplit_once('#').map_or(entry, |(path, _)| path));
    (!is_url).then(|| Some(folder.join(entry)).filter(|path| path.exists()).unwrap_or_else(unaliased))
}

impl Manifest {
    pub fn load(path: &Path) -> Result<Self> {
        // First alone, so that another kind of file is called that, and not a list of missing fields.
        let text = yaml::read_text(path)?;
        let (header, mut mistakes) = yaml::parse::<Header>(&text, path)?;
        if header.kind != "SparkApplication" {
            mistakes.add(&["kind"], format!("a job is a SparkApplication, and this is a {}", header.kind));
        } else if header.api_version != API_VERSION {
            mistakes.add(&["apiVersion"], format!("`{}` is not supported; write {API_VERSION}", header.api_version));
        }
        mistakes.into_result()?;

        let (mut manifest, mut mistakes) = yaml::parse::<Self>(&text, path)?;
        manifest.folder = std::path::absolute(path)?.parent().context("a manifest needs a folder")?.to_owned();
        manifest.check(&mut mistakes);
        mistakes.into_result()?;
        Ok(manifest)
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn roles(&self) -> [(&'static str, &RoleSpec); 2] {
        [("driver", &self.spec.driver), ("executor", &self.spec.executor)]
    }

    fn check(&self, mistakes: &mut Mistakes) {
        let (name, spec) = (self.name(), &self.spec);
        if !crate::stack::is_dns_name(name, 1..=63, "-") {
            mistakes.add(
                &["metadata", "name"],
                format!("`{name}` cannot name a job; use up to 63 lower-case letters, digits and inner dashes"),
            );
        }
        if matches!(spec.language, Language::R) && spec.image.is_none() {
            mistakes.add(&["spec", "type"], "the stack's Spark has no R; name an `image` that does");
        }
        let main = [(vec!["spec", "mainApplicationFile"], &spec.main_application_file)];
        let listed = spec
            .deps
            .lists()
            .into_iter()
            .flat_map(|(field, _, entries)| entries.iter().map(move |entry| (vec!["spec", "deps", field], entry)));
        for (keys, entry) in main.into_iter().chain(listed) {
            if let Some(path) = local_path(entry, &self.folder).filter(|path| !path.is_file()) {
                mistakes
                    .add(&keys, format!("there is no file {}; paths start from the manifest's folder", path.display()));
            }
        }
        for (role, fields) in self.roles() {
            for (field, text) in [("memory", &fields.memory), ("memoryOverhead", &fields.memory_overhead)] {
                if let Some(text) = text.as_ref().filter(|text| spark_mib(text).is_none()) {
                    mistakes.add(
                        &["spec", role, field],
                        format!("Spark cannot read `{text}`; write a whole number like 512m or 2g"),
                    );
                }
            }
            for (field, text) in [("coreRequest", &fields.core_request), ("coreLimit", &fields.core_limit)] {
                if let Some(text) = text.as_ref().filter(|text| millicores(text).is_none()) {
                    mistakes.add(
                        &["spec", role, field],
                        format!("`{text}` is not an amount of CPU; write it like 500m or 2"),
                    );
                }
            }
            for variable in fields.variables().keys().filter(|variable| !is_variable_name(variable)) {
                mistakes.add(
                    &["spec", role, "env"],
                    format!("`{variable}` cannot name a variable; use letters, digits and underscores"),
                );
            }
        }
    }

    pub fn unhonoured_fields(&self) -> Vec<String> {
        let spec = &self.spec;
        let mut fields: Vec<String> =
            spec.others.keys().filter(|key| !DESCRIPTIVE.contains(&key.as_str())).cloned().collect();
        fields.extend(spec.deps.others.keys().map(|key| format!("deps.{key}")));
        if self.metadata.namespace.as_ref().is_some_and(|namespace| *namespace != catalog().get(SPARK).namespace) {
            fields.push("metadata.namespace".to_owned());
        }
        if spec.restart_policy.iter().flat_map(|policy| &policy.kind).any(|kind| kind != "Never") {
            fields.push("restartPolicy".to_owned());
        }
        for (role, role_spec) in self.roles() {
            fields.extend(role_spec.others.keys().map(|key| format!("{role}.{key}")));
            let from_elsewhere = role_spec.env.iter().filter(|variable| variable.value_from.is_some());
            fields.extend(from_elsewhere.map(|variable| format!("{role}.env.{}.valueFrom", variable.name)));
            if role_spec.service_account.as_ref().is_some_and(|account| account != super::submission::SERVICE_ACCOUNT) {
                fields.push(format!("{role}.serviceAccount"));
            }
        }
        fields
    }
}
