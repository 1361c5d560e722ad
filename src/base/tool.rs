//! Runs short-lived programs such as kind, Helm, Docker and Maven.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, bail};
use duct::{Expression, Handle};

use crate::base::files::blocking;
use crate::base::log_excerpt::error_excerpt;

/// Leads the process group of every tool, and kills it when our end of its input closes. So no Helm or kind
/// outlives even a SIGKILL of ours, to work against the next command.
static REAPER: LazyLock<std::io::Result<Child>> = LazyLock::new(|| {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", "read -r _; kill -s KILL 0"]).process_group(0).current_dir("/");
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
});

struct KillOnDrop(Arc<Handle>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
    }
}

/// Returns standard output. A failure names `label` and quotes the program's own explanation.
pub async fn run(label: &str, command: Expression) -> Result<String> {
    let group = REAPER.as_ref().context("cannot run /bin/sh")?.id().cast_signed();
    let command = command.before_spawn(move |command| {
        command.process_group(group);
        Ok(())
    });
    let command = command.stdin_null().stdout_capture().stderr_capture().unchecked();
    let handle = Arc::new(command.start().with_context(|| format!("cannot run `{label}`"))?);
    let _running = KillOnDrop(handle.clone());
    let output = blocking(move || Ok(handle.wait()?.clone())).await?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        let log = format!("{stdout}\n{}", String::from_utf8_lossy(&output.stderr));
        bail!("`{label}` failed ({}){}", output.status, error_excerpt(&log));
    }
    Ok(stdout.trim_end().to_owned())
}
