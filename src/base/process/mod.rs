//! A process that outlives the command that started it.
//!
//! Its standard input is its pid file, locked. The kernel releases the lock when the process ends, so a
//! held lock proves that the pid is still ours: a reboot or a reused pid can never get a stranger killed.
//! A process may close its standard input, so its recorded identity is a second proof.

mod identity;

use std::io::{self, BufRead, BufReader, Cursor, Write};
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{self, Pid};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};

use super::files;

pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
const GRACE_PERIOD: Duration = Duration::from_secs(30);

pub type LineSink<'a> = &'a mut dyn FnMut(&str);

/// What becomes of the children of a process that has stopped.
#[derive(Clone, Copy, PartialEq)]
pub enum Children {
    /// They get the rest of its time, as a server behind a script needs.
    Await,
    Kill,
}

pub struct Process {
    pid_file: PathBuf,
    identity_file: PathBuf,
    log: PathBuf,
}

impl Process {
    pub fn new(folder: PathBuf) -> Self {
        Self { pid_file: folder.join("pid"), identity_file: folder.join("identity"), log: folder.join("log") }
    }

    /// Keeps one earlier log, so that the new one tells only of this start.
    pub fn rotate_log(&self) -> Result<()> {
        files::if_present(fs_err::rename(&self.log, self.log.with_extension("previous")))?;
        Ok(())
    }

    pub async fn spawn(&self, mut command: Command) -> Result<Child> {
        let pid_file = files::lock(&self.pid_file, || {}).await?;
        files::if_present(fs_err::remove_file(&self.identity_file))?;
        pid_file.set_len(0)?;
        let log: std::fs::File = fs_err::OpenOptions::new().create(true).append(true).open(&self.log)?.into();
        command.stdin(pid_file).stdout(log.try_clone()?).stderr(log);
        // SAFETY: `detach` makes only system calls that are allowed between fork and exec, and does not allocate.
        unsafe { command.pre_exec(detach) };
        let child =
            command.spawn().with_context(|| format!("cannot start {}", command.as_std().get_program().display()))?;
        let identity = child.id().and_then(|pid| identity::of(Pid::from_raw(pid.cast_signed())));
        identity.map_or(Ok(()), |identity| fs_err::write(&self.identity_file, identity))?;
        Ok(child)
    }

    /// Whether the very process that was started still runs. Nothing if its identity was never recorded.
    fn is_leader_alive(&self) -> Option<bool> {
        let recorded = std::fs::read_to_string(&self.identity_file).ok()?;
        let pid = std::fs::read_to_string(&self.pid_file).ok()?.parse().ok()?;
        Some(identity::of(Pid::from_raw(pid)) == Some(recorded))
    }

    /// Whether it runs, or a child that has its lock does.
    pub fn is_alive(&self) -> Result<bool> {
        Ok(files::is_locked(&self.pid_file)? || self.is_leader_alive() == Some(true))
    }

    /// Whatever has become of its children.
    pub fn has_exited(&self) -> Result<bool> {
        self.is_leader_alive().map_or_else(|| self.is_alive(), Ok).map(|is_alive| !is_alive)
    }

    pub fn running_pid(&self) -> Result<Option<Pid>> {
        if !self.is_alive()? {
            return Ok(None);
        }
        let pid = fs_err::read_to_string(&self.pid_file)?.parse().ok().filter(|pid| *pid > 1);
        Ok(Some(Pid::from_raw(pid.with_context(|| format!("{} is damaged", self.pid_file.display()))?)))
    }

    /// Asks with `signal`, then kills. Returns whether it was running.
    pub async fn stop(&self, signal: Signal, children: Children) -> Result<bool> {
        let Some(pid) = self.running_pid()? else { return Ok(false) };
        for signal in [signal, Signal::SIGKILL] {
            // It may end by itself at any moment.
            let _ = killpg(pid, signal);
            let deadline = Instant::now() + GRACE_PERIOD;
            while Instant::now() < deadline {
                sleep(POLL_INTERVAL).await;
                if !(self.is_alive()? || (children == Children::Await && identity::has_followers(pid))) {
                    kill_survivors(pid);
                    return Ok(true);
                }
            }
        }
        bail!("process {pid} does not stop")
    }

    /// With `follow`, until the process ends.
    pub async fn read_log(&self, follow: bool, sink: LineSink<'_>) -> Result<()> {
        let Some(file) = files::if_present(fs_err::File::open(&self.log))? else { return Ok(()) };
        let mut reader = BufReader::new(file);
        let mut line = Vec::new();
        loop {
            // Asked first, so that nothing written just before the end is missed.
            let may_grow = follow && self.is_alive()?;
            while reader.read_until(b'\n', &mut line)? > 0 && line.pop_if(|byte| *byte == b'\n').is_some() {
                sink(&String::from_utf8_lossy(&std::mem::take(&mut line)));
                tokio::task::consume_budget().await;
            }
            if !may_grow {
                if !line.is_empty() {
                    sink(&String::from_utf8_lossy(&line));
                }
                return Ok(());
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

/// A process's children, such as a job's Python, do not hold its lock and can outlive it.
pub fn kill_survivors(just_ended: Pid) {
    let _ = killpg(just_ended, Signal::SIGKILL);
}

/// Leaves the terminal, and records the pid from inside, so that no crash of ours can lose it.
fn detach() -> io::Result<()> {
    let pid = unistd::setsid()?;
    let mut digits = Cursor::new([0u8; 16]);
    write!(digits, "{pid}")?;
    // SAFETY: standard input is open, having just been set to the pid file.
    let pid_file = unsafe { BorrowedFd::borrow_raw(0) };
    unistd::write(pid_file, &digits.get_ref()[..digits.position() as usize])?;
    Ok(())
}
