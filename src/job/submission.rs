//! The one translation from a manifest to `spark-submit`. A target adds only where the job runs.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use super::manifest::{Manifest, RoleSpec};
use crate::quantity::spark_mib;
use crate::stack::config_file::java_properties;
use crate::stack::model::Properties;
use crate::stack::service::{Engine, SecretEnv};
use crate::state::random_hex;

/// The account that manifests written for the Spark operator expect.
pub const SERVICE_ACCOUNT: &str = "spark-operator-spark";
/// Spark allows 47 characters before `-exec-N`, and the id adds 7.
const NAME_LENGTH_IN_ID: usize = 40;

#[derive(Clone, Copy)]
pub enum Role {
    Driver,
    Executor,
}

impl Role {
    pub const BOTH: [Self; 2] = [Self::Driver, Self::Executor];
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Driver => "driver",
            Self::Executor => "executor",
        })
    }
}

#[derive(Clone)]
pub struct Submission {
    /// Different for every run, so that no run is ever mistaken for an earlier one.
    pub id: String,
    pub spark_home: PathBuf,
    pub image: Option<String>,
    pub main_file: String,
    pub main_class: Option<String>,
    pub arguments: Vec<String>,
    /// By the Spark property that lists them.
    pub dependencies: BTreeMap<&'static str, Vec<String>>,
    pub conf: Properties,
    pub driver_env: Properties,
    pub executor_env: Properties,
    pub secret_env: SecretEnv,
    /// The text of `log4j2.properties`.
    pub logging: String,
}

impl Submission {
    /// What the manifest sets wins over the stack's defaults.
    pub fn new(manifest: &Manifest, engine: Engine) -> Self {
        let spec = &manifest.spec;
        let mut conf = engine.conf.0;
        conf.insert("spark.app.name".to_owned(), manifest.name().to_owned());
        conf.extend(spec.spark_conf.clone());
        conf.extend(spec.hadoop_conf.iter().map(|(key, value)| (format!("spark.hadoop.{key}"), value.clone())));
        conf.extend(
            spec.image_pull_policy
                .clone()
                .map(|policy| ("spark.kubernetes.container.image.pullPolicy".to_owned(), policy)),
        );
        conf.extend(spec.executor.instances.map(|count| ("spark.executor.instances".to_owned(), count.to_string())));
        // The operator's default; Spark's own is two.
        conf.entry("spark.executor.instances".to_owned()).or_insert_with(|| "1".to_owned());
        for (role, fields) in manifest.roles() {
            conf.extend(role_conf(role, fields));
        }
        // Variables can also be spelt as properties. All of them go one way, so that none escapes inspection.
        let spellings = [("spark.kubernetes.driverEnv.", &spec.driver), ("spark.executorEnv.", &spec.executor)];
        let [driver_env, executor_env] = spellings.map(|(prefix, fields)| {
            let as_properties = conf.extract_if(.., |key, _| key.starts_with(prefix));
            let unprefixed = as_properties.map(|(key, value)| (key[prefix.len()..].to_owned(), value));
            engine.env.0.clone().into_iter().chain(unprefixed).chain(fields.variables()).collect()
        });
        Self {
            id: format!("{:.NAME_LENGTH_IN_ID$}-{}", manifest.name(), random_hex::<3>()),
            spark_home: engine.home,
            image: spec.image.clone(),
            main_file: spec.main_application_file.clone(),
            main_class: spec.main_class.clone(),
            arguments: spec.arguments.clone(),
            dependencies: spec.deps.lists().map(|(_, property, entries)| (property, entries.clone())).into(),
            conf,
            driver_env,
            executor_env,
            secret_env: engine.secret_env,
            logging: java_properties(&engine.logging),
        }
    }

    pub fn env(&self, role: Role) -> &Properties {
        match role {
            Role::Driver => &self.driver_env,
            Role::Executor => &self.executor_env,
        }
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.dependencies.values_mut().flatten().chain([&mut self.main_file])
    }

    /// Spark itself refuses a value that cannot be read here.
    fn count(&self, key: &str) -> u64 {
        self.conf.get(key).and_then(|text| text.parse::<u16>().ok()).map_or(1, u64::from)
    }

    pub fn executors(&self) -> u64 {
        self.count("spark.executor.instances")
    }

    pub fn cores(&self, role: Role) -> u64 {
        self.count(&format!("spark.{role}.cores")).max(1)
    }

    pub fn memory_mib(&self, role: Role) -> u64 {
        self.conf.get(&format!("spark.{role}.memory")).and_then(|text| spark_mib(text)).unwrap_or(1024)
    }

    /// `placement` is the target's part, which nothing in the manifest can override.
    pub fn command_line(&self, placement: Properties) -> Vec<String> {
        let mut conf = self.conf.clone();
        for (property, entries) in self.dependencies.iter().filter(|(_, entries)| !entries.is_empty()) {
            let all: Vec<_> = conf.remove(*property).into_iter().chain(entries.clone()).collect();
            conf.insert((*property).to_owned(), all.join(","));
        }
        conf.extend(placement);

        let mut line = vec![self.spark_home.join("bin/spark-submit").display().to_string()];
        line.extend(conf.iter().flat_map(|(key, value)| ["--conf".to_owned(), format!("{key}={value}")]));
        line.extend(self.main_class.iter().flat_map(|class| ["--class".to_owned(), class.clone()]));
        line.push(self.main_file.clone());
        line.extend(self.arguments.clone());
        line
    }
}

fn role_conf(role: &str, fields: &RoleSpec) -> Properties {
    let single = [
        (format!("spark.{role}.cores"), fields.cores.map(|cores| cores.to_string())),
        (format!("spark.{role}.memory"), fields.memory.clone()),
        (format!("spark.{role}.memoryOverhead"), fields.memory_overhead.clone()),
        (format!("spark.{role}.extraJavaOptions"), fields.java_options.clone()),
        (format!("spark.kubernetes.{role}.request.cores"), fields.core_request.clone()),
        (format!("spark.kubernetes.{role}.limit.cores"), fields.core_limit.clone()),
    ];
    let maps = [("label", &fields.labels), ("annotation", &fields.annotations)].into_iter().flat_map(|(kind, map)| {
        map.iter().map(move |(key, value)| (format!("spark.kubernetes.{role}.{kind}.{key}"), value.clone()))
    });
    single.into_iter().filter_map(|(key, value)| Some((key, value?))).chain(maps).collect()
}
