//! A stack's loopback ports: chosen once and kept, so that saved connection profiles go on working.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::ops::Range;

use anyhow::{Context, Result};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::{Folders, State};
use crate::base::error::Problem;
use crate::stack::{Component, Stack};

/// Clear of well-known ports, and below those that systems hand to outgoing connections.
const CANDIDATES: Range<u16> = 20000..30000;

/// By `component.listener`, and `component.listener.inner` for those behind the gate.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ports(BTreeMap<String, u16>);

pub(super) fn key(component: &str, listener: &str) -> String {
    format!("{component}.{listener}")
}

fn inner_key(component: &str, listener: &str) -> String {
    format!("{}.inner", key(component, listener))
}

/// Of all the ports that the component needs.
fn keys(component: &Component) -> impl Iterator<Item = String> {
    component.each_listener().flat_map(|(owner, listener)| {
        let has_inner = owner.is_service() && !owner.has_own_login(listener);
        [key(&owner.name, listener)].into_iter().chain(has_inner.then(|| inner_key(&owner.name, listener)))
    })
}

impl Ports {
    /// A listener that is newer than the state has port 0, which leads nowhere, until the next `up`.
    pub fn get(&self, component: &str, listener: &str) -> u16 {
        self.0.get(&key(component, listener)).copied().unwrap_or_default()
    }

    /// Where a process listens while the gate has the listener's port. Nothing for a listener with its own login.
    pub fn inner(&self, component: &Component, listener: &str) -> Option<u16> {
        let port = self.0.get(&inner_key(&component.name, listener)).copied().unwrap_or_default();
        (!component.has_own_login(listener)).then_some(port)
    }

    pub fn on_loopback(&self, component: &Component, listener: &str) -> String {
        format!("{}:{}", Ipv4Addr::LOCALHOST, self.get(&component.name, listener))
    }

    /// Whether it has its inner ports too, and so can start.
    pub fn are_complete_for(&self, component: &Component) -> bool {
        keys(component).all(|key| self.0.contains_key(&key))
    }

    /// Whether each of its listeners has an address.
    pub fn covers(&self, component: &Component) -> bool {
        component.listeners.keys().all(|listener| self.0.contains_key(&key(&component.name, listener)))
    }

    pub fn pin(&mut self, stack: &Stack) {
        for component in stack.components() {
            for (listener, port) in &component.settings.ports {
                self.0.retain(|_, chosen| chosen != port);
                self.0.insert(key(&component.name, listener), *port);
            }
        }
    }

    /// Also for the built-in components that the stack leaves out, so that adding one needs no new kind cluster.
    pub fn choose_missing(&mut self, stack: &Stack, folders: &Folders) -> Result<()> {
        let missing =
            Vec::from_iter(stack.possible_components().flat_map(keys).filter(|key| !self.0.contains_key(key)));
        if missing.is_empty() {
            return Ok(());
        }
        // A stack that is down holds no port open, yet expects its own back.
        let stacks = State::all(folders)?.into_values();
        let kept: BTreeSet<u16> =
            stacks.flat_map(|state| state.ports.0.into_values()).chain(self.0.values().copied()).collect();
        let mut candidates: Vec<u16> = CANDIDATES.filter(|port| !kept.contains(port)).collect();
        candidates.shuffle(&mut rand::rng());
        let mut free = candidates.into_iter().filter(|port| bind(*port).is_ok());
        for key in missing {
            self.0.insert(key, free.next().context("no free port on loopback")?);
        }
        Ok(())
    }

    /// Without this, another program's listener would pass for ours.
    pub fn require_free(&self, component: &Component, listener: &str) -> Result<()> {
        bind(self.get(&component.name, listener)).map(drop).with_context(|| self.taken(component, listener))
    }

    pub fn taken(&self, Component { name, .. }: &Component, listener: &str) -> Problem {
        Problem::failure(format!("{name} cannot have its port, {}", self.get(name, listener))).hint(format!(
            "stop whatever listens there, or pin another port: `{name}: {{ ports: {{ {listener}: PORT }} }}`"
        ))
    }

    /// The same for the port that a process of this machine is about to listen on.
    pub fn require_free_to_listen(&self, component: &Component, listener: &str) -> Result<()> {
        let Some(port) = self.inner(component, listener) else { return self.require_free(component, listener) };
        bind(port).map(drop).with_context(|| {
            Problem::failure(format!("{} cannot have its port behind the gate, {port}", component.name))
                .hint("stop whatever listens there")
        })
    }
}

pub fn bind(port: u16) -> std::io::Result<TcpListener> {
    // macOS would let this bind beside a listener on every address, and take its traffic.
    if cfg!(target_os = "macos") && TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok() {
        return Err(std::io::ErrorKind::AddrInUse.into());
    }
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}
