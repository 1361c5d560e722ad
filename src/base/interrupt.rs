//! Ctrl-C, SIGTERM or a closed terminal: work is dropped, but first it may undo what it started elsewhere.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{SigHandler, Signal};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use crate::base::error::Interrupted;
use crate::base::events::Reporter;

pub const EXIT_STATUS: u8 = 130;
const CLEANUP_LIMIT: Duration = Duration::from_secs(40);

static REQUESTED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);
/// Read-locked by each piece of work that has a cleanup still to run.
static PENDING_CLEANUPS: RwLock<()> = RwLock::const_new(());

/// SIGTERM, and SIGHUP unless `nohup` has had that ignored.
pub struct Termination {
    terminate: unix::Signal,
    hangup: Option<unix::Signal>,
}

impl Termination {
    pub fn listen() -> Result<Self> {
        // SAFETY: ignoring a signal installs no code, and nothing has set a handler for this one yet.
        let before = unsafe { nix::sys::signal::signal(Signal::SIGHUP, SigHandler::SigIgn) }?;
        let hangup = (!matches!(before, SigHandler::SigIgn)).then(|| signal(SignalKind::hangup())).transpose()?;
        Ok(Self { terminate: signal(SignalKind::terminate())?, hangup })
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.terminate.recv() => Signal::SIGTERM,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Signal::SIGHUP,
        }
    }
}

/// Runs a whole command until it ends, or until a signal arrives and every cleanup has run.
pub async fn run_command(command: impl Future<Output = Result<()>>, reporter: Reporter) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut termination = Termination::listen()?;
    let (cleaned_up, stop) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = termination.next() => {} }
        let has_cleanups = PENDING_CLEANUPS.try_write().is_err();
        reporter.note(if has_cleanups {
            "Interrupted. Cancelling; Ctrl-C again leaves at once"
        } else {
            "Interrupted"
        });
        REQUESTED.cancel();
        tokio::select! {
            _ = tokio::time::timeout(CLEANUP_LIMIT, PENDING_CLEANUPS.write()) => {}
            _ = interrupt.recv() => {}
        }
        let _ = cleaned_up.send(());
        // Reached only when the command is blocked on the terminal.
        tokio::time::sleep(Duration::from_secs(1)).await;
        std::process::exit(EXIT_STATUS.into());
    });
    tokio::select! {
        // A child that got the same Ctrl-C fails, which is not worth reporting.
        result = command => if REQUESTED.is_cancelled() { Err(Interrupted.into()) } else { result },
        _ = stop => Err(Interrupted.into()),
    }
}

/// Runs `cleanup` after `work` however that ends, an interrupt included.
pub async fn with_cleanup<T>(work: impl Future<Output = Result<T>>, cleanup: impl Future<Output = ()>) -> Result<T> {
    let _pending = PENDING_CLEANUPS.read().await;
    let result = REQUESTED.run_until_cancelled(work).await;
    cleanup.await;
    result.unwrap_or_else(|| Err(Interrupted.into()))
}
