//! One client's connection: whose it is, what it speaks, and the way on.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncBufReadExt, BufReader, copy_buf};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::admission::Admission;
use super::http::{self, Proxy};
use super::peer;
use super::upstream::{BUFFER_SIZE, Connector};

/// How long a stranger may take to hear why they are refused.
const REFUSAL_LIMIT: Duration = Duration::from_secs(3);

/// All that serves one port.
pub struct Entrance {
    connector: Connector,
    admission: Arc<Admission>,
    proxy: Arc<Proxy>,
}

impl Entrance {
    pub fn new(connector: Connector, admission: Arc<Admission>) -> Self {
        Self { proxy: Arc::new(Proxy::new(connector.clone(), admission.clone())), connector, admission }
    }
}

pub async fn serve(client: TcpStream, entrance: Arc<Entrance>) -> Result<()> {
    let Entrance { connector, admission, proxy } = &*entrance;
    client.set_nodelay(true)?;
    if let Err(reason) = admission.admit_user(peer::owner_of(client.peer_addr()?, client.local_addr()?)) {
        return timeout(REFUSAL_LIMIT, http::refuse(client, reason)).await?;
    }
    let (from_client, mut to_client) = client.into_split();
    let mut from_client = BufReader::with_capacity(BUFFER_SIZE, from_client);
    // A page can send HTTP to any port, so every connection waits for the client's first bytes. Until then, only a
    // service's greeting passes.
    let mut upstream = None;
    if !connector.route.is_http {
        let upstream = upstream.insert(BufReader::with_capacity(BUFFER_SIZE, connector.connect().await?));
        tokio::select! {
            biased;
            first = from_client.fill_buf() => first.map(drop)?,
            ended = copy_buf(upstream, &mut to_client) => return Ok(ended.map(drop)?),
        }
    }
    let first = from_client.fill_buf().await?;
    let speaks_http = http::begins_request(first);
    if first.is_empty() && upstream.is_none() {
        return Ok(());
    }
    let client = tokio::io::join(from_client, to_client);
    match upstream {
        _ if speaks_http => {
            drop(upstream);
            proxy.clone().serve(client).await
        }
        Some(upstream) => connector.relay(client, upstream).await,
        None => connector.relay(client, connector.connect().await?).await,
    }
}
