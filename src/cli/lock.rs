use anyhow::Result;

use crate::packages::{Platform, host_platform};
use crate::state::Project;

/// Solve every package list afresh and rewrite lakehouse.lock
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse lock --platform osx-arm64 --platform linux-aarch64")]
pub struct Lock {
    /// Also lock for this conda platform, beside this machine's and those already locked
    #[arg(long = "platform", value_name = "PLATFORM")]
    platforms: Vec<Platform>,
}

impl Lock {
    pub async fn run(mut self, project: &Project) -> Result<()> {
        self.platforms.push(host_platform()?);
        let step = project.reporter.step("lock");

        let path = project.packages.refresh_lock(&project.stack, &self.platforms, &step).await?;
        step.done(&format!("wrote {}", path.display()));
        project.reporter.note("Next: commit it. `lakehouse plan` shows what it changes");
        Ok(())
    }
}
