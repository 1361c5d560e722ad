//! A component of one stack, built-in or the user's: its definition, as the stack file amends it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::access::Login;
use super::built_in::{BuiltIn, BuiltIns, Role};
use super::capability::{Binding, Capability};
use super::definition::{Definition, Listener};
use super::model::Settings;
use super::recipe::Recipe;
use crate::base::embedded::VALUES;
use crate::base::quantity::kubernetes_mib;

/// On Kubernetes, of all the user's services.
const USERS_NAMESPACE: &str = "services";
const DEFAULT_MEMORY: &str = "128Mi";
const DEFAULT_SECRET_LENGTH: usize = 40;

#[derive(Clone, Default)]
pub struct Template {
    pub name: String,
    pub source: String,
}

pub struct Secret {
    /// Its name among all of the stack's credentials.
    pub key: String,
    pub variable: Option<String>,
    pub length: usize,
}

#[derive(Default)]
pub struct Component {
    pub name: String,
    /// What messages call it.
    pub title: String,
    pub is_built_in: bool,
    pub role: Role,
    pub namespace: String,
    pub binding: Option<Binding>,
    pub listeners: BTreeMap<String, Listener>,
    /// By listener. Only those of built-in components are known.
    pub logins: BTreeMap<String, Login>,
    pub secrets: BTreeMap<String, Secret>,
    /// The names of components.
    pub needs: Vec<String>,
    /// It starts beside what it needs, not after.
    pub starts_early: bool,
    pub memory_mib: u64,
    /// The size of its volume, if it has one.
    pub storage: Option<String>,
    /// What its data folder has from its first use on, so that its absence means lost data. With none, the folder
    /// itself shows that.
    pub holds: Option<PathBuf>,
    pub refuses_root: bool,
    pub stop_signal: String,
    pub template: Template,
    pub recipe: Recipe,
    /// The component whose runtime it shares.
    pub runtime_of: Option<String>,
    pub settings: Settings,
}

impl Component {
    fn new(name: &str, definition: &Definition, secret_prefix: &str, mut settings: Settings) -> Self {
        settings.env = definition.env.clone().into_iter().chain(settings.env).collect();
        settings.ports = definition.ports.clone().into_iter().chain(settings.ports).collect();
        let memory = settings.memory.as_deref().or(definition.memory.as_deref()).unwrap_or(DEFAULT_MEMORY);
        let secrets = definition.secrets.by_name().into_iter().map(|(secret, options)| {
            let key = format!("{secret_prefix}-{secret}");
            let length = options.length.unwrap_or(DEFAULT_SECRET_LENGTH);
            (secret.to_owned(), Secret { key, variable: options.variable, length })
        });
        Self {
            name: name.to_owned(),
            title: name.to_owned(),
            listeners: definition.listeners.clone(),
            secrets: secrets.collect(),
            memory_mib: kubernetes_mib(memory).unwrap_or_default(),
            storage: settings.storage.clone().or(definition.storage.clone()),
            refuses_root: definition.refuses_root,
            stop_signal: definition.stop_signal.clone().unwrap_or_else(|| "SIGTERM".to_owned()),
            settings,
            ..Self::default()
        }
    }

    pub fn built_in(name: &str, settings: Settings, built_ins: &BuiltIns) -> Self {
        let built_in @ BuiltIn { definition, .. } = &built_ins.components[name];
        let runtime_owner = built_in.runtime_of.as_deref().unwrap_or(name);
        let source = VALUES.get_file(&definition.template).and_then(|file| file.contents_utf8());
        Self {
            title: built_in.title.clone().unwrap_or_else(|| name.to_owned()),
            is_built_in: true,
            role: built_in.role,
            namespace: built_in.namespace.clone(),
            binding: built_in.provides.clone(),
            needs: definition.needs.iter().filter_map(|need| built_ins.find(need)).map(str::to_owned).collect(),
            starts_early: built_in.starts_early,
            holds: built_in.holds.clone(),
            template: Template {
                name: definition.template.display().to_string(),
                source: source.expect("each definition names a real template").to_owned(),
            },
            logins: built_in.logins.clone(),
            recipe: built_ins.components[runtime_owner].recipe(runtime_owner, &settings),
            runtime_of: built_in.runtime_of.clone(),
            ..Self::new(name, definition, built_in.secret_prefix.as_deref().unwrap_or(name), settings)
        }
    }

    /// One of `services:`. Each of its listeners and secrets has a variable, whether or not it names one.
    pub fn of_user(name: &str, definition: &Definition, needs: Vec<String>, template: Template) -> Self {
        let mut service = Self {
            namespace: USERS_NAMESPACE.to_owned(),
            needs,
            template,
            recipe: Recipe::new(name, &[]).with_added(&definition.packages),
            ..Self::new(name, definition, name, Settings::default())
        };
        let variable = |suffix: &str| format!("{name}_{suffix}").to_uppercase().replace('-', "_");
        for (name, listener) in &mut service.listeners {
            listener.variable.get_or_insert_with(|| variable(&format!("{name}_url")));
        }
        for (name, secret) in &mut service.secrets {
            secret.variable.get_or_insert_with(|| variable(name));
        }
        service
    }

    pub fn is_service(&self) -> bool {
        self.role == Role::Service
    }

    pub fn has_runtime(&self) -> bool {
        self.role != Role::Release
    }

    pub fn runtime_owner(&self) -> &str {
        self.runtime_of.as_ref().unwrap_or(&self.name)
    }

    pub fn each_listener(&self) -> impl Iterator<Item = (&Self, &str)> {
        self.listeners.keys().map(move |listener| (self, listener.as_str()))
    }

    /// Whether the listener is safe without the gate.
    pub fn has_own_login(&self, listener: &str) -> bool {
        self.logins.get(listener) == Some(&Login::Own)
    }

    pub fn has_volume(&self) -> bool {
        self.storage.is_some()
    }

    pub fn provides(&self, capability: Capability) -> bool {
        self.binding.as_ref().is_some_and(|binding| binding.capability() == capability)
    }

    /// The listener at which it offers its capability.
    pub fn bound_listener(&self) -> &str {
        self.binding.as_ref().and_then(Binding::listener).expect("it provides something that has an address")
    }

    pub fn url(&self, listener: &str, host_and_port: &str) -> String {
        match &self.listeners[listener].scheme {
            Some(scheme) => format!("{scheme}://{host_and_port}"),
            None => host_and_port.to_owned(),
        }
    }

    /// Each variable that holds an address, with its listener.
    pub fn address_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.listeners.iter().filter_map(|(name, listener)| Some((listener.variable.as_deref()?, name.as_str())))
    }

    /// Each variable that holds a secret, with its key.
    pub fn secret_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.secrets.values().filter_map(|secret| Some((secret.variable.as_deref()?, secret.key.as_str())))
    }

    /// Each name under `.localhost`, with its listener.
    pub fn hosts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.listeners.iter().filter_map(|(name, listener)| Some((listener.host.as_deref()?, name.as_str())))
    }
}
