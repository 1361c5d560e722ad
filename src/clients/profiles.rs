//! The stack's addresses and keys, in the formats that other tools read. No I/O.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::stack::config_file::java_properties;
use crate::stack::template::{self, Address, Paths, Site};
use crate::stack::{Capability, REGION, Stack, WAREHOUSE_BUCKET};

pub type Variables = BTreeMap<String, String>;

/// Each property of a PyIceberg catalog, with the variable that holds its value.
const PYICEBERG: [(&str, &str); 5] = [
    ("uri", "METASTORE_URI"),
    ("s3.endpoint", "AWS_ENDPOINT_URL"),
    ("s3.region", "AWS_REGION"),
    ("s3.access-key-id", "AWS_ACCESS_KEY_ID"),
    ("s3.secret-access-key", "AWS_SECRET_ACCESS_KEY"),
];

/// What S3's clients need beside its address and keys.
pub fn s3_variables() -> Variables {
    // delta-rs, Polars and whatever else is built on `object_store` refuse plain HTTP without the second.
    [("AWS_REGION", REGION), ("AWS_ALLOW_HTTP", "true")].map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

/// The variables from which PyIceberg reads the catalog `lakehouse`.
pub fn pyiceberg_variables(variables: &Variables) -> Variables {
    let name = |property: &str| property.to_uppercase().replace('.', "__").replace('-', "_");
    let all = PYICEBERG.iter().filter_map(|(property, source)| {
        Some((format!("PYICEBERG_CATALOG__LAKEHOUSE__{}", name(property)), variables.get(*source)?.clone()))
    });
    all.collect()
}

/// Without its scheme.
fn host_and_port<'a>(variables: &'a Variables, name: &str) -> Result<(&'a str, u16)> {
    let (host, port) = variables[name]
        .split_once("://")
        .and_then(|(_, rest)| rest.rsplit_once(':'))
        .context("the address has no port")?;
    Ok((host, port.parse()?))
}

pub fn duckdb(variables: &Variables) -> Result<String> {
    let (host, port) = host_and_port(variables, "AWS_ENDPOINT_URL")?;
    let [key, secret] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| &variables[name]);
    let place = format!("REGION '{REGION}', ENDPOINT '{host}:{port}', URL_STYLE 'path', USE_SSL false");
    let secret =
        format!("CREATE OR REPLACE SECRET {WAREHOUSE_BUCKET} (TYPE s3, KEY_ID '{key}', SECRET '{secret}', {place});\n");
    let attach = variables.get("ICEBERG_REST_URI").map(|uri| {
        let options = "AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none'";
        format!("ATTACH IF NOT EXISTS '' AS lakehouse (TYPE iceberg, ENDPOINT '{uri}', {options});\n")
    });
    Ok(secret + &attach.unwrap_or_default())
}

pub fn pyiceberg(variables: &Variables) -> Result<String> {
    let properties = BTreeMap::from(PYICEBERG.map(|(property, source)| (property, &variables[source])));
    Ok(serde_saphyr::to_string(&serde_json::json!({ "catalog": { "lakehouse": properties } }))?)
}

pub fn dbt(variables: &Variables) -> Result<String> {
    let (host, port) = host_and_port(variables, "TRINO_URL")?;
    let output = serde_json::json!({
        "type": "trino", "method": "none", "http_scheme": "http", "host": host, "port": port,
        "user": "dbt", "database": "lakehouse", "schema": "analytics", "threads": 2,
    });
    Ok(serde_saphyr::to_string(&serde_json::json!({ "lakehouse": { "target": "dev", "outputs": { "dev": output } } }))?)
}

pub fn jdbc(variables: &Variables) -> Result<String> {
    let (host, port) = host_and_port(variables, "TRINO_URL")?;
    Ok(format!("jdbc:trino://{host}:{port}/lakehouse?user=lakehouse\n"))
}

/// What every job gets, with this machine's addresses, and the jars for a PySpark that has none of them.
pub fn pyspark(stack: &Stack, variables: &Variables) -> Result<String> {
    let spark = stack.usual_provider(Capability::Spark);
    let s3 = host_and_port(variables, "AWS_ENDPOINT_URL")?;
    let metastore = host_and_port(variables, "METASTORE_URI")?;
    let site = Site::new(stack, Paths::default(), "127.0.0.1", |owner, _| {
        let (host, port) = if owner.provides(Capability::S3) { s3 } else { metastore };
        Address::at(host, port)
    });
    let mut conf = template::engine(stack, spark, &site)?.conf.0;
    conf.remove("spark.jars.ivy");
    let jars: Vec<_> =
        spark.recipe.placements().flat_map(|placement| &placement.jars).map(ToString::to_string).collect();
    // Its dependency is all of the AWS SDK, of which the parts that it needs are listed.
    let added = [
        ("spark.jars.packages", jars.join(",")),
        ("spark.jars.excludes", "com.amazonaws:aws-java-sdk-bundle".to_owned()),
        ("spark.driver.host", "127.0.0.1".to_owned()),
        ("spark.driver.bindAddress", "127.0.0.1".to_owned()),
        ("spark.authenticate", "true".to_owned()),
        // It has no login, and no property keeps it on loopback.
        ("spark.ui.enabled", "false".to_owned()),
    ];
    conf.extend(added.map(|(key, value)| (key.to_owned(), value)));
    for (key, name) in [("access.key", "AWS_ACCESS_KEY_ID"), ("secret.key", "AWS_SECRET_ACCESS_KEY")] {
        conf.insert(format!("spark.hadoop.fs.s3a.{key}"), variables[name].clone());
    }
    Ok(java_properties(&conf))
}
