//! Connects to what stands behind a port.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, copy_buf, split};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};

use super::tunnel::Tunnels;
use super::{Route, Upstream, peer, sasl, signature};
use crate::stack::access::Login;

pub const BUFFER_SIZE: usize = 16 << 10;
const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// A tunnel cannot be half closed, so a client that has finished sending gets this long for the answer.
const LAST_ANSWER_LIMIT: Duration = Duration::from_secs(2);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

#[derive(Clone)]
pub struct Connector {
    pub route: Arc<Route>,
    /// Empty for a route with no login.
    pub key: Arc<str>,
    tunnels: Arc<Tunnels>,
}

impl Connector {
    pub fn new(route: Route, key: String, tunnels: Arc<Tunnels>) -> Self {
        Self { route: Arc::new(route), key: key.into(), tunnels }
    }

    pub async fn connect(&self) -> Result<Box<dyn Stream>> {
        let connect = async {
            anyhow::Ok::<Box<dyn Stream>>(match &self.route.upstream {
                Upstream::Pod(access, pod) => Box::new(self.tunnels.open(access, pod).await?),
                Upstream::Loopback { port, login: None } => Box::new(connect_on_loopback(*port, None).await?),
                Upstream::Loopback { port, login: Some(login) } => Box::new(self.log_in(*port, login).await?),
            })
        };
        timeout(CONNECT_LIMIT, connect).await?
    }

    async fn log_in(&self, port: u16, login: &Login) -> Result<TcpStream> {
        // While a service is down anyone can take its port, and would be given the key.
        let owner =
            peer::owner_of_listener(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).context("it is not running")?;
        ensure!(owner == Uid::effective(), "user {owner} has taken its port, {port}");
        let mut stream = connect_on_loopback(port, (*login == Login::Signature).then_some(&self.key)).await?;
        if let Login::Sasl(user) = login {
            sasl::log_in(&mut stream, user, &self.key).await?;
        }
        Ok(stream)
    }

    /// Until both sides have finished.
    pub async fn relay(&self, client: impl Stream, upstream: impl Stream) -> Result<()> {
        if let Some(Login::Sasl(_)) = self.route.login() {
            return sasl::relay(client, upstream).await;
        }
        let linger = if matches!(self.route.upstream, Upstream::Pod(..)) { LAST_ANSWER_LIMIT } else { Duration::ZERO };
        let (from_client, to_client) = split(client);
        let (from_upstream, to_upstream) = split(upstream);
        tokio::try_join!(pass_on(from_client, to_upstream, linger), pass_on(from_upstream, to_client, Duration::ZERO))?;
        Ok(())
    }
}

async fn pass_on(from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, linger: Duration) -> Result<()> {
    copy_buf(&mut BufReader::with_capacity(BUFFER_SIZE, from), &mut to).await?;
    sleep(linger).await;
    Ok(to.shutdown().await?)
}

/// With a key, for a port that takes only signed packets.
pub async fn connect_on_loopback(port: u16, key: Option<&str>) -> Result<TcpStream> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let socket = TcpSocket::new_v4()?;
    if let Some(key) = key {
        // The refusal of a closed port is unsigned, and so would never be heard.
        peer::owner_of_listener(address).context("it is not running")?;
        signature::require(&socket, key)?;
    }
    socket.set_nodelay(true)?;
    Ok(socket.connect(address).await?)
}
