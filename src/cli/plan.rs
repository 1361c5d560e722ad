use anyhow::Result;
use serde_json::json;

use super::Exited;
use crate::lifecycle::preview;
use crate::plan::{Action, Change};

use crate::stack::model::TargetName;
use crate::state::Project;

const HAS_CHANGES: u8 = 3;

/// Show what `up` would change, without changing it
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse plan --check")]
pub struct Plan {
    /// The target to plan for [default: the one that `up` would use]
    #[arg(long)]
    target: Option<TargetName>,
    /// Exit with status 3 if there is anything to change
    #[arg(long)]
    check: bool,
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
}

impl Plan {
    pub async fn run(self, project: &Project) -> Result<()> {
        let (target, plan) = preview::plan(project, self.target).await?;
        let (stale, changes): (Vec<_>, Vec<_>) = plan.changes().partition(|change| change.action == Action::Stale);
        let stale = Vec::from_iter(stale.iter().map(|seed| (&seed.name, seed.reasons.join("; "))));
        let needed = changes.iter().filter(|change| change.is_needed()).count();
        let printed = if self.json {
            let stale: Vec<_> = stale.iter().map(|(name, reason)| json!({ "name": name, "reason": reason })).collect();
            super::print_json(
                &json!({ "stack": project.stack.name, "target": target, "changes": changes, "stale_seeds": stale }),
            )
        } else {
            let seeds =
                stale.iter().map(|(name, reason)| format!("{:9} {:24} {reason}\n", "stale", format!("seed {name}")));
            super::print(
                format!("Stack {} on {}\n", project.stack.name, target)
                    + &changes.into_iter().map(lines).chain(seeds).collect::<String>(),
            )
        };
        project.reporter.note(&match (needed, stale.is_empty()) {
            (0, true) => "Nothing to change".to_owned(),
            (0, false) => "Nothing to change. `lakehouse seed` loads what is stale".to_owned(),
            _ => format!("{needed} to change. Next: lakehouse up"),
        });
        if self.check && needed > 0 { Err(Exited(HAS_CHANGES).into()) } else { printed }
    }
}

fn lines(change: &Change) -> String {
    let summary = format!("{:9} {:24} {}", change.action.to_string(), change.name, change.reasons.join("; "));
    change.diff.iter().fold(summary.trim_end().to_owned() + "\n", |text, line| text + "    " + line + "\n")
}
