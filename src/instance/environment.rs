//! The variables that the user's own tools need in order to use the stack.

use anyhow::Result;

use super::Instance;
use crate::clients::profiles::{self, Variables};
use crate::stack::{Binding, Capability, Component};

/// The user's own would be sent along with the stack's keys, or would send those keys somewhere else.
pub const CONFLICTING: [&str; 4] =
    ["AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_ENDPOINT_URL_S3", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"];

pub async fn variables(instance: &Instance<'_>) -> Result<Variables> {
    instance.join_shared_stack().await?;
    let Instance { project, state, backend, .. } = instance;
    let stack = &project.stack;
    let mut variables = backend.infrastructure.variables();
    for component in stack.services() {
        let mut is_whole = state.ports.covers(component);
        for (name, listener) in component.address_variables().filter(|_| is_whole) {
            variables.insert(name.to_owned(), instance.address(component, listener));
        }

        for (name, key) in component.secret_variables() {
            match instance.credentials().await?.get(key) {
                Ok(value) => drop(variables.insert(name.to_owned(), value.to_owned())),
                Err(_) if !component.is_built_in => is_whole = false,
                Err(error) => return Err(error),
            }
        }
        if !is_whole {
            project.reporter.note(&format!("{} gets its variables at the next `lakehouse up`", component.name));
        }
    }

    if let Some(store) = stack.provider(Capability::S3) {
        variables.extend(profiles::s3_variables());
        for listener in store.listeners.keys().filter(|listener| *listener != store.bound_listener()) {
            variables.insert(format!("S3_{}_URL", listener.to_uppercase()), instance.address(store, listener));
        }
    }
    if let Some(server @ Component { binding: Some(Binding::Database { listener, user, password }), .. }) =
        stack.provider(Capability::Database)
    {
        let password = instance.credentials().await?.get(password)?;
        let database =
            [("URL", instance.address(server, listener)), ("USER", user.clone()), ("PASSWORD", password.to_owned())];
        for (name, value) in database {
            variables.entry(format!("CATALOG_DB_{name}")).or_insert(value);
        }
    }
    if stack.has(Capability::Catalog) {
        variables.extend(profiles::pyiceberg_variables(&variables));
    }
    Ok(variables)
}
