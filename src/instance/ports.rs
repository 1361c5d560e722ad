//! Which of the stack's ports the gate holds, and where each leads.

use anyhow::{Result, bail};

use super::Instance;
use crate::gate::{self, Gate, Route, Upstream};
use crate::stack::{Capability, Component};

impl<'a> Instance<'a> {
    pub fn gate(&self) -> Gate {
        Gate::of(self.project)
    }

    fn gated_listeners(&self) -> impl Iterator<Item = (&'a Component, &'a str, Upstream)> {
        let stack = &self.project.stack;
        let services = stack.services().filter(|service| self.state.ports.covers(service));
        let services = services
            .flat_map(Component::each_listener)
            .filter_map(|(owner, listener)| Some((owner, listener, self.backend.services.upstream(owner, listener)?)));
        let ingress = stack.usual_provider(Capability::Ingress);
        let controller = self.backend.routes.as_ref().and_then(|routes| routes.upstream());
        services.chain(controller.map(|upstream| (ingress, ingress.bound_listener(), upstream)))
    }

    pub fn gate_config(&self) -> gate::Config {
        let routes = self.gated_listeners().map(|(owner, listener, upstream)| Route {
            name: owner.name.clone(),
            port: self.state.ports.get(&owner.name, listener),
            is_http: owner.listeners[listener].scheme.as_deref() == Some("http"),
            keeps_idle_connections: owner.is_built_in,
            upstream,
        });
        let mut allow = self.project.stack.allow.clone();
        allow.users.extend(self.backend.services.other_account());
        gate::Config { allow, routes: routes.collect() }
    }

    /// Fails if the gate should have the listener's port, and another program does.
    pub fn require_own_port(&self, component: &Component, listener: &str) -> Result<()> {
        let port = self.state.ports.get(&component.name, listener);
        if self.gate().unserved_routes()?.iter().any(|route| route.port == port) {
            bail!(self.state.ports.taken(component, listener));
        }
        Ok(())
    }

    pub fn require_own_ports(&self) -> Result<()> {
        self.gated_listeners().try_for_each(|(owner, listener, _)| self.require_own_port(owner, listener))
    }

    /// A teammate may have brought the stack up again since this machine's `down`.
    pub async fn join_shared_stack(&self) -> Result<()> {
        if self.backend.shared.is_some()
            && self.gate().config()?.is_none_or(|config| config.routes != self.gate_config().routes)
        {
            self.gate().open(&self.gate_config()).await?;
        }
        Ok(())
    }
}
