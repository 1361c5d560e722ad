//! Finds out whether Trino has started, and whether it reaches the metastore and S3.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::{Instant, sleep, timeout};

use super::{QueryError, Refusal, Rows, SqlClient, identifier};
use crate::base::error::Problem;

const LIMIT: Duration = Duration::from_secs(300);
/// Trino may hold a connection to a metastore that has just been replaced, or the metastore one to Postgres.
const ATTEMPTS: u32 = 3;

const ROUND_TRIP: [&str; 4] = [
    "CREATE SCHEMA IF NOT EXISTS lakehouse.lakehouse_up_probe",
    "CREATE OR REPLACE TABLE lakehouse.lakehouse_up_probe.probe AS SELECT 1 AS one",
    "SELECT one FROM lakehouse.lakehouse_up_probe.probe",
    "DROP SCHEMA IF EXISTS lakehouse.lakehouse_up_probe CASCADE",
];
const PROBE_SCHEMA: &str = "lakehouse_up_probe";

/// Waits until it takes queries. With `read_a_table`, it must also read one of the stack's tables, or else a new one.
pub async fn wait(client: &SqlClient, workers: u32, read_a_table: bool) -> Result<()> {
    let queries = async {
        wait_for_start(client).await?;
        wait_for_workers(client, workers).await?;
        let schemas = run_when_started(client, "SHOW SCHEMAS FROM lakehouse").await?;
        if read_a_table && !read_any_table(client, &schemas).await {
            for statement in ROUND_TRIP {
                run_when_started(client, statement).await?;
            }
        }
        Ok(())
    };
    queries.await.map_err(explain)
}

/// Shows that Trino reaches the metastore and S3, and is quicker than making a table.
async fn read_any_table(client: &SqlClient, schemas: &Rows) -> bool {
    let names = schemas.rows.iter().filter_map(|row| row[0].text());
    // An interrupted round trip is finished by another.
    if names.clone().any(|name| name == PROBE_SCHEMA) {
        return false;
    }
    for schema in names.filter(|name| !["default", "information_schema", "system"].contains(&&**name)).take(3) {
        let schema = format!("lakehouse.{}", identifier(&schema));
        let tables = client.first_rows(&format!("SHOW TABLES FROM {schema}"), usize::MAX).await.unwrap_or_default();
        if let Some(table) = tables.rows.first().and_then(|row| row[0].text()) {
            // A view, which may need no S3, has no such column.
            let read = format!(r#"SELECT "$path" FROM {schema}.{} LIMIT 1"#, identifier(&table));
            return client.first_rows(&read, usize::MAX).await.is_ok();
        }
    }
    false
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    let problem = match error.downcast_ref().is_some_and(Refusal::is_final) {
        true => Problem::failure("Trino asks for a login, and lakehouse has none to give")
            .hint("take the authentication settings out of `components.trino.config`"),
        false => Problem::failure("Trino cannot use the metastore and S3")
            .hint("see `lakehouse logs trino` and `lakehouse logs hive-metastore`"),
    };
    error.context(problem)
}

/// A query would tell as well, but each that is refused slows the start and fills the log.
async fn wait_for_start(client: &SqlClient) -> Result<()> {
    let poll = async {
        while !client.has_started().await.unwrap_or(false) {
            sleep(Duration::from_millis(100)).await;
        }
    };
    timeout(LIMIT, poll).await.context("Trino has not finished starting")
}

async fn wait_for_workers(client: &SqlClient, workers: u32) -> Result<()> {
    let deadline = Instant::now() + LIMIT;
    let joined = "SELECT 1 FROM system.runtime.nodes WHERE state = 'active' AND NOT coordinator";
    while workers > 0 && run_when_started(client, joined).await?.rows.len() < workers as usize {
        ensure!(Instant::now() < deadline, "not all of Trino's {workers} workers joined it");
        sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

async fn run_when_started(client: &SqlClient, statement: &str) -> Result<Rows> {
    let deadline = Instant::now() + LIMIT;
    let mut failures = 0;
    loop {
        let error = match client.first_rows(statement, usize::MAX).await {
            Ok(rows) => return Ok(rows),
            Err(error) => error,
        };
        if error.downcast_ref().is_some_and(Refusal::is_final) {
            return Err(error);
        }
        // No answer at all means that Trino is not up yet, or has died, which the caller will see.
        failures += u32::from(!error.downcast_ref().is_none_or(QueryError::is_too_early));
        if failures == ATTEMPTS || Instant::now() > deadline {
            return Err(error);
        }
        sleep(Duration::from_millis(200)).await;
    }
}
