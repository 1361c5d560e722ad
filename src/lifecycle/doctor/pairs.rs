//! Versions that are known not to work together. No I/O.

use crate::base::finding::Finding;
use crate::stack::recipe::Package;
use crate::stack::{Capability, Stack};

/// The first whose SparkApplication has pod templates, which every job is given.
const OLDEST_OPERATOR: [u32; 3] = [2, 1, 1];

fn clash(package: &str, spark: &str) -> Option<(String, String)> {
    let (scala, other_scala) = if spark.starts_with('3') { ("_2.12", "_2.13") } else { ("_2.13", "_2.12") };
    let brought = ["org.apache.hadoop:hadoop-aws:", "org.apache.iceberg:iceberg-spark-runtime", "pypi:pyspark"];
    if brought.iter().any(|name| package.contains(name)) && !package.starts_with("pypi:pyspark-") {
        return Some((
            format!("Spark {spark} brings the one version of `{package}` that works with it"),
            "remove it from `spark.packages`".to_owned(),
        ));
    }
    package.contains(&format!("{other_scala}:")).then(|| {
        (format!("`{package}` is for another Scala than Spark {spark} has"), format!("name the {scala} artifact"))
    })
}

pub fn findings(stack: &Stack) -> Vec<Finding> {
    let mut faults = Vec::new();
    if let Some(component) = stack.provider(Capability::Spark) {
        let spark = component.recipe.version_of("pyspark").unwrap_or_default();
        faults.extend(
            component.settings.packages.iter().map(Package::to_string).filter_map(|package| clash(&package, spark)),
        );
    }
    if let Some(version) = stack.provider(Capability::Operator).and_then(|operator| operator.settings.version.as_ref())
        && version
            .trim_start_matches('v')
            .split(['.', '-'])
            .map_while(|part| part.parse::<u32>().ok())
            .lt(OLDEST_OPERATOR)
    {
        faults.push((
            format!("Spark operator {version} has no pod templates, which jobs need"),
            "choose 2.1.1 or later".to_owned(),
        ));
    }
    if faults.is_empty() {
        return vec![Finding::fine("versions", "no pair is known not to work")];
    }
    faults.into_iter().map(|(detail, fix)| Finding::fault("versions", detail, fix)).collect()
}
