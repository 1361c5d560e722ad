use anyhow::Result;
use indicatif::HumanBytes;

use crate::instance::Instance;
use crate::snapshot::{self, Summary};
use crate::state::Project;

/// Save and restore the catalog and the objects together
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse snapshot save before-backfill")]
pub struct Snapshot {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy every table and object to this machine, as they are at one moment
    #[command(after_help = "Example: lakehouse snapshot save before-backfill")]
    Save {
        /// Lower-case letters, digits, dots and dashes
        name: String,
    },
    /// Make the stack's data that of a snapshot, after saving what it has now
    #[command(after_help = "Example: lakehouse snapshot restore before-backfill")]
    Restore {
        /// It may have been saved on any target
        name: String,
    },
    /// Show the stack's snapshots
    #[command(after_help = "Example: lakehouse snapshot list --json")]
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a snapshot, and the contents that no other has
    #[command(after_help = "Example: lakehouse snapshot delete before-backfill --yes")]
    Delete {
        /// As `snapshot list` shows it
        name: String,
    },
}

impl Snapshot {
    pub async fn run(self, project: &Project) -> Result<()> {
        let open = || Instance::open(project).inspect(Instance::announce);
        match self.action {
            Action::Save { name } => {
                snapshot::save(&open()?, &name).await?;
                project.reporter.note(&format!("`lakehouse snapshot restore {name}` brings it back"));
            }
            Action::Restore { name } => snapshot::restore(&open()?, &name).await?,
            Action::List { json: true } => super::print_json(&snapshot::list(project)?)?,
            Action::List { json: false } => {
                let all = snapshot::list(project)?;
                if all.is_empty() {
                    project.reporter.note("There are no snapshots. `lakehouse snapshot save NAME` makes one");
                }
                let line = |Summary { name, saved, objects, bytes }: &Summary| {
                    format!("{name:34} {saved} {objects:>5} objects {:>10}\n", HumanBytes(*bytes).to_string())
                };
                super::print(all.iter().map(line).collect::<String>())?;
            }
            Action::Delete { name } => {
                snapshot::delete(project, &name).await?;
                project.reporter.step(format!("snapshot {name}")).done("deleted");
            }
        }
        Ok(())
    }
}
