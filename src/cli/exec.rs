use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;

use anyhow::{Context, Result};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};

use super::Exited;
use crate::base::error::Problem;
use crate::base::http;
use crate::base::interrupt::Termination;
use crate::instance::Instance;
use crate::instance::environment;
use crate::state::Project;

/// Run a program with the variables of `env` set
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse exec -- aws s3 ls s3://lakehouse/")]
pub struct Exec {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Exec {
    pub async fn run(self, project: &Project) -> Result<()> {
        let instance = Instance::open(project)?;
        let mut command = tokio::process::Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(environment::variables(&instance).await?);
        for name in environment::CONFLICTING {
            command.env_remove(name);
        }
        let exempt = http::proxy_variable("NO_PROXY")
            .map_or("127.0.0.1".to_owned(), |hosts| if hosts == "*" { hosts } else { hosts + ",127.0.0.1" });
        command.env("NO_PROXY", &exempt).env("no_proxy", exempt);
        // The terminal sends Ctrl-C to the program too, which decides what it means.
        let _ignored = signal(SignalKind::interrupt())?;
        let mut termination = Termination::listen()?;
        let mut child =
            command.spawn().with_context(|| Problem::input(format!("cannot run {}", self.command[0].display())))?;
        let status = loop {
            tokio::select! {
                status = child.wait() => break status?,
                signal = termination.next() => child.id().into_iter().try_for_each(|pid| kill(Pid::from_raw(pid.cast_signed()), signal))?,
            }
        };
        match status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()) {
            0 => Ok(()),
            code => Err(Exited(code as u8).into()),
        }
    }
}
