use anyhow::Result;

use crate::graph::{self, Node, Timing};
use crate::lifecycle::up;

use crate::stack::model::TargetName;
use crate::state::Project;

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
    /// Print how long each step took, and which of them decided the total
    #[arg(long)]
    timings: bool,
}

impl Up {
    pub async fn run(self, project: &Project) -> Result<()> {
        let (_, timings) = up::run(project, self.target, self.adopt).await?;
        if self.timings {
            super::print(table(&timings))?;
        }
        let next = if project.stack.seeds.is_empty() { "" } else { ", and `lakehouse seed` loads its data" };
        project.reporter.note(&format!("The stack is up. `lakehouse status` shows its addresses{next}"));
        Ok(())
    }
}

fn table(timings: &[Timing<Node>]) -> String {
    if timings.is_empty() {
        return "No step had anything to do\n".to_owned();
    }
    let critical: Vec<_> = graph::critical_path(timings).map(|timing| timing.node).collect();
    let mut sorted: Vec<_> = timings.iter().collect();
    sorted.sort_by_key(|timing| timing.began);
    let rows = sorted.into_iter().map(|Timing { node, began, ended, .. }| {
        let mark = if critical.contains(node) { '*' } else { ' ' };
        format!("{mark} {node:24} {:6.1} s {:6.1} s\n", began.as_secs_f64(), (*ended - *began).as_secs_f64())
    });
    format!("  {:24} {:>8} {:>8}\n{}* is on the critical path\n", "step", "began", "took", rows.collect::<String>())
}
