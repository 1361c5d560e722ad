//! What the gate is told to do.

use serde::{Deserialize, Serialize};

use crate::base::kubeconfig::Access;
use crate::stack::access::{Allow, Login};

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub allow: Allow,
    pub routes: Vec<Route>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Route {
    /// Of the service or job, for messages.
    pub name: String,
    /// On loopback.
    pub port: u16,
    /// Otherwise the service may speak first.
    pub is_http: bool,
    /// Whether its server is known to leave an idle connection open for half a minute.
    pub keeps_idle_connections: bool,
    pub upstream: Upstream,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Upstream {
    Loopback {
        port: u16,
        login: Option<Login>,
    },
    /// Through the cluster's API.
    Pod(Access, PodPort),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PodPort {
    Labelled {
        namespace: String,
        selector: String,
        port: u16,
    },
    /// Wherever the Service that has this node port leads.
    BehindNodePort(u16),
}

impl Route {
    pub fn login(&self) -> Option<&Login> {
        match &self.upstream {
            Upstream::Loopback { login, .. } => login.as_ref(),
            Upstream::Pod(..) => None,
        }
    }
}
