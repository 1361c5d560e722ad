//! Ctrl-C, SIGTERM or a closed terminal: work is dropped, but first it may undo what it started elsewhere.

use std::io::IsTerminal;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use crate::error::Interrupted;

pub const EXIT_STATUS: u8 = 130;
const CLEANUP_LIMIT: Duration = Duration::from_secs(40);

static REQUESTED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);
/// Read-locked by each piece of work that has a cleanup still to run.
static PENDING_CLEANUPS: RwLock<()> = RwLock::const_new(());

/// Runs a whole command until it ends, or until a signal arrives and every cleanup has run.
pub async fn run_command(command: impl Future<Output = Result<()>>) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Listening would undo `nohup`, which also takes the terminal away.
    let mut hangup =
        signal(if std::io::stderr().is_terminal() { SignalKind::hangup() } else { SignalKind::terminate() })?;
    let (cleaned_up, stop) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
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
