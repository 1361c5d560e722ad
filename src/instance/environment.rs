//! The settings that other tools need in order to use the stack.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::instance::Instance;
use crate::stack::catalog::{METASTORE, MINIO, SPARK, catalog};
use crate::stack::config_file::java_properties;
use crate::stack::service::SecretName;
use crate::stack::template::{self, Paths, Site};
use crate::stack::{REGION, WAREHOUSE_BUCKET};

pub type Variables = BTreeMap<String, String>;

/// The user's own would be sent along with the stack's keys, or would send those keys somewhere else.
pub const CONFLICTING: [&str; 4] =
    ["AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_ENDPOINT_URL_S3", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"];

/// Each property of a PyIceberg catalog, with the variable that holds its value.
const PYICEBERG: [(&str, &str); 5] = [
    ("uri", "METASTORE_URI"),
    ("s3.endpoint", "AWS_ENDPOINT_URL"),
    ("s3.region", "AWS_REGION"),
    ("s3.access-key-id", "AWS_ACCESS_KEY_ID"),
    ("s3.secret-access-key", "AWS_SECRET_ACCESS_KEY"),
];

/// With `connect`, the addresses are sure to work from here while the instance lasts.
pub async fn variables(instance: &Instance<'_>, connect: bool) -> Result<Variables> {
    let stack = &instance.project.stack;
    let mut variables = BTreeMap::from_iter(instance.target.variables());
    for component in stack.services() {
        for (listener, name) in &component.variables {
            let address = match connect {
                true => instance.connect(component, listener).await?,
                false => component.url(listener, &instance.state.ports.on_loopback(component, listener)),
            };
            variables.insert(name, address);
        }
    }
    if stack.has(MINIO) {
        let credentials = instance.credentials().await?;
        variables.insert("AWS_REGION", REGION.to_owned());
        variables.insert("AWS_ACCESS_KEY_ID", credentials.get(SecretName::S3AccessKey).to_owned());
        variables.insert("AWS_SECRET_ACCESS_KEY", credentials.get(SecretName::S3SecretKey).to_owned());
    }
    let for_pyiceberg = PYICEBERG.iter().filter(|_| stack.has(METASTORE)).map(|(property, source)| {
        (
            format!("PYICEBERG_CATALOG__LAKEHOUSE__{}", property.to_uppercase().replace('.', "__").replace('-', "_")),
            variables[source].clone(),
        )
    });
    Ok(for_pyiceberg.chain(variables.iter().map(|(name, value)| ((*name).to_owned(), value.clone()))).collect())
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
    Ok(format!("CREATE OR REPLACE SECRET {WAREHOUSE_BUCKET} (TYPE s3, KEY_ID '{key}', SECRET '{secret}', {place});\n"))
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
pub fn pyspark(instance: &Instance, variables: &Variables) -> Result<String> {
    let stack = &instance.project.stack;
    let spark = catalog().get(SPARK);
    let s3 = host_and_port(variables, "AWS_ENDPOINT_URL")?;
    let metastore = host_and_port(variables, "METASTORE_URI")?;
    let site = Site::new(Paths::default(), "127.0.0.1", |owner, _| {
        let (host, port) = if owner.name == MINIO { s3 } else { metastore };
        (host.to_owned(), port)
    });
    let mut conf = template::engine(
        spark,
        &stack.require(SPARK).map(|(_, settings)| settings.clone()).unwrap_or_default(),
        &site,
    )?
    .conf
    .0;
    conf.remove("spark.jars.ivy");
    let jars: Vec<_> =
        stack.recipe(spark).placements().flat_map(|placement| &placement.jars).map(ToString::to_string).collect();
    // Its dependency is all of the AWS SDK, of which the parts that it needs are listed.
    let added = [
        ("spark.jars.packages", jars.join(",")),
        ("spark.jars.excludes", "com.amazonaws:aws-java-sdk-bundle".to_owned()),
    ];
    conf.extend(added.map(|(key, value)| (key.to_owned(), value)));
    for (key, name) in [("access.key", "AWS_ACCESS_KEY_ID"), ("secret.key", "AWS_SECRET_ACCESS_KEY")] {
        conf.insert(format!("spark.hadoop.fs.s3a.{key}"), variables[name].clone());
    }
    Ok(java_properties(&conf))
}
