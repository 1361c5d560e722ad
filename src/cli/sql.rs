use std::io::IsTerminal;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use rustyline::error::ReadlineError;
use tokio::signal::unix::{SignalKind, signal};

use super::rows::{Printer, RowFormat};
use crate::base::error::{Interrupted, Problem};
use crate::clients::sql::script::{Statement, statements};
use crate::clients::sql::{Location, QueryError, SqlClient, Update};
use crate::instance::Instance;
use crate::instance::watchdog;
use crate::stack::Capability;
use crate::state::Project;

/// Run SQL in Trino: the statements given, or else at a prompt
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  lakehouse sql \"select * from raw.taxis_spark limit 10\"\n  lakehouse sql --file report.sql --format csv > report.csv"
)]
pub struct Sql {
    /// One or more statements [default: standard input, or a prompt]
    #[arg(allow_hyphen_values = true)]
    query: Option<String>,
    /// Read the statements from a file
    #[arg(long, conflicts_with = "query")]
    file: Option<PathBuf>,
    /// How to print rows
    #[arg(long, default_value = "table")]
    format: RowFormat,
}

impl Sql {
    pub fn is_prompt(&self) -> bool {
        self.query.is_none() && self.file.is_none() && std::io::stdin().is_terminal()
    }

    pub async fn run(self, project: &Project) -> Result<()> {
        if self.is_prompt() {
            let instance = Instance::open(project)?;
            return self.prompt(&instance, &instance.sql().await?).await;
        }
        let script = match (&self.query, &self.file) {
            (Some(query), _) => Ok(query.clone()),
            (None, Some(file)) => fs_err::read_to_string(file),
            (None, None) => std::io::read_to_string(std::io::stdin()),
        };
        let script = script.context(Problem::input("cannot read the statements"))?;
        let script = script.trim_start_matches('\u{feff}');
        if statements(script).is_empty() {
            bail!(
                Problem::input("there is no statement to run").hint("give one, as in: lakehouse sql \"show schemas\"")
            );
        }
        let instance = Instance::open(project)?;
        self.execute(&instance, &instance.sql().await?, script, async || std::future::pending().await).await
    }

    /// Stops at the first that fails.
    async fn execute(
        &self,
        instance: &Instance<'_>,
        client: &SqlClient,
        script: &str,
        mut stop: impl AsyncFnMut(),
    ) -> Result<()> {
        let project = instance.project;
        let all = statements(script);
        for (number, statement) in (1..).zip(&all) {
            let mut printer = Printer::new(self.format);
            let rows = client
                .stream(statement.text, stop(), |columns, rows| printer.page(columns, rows).map(ControlFlow::Continue));
            let result = watchdog::watch(instance, Capability::Sql, rows).await;
            client.cancel_abandoned().await;
            let result =
                result.and_then(|update| {
                    let Some(Update { kind, rows }) = update else { return printer.finish() };
                    project.reporter.note(&rows.map_or(kind.clone(), |rows| {
                        format!("{kind}: {rows} {}", if rows == 1 { "row" } else { "rows" })
                    }));
                    Ok(())
                });
            match result {
                Err(error) if error.is::<super::OutputClosed>() && number < all.len() => {
                    bail!(
                        "standard output was closed, so the last {} of the statements did not run",
                        all.len() - number
                    )
                }
                result => result.map_err(|error| self.locate(error, script, statement, all.len() > 1))?,
            }
        }
        Ok(())
    }

    /// Trino counts lines within the statement, and users within their text.
    fn locate(
        &self,
        error: anyhow::Error,
        script: &str,
        statement: &Statement,
        is_among_others: bool,
    ) -> anyhow::Error {
        // A dead service is the cause, wherever the statement stands.
        let refusal = error.downcast_ref::<QueryError>().filter(|_| !error.is::<Problem>());
        let Some(refusal) = refusal.filter(|refusal| refusal.error_location.is_some() || is_among_others) else {
            return error;
        };
        let Location { line_number, column_number } =
            refusal.error_location.unwrap_or(Location { line_number: 1, column_number: 1 });
        let before = &script[..statement.offset];
        let line = before.matches('\n').count() + line_number;
        let column = column_number
            + if line_number == 1 { before.rsplit('\n').next().unwrap_or_default().chars().count() } else { 0 };
        let place = self.file.as_ref().map_or("line ".to_owned(), |file| format!("{}:", file.display()));
        let message = refusal.to_string();
        let message = message.strip_prefix(&format!("line {line_number}:{column_number}: ")).unwrap_or(&message);
        let skipped = column.saturating_sub(60);
        let shown: String = script
            .lines()
            .nth(line - 1)
            .unwrap_or_default()
            .replace('\t', " ")
            .chars()
            .skip(skipped)
            .take(76)
            .collect();
        anyhow!("{place}{line}:{column}: {message}\n  {shown}\n  {:>width$}", "^", width = column - skipped)
    }

    async fn prompt(&self, instance: &Instance<'_>, client: &SqlClient) -> Result<()> {
        let project = instance.project;
        let mut editor = rustyline::DefaultEditor::new()?;
        let history = project.state_folder().join("sql-history");
        // The prompt works without one.
        let _ = editor.load_history(&history);
        project.reporter.note("End each statement with a semicolon. Ctrl-C cancels one, and Ctrl-D leaves");
        let mut text = String::new();
        loop {
            let place = client.place();
            let prompt = if text.is_empty() { format!("{place}> ") } else { format!("{:>1$}> ", "-", place.len()) };
            match tokio::task::block_in_place(|| editor.readline(&prompt)) {
                Ok(line) if text.is_empty() && ["exit", "quit", "\\q"].contains(&line.trim().trim_end_matches(';')) => {
                    return Ok(());
                }
                Ok(line) => text.extend([&line, "\n"]),
                Err(ReadlineError::Interrupted) => text.clear(),
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
            if statements(&text).last().is_some_and(|statement| !statement.is_terminated) {
                continue;
            }
            let script = std::mem::take(&mut text);
            editor.add_history_entry(script.trim())?;
            let _ = editor.append_history(&history);
            let mut interrupt = signal(SignalKind::interrupt())?;
            match self.execute(instance, client, &script, async || interrupt.recv().await.unwrap_or_default()).await {
                Err(error) if error.is::<Interrupted>() => project.reporter.note("Cancelled"),
                Err(error) => project.reporter.note(&super::explain(&error)),
                Ok(()) => {}
            }
        }
    }
}
