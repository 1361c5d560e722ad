//! The rules of `services:`.

use std::collections::BTreeMap;
use std::path::Path;

use nix::sys::signal::Signal;

use super::components::{check_env, check_pins, check_sizes};
use super::{check_cycle, is_dns_name, require_name, require_path, variable_fault};
use crate::base::error::suggest;
use crate::base::yaml::Mistakes;
use crate::stack::built_in::{BuiltIns, Role};
use crate::stack::definition::{Definition, Listener};
use crate::stack::model::StackFile;
use crate::stack::template::{self, Site};
use crate::stack::{Component, Stack};

const MAX_SERVICES: usize = 50;
const MAX_LISTENERS: usize = 16;
/// A service's folder and its entry in `pull --json` stand beside those of these names.
const RESERVED_NAMES: [&str; 3] = ["data", "jobs", "tools"];
/// lakehouse sets these itself, for jobs or for the user's tools.
const RESERVED_VARIABLES: [&str; 6] = ["AWS_REGION", "HOME", "KUBECONFIG", "LANG", "PATH", "TMPDIR"];
const SECRET_LENGTHS: std::ops::RangeInclusive<usize> = 16..=128;

pub fn check(file: &StackFile, built_ins: &BuiltIns, folder: &Path, mistakes: &mut Mistakes) {
    if file.services.len() > MAX_SERVICES {
        mistakes.add(&["services"], format!("these are more than the limit of {MAX_SERVICES} services"));
        return;
    }
    for (name, definition) in &file.services {
        let at = ["services", name];
        require_name(name, "a service", &at, mistakes);
        if built_ins.components.contains_key(name) || file.releases.contains_key(name) {
            mistakes.add(&at, format!("a component or release is named `{name}`; give this service another name"));
        } else if RESERVED_NAMES.contains(&name.as_str()) {
            mistakes.add(&at, format!("lakehouse uses the name `{name}` itself; choose another"));
        } else if name.starts_with(|c: char| c.is_ascii_digit()) {
            mistakes.add(&at, format!("`{name}` cannot name a service; start it with a letter"));
        }
        if definition.template.as_os_str().is_empty() {
            mistakes.add(&at, format!("service `{name}` needs a `template:`, the file that says how it runs"));
        } else {
            require_path(folder, &definition.template, &["services", name, "template"], mistakes);
        }
        check_definition(name, definition, &mut |keys, fault| mistakes.add(&[&at, keys].concat(), fault));
        for fault in definition.needs.iter().filter_map(|need| need_fault(need, file, built_ins)) {
            mistakes.add(&["services", name, "needs"], fault);
        }
    }
    check_cycle("services", &file.service_needs(), mistakes);
}

fn need_fault(need: &str, file: &StackFile, built_ins: &BuiltIns) -> Option<String> {
    let Some(name) = file.resolve(need, built_ins) else {
        let known = built_ins.components.keys().chain(file.services.keys());
        return Some(format!("no service or component `{need}`; {}", suggest(need, known)));
    };
    let is_chart = built_ins.components.get(name).is_some_and(|built_in| built_in.role == Role::Release);
    (is_chart || file.releases.contains_key(name))
        .then(|| format!("`{need}` is a chart, which not every target has, so a service cannot need it"))
}

fn check_definition(name: &str, definition: &Definition, add: &mut dyn FnMut(&[&str], String)) {
    if definition.packages.is_empty() {
        add(&[], format!("service `{name}` needs `packages:`, which hold its program"));
    }
    check_sizes(&definition.memory, &definition.storage, add);
    check_pins(name, &definition.ports, &definition.listeners, add);
    check_env(&definition.env, add);
    if let Some(signal) = definition.stop_signal.as_ref().filter(|signal| signal.parse::<Signal>().is_err()) {
        add(&["stop_signal"], format!("`{signal}` is not a signal; write it like SIGINT"));
    }
    if definition.listeners.len() > MAX_LISTENERS {
        add(&["listeners"], format!("these are more than the limit of {MAX_LISTENERS} listeners"));
    }
    let mut ports = BTreeMap::new();
    for (name, listener) in &definition.listeners {
        listener_faults(name, listener).for_each(|fault| add(&["listeners", name], fault));
        if let Some(other) = ports.insert(listener.port, name) {
            add(&["listeners", name], format!("listener `{other}` already has port {}", listener.port));
        }
    }
    for (name, options) in definition.secrets.by_name() {
        if !is_dns_name(name, 1..=30, "-_") {
            add(&["secrets"], format!("`{name}` cannot name a secret; use lower-case letters, digits and dashes"));
        }
        if options.length.is_some_and(|length| !SECRET_LENGTHS.contains(&length)) {
            let (least, most) = SECRET_LENGTHS.into_inner();
            add(&["secrets", name], format!("a secret's length must be from {least} to {most}"));
        }
        options.variable.as_deref().and_then(variable_fault).into_iter().for_each(|fault| add(&["secrets"], fault));
    }
}

fn listener_faults(name: &str, listener: &Listener) -> impl Iterator<Item = String> {
    let Listener { port, scheme, variable, host } = listener;
    // Kubernetes' rule for the name of a port.
    let is_port_name =
        is_dns_name(name, 1..=15, "-") && name.contains(|c: char| c.is_ascii_lowercase()) && !name.contains("--");
    let faults = [
        (!is_port_name)
            .then(|| format!("`{name}` cannot name a listener; use up to 15 lower-case letters, digits and dashes")),
        (*port < 1024).then(|| format!("port {port} needs root, which a service lacks; choose one from 1024 up")),
        (scheme.as_ref().filter(|scheme| !is_dns_name(scheme, 1..=60, "+.-:")))
            .map(|scheme| format!("`{scheme}` is not a scheme; write it like http, with no ://")),
        variable.as_deref().and_then(variable_fault),
        (host.as_ref().filter(|host| !is_dns_name(host, 1..=63, "-")))
            .map(|host| format!("`{host}` cannot name a host; use lower-case letters, digits and inner dashes")),
    ];
    faults.into_iter().flatten()
}

/// What shows only once the stack is assembled: names that clash, and templates that do not render.
pub fn check_together(stack: &Stack, mistakes: &mut Mistakes) {
    let users = || stack.services().filter(|service| !service.is_built_in);
    let mut owners = BTreeMap::from(RESERVED_VARIABLES.map(|name| (format!("the variable {name}"), "lakehouse")));
    for component in stack.possible_components() {
        for claim in claims(component) {
            if let Some(other) = owners.insert(claim.clone(), &component.name) {
                mistakes.add(&["services", &component.name], format!("{other} already has {claim}"));
            }
        }
    }
    for service in users() {
        if let Err(error) = template::service(stack, service, &Site::for_checking(stack)) {
            mistakes.add(&["services", &service.name, "template"], format!("{error:#}"));
        }
    }
}

/// What no two components may share.
fn claims(component: &Component) -> impl Iterator<Item = String> {
    let variables = component.address_variables().chain(component.secret_variables());
    (variables.map(|(name, _)| format!("the variable {name}")))
        .chain(component.secrets.values().map(|secret| format!("the secret {}", secret.key)))
        .chain(component.hosts().map(|(host, _)| format!("the host {host}")))
}
