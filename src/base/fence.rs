//! Holds a command still whenever it cannot be sure that its claim on a shared stack stands.
//!
//! The claim runs out unless it is renewed, as when a laptop sleeps. A timer would notice too late: on waking, the
//! command could take a step before it fired. So the command is checked before each of its steps.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use futures::task::AtomicWaker;

use crate::base::error::Problem;

/// That of this process's command.
pub static FENCE: Fence = Fence::new();

/// On both clocks, since one stands still during sleep and the other can be set back.
#[derive(Clone, Copy)]
pub struct Deadline(Instant, SystemTime);

impl Deadline {
    pub fn after(time: Duration) -> Self {
        Self(Instant::now() + time, SystemTime::now() + time)
    }

    fn has_passed(self) -> bool {
        Instant::now() >= self.0 || SystemTime::now() >= self.1
    }
}

pub enum Claim {
    None,
    Until(Deadline),
    Lost(&'static str),
}

pub struct Fence {
    claim: Mutex<Claim>,
    command: AtomicWaker,
}

impl Fence {
    const fn new() -> Self {
        Self { claim: Mutex::new(Claim::None), command: AtomicWaker::new() }
    }

    pub fn set(&self, claim: Claim) {
        *self.claim.lock().expect("no holder of the lock panics") = claim;
        self.command.wake();
    }

    pub async fn guard(&self, command: impl Future<Output = Result<()>>) -> Result<()> {
        let mut command = pin!(command);
        poll_fn(|context| {
            self.command.register(context.waker());
            match *self.claim.lock().expect("no holder of the lock panics") {
                Claim::Lost(reason) => {
                    let problem = Problem::failure(format!("this command stopped, as {reason}"));
                    return Poll::Ready(Err(problem.hint("run it again").into()));
                }
                Claim::Until(deadline) if deadline.has_passed() => return Poll::Pending,
                _ => {}
            }
            command.as_mut().poll(context)
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_command_takes_no_step_while_its_claim_is_in_doubt() {
        let fence = Fence::new();
        let steps = Cell::new(0);
        let mut command = pin!(fence.guard(poll_fn(|_| {
            steps.set(steps.get() + 1);
            Poll::Pending
        })));
        let renewed = Deadline::after(Duration::from_secs(3600));
        let slept = Deadline(renewed.0, SystemTime::UNIX_EPOCH);
        let claims = [(renewed, 1), (Deadline::after(Duration::ZERO), 1), (slept, 1), (renewed, 2)];
        for (deadline, expected) in claims {
            fence.set(Claim::Until(deadline));
            assert!(command.as_mut().now_or_never().is_none());
            assert_eq!(steps.get(), expected);
        }
        fence.set(Claim::Lost("it was taken"));
        assert!(command.now_or_never().unwrap().is_err());
        assert_eq!(steps.get(), 2);
    }
}
