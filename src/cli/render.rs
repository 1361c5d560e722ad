use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::converge;
use crate::error::Problem;
use crate::project::Project;
use crate::stack::model::TargetName;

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
        if self.dir.read_dir().is_ok_and(|mut entries| entries.next().is_some())
            && !self.dir.join("charts/service/Chart.yaml").exists()
        {
            bail!(Problem::input(format!("{} holds other files", self.dir.display())).hint("name an empty folder"));
        }
        let step = project.reporter.step("render");
        converge::intended(project, self.target)?.target.render(&std::path::absolute(&self.dir)?, &step).await?;
        step.done(&format!("wrote {}", self.dir.display()));
        project
            .reporter
            .note("Next, there: load images.txt, apply objects.yaml and secrets.yaml, and run `helmfile sync`");
        Ok(())
    }
}
