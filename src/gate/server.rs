//! The gate's process: it listens on the ports of its routes, and follows changes to them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Write};
use std::net::Ipv6Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::join_all;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::sleep;

use super::admission::Admission;
use super::connection::{self, Entrance};
use super::tunnel::Tunnels;
use super::upstream::Connector;
use super::{Gate, Route};
use crate::base::files;
use crate::stack::access::GATE_KEY;
use crate::state::{Credentials, ports};

const UPKEEP_INTERVAL: Duration = Duration::from_secs(2);
/// Two for each connection. macOS allows no more, and starts a process with 256.
const OPEN_FILES: u64 = 10_240;

struct Server {
    gate: Gate,
    tunnels: Arc<Tunnels>,
    /// By port.
    listening: BTreeMap<u16, Listening>,
    lacks_a_port: bool,
}

struct Listening {
    entrance: watch::Sender<Arc<Entrance>>,
    task: tokio::task::JoinHandle<()>,
}

/// Returns once the stack has no more need of a gate.
pub async fn serve(state_folder: &Path) -> Result<()> {
    let mut reloads = signal(SignalKind::hangup())?;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(OPEN_FILES)), hard)?;
    let gate = Gate::new(state_folder);
    let tunnels = Arc::new(Tunnels::new(gate.cut_off_mark()));
    let mut server = Server { gate, tunnels, listening: BTreeMap::new(), lacks_a_port: false };
    server.reload(true).await?;
    while server.gate.config_file().exists() {
        let is_asked = tokio::time::timeout(UPKEEP_INTERVAL, reloads.recv()).await.is_ok();
        // It goes on with the routes that it has. A command that gets no answer replaces it.
        if (is_asked || server.lacks_a_port)
            && let Err(error) = server.reload(is_asked).await
        {
            let _ = writeln!(std::io::stderr(), "{error:#}");
        }
    }
    Ok(())
}

impl Server {
    async fn reload(&mut self, must_answer: bool) -> Result<()> {
        let Some(config) = self.gate.config()? else { return Ok(()) };
        let all = self.gate.job_routes()?.into_iter().chain(config.routes);
        let routes = BTreeMap::from_iter(all.map(|route| (route.port, route)));
        for (_, Listening { task, .. }) in self.listening.extract_if(.., |port, _| !routes.contains_key(port)) {
            task.abort();
            // Its port is free only then.
            let _ = task.await;
        }
        let before = self.listening.len();
        let admission = Arc::new(Admission::new(&config.allow, routes.keys().copied().collect()));
        for route in routes.values() {
            let connector = Connector::new(route.clone(), self.key_for(route)?, self.tunnels.clone());
            let entrance = Arc::new(Entrance::new(connector, admission.clone()));
            if let Some(listening) = self.listening.get(&route.port) {
                listening.entrance.send_replace(entrance);
            } else if let Ok(listeners) = listen(route.port).await {
                let (entrance, current) = watch::channel(entrance);
                let loops = listeners.into_iter().map(|listener| accept(listener, current.clone()));
                let task = tokio::spawn(join_all(loops).map(drop));
                self.listening.insert(route.port, Listening { entrance, task });
            }
        }
        self.lacks_a_port = self.listening.len() < routes.len();
        if must_answer || self.listening.len() > before {
            // On a full disk it must go on serving. Whoever asked gives up by itself.
            let _ = files::write_json(&self.gate.held_ports_file(), &BTreeSet::from_iter(self.listening.keys()));
        }
        Ok(())
    }

    fn key_for(&self, route: &Route) -> Result<String> {
        let read = |_| Ok(Credentials::read(&self.gate.state_folder)?.get(GATE_KEY)?.to_owned());
        route.login().map_or(anyhow::Ok(String::new()), read).with_context(|| format!("cannot serve {}", route.name))
    }
}

/// A browser tries IPv6 first for `localhost`, and a stranger who answered there could serve a page of the stack's origin.
async fn listen(port: u16) -> io::Result<Vec<TcpListener>> {
    let v4 = ports::bind(port)?;
    v4.set_nonblocking(true)?;
    let v6 = match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(error),
        unless_absent => unless_absent.ok(),
    };
    Ok([TcpListener::from_std(v4)?].into_iter().chain(v6).collect())
}

async fn accept(listener: TcpListener, entrance: watch::Receiver<Arc<Entrance>>) {
    loop {
        match listener.accept().await {
            // A client learns of a failure from its closed connection.
            Ok((client, _)) => drop(tokio::spawn(connection::serve(client, entrance.borrow().clone()))),
            // Most likely it has too many files open, which passes.
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
}
