use std::path::Path;

use anyhow::Result;

use super::rows::{Printer, RowFormat};
use super::{Options, init, run, seed};
use crate::application::file::JobFile;
use crate::application::submission::Overrides;
use crate::job;
use crate::job::Following;
use crate::lifecycle::up;
use crate::packages::LockMode;
use crate::snapshot;
use crate::stack::model::TargetName;
use crate::stack::{Capability, Stack};

const FOLDER: &str = "lakehouse-demo";
const QUERY: &str = "SELECT * FROM lakehouse.raw.taxis_spark LIMIT 5";
/// As many as fit in 80 characters.
const COLUMNS_SHOWN: usize = 4;

/// Start a stack, load sample taxi trips, run the Spark job and query its table
///
/// Outside a project, first writes one to lakehouse-demo/.
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse demo --target local")]
pub struct Demo {
    /// Where to run the stack
    #[arg(long)]
    target: Option<TargetName>,
}

impl Demo {
    pub async fn run(self, options: &Options) -> Result<()> {
        let found = options.find_stack_file()?;
        let own_file = Path::new(FOLDER).join(crate::base::embedded::STACK_FILE);
        if found.is_none() && !own_file.exists() {
            init::write_project(Path::new(FOLDER), &options.reporter())?;
        }
        let project = options.open(found.as_ref().unwrap_or(&own_file), Stack::load, LockMode::Extend)?;
        let file = JobFile::load(&project.stack.root().join("jobs/main_iceberg.yaml"))?;

        let (instance, _) = up::run(&project, self.target, false).await?;
        let lock = snapshot::lock_stack(&instance).await?;
        seed::load(&instance, &[], true, &lock).await?;
        let jobs = job::prepare(&instance, &file, &Overrides::default()).await?;
        drop(lock);
        for job in jobs {
            job::run(&instance, &job, Following::default(), snapshot::lock_stack(&instance).await?).await?;
            run::run_checks(&instance, job.name()).await?;
        }

        let mut result = instance.sql().await?.first_rows(QUERY, usize::MAX).await?;
        result.columns.truncate(COLUMNS_SHOWN);
        result.rows.iter_mut().for_each(|row| row.truncate(COLUMNS_SHOWN));
        let place = if found.is_none() { format!(" in {FOLDER}/") } else { String::new() };
        project.reporter.note(&format!("The stack stays up{place}. Next: lakehouse sql, or lakehouse down"));
        project.reporter.note(&format!("From {}:", project.stack.require(Capability::Sql)?.title));
        let mut printer = Printer::new(RowFormat::Table);
        printer.page(&result.columns, result.rows)?;
        printer.finish()
    }
}
