//! Asks a local service whether it is ready, as the kubelet would ask a pod.

use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use tokio::net::TcpStream;
use tokio::process::Command;

use super::LOOPBACK;
use crate::base::http;
use crate::stack::service::Probe;

const LIMIT: Duration = Duration::from_secs(5);

/// `prepare` gives a command the service's own surroundings.
pub async fn passes(probe: &Probe, prepare: impl FnOnce(&[String]) -> Result<Command>) -> bool {
    let attempt = async {
        match probe {
            Probe::Tcp(port) => TcpStream::connect((LOOPBACK, *port)).await.is_ok(),
            Probe::Http { port, path } => {
                let path = path.trim_start_matches('/');
                let response = http::loopback().get(format!("http://{LOOPBACK}:{port}/{path}")).send().await;
                response.is_ok_and(|response| (200..400).contains(&response.status().as_u16()))
            }
            Probe::Command(argv) => {
                let Ok(mut command) = prepare(argv) else { return false };
                let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
                output.is_ok_and(|output| output.status.success())
            }
        }
    };
    tokio::time::timeout(LIMIT, attempt).await.unwrap_or(false)
}
