//! Holds up each `listen` and `connect` of this thread's descendants, as seccomp_unotify(2) describes.

use std::io::Write;
use std::mem::offset_of;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc::{self, seccomp_data, seccomp_notif, seccomp_notif_resp, sock_filter};
use nix::sys::prctl;
use nix::unistd::{Pid, Uid};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use rustix::thread::{CapabilitySet, capabilities};

use crate::gate::signature;

/// Whether the kernel has all that a seal needs, and this process may use it. In a container it often may not.
pub fn is_possible() -> bool {
    static IS_POSSIBLE: LazyLock<bool> = LazyLock::new(|| {
        let try_it = || {
            let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            signature::require(&socket_of(Pid::this(), socket.as_raw_fd())?, "key")?;
            Interceptor::install().map(drop)
        };
        let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        // Root's services may run as another user, and a container's root may lack the right to reach those.
        let may_reach_children = match Uid::effective().is_root() {
            true => {
                scope.trim() < "3"
                    && capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_PTRACE))
            }
            false => scope.trim() < "2",
        };
        // On a thread of its own, which takes the filter with it.
        may_reach_children && std::thread::spawn(try_it).join().is_ok_and(|result| result.is_ok())
    });
    *IS_POSSIBLE
}

pub enum SystemCall {
    Listen,
    /// `address` points into the caller's memory.
    Connect {
        address: usize,
    },
}

pub struct Call {
    pub system_call: SystemCall,
    pub thread: Pid,
    descriptor: i32,
}

impl Call {
    /// The very socket that the call is about.
    pub fn socket(&self) -> Result<OwnedFd> {
        let status = fs_err::read(format!("/proc/{}/status", self.thread))?;
        let status = String::from_utf8_lossy(&status);
        let process = status.lines().find_map(|line| line.strip_prefix("Tgid:")).context("no process")?;
        socket_of(Pid::from_raw(process.trim().parse()?), self.descriptor)
    }
}

fn socket_of(process: Pid, descriptor: i32) -> Result<OwnedFd> {
    let process =
        pidfd_open(rustix::process::Pid::from_raw(process.as_raw()).context("no process")?, PidfdFlags::empty())?;
    Ok(pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())?)
}

fn filter() -> [sock_filter; 9] {
    let instruction = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    // Each number is of instructions to skip.
    let compare =
        |value: i64, if_equal, if_not| instruction(libc::BPF_JMP | libc::BPF_JEQ, value as u32, if_equal, if_not);
    let decide = |action| instruction(libc::BPF_RET, action, 0, 0);
    [
        load(offset_of!(seccomp_data, nr)),
        compare(libc::SYS_listen, 6, 0),
        compare(libc::SYS_connect, 5, 0),
        // Go listens with Multipath TCP, which has no signatures, unless the system lacks that.
        compare(libc::SYS_socket, 0, 3),
        load(offset_of!(seccomp_data, args) + 2 * size_of::<u64>()),
        compare(libc::IPPROTO_MPTCP.into(), 0, 1),
        decide(libc::SECCOMP_RET_ERRNO | libc::EPROTONOSUPPORT as u32),
        decide(libc::SECCOMP_RET_ALLOW),
        decide(libc::SECCOMP_RET_USER_NOTIF),
    ]
}

pub struct Interceptor(OwnedFd);

impl Interceptor {
    pub fn install() -> Result<Self> {
        // The kernel takes a filter only from a process that can gain no privileges.
        prctl::set_no_new_privs()?;
        let mut filter = filter();
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // Without the second, some kernels slow the service down to guard against speculation.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: `program` outlives the call, which returns a descriptor that nothing else owns.
        unsafe {
            let descriptor = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program);
            Ok(Self(OwnedFd::from_raw_fd(Errno::result(descriptor)? as i32)))
        }
    }

    /// A call goes ahead once `prepare` has succeeded, and is denied otherwise.
    pub fn serve(self, prepare: impl Fn(&Call) -> Result<()>) {
        loop {
            // SAFETY: it is plain data, which the kernel wants zeroed, and of the type that this request fills.
            let (status, notice) = unsafe {
                let mut notice: seccomp_notif = std::mem::zeroed();
                (libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice), notice)
            };
            // The caller was interrupted or killed meanwhile.
            if status != 0 {
                continue;
            }
            let [descriptor, address, ..] = notice.data.args;
            let system_call = match i64::from(notice.data.nr) {
                libc::SYS_listen => SystemCall::Listen,
                _ => SystemCall::Connect { address: address as usize },
            };
            let call =
                Call { system_call, thread: Pid::from_raw(notice.pid.cast_signed()), descriptor: descriptor as i32 };
            let (error, flags) = match prepare(&call) {
                Ok(()) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
                Err(error) => {
                    let _ = writeln!(
                        std::io::stderr(),
                        "lakehouse: cannot keep other users from a socket, so it may not listen: {error:#}"
                    );
                    (-libc::EACCES, 0)
                }
            };
            let answer = seccomp_notif_resp { id: notice.id, val: 0, error, flags };
            // SAFETY: `answer` is of the type that this request reads.
            unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
        }
    }
}
