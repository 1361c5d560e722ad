//! Runs the stack file's checks through Trino.

use std::cmp::Ordering;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bigdecimal::BigDecimal;

use serde::Serialize;
use serde_json::Number;

use crate::clients::sql::script::{as_top_level_query, without_terminator};
use crate::clients::sql::{Column, QueryError, Row, Rows, SqlClient};
use crate::instance::Instance;

use crate::seed;

use crate::stack::model::{Check, Expected, Scalar};

const ROWS_SHOWN: usize = 5;

#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    pub passed: bool,
    /// The value found, or why the check failed.
    pub detail: String,
    pub seconds: f64,
}

/// One that cannot run fails.
pub async fn run(instance: &Instance<'_>, sql_url: &str, name: &str) -> Verdict {
    let began = Instant::now();
    // A session each, so that no check can change what another sees.
    let result = evaluate(&instance.project.stack.checks[name], &SqlClient::new(sql_url), instance).await;
    Verdict {
        name: name.to_owned(),
        passed: result.is_ok(),
        detail: result.unwrap_or_else(|error| format!("{error:#}")),
        seconds: began.elapsed().as_secs_f64(),
    }
}

async fn evaluate(check: &Check, client: &SqlClient, instance: &Instance<'_>) -> Result<String> {
    let expected = match &check.equals {
        Some(Expected::Query { sql }) => return same_as_query(&check.sql, sql, client).await,
        Some(Expected::Rows(rows)) => return same_as_rows(&check.sql, rows, client).await,
        Some(Expected::Column(values)) => {
            return same_as_rows(
                &check.sql,
                &values.iter().map(|value| vec![value.clone()]).collect::<Vec<_>>(),
                client,
            )
            .await;
        }
        Some(Expected::Value(value)) => Some((value.to_string(), String::new())),
        Some(Expected::RowsOf { rows_of }) => Some((
            seed::rows_of(&instance.s3().await?, rows_of).await?.to_string(),
            format!(", the rows of seed `{rows_of}`"),
        )),
        None => None,
    };
    let result = query(client, &check.sql, ROWS_SHOWN).await?;
    if let Some(should_be_empty) = check.empty {
        return match (result.rows.is_empty(), should_be_empty) {
            (true, true) => Ok("no rows".to_owned()),
            (false, false) => Ok("has rows".to_owned()),
            (true, false) => bail!("expected rows, but got none"),
            (false, true) => bail!(
                "expected no rows, but got some, starting with:{}",
                listed("", &result.columns, texts(&result.rows))
            ),
        };
    }
    let actual = single_value(&result)?;
    if let Some((expected, origin)) = expected {
        let column = &result.columns[0];
        ensure!(
            comparable(&actual, column) == comparable(&expected, column),
            "expected {expected}{origin}, but got {actual}"
        );
    }
    if let Some(min) = &check.min {
        ensure!(compare(&actual, min)?.is_ge(), "expected at least {min}, but got {actual}");
    }
    if let Some(max) = &check.max {
        ensure!(compare(&actual, max)?.is_le(), "expected at most {max}, but got {actual}");
    }
    Ok(actual)
}

/// Trino's grammar lets only a query stand here. A read-only transaction would not do, as `ALTER TABLE … EXECUTE`
/// expires snapshots and rolls tables back within one.
fn as_subquery(sql: &str) -> String {
    format!("SELECT * FROM (\n{}\n)", without_terminator(sql))
}

/// Changes nothing, whatever `sql` is.
async fn query(client: &SqlClient, sql: &str, limit: usize) -> Result<Rows> {
    if let Some(statement) = as_top_level_query(sql) {
        return client.first_rows(statement, limit).await;
    }
    client.first_rows(&as_subquery(sql), limit).await.map_err(|error| match error.downcast::<QueryError>() {
        Ok(error) if error.is_syntax_error() => anyhow!(error.less_lines(1)).context("a check must be one valid query"),
        Ok(error) => error.less_lines(1).into(),
        Err(other) => other,
    })
}

/// Nothing for NULL.
type Texts = Vec<Option<String>>;

fn texts(rows: &[Row]) -> Vec<Texts> {
    rows.iter().map(|row| row.iter().map(|cell| cell.text().map(String::from)).collect()).collect()
}

fn listed(label: &str, columns: &[Column], rows: Vec<Texts>) -> String {
    let row = |row: &Texts| {
        let cells = columns
            .iter()
            .zip(row)
            .map(|(column, cell)| format!("{} = {}", column.name, cell.as_deref().unwrap_or("NULL")));
        format!("\n  {label}{}", cells.collect::<Vec<_>>().join(", "))
    };
    rows.iter().take(ROWS_SHOWN).map(row).collect()
}

fn require_no_difference(columns: &[Column], missing: Vec<Texts>, unexpected: Vec<Texts>) -> Result<String> {
    let differences =
        listed("expected, but missing: ", columns, missing) + &listed("got, but not expected: ", columns, unexpected);
    ensure!(differences.is_empty(), "the rows differ{differences}");
    Ok("the same rows".to_owned())
}

/// Trino compares them, so that the results can be of any size.
async fn same_as_query(actual: &str, expected: &str, client: &SqlClient) -> Result<String> {
    let only_in = async |one, other| {
        let [one, other] = [one, other].map(as_subquery);
        client.first_rows(&format!("{one} EXCEPT ALL {other} LIMIT {ROWS_SHOWN}"), usize::MAX).await
    };
    let (unexpected, missing) = tokio::try_join!(only_in(actual, expected), only_in(expected, actual))?;
    require_no_difference(&unexpected.columns, texts(&missing.rows), texts(&unexpected.rows))
}

async fn same_as_rows(sql: &str, expected: &[Vec<Option<Scalar>>], client: &SqlClient) -> Result<String> {
    let limit = expected.len() + ROWS_SHOWN;
    let Rows { columns, rows } = query(client, sql, limit).await?;
    if let Some(row) = expected.iter().find(|row| row.len() != columns.len()) {
        bail!("expected {} columns, but got {}", row.len(), columns.len());
    }
    let key = |row: &Texts| {
        row.iter()
            .zip(&columns)
            .map(|(cell, column)| cell.as_ref().map(|text| comparable(text, column)))
            .collect::<Texts>()
    };
    let mut waiting = std::collections::BTreeMap::<_, Vec<_>>::new();
    for row in
        expected.iter().map(|row| row.iter().map(|value| value.as_ref().map(Scalar::to_string)).collect::<Texts>())
    {
        waiting.entry(key(&row)).or_default().push(row);
    }
    let unexpected =
        texts(&rows).into_iter().filter(|row| waiting.get_mut(&key(row)).and_then(Vec::pop).is_none()).collect();
    // They may yet come, in the part that was not read.
    let missing = waiting.into_values().flatten().filter(|_| rows.len() < limit).collect();
    require_no_difference(&columns, missing, unexpected)
}

/// The same for every spelling of one number.
fn comparable(text: &str, column: &Column) -> String {
    let number = text.parse::<BigDecimal>().ok().filter(|_| column.is_numeric());
    number.map_or(text.to_owned(), |number| number.normalized().to_scientific_notation())
}

fn single_value(result: &Rows) -> Result<String> {
    match (&result.rows[..], result.columns.len()) {
        ([row], 1) => Ok(row[0].text().context("expected a value, but got NULL")?.into_owned()),
        ([], _) => bail!("expected one value, but got no rows"),
        ([_], columns) => bail!("expected one value, but got {columns} columns"),
        _ => bail!(
            "expected one value, but got several rows, starting with:{}",
            listed("", &result.columns, texts(&result.rows))
        ),
    }
}

/// As decimals, since a double cannot tell large counts or sums of money apart.
fn compare(actual: &str, expected: &Number) -> Result<Ordering> {
    let number: BigDecimal = actual.parse().ok().with_context(|| format!("expected a number, but got {actual:?}"))?;
    Ok(number.cmp(&expected.to_string().parse()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_compare_exactly() {
        let order = |actual, expected: &str| compare(actual, &expected.parse().unwrap()).unwrap();
        assert_eq!(order("16454.20", "16454.2"), Ordering::Equal);
        assert_eq!(order("1.0E10", "10000000000"), Ordering::Equal);
        assert_eq!(order("9007199254740993", "9007199254740992"), Ordering::Greater);
        assert!(compare("NaN", &0.into()).is_err());
    }
}
