use anyhow::Result;

use crate::converge;
use crate::project::Project;

/// Stop and remove everything that runs, keeping the data
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse down --purge --yes")]
pub struct Down {
    /// Also delete the tables, objects and credentials, on every target
    #[arg(long)]
    purge: bool,
}

impl Down {
    pub async fn run(self, project: &Project) -> Result<()> {
        let existed = if self.purge { converge::purge(project).await? } else { converge::down(project).await? };
        project.reporter.note(match (existed, self.purge) {
            (false, _) => "The stack has not been started, so there is nothing to remove",
            (true, false) => "The stack is down. Its data is kept for the next `lakehouse up`",
            (true, true) => "The stack and its data are deleted",
        });
        Ok(())
    }
}
