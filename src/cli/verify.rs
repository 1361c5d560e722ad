use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::base::error::{Problem, suggest};
use crate::check::Verdict;
use crate::graph::{Mode, Walk, shape};
use crate::instance::Instance;
use crate::instance::watchdog;
use crate::stack::Capability;
use crate::stack::model::Check;
use crate::state::Project;

/// Run the stack file's checks through Trino
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse verify --junit checks.xml")]
pub struct Verify {
    /// The checks to run [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Also write the verdicts to a JUnit XML file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub async fn run(self, project: &Project) -> Result<()> {
        let checks = &project.stack.checks;
        if let Some(unknown) = self.names.iter().find(|name| !checks.contains_key(*name)) {
            bail!(Problem::input(format!("no check `{unknown}`; {}", suggest(unknown, checks.keys()))));
        }
        // An earlier run's report must not outlive a failure to run at all.
        self.junit.iter().filter(|path| path.is_file()).try_for_each(fs_err::remove_file)?;
        let instance = Instance::open(project)?;
        let verdicts = run_chosen(&instance, |name, _| self.names.is_empty() || self.names.contains(name)).await?;
        if let Some(path) = &self.junit {
            fs_err::write(path, junit(&project.stack.name, &verdicts)?)?;
        }
        if verdicts.is_empty() {
            project.reporter.note("The stack file has no checks; add some under `checks:`");
        }
        let printed = if self.json {
            super::print_json(&verdicts)
        } else {
            super::print(verdicts.iter().map(line).collect::<String>())
        };
        // A closed pipe must not turn a failed check into a success.
        require_all_passed(&instance, &verdicts).await.and(printed)?;
        if !verdicts.is_empty() {
            project.reporter.note("Next: `lakehouse snapshot save NAME` keeps this state");
        }
        Ok(())
    }
}

/// Runs the checks that `is_chosen` picks by name and check, and returns their verdicts by name.
pub async fn run_chosen(instance: &Instance<'_>, is_chosen: impl Fn(&String, &Check) -> bool) -> Result<Vec<Verdict>> {
    let chosen = instance.project.stack.checks.iter().filter(|(name, check)| is_chosen(name, check));
    let walk = Walk::new(instance, Mode::Converge);
    watchdog::watch(instance, Capability::Sql, walk.apply(shape::checks(chosen.map(|(name, _)| name)))).await?;
    let mut verdicts = walk.verdicts.take();
    verdicts.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(verdicts)
}

fn junit(stack: &str, verdicts: &[Verdict]) -> Result<String> {
    let mut report = Report::new("lakehouse");
    let mut suite = TestSuite::new(stack);
    for verdict in verdicts {
        let mut status = if verdict.passed {
            TestCaseStatus::success()
        } else {
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        };
        status.set_message(verdict.detail.lines().next().unwrap_or_default()).set_description(&verdict.detail);
        let mut case = TestCase::new(&verdict.name, status);
        case.set_classname(stack).set_time(Duration::from_secs_f64(verdict.seconds));
        suite.add_test_case(case);
    }
    Ok(report.add_test_suite(suite).to_string()?)
}

fn line(verdict: &Verdict) -> String {
    match verdict.passed {
        true => format!("passed  {}: {}\n", verdict.name, verdict.detail),
        false => format!("FAILED  {}\n", verdict.name),
    }
}

pub async fn require_all_passed(instance: &Instance<'_>, verdicts: &[Verdict]) -> Result<()> {
    let failed = verdicts.iter().filter(|verdict| !verdict.passed);
    let causes: Vec<_> = failed.map(|verdict| format!("check {} failed: {}", verdict.name, verdict.detail)).collect();
    if !causes.is_empty() {
        bail!(watchdog::explain(instance, Capability::Sql, anyhow!("{}", causes.join("\n"))).await);
    }
    Ok(())
}
