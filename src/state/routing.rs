//! Where a kind cluster serves each listener and service: chosen once and kept, since a cluster's port mappings are
//! fixed when it is made, and clients remember addresses.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::Range;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::ports::key;
use crate::stack::{Capability, Component};

/// Within Kubernetes' range for node ports.
const NODE_PORTS: Range<u16> = 30000..32000;
/// The last part of an address in 10.96.0.0/24, which Kubernetes hands out last.
const HOSTS: Range<u16> = 20..220;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Routing {
    /// By `component.listener`.
    node_ports: BTreeMap<String, u16>,
    /// By service.
    hosts: BTreeMap<String, u16>,
}

/// The search starts where `usual_port` points. That gives a cluster of format 1, which recorded nothing, the values
/// that it already has.
fn allocate(taken: &mut BTreeMap<String, u16>, key: String, range: Range<u16>, usual_port: u16) -> Result<()> {
    if !taken.contains_key(&key) {
        let length = range.len();
        let mut candidates = range.cycle().skip(usize::from(usual_port) % length).take(length);
        let free = candidates.find(|candidate| !taken.values().any(|value| value == candidate));
        taken.insert(key, free.context("the stack has had more services and listeners than a cluster can serve")?);
    }
    Ok(())
}

impl Routing {
    pub fn allocate_missing<'a>(&mut self, components: impl Iterator<Item = &'a Component>) -> Result<()> {
        for component in components {
            let has_node_port = |name: &str| component.has_own_login(name) || component.provides(Capability::Ingress);
            for (name, listener) in component.listeners.iter().filter(|(name, _)| has_node_port(name)) {
                allocate(&mut self.node_ports, key(&component.name, name), NODE_PORTS, listener.port)?;
            }
            if let Some(listener) = component.listeners.values().next().filter(|_| component.is_service()) {
                allocate(&mut self.hosts, component.name.clone(), HOSTS, listener.port)?;
            }
        }
        Ok(())
    }

    /// A listener that is newer than the state has port 0 until the next `up`.
    pub fn node_port(&self, component: &Component, listener: &str) -> u16 {
        self.node_ports.get(&key(&component.name, listener)).copied().unwrap_or_default()
    }

    pub fn address(&self, service: &Component) -> Option<Ipv4Addr> {
        Some(Ipv4Addr::new(10, 96, 0, u8::try_from(*self.hosts.get(&service.name)?).ok()?))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_value_is_given_twice_or_taken_back(ports in prop::collection::vec(prop::sample::select(vec![5432, 5632, 8199, 8200]), 1..50)) {
            let mut taken = BTreeMap::new();
            for (name, port) in ports.iter().enumerate() {
                allocate(&mut taken, name.to_string(), HOSTS, *port).unwrap();
            }
            let first = taken.clone();
            allocate(&mut taken, "0".to_owned(), HOSTS, 1234).unwrap();
            prop_assert_eq!(&taken, &first);
            prop_assert_eq!(taken.values().filter(|value| HOSTS.contains(*value)).collect::<BTreeSet<_>>().len(), ports.len());
        }
    }
}
