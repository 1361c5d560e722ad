//! The variables that the user's own tools need in order to use the stack.

use anyhow::Result;

use super::Instance;
use crate::clients::profiles::{self, Variables};
use crate::stack::{Capability, REGION};

/// The user's own would be sent along with the stack's keys, or would send those keys somewhere else.
pub const CONFLICTING: [&str; 4] =
    ["AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_ENDPOINT_URL_S3", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"];

/// With `connect`, the addresses are sure to work from here while the instance lasts.
pub async fn variables(instance: &Instance<'_>, connect: bool) -> Result<Variables> {
    let Instance { project, state, backend, .. } = instance;
    let stack = &project.stack;
    let mut variables = backend.infrastructure.variables();
    for component in stack.services() {
        let mut is_whole = state.ports.covers(component);
        for (name, listener) in component.address_variables().filter(|_| is_whole) {
            let address = match connect {
                true => instance.connect(component, listener).await?,
                false => component.url(listener, &state.ports.on_loopback(component, listener)),
            };
            variables.insert(name.to_owned(), address);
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
    if stack.has(Capability::S3) {
        variables.insert("AWS_REGION".to_owned(), REGION.to_owned());
    }
    if stack.has(Capability::Catalog) {
        variables.extend(profiles::pyiceberg_variables(&variables));
    }
    Ok(variables)
}
