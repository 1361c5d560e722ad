//! Asks a local service whether it is ready, as the kubelet would ask a pod.

use std::process::Stdio;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::process::Command;

use super::LOOPBACK;
use crate::base::http;
use crate::stack::service::Probe;

const LIMIT: Duration = Duration::from_secs(5);

pub async fn passes(probe: &Probe) -> bool {
    let attempt = async {
        match probe {
            Probe::Tcp(port) => TcpStream::connect((LOOPBACK, *port)).await.is_ok(),
            Probe::Http { port, path } => {
                let response = http::loopback().get(format!("http://{LOOPBACK}:{port}{path}")).send().await;
                response.is_ok_and(|response| response.status().is_success())
            }
            Probe::Command(argv) => {
                let mut command = Command::new(&argv[0]);
                command.args(&argv[1..]).env_clear().stdin(Stdio::null()).kill_on_drop(true);
                command.output().await.is_ok_and(|output| output.status.success())
            }
        }
    };
    tokio::time::timeout(LIMIT, attempt).await.unwrap_or(false)
}
