//! The one translation from a manifest to Spark's own settings. A target adds only where the job runs.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde_json::Value;

use super::manifest::{Language, Manifest, Metadata, PY_FILES, PodTemplate, RoleSpec};
use crate::base::quantity::spark_mib;

use crate::stack::config_file::java_properties;
use crate::stack::model::{Object, Properties};
use crate::stack::service::{Engine, SecretEnv};
use crate::state::random_hex;

/// The account that manifests written for the Spark operator expect.
pub const SERVICE_ACCOUNT: &str = "spark-operator-spark";
/// Spark allows 47 characters before `-exec-N`, and the id adds 7.
const NAME_LENGTH_IN_ID: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Driver,
    Executor,
}

impl Role {
    pub const BOTH: [Self; 2] = [Self::Driver, Self::Executor];

    pub fn name(self) -> &'static str {
        match self {
            Self::Driver => "driver",
            Self::Executor => "executor",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// What the command line sets, which wins over the manifest.
#[derive(Default)]
pub struct Overrides {
    pub conf: Properties,
    pub env: Properties,
    /// Absolute paths, or addresses.
    pub py_files: Vec<String>,
    pub image: Option<String>,
    pub class: Option<String>,
    pub arguments: Option<Vec<String>>,
    pub verbose: bool,
    /// Install a scheduled application, rather than run it once.
    pub schedule: bool,
}

/// A name that only the cluster can tell to be wrong.
#[derive(Clone)]
pub struct Named {
    pub name: String,
    /// As `file:line`.
    pub place: String,
}

/// What differs between the driver and the executors.
#[derive(Clone, Default)]
pub struct Part {
    pub env: Properties,
    /// The `valueFrom` of each variable that Kubernetes fills in.
    pub linked_env: BTreeMap<String, Value>,
    pub image: Option<String>,
    /// Unless it is the stack's own.
    pub account: Option<Named>,
    pub template: PodTemplate,
    /// Fields that the route must honour, or name to the user.
    pub others: Object,
}

#[derive(Clone)]
pub struct Submission {
    /// Different for every run, so that no run is ever mistaken for an earlier one. A schedule has its name.
    pub id: String,
    pub metadata: Metadata,
    /// Unless it is the stack's own.
    pub namespace: Option<Named>,
    pub schedule: Option<Object>,
    pub language: Language,
    pub spark_home: PathBuf,
    pub spark_version: Option<String>,
    pub main_file: String,
    pub main_class: Option<String>,
    pub arguments: Vec<String>,
    /// By the Spark property that lists them.
    pub files: BTreeMap<&'static str, Vec<String>>,
    pub conf: Properties,
    pub driver: Part,
    pub executor: Part,
    pub secret_env: SecretEnv,
    /// The text of `log4j2.properties`.
    pub logging: String,
    /// Fields that the route must honour, or name to the user.
    pub others: Object,
    /// The translated fields that mean nothing without pods.
    pub pod_fields: Vec<String>,
}

impl Submission {
    /// The command line wins over the manifest, and that over the stack's defaults.
    pub fn new(manifest: &Manifest, overrides: &Overrides, engine: &Engine, usual_namespace: &str) -> Self {
        let spec = &manifest.spec;
        let metadata = &manifest.metadata;
        let (mut conf, pod_fields) = conf(manifest, engine);
        conf.extend(overrides.conf.clone());
        // Images, accounts, variables and files can also be spelt as properties. Each goes one way, so that
        // none escapes inspection.
        let shared_image = conf.remove("spark.kubernetes.container.image");
        let [driver, executor] =
            [(Role::Driver, &spec.driver), (Role::Executor, &spec.executor)].map(|(role, fields)| {
                let mut part = part(role, fields, manifest, &mut conf, &engine.env.0);
                part.image = overrides.image.clone().or(part.image).or(spec.image.clone()).or(shared_image.clone());
                part.env.extend(overrides.env.clone());
                part.linked_env.retain(|name, _| !overrides.env.contains_key(name));
                part
            });
        let files = spec.deps.file_lists().map(|(_, property, entries)| {
            let as_property = conf.remove(property).unwrap_or_default();
            let as_property =
                as_property.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(str::to_owned);
            let added = overrides.py_files.iter().filter(|_| property == PY_FILES);
            (property, as_property.chain(entries.iter().chain(added).cloned()).collect())
        });
        let namespace = metadata.namespace.clone().or(conf.remove("spark.kubernetes.namespace"));
        let schedule = manifest.schedule.clone().filter(|_| overrides.schedule);
        Self {
            id: match schedule {
                Some(_) => metadata.name.clone(),
                None => format!("{:.NAME_LENGTH_IN_ID$}-{}", metadata.name, random_hex(6)),
            },
            metadata: metadata.clone(),
            namespace: namespace
                .filter(|name| name != usual_namespace)
                .map(|name| Named { name, place: manifest.lines.place(&["metadata", "namespace"]) }),
            schedule,
            language: spec.language,
            spark_home: engine.home.clone(),
            spark_version: spec.spark_version.clone(),
            main_file: spec.main_application_file.clone(),
            main_class: overrides.class.clone().or(spec.main_class.clone()),
            arguments: overrides.arguments.as_ref().unwrap_or(&spec.arguments).clone(),
            files: files.into(),
            conf,
            driver,
            executor,
            secret_env: engine.secret_env.clone(),
            logging: logging(engine, overrides.verbose),
            others: others(manifest),
            pod_fields,
        }
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn part(&self, role: Role) -> &Part {
        if role == Role::Driver { &self.driver } else { &self.executor }
    }

    pub fn parts_mut(&mut self) -> [&mut Part; 2] {
        [&mut self.driver, &mut self.executor]
    }

    /// Each with the property that lists it, which is empty for the main file.
    pub fn files_mut(&mut self) -> impl Iterator<Item = (&'static str, &mut String)> {
        let listed =
            self.files.iter_mut().flat_map(|(property, entries)| entries.iter_mut().map(|entry| (*property, entry)));
        listed.chain([("", &mut self.main_file)])
    }

    /// The names of all that is left in `others`.
    pub fn other_fields(&self) -> Vec<String> {
        let of_role = |role| self.part(role).others.keys().map(move |field| format!("{role}.{field}"));
        self.others.keys().cloned().chain(Role::BOTH.into_iter().flat_map(of_role)).collect()
    }

    fn count(&self, key: &str) -> u64 {
        self.conf.get(key).and_then(|text| text.parse::<u16>().ok()).map_or(1, u64::from)
    }

    pub fn executors(&self) -> u64 {
        self.count("spark.executor.instances")
    }

    pub fn cores(&self, role: Role) -> u64 {
        self.count(&format!("spark.{role}.cores")).max(1)
    }

    pub fn mib(&self, key: &str) -> Option<u64> {
        self.conf.get(key).and_then(|text| spark_mib(text))
    }

    pub fn heap_mib(&self, role: Role) -> u64 {
        self.mib(&format!("spark.{role}.memory")).unwrap_or(1024)
    }

    /// `conf`, with the lists of files.
    pub fn properties(&self) -> Properties {
        let lists = self.files.iter().filter(|(_, entries)| !entries.is_empty());
        self.conf
            .clone()
            .into_iter()
            .chain(lists.map(|(key, entries)| ((*key).to_owned(), entries.join(","))))
            .collect()
    }

    /// `placement` is the target's part, which nothing in the manifest can override.
    pub fn command_line(&self, placement: Properties) -> Vec<String> {
        let conf: Properties = self.properties().into_iter().chain(placement).collect();
        let mut line = vec![self.spark_home.join("bin/spark-submit").display().to_string()];
        line.extend(conf.iter().flat_map(|(key, value)| ["--conf".to_owned(), format!("{key}={value}")]));
        line.extend(self.main_class.iter().flat_map(|class| ["--class".to_owned(), class.clone()]));
        line.push(self.main_file.clone());
        line.extend(self.arguments.clone());
        line
    }
}

/// Also returns the fields that were translated to properties which only Kubernetes reads.
fn conf(manifest: &Manifest, engine: &Engine) -> (Properties, Vec<String>) {
    let spec = &manifest.spec;
    let mut conf = engine.conf.0.clone();
    conf.insert("spark.app.name".to_owned(), manifest.metadata.name.clone());
    // The operator's default; Spark's own is two.
    conf.entry("spark.executor.instances".to_owned()).or_insert_with(|| "1".to_owned());
    for (prefix, entries) in [("", &spec.spark_conf), ("spark.hadoop.", &spec.hadoop_conf)] {
        conf.extend(entries.iter().map(|(key, value)| (format!("{prefix}{key}"), value.clone().unwrap_or_default())));
    }
    for (property, entries) in spec.deps.maven_lists().into_iter().filter(|(_, entries)| !entries.is_empty()) {
        let all: Vec<_> = conf.remove(property).into_iter().chain(entries.clone()).collect();
        conf.insert(property.to_owned(), all.join(","));
    }
    conf.extend(spec.executor.instances.map(|count| ("spark.executor.instances".to_owned(), count.to_string())));

    let pull_policy = "spark.kubernetes.container.image.pullPolicy".to_owned();
    let mut for_pods = vec![("imagePullPolicy".to_owned(), pull_policy, spec.image_pull_policy.clone())];
    for (role, fields) in spec.roles() {
        let anywhere =
            [("cores", &fields.cores), ("memory", &fields.memory), ("extraJavaOptions", &fields.java_options)];
        conf.extend(
            anywhere.into_iter().filter_map(|(key, value)| Some((format!("spark.{role}.{key}"), value.clone()?))),
        );
        let single = [
            ("memoryOverhead", format!("spark.{role}.memoryOverhead"), &fields.memory_overhead),
            ("coreRequest", format!("spark.kubernetes.{role}.request.cores"), &fields.core_request),
            ("coreLimit", format!("spark.kubernetes.{role}.limit.cores"), &fields.core_limit),
        ];
        for_pods.extend(single.map(|(field, key, value)| (format!("{role}.{field}"), key, value.clone())));
        for (kind, map) in [("label", &fields.labels), ("annotation", &fields.annotations)] {
            for_pods.extend(map.iter().map(|(key, value)| {
                (format!("{role}.{kind}s"), format!("spark.kubernetes.{role}.{kind}.{key}"), Some(value.clone()))
            }));
        }
        for_pods
            .extend(fields.template.as_ref().map(|_| (format!("{role}.template"), String::new(), Some(String::new()))));
    }
    let mut pod_fields = Vec::new();
    for (field, key, value) in for_pods {
        let Some(value) = value else { continue };
        pod_fields.push(field);
        if !key.is_empty() {
            conf.insert(key, value);
        }
    }
    pod_fields.dedup();
    (conf, pod_fields)
}

/// Takes what concerns the role out of `conf`.
fn part(role: Role, fields: &RoleSpec, manifest: &Manifest, conf: &mut Properties, defaults: &Properties) -> Part {
    let prefix = if role == Role::Driver { "spark.kubernetes.driverEnv." } else { "spark.executorEnv." };
    let as_properties = conf.extract_if(.., |key, _| key.starts_with(prefix));
    let env =
        defaults.clone().into_iter().chain(as_properties.map(|(key, value)| (key[prefix.len()..].to_owned(), value)));
    let mut part = Part { env: env.collect(), others: without_nulls(&fields.others), ..Part::default() };
    for variable in fields.variables(role.name()) {
        part.env.remove(&variable.name);
        part.linked_env.remove(&variable.name);
        match variable.value_from {
            Some(source) => drop(part.linked_env.insert(variable.name, source)),
            None => drop(part.env.insert(variable.name, variable.value.unwrap_or_default())),
        }
    }
    part.template = fields.template.clone().unwrap_or_default();
    part.image = fields.image.clone().or(conf.remove(&format!("spark.kubernetes.{role}.container.image")));

    let property = format!("spark.kubernetes.authenticate.{role}.serviceAccountName");
    let spellings = [
        (fields.service_account.clone(), vec![role.name(), "serviceAccount"]),
        (conf.remove(&property), vec!["sparkConf", &property]),
        (part.template.spec.service_account_name.clone(), vec![role.name(), "template", "spec", "serviceAccountName"]),
    ];
    part.account = spellings
        .into_iter()
        .find_map(|(name, keys)| Some(Named { name: name?, place: manifest.lines.place(&manifest.keys(&keys)) }))
        .filter(|account| account.name != SERVICE_ACCOUNT);
    part
}

fn without_nulls(fields: &Object) -> Object {
    fields.clone().into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// Less those that ask for what happens anyway.
fn others(manifest: &Manifest) -> Object {
    let spec = &manifest.spec;
    let mut others = without_nulls(&manifest.spec.others);
    others.remove("pythonVersion");
    if spec.restart_policy() == "Never" {
        others.remove("restartPolicy");
    }
    others.extend(spec.mode.clone().filter(|mode| mode != "cluster").map(|mode| ("mode".to_owned(), mode.into())));
    others
}

fn logging(engine: &Engine, verbose: bool) -> String {
    let mut properties = engine.logging.clone();
    for (index, (logger, level)) in engine.quiet.iter().filter(|_| !verbose).enumerate() {
        properties.insert(format!("logger.quiet{index}.name"), logger.clone());
        properties.insert(format!("logger.quiet{index}.level"), level.clone());
    }
    java_properties(&properties)
}
