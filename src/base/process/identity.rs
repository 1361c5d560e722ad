//! Tells a process from every other that has had, or will have, its id.

use nix::sys::signal::killpg;
use nix::unistd::{Pid, getpgid};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

/// Nothing once it has ended.
pub fn of(pid: Pid) -> Option<String> {
    let start = if cfg!(target_os = "linux") { start_since_boot(pid) } else { start_time(pid) };
    Some(format!("{pid} {}", start?))
}

/// On Linux, sysinfo's start time moves whenever the clock is set. proc_pid_stat(5) lists these fields.
fn start_since_boot(pid: Pid) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| !["Z", "X"].contains(state))?;
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{} {}", fields.nth(18)?, boot.trim()))
}

fn start_time(pid: Pid) -> Option<String> {
    let pid = sysinfo::Pid::from_u32(pid.as_raw().cast_unsigned());
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, ProcessRefreshKind::nothing());
    let process = system.process(pid).filter(|process| process.status() != ProcessStatus::Zombie)?;
    Some(process.start_time().to_string())
}

/// Whether any process of the group that `leader` began still runs.
pub fn has_followers(leader: Pid) -> bool {
    // This is the quick test, but it also counts those that have ended and not been reaped.
    if killpg(leader, None).is_err() {
        return false;
    }
    let Ok(mut system) = System::new() else { return false };
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing().without_tasks());
    let mut running = system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie);
    running.any(|process| getpgid(Some(Pid::from_raw(process.pid().as_u32().cast_signed()))) == Ok(leader))
}
