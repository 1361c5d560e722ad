//! A loopback port that leads to a pod, as `kubectl port-forward` gives.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::api::labelled;
use super::pods;

/// Closed when dropped.
pub struct Forward {
    pub address: SocketAddr,
    _serving: JoinSet<()>,
}

impl Forward {
    /// On `preferred` if that is free, and otherwise on any port that is.
    pub async fn open(api: Api<Pod>, selector: String, port: u16, preferred: u16) -> Result<Self> {
        let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, preferred)).await {
            Ok(listener) => listener,
            Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?,
        };
        let address = listener.local_addr()?;
        let mut serving = JoinSet::new();
        serving.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                // The client learns of a failure from its closed connection.
                tokio::spawn(carry(client, api.clone(), selector.clone(), port));
            }
        });
        Ok(Self { address, _serving: serving })
    }
}

/// Looks the pod up each time, since it may have been replaced.
async fn carry(mut client: TcpStream, api: Api<Pod>, selector: String, port: u16) -> Result<()> {
    let all: Vec<_> = api.list(&labelled(&selector)).await?.into_iter().map(Into::into).collect();
    let mut tunnel = api.portforward(&pods::current(&all).context("no pod")?.name_any(), &[port]).await?;
    let mut pod = tunnel.take_stream(port).context("no stream")?;
    client.set_nodelay(true)?;
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut pod, 1 << 15, 1 << 15).await?;
    Ok(())
}
