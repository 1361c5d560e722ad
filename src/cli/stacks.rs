use anyhow::Result;
use indicatif::HumanBytes;

use super::down::Down;
use crate::base::events::Reporter;
use crate::lifecycle::inventory::{self, Entry};
use crate::lifecycle::prune::{self, Pruned};
use crate::state::Folders;

/// List all your stacks, take one down, or free what none of them uses
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse stacks --json")]
pub struct Stacks {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the stacks, or what was pruned, as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Take a stack down from any folder, even if its own is gone
    #[command(after_help = "Example: lakehouse stacks down old-project --purge")]
    Down {
        /// As `lakehouse stacks` shows it
        name: String,
        #[command(flatten)]
        down: Down,
    },
    /// Delete the runtimes, downloads and images that no stack uses. Never any data
    #[command(after_help = "Example: lakehouse stacks prune")]
    Prune,
}

impl Stacks {
    pub async fn run(self, reporter: &Reporter) -> Result<()> {
        let folders = Folders::from_environment()?;
        match self.action {
            Some(Action::Down { name, down }) => down.run(&inventory::open(&name, &folders, reporter)?).await,
            Some(Action::Prune) => {
                let pruned @ Pruned { folders, bytes, images } = &prune::run(&folders, reporter).await?;
                reporter.step("cache").done(&format!("folders removed: {} ({})", folders.len(), HumanBytes(*bytes)));
                reporter.step("images").done(&format!("removed: {}", images.len()));
                if self.json { super::print_json(pruned) } else { Ok(()) }
            }
            None => {
                let all = inventory::list(&folders, reporter).await?;
                if self.json {
                    return super::print_json(&all);
                }
                if all.is_empty() {
                    reporter.note("You have no stacks. `lakehouse up` starts one");
                }
                super::print(lines(&all))
            }
        }
    }
}

fn lines(all: &[Entry]) -> String {
    let width = all.iter().map(|entry| entry.name.len()).max().unwrap_or_default();
    let line = |entry: &Entry| {
        let [target, state, size] =
            [entry.target.to_string(), entry.state.to_string(), HumanBytes(entry.bytes).to_string()];
        let absence = if entry.folder_exists { "" } else { " (gone)" };
        format!("{:width$}  {target:8}  {state:11}  {size:>10}  {}{absence}\n", entry.name, entry.folder.display())
    };
    all.iter().map(line).collect()
}
