//! What can be known to be wrong with a manifest before it is submitted.

use std::num::NonZeroU16;
use std::path::Path;

use serde_json::Value;

use super::manifest::{Manifest, RoleSpec, local_path};
use crate::base::error::suggest;
use crate::base::quantity::{kubernetes_mib, millicores, spark_mib};
use crate::base::yaml::Mistakes;
use crate::stack::model::Object;
use crate::stack::{is_dns_name, property_fault, variable_fault};

/// The fields of the operator's API, by the kind of value that they take.
struct Fields {
    lists: &'static str,
    maps: &'static str,
    scalars: &'static str,
    /// Those that `manifest.rs` reads, which are here to be suggested.
    typed: &'static str,
}

const SPEC: Fields = Fields {
    lists: "driverIngressOptions imagePullSecrets volumes",
    maps: "batchSchedulerOptions dynamicAllocation monitoring nodeSelector restartPolicy sparkUIOptions",
    scalars: "batchScheduler failureRetries hadoopConfigMap memoryOverheadFactor proxyUser pythonVersion \
              retryInterval sparkConfigMap suspend timeToLiveSeconds",
    typed: "arguments deps driver executor hadoopConf image imagePullPolicy mainClass mode sparkConf sparkVersion",
};
const ROLE: Fields = Fields {
    lists: "configMaps envFrom hostAliases initContainers ports secrets sidecars tolerations volumeMounts",
    maps: "affinity dnsConfig gpu lifecycle nodeSelector podSecurityContext securityContext serviceAnnotations \
           serviceLabels",
    scalars: "deleteOnTermination hostNetwork kubernetesMaster memoryLimit podName priorityClassName schedulerName \
              shareProcessNamespace terminationGracePeriodSeconds",
    typed: "annotations coreLimit coreRequest cores env envSecretKeyRefs envVars image instances javaOptions labels \
            memory memoryOverhead serviceAccount template",
};
const SCHEDULE: Fields = Fields {
    lists: "",
    maps: "",
    scalars: "concurrencyPolicy failedRunHistoryLimit schedule successfulRunHistoryLimit suspend timeZone",
    typed: "template",
};

/// The operator adds a dash and 19 digits to name each run.
const SCHEDULED_NAME_LENGTH: usize = 43;

impl Fields {
    fn faults<'a>(&self, given: &'a Object) -> impl Iterator<Item = (&'a str, String)> {
        given.iter().filter_map(|(name, value)| {
            let is_among = |names: &str| names.split_whitespace().any(|known| known == name);
            let (fits, shape) = match () {
                () if is_among(self.lists) => (value.is_array(), "a list"),
                () if is_among(self.maps) => (value.is_object(), "a map"),
                () if is_among(self.scalars) => (!value.is_array() && !value.is_object(), "a single value"),
                () => {
                    let known =
                        [self.typed, self.lists, self.maps, self.scalars].into_iter().flat_map(str::split_whitespace);
                    return Some((name.as_str(), format!("unknown field `{name}`; {}", suggest(name, known))));
                }
            };
            (!fits && !value.is_null()).then(|| (name.as_str(), format!("`{name}` takes {shape}")))
        })
    }
}

pub fn check(manifest: &Manifest, mistakes: &mut Mistakes) {
    check_name(manifest, mistakes);
    if let Some(schedule) = &manifest.schedule {
        SCHEDULE.faults(schedule).for_each(|(field, fault)| mistakes.add(&["spec", field], fault));
        if !schedule.get("schedule").is_some_and(Value::is_string) {
            mistakes.add(&["spec", "schedule"], "a scheduled application needs a `schedule`, such as \"@every 1h\"");
        }
    }
    let spec = &manifest.spec;
    let mut add = |keys: &[&str], fault: String| mistakes.add(&manifest.keys(keys), fault);
    SPEC.faults(&spec.others).for_each(|(field, fault)| add(&[field], fault));
    if !["Never", "OnFailure", "Always"].contains(&spec.restart_policy()) {
        add(&["restartPolicy", "type"], "write Never, OnFailure or Always".to_owned());
    }
    spec.image.iter().filter_map(|image| image_fault(image)).for_each(|fault| add(&["image"], fault));
    file_fault(&spec.main_application_file, &manifest.folder, false)
        .into_iter()
        .for_each(|fault| add(&["mainApplicationFile"], fault));
    for (field, _, entries) in spec.deps.file_lists() {
        let faults = entries.iter().filter_map(|entry| file_fault(entry, &manifest.folder, field == "pyFiles"));
        faults.for_each(|fault| add(&["deps", field], fault));
    }
    for (section, conf) in [("sparkConf", &spec.spark_conf), ("hadoopConf", &spec.hadoop_conf)] {
        for (key, value) in conf {
            let fault = match value {
                Some(value) => conf_fault(key, value),
                None => Some(format!("`{key}` has no value; give it one, write \"\" for an empty text, or remove it")),
            };
            fault.into_iter().for_each(|fault| add(&[section, key], fault));
        }
    }
    for (role, fields) in spec.roles() {
        role_faults(role, fields).into_iter().for_each(|(field, fault)| add(&[role, field], fault));
        let volumes = spec.others.get("volumes").and_then(Value::as_array).into_iter().flatten();
        let volumes: Vec<_> = volumes.filter_map(|volume| volume["name"].as_str()).collect();
        let mounts = fields.others.get("volumeMounts").and_then(Value::as_array).into_iter().flatten();
        for name in mounts.filter_map(|mount| mount["name"].as_str()).filter(|_| fields.template.is_none()) {
            if !volumes.contains(&name) {
                add(&[role, "volumeMounts"], format!("`volumes` has no `{name}`; {}", suggest(name, &volumes)));
            }
        }
    }
}

fn check_name(manifest: &Manifest, mistakes: &mut Mistakes) {
    let name = &manifest.metadata.name;
    let length = if manifest.schedule.is_some() { SCHEDULED_NAME_LENGTH } else { 63 };
    if !(is_dns_name(name, 1..=length, "-") && name.starts_with(char::is_alphabetic)) {
        let rule = format!("start with a letter, and use up to {length} lower-case letters, digits and inner dashes");
        let fault = placeholder_fault(name).unwrap_or_else(|| format!("`{name}` cannot name a job; {rule}"));
        mistakes.add(&["metadata", "name"], fault);
    }
}

fn role_faults<'a>(role: &str, fields: &'a RoleSpec) -> Vec<(&'a str, String)> {
    let cpu_fault = |text: &str| {
        millicores(text).is_none().then(|| format!("`{text}` is not an amount of CPU; write it like 500m or 2"))
    };
    let asked = fields.core_request.as_deref().or(fields.cores.as_deref()).unwrap_or("1");
    let limit_fault = |limit: &str| {
        let fault = format!("the limit is below the request of {asked}; raise it, or lower `coreRequest`");
        cpu_fault(limit).or((millicores(limit) < millicores(asked)).then_some(fault))
    };
    let own = [
        ("memory", fields.memory.as_deref().and_then(memory_fault)),
        ("memoryOverhead", fields.memory_overhead.as_deref().and_then(memory_fault)),
        ("cores", fields.cores.as_deref().and_then(cores_fault)),
        ("coreRequest", fields.core_request.as_deref().and_then(cpu_fault)),
        ("coreLimit", fields.core_limit.as_deref().and_then(limit_fault)),
        ("image", fields.image.as_deref().and_then(image_fault)),
    ];
    let variables = fields.variables(role).into_iter().map(|variable| ("env", variable_fault(&variable.name)));
    let found = own.into_iter().chain(variables).filter_map(|(field, fault)| Some((field, fault?)));
    found.chain(ROLE.faults(&fields.others)).collect()
}

fn placeholder_fault(text: &str) -> Option<String> {
    text.contains(['{', '<', '$']).then(|| format!("`{text}` holds a placeholder that was never filled in"))
}

fn cores_fault(text: &str) -> Option<String> {
    text.parse::<NonZeroU16>().is_err().then(|| match millicores(text).filter(|amount| *amount > 0) {
        Some(amount) => format!("`cores` is a whole number; for {text}, write `coreRequest: {amount}m`"),
        None => format!("`{text}` is not a number of cores; write 1 or more"),
    })
}

pub fn memory_fault(text: &str) -> Option<String> {
    spark_mib(text).is_none().then(|| match kubernetes_mib(&text.replace('g', "Gi")).filter(|mib| *mib > 0) {
        Some(mib) if mib % 1024 == 0 => format!("Spark cannot read `{text}`; write {}g", mib / 1024),
        Some(mib) => format!("Spark cannot read `{text}`; write {mib}m"),
        None => format!("Spark cannot read `{text}`; write a whole number like 512m or 2g"),
    })
}

pub fn conf_fault(key: &str, value: &str) -> Option<String> {
    match key.strip_prefix("spark.driver.").or(key.strip_prefix("spark.executor.")) {
        Some("memory" | "memoryOverhead") => memory_fault(value),
        Some("cores") => cores_fault(value),
        Some("instances") => value.parse::<u16>().is_err().then(|| format!("`{value}` is not a number of executors")),
        _ => property_fault(key),
    }
}

pub fn image_fault(image: &str) -> Option<String> {
    let fault = || placeholder_fault(image).unwrap_or_else(|| format!("`{image}` cannot name an image"));
    image.parse::<oci_spec::distribution::Reference>().is_err().then(fault)
}

pub fn file_fault(entry: &str, folder: &Path, is_python: bool) -> Option<String> {
    let path = local_path(entry, folder)?;
    let name = path.display();
    if !path.exists() {
        placeholder_fault(entry).or(Some(format!("there is no file {name}")))
    } else if path.is_dir() && !is_python {
        Some(format!("{name} is a folder, which only `pyFiles` takes"))
    } else if is_python && entry.ends_with(".whl") && !entry.ends_with("-none-any.whl") {
        Some(format!(
            "{name} holds compiled code, which Python cannot import from an archive; add it to `spark.packages`"
        ))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_given_back_in_sparks_spelling() {
        let fix = |text| memory_fault(text).map(|fault| fault.rsplit_once("write ").unwrap().1.to_owned());
        assert_eq!(["512Mi", "2Gi", "1.5g"].map(fix), ["512m", "2g", "1536m"].map(|fix| Some(fix.to_owned())));
        assert_eq!(fix("512m"), None);
    }
}
