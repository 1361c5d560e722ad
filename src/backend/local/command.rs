//! The surroundings in which a service or a job starts.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use tokio::process::Command;

use crate::stack::model::Properties;
use crate::stack::service::SecretEnv;
use crate::state::Credentials;

/// Inherits nothing but PATH, so that the user's own cloud keys and Java options never reach it.
pub fn new(argv: &[String], runtime: &Path, scratch: &Path) -> Result<Command> {
    let inherited = std::env::var_os("PATH").unwrap_or_else(|| OsString::from("/usr/bin:/bin"));
    let path = std::env::join_paths([runtime.join("bin")].into_iter().chain(std::env::split_paths(&inherited)))?;
    let (program, arguments) = argv.split_first().context("the command is empty")?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(scratch).env_clear();
    command.env("PATH", path).env("HOME", scratch).env("TMPDIR", scratch).env("LANG", "C.UTF-8");
    Ok(command)
}

pub fn set_variables(
    command: &mut Command,
    plain: &Properties,
    secret: &SecretEnv,
    credentials: &Credentials,
) -> Result<()> {
    command.envs(plain);
    for (variable, key) in secret {
        command.env(variable, credentials.get(key)?);
    }
    Ok(())
}
