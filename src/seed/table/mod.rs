//! Makes an Iceberg table of a seed. Its files are staged in S3, and Trino replaces the table in one commit.

mod csv;
mod json;
mod present;
mod stage;
mod survey;
mod values;

use anyhow::{Context, Result, bail};

use self::present::present;
use self::stage::{Column, Staged};
use super::inspect::SourceFile;
use super::record::{SeedRecord, Table};
use super::source::Source;
use crate::base::error::{Problem, suggest};
use crate::base::events::Step;
use crate::clients::s3::S3;
use crate::clients::sql::{SqlClient, identifier, literal};
use crate::instance::Instance;
use crate::stack::seed::Seed;
use crate::stack::{INTERNAL_BUCKET, partition_field};

/// These begin the names of a run's table and folder. Each run has its own, since even a query that has been
/// killed may go on to make them.
const STAGING_TABLE: &str = "lakehouse_staging_";
const STAGING: &str = "staging/";
/// Marks a seed's queries, which go on running if the command that sent them is killed.
const QUERY_SOURCE: &str = "lakehouse-seed";
/// Raised with each fix to how text is read, so that a table that was misread is not taken to be unchanged.
const TEXT_READER: &str = "-3";

/// In lower case, as Trino has them, and with underscores for spaces.
fn column_name(written: &str) -> String {
    written.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase()
}

fn made_from(source: &Source, files: &[SourceFile]) -> String {
    let is_text = files.iter().all(|file| file.facts.footer.is_none());
    source.fingerprint_of(files, true) + if is_text { TEXT_READER } else { "" }
}

/// The caller completes `record` and writes it. Returns whether there was anything to do.
pub async fn load(
    instance: &Instance<'_>,
    s3: &S3,
    source: &Source<'_>,
    files: &[SourceFile],
    record: &mut SeedRecord,
    step: &Step,
) -> Result<bool> {
    let (schema, table) = source.seed.table_name().context("the seed has no table")?;
    let name = format!("lakehouse.{schema}.{table}").to_lowercase();
    let made_from = made_from(source, files);
    let client =
        instance.sql().await?.with_source(QUERY_SOURCE).with_property("hive.timestamp_precision", "MICROSECONDS");
    stop_orphans(&client).await?;
    let before = present(&client, schema, table).await?;
    let recorded = record.table.as_ref().filter(|recorded| recorded.name == name);
    let is_ours = before.as_ref().zip(recorded).is_some_and(|(before, recorded)| {
        // An interrupted seed may have committed, and not lived to say so.
        recorded.snapshot.as_ref() == Some(&before.snapshot)
            || (recorded.query.is_some() && recorded.query == before.query)
    });
    let is_altered = match before.as_ref().filter(|_| is_ours) {
        Some(before) => before.has_altered_columns(s3).await?,
        None => false,
    };
    if is_altered {
        step.reporter
            .confirm(&format!("The columns of {name} have changed since seed {} wrote it. Replace it?", source.name))?;
    } else if is_ours && record.is_complete && recorded.is_some_and(|recorded| recorded.made_from == made_from) {
        return Ok(false);
    }
    if before.is_some() && !is_ours {
        step.reporter
            .confirm(&format!("Table {name} has rows that seed {} did not write. Replace it?", source.name))?;
    } else if before.is_some() && source.is_sample && !record.is_sample {
        super::confirm_sample(source.name, step)?;
    }

    clear_staging(&client, s3).await?;
    let replace = async {
        let run = crate::state::random_hex(8);
        let staging = format!("hive.default.{STAGING_TABLE}{run}");
        let prefix = format!("{STAGING}{run}/");
        let staged = stage::all(s3, &prefix, source.seed, files, step).await?;
        let statement = creation(
            &staged.columns,
            source.seed,
            &staging,
            &format!("lakehouse.{}.{}", identifier(schema), identifier(table)),
        )?;
        if staged.rows == 0 && before.is_some() {
            step.reporter.confirm(&format!(
                "The files of seed {} have no rows. Replace {name} with an empty table?",
                source.name
            ))?;
        }
        step.doing("writing the table");
        let unchanged = || format!("cannot make {name}, which is left as it was");
        for sql in [
            format!("CREATE SCHEMA IF NOT EXISTS lakehouse.{}", identifier(schema)),
            staging_table(&staged, &staging, &prefix),
        ] {
            client.first_rows(&sql, usize::MAX).await.with_context(unchanged)?;
        }
        record.is_complete = false;
        record.is_sample = source.is_sample && (record.is_sample || before.is_none());
        let note_query = async |query: &str| {
            let snapshot = before.map(|before| before.snapshot);
            let query = Some(query.to_owned());
            record.table = Some(Table { name: name.clone(), made_from, rows: staged.rows, snapshot, query });
            record.write(s3, source.name).await
        };
        client.run_announced(&statement, note_query).await.with_context(unchanged)
    };
    let result = replace.await;
    result.and(clear_staging(&client, s3).await)?;
    let snapshot = present(&client, schema, table).await?.map(|after| after.snapshot);
    record.table.iter_mut().for_each(|table| table.snapshot.clone_from(&snapshot));
    Ok(true)
}

async fn stop_orphans(client: &SqlClient) -> Result<()> {
    let listing = format!(
        "SELECT query_id FROM system.runtime.queries WHERE source = '{QUERY_SOURCE}' AND query LIKE 'CREATE%' AND state NOT IN ('FINISHED', 'FAILED')"
    );
    while let Some(row) = client.first_rows(&listing, usize::MAX).await?.rows.pop() {
        // It may end by itself at any moment.
        let _ = client
            .first_rows(
                &format!(
                    "CALL system.runtime.kill_query({}, 'abandoned')",
                    literal(&row[0].text().unwrap_or_default())
                ),
                usize::MAX,
            )
            .await;
    }
    Ok(())
}

async fn clear_staging(client: &SqlClient, s3: &S3) -> Result<()> {
    let tables = client.first_rows("SHOW TABLES FROM hive.default", usize::MAX).await?.rows;
    for table in tables.iter().filter_map(|row| row[0].text()).filter(|table| table.starts_with(STAGING_TABLE)) {
        match client.first_rows(&format!("DROP TABLE hive.default.{}", identifier(&table)), usize::MAX).await {
            Err(error) if !crate::clients::sql::is_not_found(&error) => return Err(error),
            _ => {}
        }
    }
    s3.delete_all(s3.list(INTERNAL_BUCKET, STAGING).await?.keys()).await
}

fn staging_table(staged: &Staged, table: &str, prefix: &str) -> String {
    let fields = staged.fields.join(", ");
    let format = staged.format;
    format!(
        "CREATE TABLE {table} ({fields}) WITH (format = '{format}', external_location = 's3a://{INTERNAL_BUCKET}/{prefix}')"
    )
}

fn creation(columns: &[Column], seed: &Seed, staging: &str, table: &str) -> Result<String> {
    let require = |written: &str, key: &str| {
        let name = column_name(written);
        let known = columns.iter().map(|column| &column.name);
        if !known.clone().any(|known| *known == name) {
            bail!(Problem::input(format!("`{key}` names {written}, which is not a column; {}", suggest(&name, known))));
        }
        Ok(name)
    };
    let given = seed
        .columns
        .iter()
        .map(|(column, sql_type)| Ok((require(column, "columns")?, sql_type)))
        .collect::<Result<std::collections::BTreeMap<_, _>>>()?;
    let selected = columns.iter().map(|Column { name, expression, sql_type }| {
        let sql_type = given.get(name).copied().unwrap_or(sql_type);
        let is_nested = ["array", "map", "row"].iter().any(|kind| sql_type.to_lowercase().starts_with(kind));
        // Iceberg's text has no length, so a cast to one would only cut values short.
        let sql_type = if sql_type.to_lowercase().contains("char") && !is_nested { "varchar" } else { sql_type };
        format!("CAST({expression} AS {sql_type}) AS {}", identifier(name))
    });
    let mut partitioning = Vec::new();
    for (transform, column, rest) in seed.partition_by.iter().filter_map(|field| partition_field(field)) {
        let column = identifier(&require(column, "partition_by")?);
        partitioning
            .push(literal(&transform.map_or(column.clone(), |transform| format!("{transform}({column}{rest})"))));
    }
    let partitioning = partitioning.join(", ");
    let selected = selected.collect::<Vec<_>>().join(", ");
    Ok(format!(
        "CREATE OR REPLACE TABLE {table} WITH (partitioning = ARRAY[{partitioning}]) AS SELECT {selected} FROM {staging}"
    ))
}
