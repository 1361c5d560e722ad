//! Renders `values/<component>.yaml.j2`. Every value goes in as JSON, so none can alter the structure.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::catalog::{Component, catalog};
use super::model::Settings;
use super::release::{Layer, Release};
use super::service::{Engine, Service};
use super::{REGION, WAREHOUSE_BUCKET};
use crate::base::embedded::VALUES;
use crate::base::error::Problem;
use crate::base::quantity::kubernetes_mib;

/// The most instructions that one template may run.
const FUEL: u64 = 1_000_000;
const OUTPUT_LIMIT: usize = 4 << 20;

#[derive(Clone, Default, Serialize)]
pub struct Paths {
    pub runtime: PathBuf,
    pub config: PathBuf,
    pub secrets: PathBuf,
    /// Kept until the stack is purged.
    pub data: PathBuf,
    /// May be emptied at any start.
    pub scratch: PathBuf,
}

/// All that a template learns about where it will run.
pub struct Site {
    pub paths: Paths,
    pub bind: &'static str,
    /// The host and port at which components reach each listener, by component and listener.
    pub listeners: BTreeMap<&'static str, BTreeMap<&'static str, (String, u16)>>,
}

impl Site {
    pub fn new(paths: Paths, bind: &'static str, locate: impl Fn(&Component, &str) -> (String, u16)) -> Self {
        let listeners = catalog().components().map(|component| {
            let own = component.ports.keys().map(|listener| (listener.as_str(), locate(component, listener)));
            (component.name.as_str(), own.collect())
        });
        Self { paths, bind, listeners: listeners.collect() }
    }

    fn endpoints(&self) -> BTreeMap<&str, BTreeMap<&str, String>> {
        let of = |owner: &str| self.listeners[owner].keys().map(|name| (*name, self.endpoint(owner, name))).collect();
        self.listeners.keys().map(|owner| (*owner, of(owner))).collect()
    }

    pub fn endpoint(&self, component: &str, listener: &str) -> String {
        let (host, port) = &self.listeners[component][listener];
        format!("{host}:{port}")
    }
}

pub fn memory_mib(component: &Component, settings: &Settings) -> Option<u64> {
    kubernetes_mib(settings.memory.as_ref().unwrap_or(&component.memory))
}

pub fn service(component: &Component, settings: &Settings, site: &Site) -> Result<Service> {
    let mut service: Service = render(component, settings, site)?;
    service.env.0.extend(settings.env.clone());
    service.secret_env.retain(|name, _| !settings.env.contains_key(name));
    Ok(service)
}

pub fn engine(component: &Component, settings: &Settings, site: &Site) -> Result<Engine> {
    let mut engine: Engine = render(component, settings, site)?;
    engine.env.0.extend(settings.env.clone());
    Ok(engine)
}

/// Where a release goes, for its values to name.
#[derive(Serialize)]
pub struct Placement<'a> {
    pub stack: &'a str,
    pub namespace: String,
    pub job_namespace: String,
    /// Holds the stack's credentials, in `namespace`.
    pub secret: &'a str,
    pub ingress_node_port: u16,
    /// Matches the node that has the mapped ports.
    pub node_selector: serde_json::Value,
}

/// The text of each of the release's values files.
pub fn release_values(release: &Release, site: &Site, placement: &Placement) -> Result<Vec<String>> {
    let mut context = serde_json::json!({ "endpoints": site.endpoints(), "region": REGION, "warehouse": warehouse() });
    json_patch::merge(&mut context, &serde_json::to_value(placement)?);
    let mut environment = environment();
    // Every value here is a name or address of ours, and people write them inside longer texts.
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    let layers = release.values.iter().map(|layer| match layer {
        Layer::Yaml(text) => Ok(text.clone()),
        Layer::Template { name, source } => render_within_limit(&environment, name, source, &context)
            .with_context(|| Problem::input(format!("cannot render the values of {}", release.name))),
    });
    layers.collect()
}

fn render_within_limit(
    environment: &Environment,
    name: &str,
    source: &str,
    context: &serde_json::Value,
) -> Result<String> {
    let mut buffer = std::io::Cursor::new(vec![0; OUTPUT_LIMIT].into_boxed_slice());
    let result =
        environment.template_from_named_str(name, source)?.render_captured_to(Serde(context), &mut buffer).map(drop);
    let length = buffer.position() as usize;
    anyhow::ensure!(length < OUTPUT_LIMIT, "they come to more than the limit of {} MiB", OUTPUT_LIMIT >> 20);
    result?;
    Ok(str::from_utf8(&buffer.get_ref()[..length])?.to_owned())
}

fn warehouse() -> String {
    format!("s3a://{WAREHOUSE_BUCKET}/warehouse")
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    environment
}

fn render<T: DeserializeOwned>(component: &Component, settings: &Settings, site: &Site) -> Result<T> {
    let name = format!("{}.yaml.j2", component.name);
    let source = VALUES.get_file(&name).and_then(|file| file.contents_utf8()).with_context(|| format!("no {name}"))?;

    let ports = site.listeners[component.name.as_str()].iter().map(|(listener, (_, port))| (listener, port));
    let context = serde_json::json!({
        "paths": site.paths,
        "bind": site.bind,
        "ports": ports.collect::<BTreeMap<_, _>>(),
        "endpoints": site.endpoints(),
        "settings": settings,
        "memory_mib": memory_mib(component, settings),
        "region": REGION,
        "warehouse": warehouse(),
    });

    let yaml = environment().render_named_str(&name, source, Serde(&context))?;
    serde_saphyr::from_str(&crate::base::yaml::from_json(&yaml))
        .with_context(|| format!("{name} did not render a valid description"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::stack::config_file::java_properties;
    use crate::stack::model::Properties;

    fn site() -> Site {
        let [runtime, config, secrets, data, scratch] = ["r", "c", "s", "d", "t"].map(PathBuf::from);
        Site::new(Paths { runtime, config, secrets, data, scratch }, "bind", |owner, listener| {
            (owner.name.clone(), owner.ports[listener])
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn any_setting_arrives_as_it_was_written(text in r#"([ -~\n\t\r]|\PC|\{\{|null|\x7f|\u{85}|\u{2028}){0,12}"#) {
            let given = Properties::from([("key".to_owned(), text.clone())]);
            let settings = Settings { config: given.clone(), conf: given.clone(), env: given.clone(), ..Settings::default() };
            let rendered = |name| service(catalog().get(name), &settings, &site()).unwrap();

            prop_assert_eq!(&rendered("minio").env.0["MINIO_KEY"], &text);
            let option = format!("--key={text}");
            prop_assert!(rendered("postgres").command.contains(&option));
            prop_assert!(rendered("trino").files["config.properties"].0.contains(&java_properties(&given)));
            prop_assert_eq!(&rendered("hive-metastore").env.0["key"], &text);
            prop_assert_eq!(&engine(catalog().get("spark"), &settings, &site()).unwrap().conf.0["key"], &text);
        }
    }
}
