use anyhow::Result;

use crate::converge;
use crate::project::Project;
use crate::stack::model::TargetName;

/// Start the stack, changing only what differs from the stack file
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse up --target local")]
pub struct Up {
    /// Where to run it; remembered until given again, or until `cluster.target` is edited
    #[arg(long)]
    target: Option<TargetName>,
    /// Take over the stack of this name from the folder where the project used to be
    #[arg(long)]
    adopt: bool,
}

impl Up {
    pub async fn run(self, project: &Project) -> Result<()> {
        converge::up(project, self.target, self.adopt).await?;
        let next = if project.stack.seeds.is_empty() { "" } else { ", and `lakehouse seed` loads its data" };
        project.reporter.note(&format!("The stack is up. `lakehouse status` shows its addresses{next}"));
        Ok(())
    }
}
