//! Asks a local service whether it is ready, as the kubelet would ask a pod.

use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use hyper::Request;
use hyper::header::HOST;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::process::Command;

use super::LOOPBACK;
use crate::stack::service::Probe;

const LIMIT: Duration = Duration::from_secs(5);

/// `prepare` gives a command the service's own surroundings.
pub async fn passes(
    probe: &Probe,
    connect: impl AsyncFnOnce(u16) -> Result<TcpStream>,
    prepare: impl FnOnce(&[String]) -> Result<Command>,
) -> bool {
    let attempt = async {
        anyhow::Ok(match probe {
            Probe::Tcp(port) => connect(*port).await.is_ok(),
            Probe::Http { port, path } => {
                let (mut sender, connection) =
                    hyper::client::conn::http1::handshake(TokioIo::new(connect(*port).await?)).await?;
                let url = url::Url::parse(&format!("http://{LOOPBACK}:{port}/{}", path.trim_start_matches('/')))?;
                let request = Request::get(&url[url::Position::BeforePath..]).header(HOST, url.authority());
                tokio::spawn(connection);
                (200..400).contains(&sender.send_request(request.body(String::new())?).await?.status().as_u16())
            }
            Probe::Command(argv) => {
                prepare(argv)?.stdin(Stdio::null()).kill_on_drop(true).output().await?.status.success()
            }
        })
    };
    matches!(tokio::time::timeout(LIMIT, attempt).await, Ok(Ok(true)))
}
