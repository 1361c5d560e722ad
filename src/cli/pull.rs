use anyhow::Result;

use crate::lifecycle::pull;
use crate::stack::model::TargetName;
use crate::state::Project;

/// Download all that `up` and `run` need, so that they work offline
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse pull --target local")]
pub struct Pull {
    /// The target to download for [default: the one that `up` would use]
    #[arg(long)]
    target: Option<TargetName>,
    /// Print each component's folder or image, and the folder of kind and Helm, as JSON
    #[arg(long)]
    json: bool,
}

impl Pull {
    pub async fn run(self, project: &Project) -> Result<()> {
        let locations = pull::run(project, self.target).await?;
        if self.json {
            return super::print_json(&locations);
        }
        project.reporter.note("Everything is downloaded. Next: lakehouse up");
        Ok(())
    }
}
