//! Ends `up` with real work through Trino, so that the user's first query cannot be too early.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::select_all;
use tokio::time::{Instant, sleep, timeout};

use super::service;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::clients::sql::{QueryError, Refusal, Rows, SqlClient, identifier};
use crate::instance::Instance;
use crate::stack::catalog::TRINO;
use crate::state::Project;

const LIMIT: Duration = Duration::from_secs(300);

const GLANCE_LIMIT: Duration = Duration::from_secs(3);
/// Trino may hold a connection to a metastore that has just been replaced, or the metastore one to Postgres.
const ATTEMPTS: u32 = 3;

const ROUND_TRIP: [&str; 4] = [
    "CREATE SCHEMA IF NOT EXISTS lakehouse.lakehouse_up_probe",
    "CREATE OR REPLACE TABLE lakehouse.lakehouse_up_probe.probe AS SELECT 1 AS one",
    "SELECT one FROM lakehouse.lakehouse_up_probe.probe",
    "DROP SCHEMA IF EXISTS lakehouse.lakehouse_up_probe CASCADE",
];
const PROBE_SCHEMA: &str = "lakehouse_up_probe";

fn marker(project: &Project) -> PathBuf {
    project.state_folder().join("converged")
}

/// Whether an `up` has finished, and lakehouse has started or stopped no service since.
pub fn is_converged(project: &Project) -> bool {
    marker(project).exists()
}

pub fn remember(project: &Project) -> Result<()> {
    Ok(fs_err::write(marker(project), "")?)
}

pub fn forget(project: &Project) -> Result<()> {
    Ok(files::if_present(fs_err::remove_file(marker(project))).map(drop)?)
}

/// Whether Trino, if there is one, has finished starting. Kubernetes may have restarted it unasked.
pub async fn glance(instance: &Instance<'_>) -> bool {
    let ask = async { instance.sql().await?.has_started().await };
    !instance.project.stack.has(TRINO) || matches!(timeout(GLANCE_LIMIT, ask).await, Ok(Ok(true)))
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

pub async fn run(instance: &Instance<'_>, step: &Step) -> Result<()> {
    let is_proven = is_converged(instance.project);
    if !is_proven {
        step.doing("reading a table through Trino");
    }
    let (component, settings) = instance.project.stack.require(TRINO)?;
    let client = SqlClient::new(&instance.connect(component, "http").await?);
    let queries = async {
        wait_for_start(&client).await?;
        wait_for_workers(&client, settings.workers).await?;
        let schemas = run_when_started(&client, "SHOW SCHEMAS FROM lakehouse").await?;
        if !is_proven && !read_any_table(&client, &schemas).await {
            for statement in ROUND_TRIP {
                run_when_started(&client, statement).await?;
            }
        }
        anyhow::Ok(())
    };
    // Trino loads its catalogs after it starts to listen, and exits if one is wrong.
    let failures = instance.project.stack.services().map(|component| Box::pin(service::failure(instance, component)));
    tokio::select! {
        result = queries => result.map_err(explain)?,
        (error, ..) = select_all(failures) => return Err(error),
    }
    step.done("answered");
    Ok(())
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    let problem = match error.downcast_ref().is_some_and(Refusal::is_final) {
        true => Problem::failure("Trino asks for a login, and lakehouse has none to give")
            .hint("take the authentication settings out of `components.client.config`"),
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
