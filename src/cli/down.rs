use anyhow::{Result, bail};

use crate::base::error::Problem;
use crate::instance::Instance;
use crate::lifecycle::down;
use crate::lifecycle::inventory::{self, Activity};
use crate::state::Project;

/// Stop and remove everything that runs, keeping the data
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse down --purge --yes")]
#[group(skip)]
pub struct Down {
    /// Also delete the tables, objects, credentials and the stack's own images, on every target
    #[arg(long)]
    purge: bool,
}

impl Down {
    pub async fn run(self, project: &Project) -> Result<()> {
        let existed = if self.purge { down::purge(project).await? } else { down::down(project).await? };
        name_other_stacks(project, existed).await?;
        project.reporter.note(match (existed, self.purge) {
            (false, _) => "The stack has not been started, so there is nothing to remove",
            (true, false) => "The stack is down. Its data is kept for the next `lakehouse up`",
            (true, true) => "The stack and its data are deleted",
        });
        Ok(())
    }
}

/// Fails if the stack that was named does not exist and another runs, since that is the one that was meant.
pub async fn name_other_stacks(project: &Project, exists: bool) -> Result<()> {
    project.note_other_stacks()?;
    for other in project.other_stacks()?.iter().filter(|_| !exists) {
        let other_project = inventory::open(other, &project.folders, &project.reporter)?;
        if inventory::activity(&Instance::as_it_was(&other_project)?).await == Activity::Running {
            let problem = format!("stack `{}` has not been started, and `{other}` is running", project.stack.name);
            bail!(Problem::failure(problem).hint(format!("run the command again with LAKEHOUSE_NAME={other}")));
        }
    }
    Ok(())
}
