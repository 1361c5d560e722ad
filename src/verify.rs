//! Runs the stack file's checks through Trino.

use std::cmp::Ordering;

use anyhow::{Context, Result, bail, ensure};
use bigdecimal::BigDecimal;
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::Number;

use crate::instance::Instance;
use crate::seed;
use crate::stack::model::{Check, Expected};
use crate::trino::{Cell, Rows, Trino};

const PARALLEL_CHECKS: usize = 4;
const ROWS_SHOWN: usize = 5;

#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    pub passed: bool,
    /// The value found, or why the check failed.
    pub detail: String,
}

/// Every check, or only those that follow `job`. One that cannot run fails.
pub async fn run(instance: &Instance<'_>, job: Option<&str>) -> Result<Vec<Verdict>> {
    let checks = instance.project.stack.checks.iter();
    let checks: Vec<_> = checks.filter(|(_, check)| job.is_none() || check.after.as_deref() == job).collect();
    if checks.is_empty() {
        return Ok(Vec::new());
    }
    let trino = instance.trino().await?;
    let verdicts = stream::iter(checks).map(async |(name, check)| {
        let result = evaluate(check, &trino, instance).await;
        Verdict {
            name: name.clone(),
            passed: result.is_ok(),
            detail: result.unwrap_or_else(|error| format!("{error:#}")),
        }
    });
    Ok(verdicts.buffered(PARALLEL_CHECKS).collect().await)
}

async fn evaluate(check: &Check, trino: &Trino, instance: &Instance<'_>) -> Result<String> {
    let result = trino.first_rows(&check.sql, ROWS_SHOWN).await?;
    if let Some(should_be_empty) = check.empty {
        return check_emptiness(&result, should_be_empty);
    }
    let actual = single_value(&result)?;
    match &check.equals {
        Some(Expected::RowsOf { rows_of }) => {
            let rows = seed::rows_of(&instance.s3().await?, rows_of).await?;
            ensure!(
                compare(&actual, &rows.into())?.is_eq(),
                "expected {rows}, the rows of seed `{rows_of}`, but got {actual}"
            );
        }
        Some(Expected::Number(number)) => {
            ensure!(compare(&actual, number)?.is_eq(), "expected {number}, but got {actual}")
        }
        Some(Expected::Boolean(truth)) => ensure!(actual == truth.to_string(), "expected {truth}, but got {actual}"),
        Some(Expected::Text(text)) => ensure!(actual == *text, "expected {text:?}, but got {actual:?}"),
        None => {}
    }
    if let Some(min) = &check.min {
        ensure!(compare(&actual, min)?.is_ge(), "expected at least {min}, but got {actual}");
    }
    if let Some(max) = &check.max {
        ensure!(compare(&actual, max)?.is_le(), "expected at most {max}, but got {actual}");
    }
    Ok(actual)
}

fn check_emptiness(result: &Rows, should_be_empty: bool) -> Result<String> {
    let as_text = |row: &Vec<Cell>| row.iter().map(|cell| cell.0.get()).collect::<Vec<_>>().join(", ");
    match (result.rows.is_empty(), should_be_empty) {
        (true, true) => Ok("no rows".to_owned()),
        (false, false) => Ok("has rows".to_owned()),
        (true, false) => bail!("expected rows, but got none"),
        (false, true) => {
            let rows: String = result.rows.iter().map(|row| format!("\n  {}", as_text(row))).collect();
            bail!("expected no rows, but got some, starting with:{rows}")
        }
    }
}

fn single_value(result: &Rows) -> Result<String> {
    match (&result.rows[..], result.columns.len()) {
        ([row], 1) => Ok(row[0].text().context("expected a value, but got NULL")?.into_owned()),
        ([], _) => bail!("expected one value, but got no rows"),
        ([_], columns) => bail!("expected one value, but got {columns} columns"),
        _ => bail!("expected one value, but got several rows"),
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
