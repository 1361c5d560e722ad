//! Runs short-lived programs such as kind, Helm, Docker and Maven.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use duct::{Expression, Handle};

use crate::files::blocking;
use crate::log_excerpt::telling_lines;

struct KillOnDrop(Arc<Handle>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
    }
}

/// Returns standard output. A failure names `label` and quotes the program's own explanation.
pub async fn run(label: &str, command: Expression) -> Result<String> {
    let command = command.stdin_null().stdout_capture().stderr_capture().unchecked();
    let handle = Arc::new(command.start().with_context(|| format!("cannot run `{label}`"))?);
    let _running = KillOnDrop(handle.clone());
    let output = blocking(move || Ok(handle.wait()?.clone())).await?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        let log = format!("{stdout}\n{}", String::from_utf8_lossy(&output.stderr));
        bail!("`{label}` failed ({}){}", output.status, telling_lines(&log));
    }
    Ok(stdout.trim_end().to_owned())
}
