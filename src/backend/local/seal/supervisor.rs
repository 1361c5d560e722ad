//! `lakehouse seal`: the parent of a service, which prepares each of its sockets before it listens or connects.

use std::io::IoSliceMut;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::sys::wait::{WaitStatus, wait, waitpid};
use nix::unistd::{Pid, Uid, fchown};

use super::Seal;
use super::intercept::{Call, Interceptor, SystemCall};
use crate::backend::local::account;
use crate::gate::signature;
use crate::stack::access::GATE_KEY_VARIABLE;

/// Returns the service's exit status.
pub fn run(seal: Seal) -> Result<u8> {
    let key = std::env::var(GATE_KEY_VARIABLE).context(GATE_KEY_VARIABLE)?;
    let mut command = Command::new(&seal.command[0]);
    command.args(&seal.command[1..]).env_remove(GATE_KEY_VARIABLE);
    if seal.as_nobody {
        account::run_as_nobody(&mut command)?;
    }
    // A stop signal goes to the whole group, and is meant for the service.
    SigSet::all().thread_block()?;
    // SAFETY: both are plain system calls, which are allowed between fork and exec.
    unsafe { command.pre_exec(|| Ok(SigSet::all().thread_unblock().and(prctl::set_pdeathsig(Signal::SIGKILL))?)) };
    // Only an ancestor may reach into a process.
    prctl::set_child_subreaper(true)?;
    let interceptor = Interceptor::install()?;
    let program = seal.command[0].clone();
    std::thread::spawn(move || interceptor.serve(|call| prepare(call, &seal, &key)));
    let service = command.spawn().with_context(|| format!("cannot start {program}"))?.id();
    wait_for(Pid::from_raw(service.cast_signed()))
}

fn wait_for(service: Pid) -> Result<u8> {
    let status = loop {
        match wait()? {
            WaitStatus::Exited(pid, code) if pid == service => break code as u8,
            WaitStatus::Signaled(pid, signal, _) if pid == service => break 128 + signal as u8,
            _ => {}
        }
    };
    let mut stops = SigSet::all();
    stops.remove(Signal::SIGCHLD);
    // A server behind a script may still be shutting down, and can make no connection without this process.
    if SignalFd::with_flags(&stops, SfdFlags::SFD_NONBLOCK)?.read_signal()?.is_some() {
        let own_group = Pid::from_raw(0);
        while waitpid(own_group, None).is_ok() {}
    }
    Ok(status)
}

fn prepare(call: &Call, seal: &Seal, key: &str) -> Result<()> {
    let is_sealed = |port| seal.ports.contains(&port);
    let prepare_socket = |socket: OwnedFd, is_sealed: bool| {
        // The gate goes by a socket's owner, and must let in no other process of `nobody`.
        if seal.as_nobody {
            fchown(&socket, Some(Uid::effective()), None)?;
        }
        if is_sealed {
            signature::require(&socket, key)?;
        }
        anyhow::Ok(())
    };
    match call.system_call {
        SystemCall::Listen => {
            let socket = call.socket()?;
            let Ok(address) = SocketAddr::try_from(rustix::net::getsockname(&socket)?) else { return Ok(()) };
            prepare_socket(socket, is_sealed(address.port()))
        }
        SystemCall::Connect { address } => {
            // A connection that is left as it is gives nothing away.
            if let Some(port) = loopback_port_at(call.thread, address)
                && let Ok(socket) = call.socket()
            {
                let _ = prepare_socket(socket, is_sealed(port));
            }
            Ok(())
        }
    }
}

/// Reads a `sockaddr` from the thread's memory. Nothing unless it is an address of this machine's loopback.
fn loopback_port_at(thread: Pid, base: usize) -> Option<u16> {
    let mut bytes = [0; 24];
    process_vm_readv(thread, &mut [IoSliceMut::new(&mut bytes)], &[RemoteIoVec { base, len: 24 }]).ok()?;
    let address = match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
        nix::libc::AF_INET => std::net::IpAddr::from(<[u8; 4]>::try_from(&bytes[4..8]).ok()?),
        nix::libc::AF_INET6 => std::net::IpAddr::from(<[u8; 16]>::try_from(&bytes[8..]).ok()?).to_canonical(),
        _ => return None,
    };
    (address.is_loopback() || address.is_unspecified()).then(|| u16::from_be_bytes([bytes[2], bytes[3]]))
}
