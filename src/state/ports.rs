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

/// By `component.listener`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ports(BTreeMap<String, u16>);

pub(super) fn key(component: &str, listener: &str) -> String {
    format!("{component}.{listener}")
}

impl Ports {
    /// A listener that is newer than the state has port 0, which leads nowhere, until the next `up`.
    pub fn get(&self, component: &str, listener: &str) -> u16 {
        self.0.get(&key(component, listener)).copied().unwrap_or_default()
    }

    pub fn on_loopback(&self, component: &Component, listener: &str) -> String {
        format!("{}:{}", Ipv4Addr::LOCALHOST, self.get(&component.name, listener))
    }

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
        let listeners = stack
            .possible_components()
            .flat_map(|owner| owner.listeners.keys().map(|listener| key(&owner.name, listener)));
        let missing: Vec<String> = listeners.filter(|key| !self.0.contains_key(key)).collect();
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
    pub fn require_free(&self, component: &Component) -> Result<()> {
        for listener in component.listeners.keys() {
            let name = &component.name;
            let port = self.get(&component.name, listener);
            bind(port).with_context(|| {
                Problem::failure(format!("{name} cannot have its port, {port}")).hint(format!(
                    "stop whatever listens there, or pin another port: `{name}: {{ ports: {{ {listener}: PORT }} }}`"
                ))
            })?;
        }
        Ok(())
    }
}

fn bind(port: u16) -> std::io::Result<TcpListener> {
    // macOS would let this bind beside a listener on every address, and take its traffic.
    if cfg!(target_os = "macos") && TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok() {
        return Err(std::io::ErrorKind::AddrInUse.into());
    }
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}
