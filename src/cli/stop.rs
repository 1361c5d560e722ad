use anyhow::Result;

use crate::lifecycle::down;
use crate::state::Project;

/// Free the stack's CPU and memory, keeping its cluster for a quick `up`
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse stop")]
pub struct Stop {}

impl Stop {
    pub async fn run(self, project: &Project) -> Result<()> {
        let exists = down::stop(project).await?;
        super::down::name_other_stacks(project, exists).await?;
        project.reporter.note(match exists {
            true => "The stack is stopped. `lakehouse up` resumes it",
            false => "The stack has not been started, so there is nothing to stop",
        });
        Ok(())
    }
}
