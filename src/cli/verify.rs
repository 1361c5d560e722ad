use anyhow::{Result, bail};

use crate::instance::Instance;
use crate::project::Project;
use crate::verify::{self, Verdict};

/// Run the stack file's checks through Trino
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse verify --json")]
pub struct Verify {
    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub async fn run(self, project: &Project) -> Result<()> {
        let verdicts = verify::run(&Instance::open(project)?, None).await?;
        if verdicts.is_empty() {
            project.reporter.note("The stack file has no checks");
        }
        let printed = if self.json {
            super::print_json(&verdicts)
        } else {
            super::print(verdicts.iter().map(line).collect::<String>())
        };
        // A closed pipe must not turn a failed check into a success.
        require_all_passed(&verdicts).and(printed)
    }
}

fn line(verdict: &Verdict) -> String {
    match verdict.passed {
        true => format!("passed  {}: {}\n", verdict.name, verdict.detail),
        false => format!("FAILED  {}\n", verdict.name),
    }
}

pub fn require_all_passed(verdicts: &[Verdict]) -> Result<()> {
    let failed = verdicts.iter().filter(|verdict| !verdict.passed);
    let causes: Vec<_> = failed.map(|verdict| format!("check {} failed: {}", verdict.name, verdict.detail)).collect();
    if !causes.is_empty() {
        bail!("{}", causes.join("\n"));
    }
    Ok(())
}
