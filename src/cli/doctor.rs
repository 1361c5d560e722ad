use anyhow::Result;

use super::Exited;
use crate::base::finding::{Finding, Level};
use crate::lifecycle::doctor;
use crate::stack::model::TargetName;
use crate::state::Project;
use crate::state::State;

/// Check that this machine can run the stack, and say how to fix what it cannot
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse doctor --target kind")]
pub struct Doctor {
    /// The target to check for [default: the one that `up` would use]
    #[arg(long)]
    target: Option<TargetName>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub async fn run(self, project: &Project) -> Result<()> {
        let findings =
            doctor::examine(project, State::choose_target(project.own_state()?.as_ref(), &project.stack, self.target))
                .await?;
        let printed = if self.json {
            super::print_json(&findings)
        } else {
            super::print(findings.iter().map(lines).collect::<String>())
        };
        if findings.iter().any(|finding| finding.level == Level::Fault) {
            return Err(Exited(1).into());
        }
        project.reporter.note("Nothing stands in the way. Next: lakehouse up");
        printed
    }
}

fn lines(Finding { subject, level, detail, fix }: &Finding) -> String {
    let level = match level {
        Level::Fine => "ok",
        Level::Warning => "warning",
        Level::Fault => "FAULT",
    };
    format!("{level:7} {subject:8} {detail}\n")
        + &fix.as_ref().map(|fix| format!("{:16} fix: {fix}\n", "")).unwrap_or_default()
}
