//! Renders a component's template. Every value goes in as JSON, so none can alter the structure.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::access::GATE_KEY;
use super::component::Template;
use super::release::{Layer, Release};
use super::service::{Engine, Service};
use super::{Component, REGION, Stack, WAREHOUSE_BUCKET};
use crate::base::error::{Problem, suggest};
use crate::base::yaml;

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

/// Where a listener is.
pub struct Address {
    /// With `port`, where components and jobs reach it.
    pub host: String,
    pub port: u16,
    /// Where it listens, which differs from `port` if the gate has that.
    pub listen_port: u16,
    /// Where the user's own tools reach it.
    pub loopback_port: u16,
}

impl Address {
    /// With the same port for everybody.
    pub fn at(host: &str, port: u16) -> Self {
        Self { host: host.to_owned(), port, listen_port: port, loopback_port: port }
    }
}

/// All that a template learns about where it will run.
pub struct Site {
    pub paths: Paths,
    pub bind: &'static str,
    /// Whether strangers can reach the port that it listens on, so that it must ask for the gate's key.
    pub needs_login: bool,
    /// By component and listener.
    listeners: BTreeMap<String, BTreeMap<String, Address>>,
}

impl Site {
    pub fn new(stack: &Stack, paths: Paths, bind: &'static str, locate: impl Fn(&Component, &str) -> Address) -> Self {
        let listeners = stack.possible_components().map(|component| {
            let own = component.listeners.keys().map(|listener| (listener.clone(), locate(component, listener)));
            (component.name.clone(), own.collect())
        });
        Self { paths, bind, needs_login: false, listeners: listeners.collect() }
    }

    /// Of no target, to see whether a template renders at all.
    pub fn for_checking(stack: &Stack) -> Self {
        let [runtime, config, secrets, data, scratch] =
            ["/runtime", "/config", "/secrets", "/data", "/scratch"].map(PathBuf::from);
        Self::new(stack, Paths { runtime, config, secrets, data, scratch }, "127.0.0.1", |owner, listener| {
            let port = owner.listeners[listener].port;
            Address::at(&owner.name, port)
        })
    }

    pub fn endpoint(&self, component: &Component, listener: &str) -> String {
        let Address { host, port, .. } = &self.listeners[&component.name][listener];
        format!("{host}:{port}")
    }

    /// Where a component offers its capability.
    pub fn bound_endpoint(&self, provider: &Component) -> String {
        self.endpoint(provider, provider.bound_listener())
    }

    fn endpoints<'a>(&self, components: impl Iterator<Item = &'a Component>) -> Value {
        let of = |owner: &Component| -> Value {
            owner.listeners.keys().map(|listener| (listener, self.endpoint(owner, listener))).collect()
        };
        components.map(|owner| (&owner.name, of(owner))).collect()
    }
}

pub fn service(stack: &Stack, component: &Component, site: &Site) -> Result<Service> {
    let mut service: Service = render(stack, component, site)?;
    let env = &component.settings.env;
    service.env.0.extend(env.clone());
    service.secret_env.retain(|name, _| !env.contains_key(name));
    let keys = || stack.services().flat_map(|service| service.secrets.values()).map(|secret| &secret.key);
    let is_secret = |key: &str| match keys().any(|known| known == key) {
        true => Ok(()),
        false => Err(format!("no secret `{key}`; {}", suggest(key, keys()))),
    };
    // A built-in component's variables follow from the user's `config`, whose keys may be anything.
    match service.fault(&site.paths.data, is_secret).filter(|_| !component.is_built_in) {
        Some(fault) => bail!(Problem::input(format!("{}: {fault}", component.template.name))),
        None => Ok(service),
    }
}

pub fn engine(stack: &Stack, component: &Component, site: &Site) -> Result<Engine> {
    let mut engine: Engine = render(stack, component, site)?;
    engine.env.0.extend(component.settings.env.clone());
    Ok(engine)
}

/// Where a release goes, for its values to name.
#[derive(Serialize)]
pub struct Destination<'a> {
    pub stack: &'a str,
    pub namespace: String,
    pub job_namespace: String,
    /// Holds the stack's credentials, in `namespace`.
    pub secret: &'a str,
    pub ingress_node_port: u16,
    /// Matches the node that has the mapped ports.
    pub node_selector: Value,
}

/// The text of each of the release's values files.
pub fn release_values(stack: &Stack, release: &Release, site: &Site, destination: &Destination) -> Result<Vec<String>> {
    let endpoints = site.endpoints(stack.possible_components());
    let mut context = json!({ "endpoints": endpoints, "region": REGION, "warehouse": warehouse() });
    json_patch::merge(&mut context, &serde_json::to_value(destination)?);
    let layers = release.values.iter().map(|layer| match layer {
        Layer::Yaml(text) => Ok(text.clone()),
        // Every value here is a name or address of ours, and people write them inside longer texts.
        Layer::Template(template) => render_text(template, AutoEscape::None, &context)
            .with_context(|| Problem::input(format!("cannot render the values of {}", release.name))),
    });
    layers.collect()
}

fn warehouse() -> String {
    format!("s3a://{WAREHOUSE_BUCKET}/warehouse")
}

fn render_text(template: &Template, escape: AutoEscape, context: &Value) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    environment.set_auto_escape_callback(move |_| escape.clone());
    let source = template.source.trim_start_matches('\u{feff}');
    let mut buffer = std::io::Cursor::new(vec![0; OUTPUT_LIMIT].into_boxed_slice());
    let result = (environment.template_from_named_str(&template.name, source))
        .and_then(|template| template.render_captured_to(Serde(context), &mut buffer).map(drop));
    let length = buffer.position() as usize;
    anyhow::ensure!(length < OUTPUT_LIMIT, "it comes to more than the limit of {} MiB", OUTPUT_LIMIT >> 20);
    result?;
    Ok(str::from_utf8(&buffer.get_ref()[..length])?.to_owned())
}

/// `docs/services.md` lists these for users.
fn context(stack: &Stack, component: &Component, site: &Site) -> Value {
    let own = || site.listeners[&component.name].iter();
    let addresses = stack.services().flat_map(|owner| {
        owner.address_variables().map(|(name, listener)| (name, owner.url(listener, &site.endpoint(owner, listener))))
    });
    let mut context = json!({
        "paths": site.paths,
        "bind": site.bind,
        "needs_login": site.needs_login,
        "gate_key": GATE_KEY,
        "ports": Value::from_iter(own().map(|(name, address)| (name, address.listen_port))),
        "loopback": Value::from_iter(own().map(|(name, address)| (name, format!("127.0.0.1:{}", address.loopback_port)))),
        "secrets": Value::from_iter(component.secrets.iter().map(|(name, secret)| (name, secret.key.as_str()))),
        "endpoints": site.endpoints(stack.components()),
        "variables": Value::from_iter(addresses),
        "secret_variables": Value::from_iter(stack.services().flat_map(Component::secret_variables)),
        "settings": component.settings,
        "memory_mib": component.memory_mib,
        "region": REGION,
        "warehouse": warehouse(),
    });
    // What is written there without a volume would be lost in a pod.
    if !component.has_volume() {
        json_patch::merge(&mut context, &json!({ "paths": { "data": null } }));
    }
    for provider in stack.services() {
        let Some(binding) = &provider.binding else { continue };
        let address = site.bound_endpoint(provider);
        let mut fields = json!(binding);
        fields["url"] = provider.url(provider.bound_listener(), &address).into();
        fields["address"] = address.into();
        context[binding.capability().to_string()] = fields;
    }
    context
}

fn render<T: DeserializeOwned>(stack: &Stack, component: &Component, site: &Site) -> Result<T> {
    let Template { name, source } = &component.template;
    let text = render_text(&component.template, AutoEscape::Json, &context(stack, component, site));
    let text = text.map_err(|error| match !component.has_volume() && source.contains("paths.data") {
        true => anyhow!("{error}; `paths.data` exists only with `storage:`"),
        false => error,
    })?;
    // An expression renders as one line, so these are mostly the template's own line numbers.
    Ok(yaml::parse(&yaml::from_json(&text), name.as_ref())?.0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::stack::config_file::java_properties;
    use crate::stack::model::{Properties, Settings};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn any_setting_arrives_as_it_was_written(text in r#"([ -~\n\t\r]|\PC|\{\{|null|\x7f|\u{85}|\u{2028}){0,12}"#) {
            let given = Properties::from([("key".to_owned(), text.clone())]);
            let settings = Settings { config: given.clone(), conf: given.clone(), env: given.clone(), ..Settings::default() };
            let stack = Stack::from_text("{ version: 1, name: a, components: { trino: {} } }").unwrap();
            let site = Site::for_checking(&stack);
            let component = |name| Component::built_in(name, settings.clone(), &stack.built_ins);
            let rendered = |name| service(&stack, &component(name), &site).unwrap();

            prop_assert_eq!(&rendered("minio").env.0["MINIO_KEY"], &text);
            let option = format!("--key={text}");
            prop_assert!(rendered("postgres").command.contains(&option));
            prop_assert!(rendered("trino").files["config.properties"].0.contains(&java_properties(&given)));
            prop_assert_eq!(&rendered("hive-metastore").env.0["key"], &text);
            prop_assert_eq!(&engine(&stack, &component("spark"), &site).unwrap().conf.0["key"], &text);
        }
    }
}
