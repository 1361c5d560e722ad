//! How to reach a cluster's API.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::{Deserialize, Serialize};

use super::error::{Problem, suggest};
use super::http::is_loopback;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Kubeconfig(PathBuf),
    /// In the user's own kubeconfig. Never its current context, which may be anything.
    Context(String),
}

impl Access {
    pub async fn config(&self) -> Result<Config> {
        let (kubeconfig, context) = match self {
            Self::Kubeconfig(path) => (Kubeconfig::read_from(path)?, None),
            Self::Context(context) => (users_kubeconfig(context)?, Some(context.clone())),
        };
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        // As kubectl does.
        if config.cluster_url.host().is_some_and(is_loopback) {
            config.proxy_url = None;
        }
        Ok(config)
    }
}

fn users_kubeconfig(context: &str) -> Result<Kubeconfig> {
    let kubeconfig = Kubeconfig::read().context(Problem::input("cannot read your kubeconfig"))?;
    let known = kubeconfig.contexts.iter().map(|known| &known.name);
    if !known.clone().any(|known| known == context) {
        bail!(Problem::input(format!("your kubeconfig has no context `{context}`; {}", suggest(context, known))));
    }
    Ok(kubeconfig)
}
