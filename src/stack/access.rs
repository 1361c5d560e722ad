//! Who may use a stack, and how a listener knows.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_dns_name;

/// Among the stack's credentials, the one by which services know the gate. No secret of the user's has a dot.
pub const GATE_KEY: &str = "gate.key";

/// Holds it for the programs of our own that check it.
pub const GATE_KEY_VARIABLE: &str = "LAKEHOUSE_GATE_KEY";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Allow {
    /// Users of this machine, by name or number.
    pub users: Vec<String>,
    /// Names that requests may have in `Host` and `Origin`, as HOST or HOST:PORT.
    pub hosts: Vec<String>,
}

impl Allow {
    pub fn includes(&self, other: &Self) -> bool {
        other.users.iter().all(|user| self.users.contains(user))
            && other.hosts.iter().all(|host| self.hosts.contains(host))
    }

    /// Each with its key.
    pub fn faults(&self) -> impl Iterator<Item = (&'static str, String)> {
        let is_host = |text: &str| {
            let (name, port) = text.split_once(':').unwrap_or((text, "1"));
            is_dns_name(&name.to_lowercase(), 1..=253, ".-_") && port.parse::<u16>().is_ok()
        };
        let users = self.users.iter().filter(|user| user.is_empty() || user.contains(['*', ',', ':', '\0']));
        let hosts = self.hosts.iter().filter(move |host| !is_host(host));
        (users.map(|user| ("users", format!("`{user}` is not a user; list each by name or number"))))
            .chain(hosts.map(|host| ("hosts", format!("`{host}` is not a host; list each as HOST or HOST:PORT"))))
    }
}

/// What a listener asks of a client. For all but `Own`, the gate answers with its key.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Login {
    /// Credentials that its clients have.
    Own,
    /// Thrift's SASL PLAIN exchange, as this user.
    Sasl(String),
    /// The key in a header of this name.
    Header(String),
    /// A bearer token that is signed with the key.
    Jwt {
        /// The first of these that a request has names the token's subject.
        user_headers: Vec<String>,
        /// Added to a request that lacks them.
        headers: BTreeMap<String, String>,
    },
    /// A TCP MD5 signature on each packet, which the kernel checks.
    Signature,
}
