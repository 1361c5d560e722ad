//! Closes the ports of a user's service to all but the gate and the service itself.
//!
//! The service may have no login, and any user can connect to loopback. So it runs under `lakehouse seal`, which makes
//! the kernel demand a TCP signature on those ports. The service needs to know nothing of it.

#[cfg(target_os = "linux")]
mod intercept;
#[cfg(target_os = "linux")]
mod supervisor;

use anyhow::Result;

#[cfg(target_os = "linux")]
pub use self::{intercept::is_possible, supervisor::run};
use crate::base::finding::Finding;
use crate::stack::Stack;

#[derive(clap::Args)]
pub struct Seal {
    #[arg(long = "port")]
    ports: Vec<u16>,
    #[arg(long)]
    as_nobody: bool,
    #[arg(required = true, last = true)]
    command: Vec<String>,
}

/// The command line that runs `argv` under a seal.
pub(super) fn around(argv: &[String], ports: &[u16], as_nobody: bool) -> Result<Vec<String>> {
    let mut line = vec![std::env::current_exe()?.display().to_string(), "seal".to_owned()];
    line.extend(ports.iter().map(|port| format!("--port={port}")));
    line.extend(as_nobody.then(|| "--as-nobody".to_owned()));
    Ok([&line, &["--".to_owned()][..], argv].concat())
}

/// Nothing if all is well.
pub(super) fn finding(stack: &Stack) -> Option<Finding> {
    let listening = stack.services().filter(|service| !service.is_built_in && !service.listeners.is_empty());
    let names = Vec::from_iter(listening.map(|service| service.name.as_str()));
    (!names.is_empty() && !is_possible()).then(|| {
        let detail = format!("this system cannot keep other users from the ports of {}", names.join(", "));
        Finding::warning("services", detail, "give each a login, or use `--target kind`")
    })
}

#[cfg(not(target_os = "linux"))]
pub fn is_possible() -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
pub fn run(Seal { ports, as_nobody, command }: Seal) -> Result<u8> {
    drop((ports, as_nobody, command));
    anyhow::bail!("only Linux can seal a service")
}
