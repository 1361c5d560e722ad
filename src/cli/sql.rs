use std::io::IsTerminal;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::rows::{Format, Printer};
use crate::error::Problem;
use crate::instance::Instance;
use crate::project::Project;

/// Run one SQL statement in Trino
#[derive(clap::Args)]
#[command(after_help = "Example: lakehouse sql \"select * from raw.taxis_spark limit 10\"")]
pub struct Sql {
    /// The statement [default: read from standard input]
    #[arg(allow_hyphen_values = true)]
    query: Option<String>,
    /// Read the statement from a file
    #[arg(long, conflicts_with = "query")]
    file: Option<PathBuf>,
    #[arg(long, default_value = "table")]
    format: Format,
}

impl Sql {
    pub async fn run(self, project: &Project) -> Result<()> {
        let sql = self.statement().context(Problem::input("cannot read the statement"))?;
        let sql = sql.trim_start_matches('\u{feff}');
        if sql.trim_matches(|c: char| c.is_whitespace() || c == ';').is_empty() {
            bail!(
                Problem::input("there is no statement to run").hint("give one, as in: lakehouse sql \"show schemas\"")
            );
        }
        let trino = Instance::open(project)?.trino().await?;
        let mut printer = Printer::new(self.format);
        let change = trino.stream(sql, |columns, rows| printer.page(columns, rows).map(ControlFlow::Continue)).await?;
        printer.finish()?;
        change.inspect(|change| project.reporter.note(change));
        Ok(())
    }

    fn statement(&self) -> std::io::Result<String> {
        match (&self.query, &self.file) {
            (Some(query), _) => Ok(query.clone()),
            (None, Some(file)) => fs_err::read_to_string(file),
            (None, None) if std::io::stdin().is_terminal() => Ok(String::new()),
            (None, None) => std::io::read_to_string(std::io::stdin()),
        }
    }
}
