use std::path::PathBuf;

use anyhow::Result;

use crate::lifecycle::preview;
use crate::stack::model::TargetName;
use crate::state::Project;

/// Write the kind config, charts and values that run the stack with plain Helm
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse render out")]
pub struct Render {
    /// An empty folder, or one that was rendered to before
    dir: PathBuf,
    /// The target to render for [default: the one that `up` would use]
    #[arg(long)]
    target: Option<TargetName>,
}

impl Render {
    pub async fn run(self, project: &Project) -> Result<()> {
        let step = project.reporter.step("render");

        let commands = preview::render(project, self.target, &std::path::absolute(&self.dir)?, &step).await?;
        step.done(&format!("wrote {}", self.dir.display()));
        project.reporter.note(&format!("Next, there:\n  {}", commands.join("\n  ")));
        Ok(())
    }
}
