//! The SparkApplication of Kubeflow's Spark operator, as it is written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::yaml::Lines;
use crate::stack::model::{Object, Properties};

pub const API_GROUP: &str = "sparkoperator.k8s.io";
pub const API_VERSION: &str = "v1beta2";
pub const APPLICATION: &str = "SparkApplication";
pub const SCHEDULED: &str = "ScheduledSparkApplication";

/// An entry with no value is a mistake, and each is reported with its line.
type Conf = BTreeMap<String, Option<String>>;

#[derive(Default)]
pub struct Manifest {
    pub metadata: Metadata,
    pub spec: Spec,
    /// Of a scheduled application: its own spec, less the template.
    pub schedule: Option<Object>,
    /// Where files with no scheme are looked for.
    pub folder: PathBuf,
    pub lines: Lines,
}

impl Manifest {
    /// The keys that lead from the top of the document to an entry of `spec`.
    pub fn keys<'a>(&self, within_spec: &[&'a str]) -> Vec<&'a str> {
        [if self.schedule.is_some() { &["spec", "template"][..] } else { &["spec"] }, within_spec].concat()
    }
}

/// What a cluster added to an exported object, such as its `uid`, is left behind.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
    #[serde(default)]
    pub labels: Properties,
    #[serde(default)]
    pub annotations: Properties,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Language {
    #[default]
    Python,
    Scala,
    Java,
    R,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    #[serde(rename = "type")]
    pub language: Language,
    pub main_application_file: String,
    pub main_class: Option<String>,
    pub mode: Option<String>,
    pub spark_version: Option<String>,
    pub image: Option<String>,
    pub image_pull_policy: Option<String>,
    #[serde(default)]
    pub arguments: Vec<String>,
    #[serde(default)]
    pub spark_conf: Conf,
    #[serde(default)]
    pub hadoop_conf: Conf,
    #[serde(default)]
    pub deps: Dependencies,
    #[serde(default)]
    pub driver: RoleSpec,
    #[serde(default)]
    pub executor: RoleSpec,
    /// Fields that only some routes can honour. `rules.rs` lists them.
    #[serde(flatten)]
    pub others: Object,
}

impl Spec {
    pub fn roles(&self) -> [(&'static str, &RoleSpec); 2] {
        [("driver", &self.driver), ("executor", &self.executor)]
    }

    pub fn restart_policy(&self) -> &str {
        self.others.get("restartPolicy").and_then(|policy| policy["type"].as_str()).unwrap_or("Never")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Dependencies {
    jars: Vec<String>,
    pub py_files: Vec<String>,
    files: Vec<String>,
    archives: Vec<String>,
    packages: Vec<String>,
    exclude_packages: Vec<String>,
    repositories: Vec<String>,
}

pub const PY_FILES: &str = "spark.submit.pyFiles";

impl Dependencies {
    /// Each list of files, with its field and the Spark property that it becomes.
    pub fn file_lists(&self) -> [(&'static str, &'static str, &Vec<String>); 4] {
        [
            ("jars", "spark.jars", &self.jars),
            ("pyFiles", PY_FILES, &self.py_files),
            ("files", "spark.files", &self.files),
            ("archives", "spark.archives", &self.archives),
        ]
    }

    pub fn maven_lists(&self) -> [(&'static str, &Vec<String>); 3] {
        [
            ("spark.jars.packages", &self.packages),
            ("spark.jars.excludes", &self.exclude_packages),
            ("spark.jars.repositories", &self.repositories),
        ]
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RoleSpec {
    pub instances: Option<u16>,
    /// As text, so that the fractions of old manifests get an explanation.
    pub cores: Option<String>,
    pub core_request: Option<String>,
    pub core_limit: Option<String>,
    pub memory: Option<String>,
    pub memory_overhead: Option<String>,
    pub java_options: Option<String>,
    pub image: Option<String>,
    pub service_account: Option<String>,
    pub labels: Properties,
    pub annotations: Properties,
    pub template: Option<PodTemplate>,
    env: Vec<Variable>,
    env_vars: Properties,
    env_secret_key_refs: BTreeMap<String, Object>,
    #[serde(flatten)]
    pub others: Object,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PodTemplate {
    pub metadata: Object,
    pub spec: PodSpec,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[serde(skip_serializing)]
    pub service_account_name: Option<String>,
    pub containers: Vec<Container>,
    #[serde(flatten)]
    pub others: Object,
}

impl PodSpec {
    /// The container that has the operator's name for it, or else the first, as Spark decides.
    pub fn take_spark_container(&mut self, role: &str) -> Container {
        let name = format!("spark-kubernetes-{role}");
        let index = self.containers.iter().position(|container| container.name == name).unwrap_or(0);
        let found = (index < self.containers.len()).then(|| self.containers.remove(index));
        Container { name, ..found.unwrap_or_default() }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Container {
    pub name: String,
    pub env: Vec<Variable>,
    #[serde(flatten)]
    pub others: Object,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_from: Option<Value>,
}

impl RoleSpec {
    /// However they are spelt. A later one overrides an earlier one.
    pub fn variables(&self, role: &str) -> Vec<Variable> {
        let in_template = self.template.clone().unwrap_or_default().spec.take_spark_container(role).env;
        let plain = self.env_vars.clone().into_iter().map(|(name, text)| Variable {
            name,
            value: Some(text),
            value_from: None,
        });
        let secret = self.env_secret_key_refs.clone().into_iter().map(|(name, key)| Variable {
            name,
            value: None,
            value_from: Some(serde_json::json!({ "secretKeyRef": key })),
        });
        in_template.into_iter().chain(plain).chain(secret).chain(self.env.clone()).collect()
    }
}

/// The file or folder that an entry names, if it has no scheme. An archive's `#folder` is not part of it.
pub fn local_path(entry: &str, folder: &Path) -> Option<PathBuf> {
    let is_url = url::Url::parse(entry).is_ok_and(|url| !url.cannot_be_a_base());
    let unaliased = || folder.join(entry.rsplit_once('#').map_or(entry, |(path, _)| path));
    (!is_url).then(|| Some(folder.join(entry)).filter(|path| path.exists()).unwrap_or_else(unaliased))
}
