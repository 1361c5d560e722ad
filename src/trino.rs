//! A client for Trino's HTTP protocol: post the statement, then follow `nextUri` until there is none.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::header::RETRY_AFTER;
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};

use crate::{http, interrupt};

const BUSY_LIMIT: Duration = Duration::from_secs(60);
const BUSY_PAUSE: Duration = Duration::from_millis(100);

/// A value exactly as Trino sent it, so that no number is rounded on the way.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Cell(pub Box<RawValue>);

impl Cell {
    /// Nothing for NULL. Arrays, maps and rows stay JSON.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self.0.get() {
            "null" => None,
            json => Some(serde_json::from_str::<String>(json).map_or(Cow::Borrowed(json), Cow::Owned)),
        }
    }
}

pub type Row = Vec<Cell>;

#[derive(Clone, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub sql_type: String,
}

#[derive(Debug, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[error("{}", message.as_ref().unwrap_or(error_name))]
pub struct QueryError {
    message: Option<String>,
    error_name: String,
}

impl QueryError {
    pub fn is_too_early(&self) -> bool {
        ["SERVER_STARTING_UP", "NO_NODES_AVAILABLE"].contains(&self.error_name.as_str())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    next_uri: Option<String>,
    columns: Option<Vec<Column>>,
    data: Option<Vec<Row>>,
    error: Option<QueryError>,
    update_type: Option<String>,
}

#[derive(Default)]
pub struct Rows {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

pub struct Trino {
    statement_url: String,
}

impl Trino {
    pub fn new(url: &str) -> Self {
        Self { statement_url: format!("{url}/v1/statement") }
    }

    /// Hands over each page of rows as it arrives, and cancels the query if it is not read to its end.
    /// Returns the kind of change, such as `CREATE TABLE`, if the statement made one.
    pub async fn stream(
        &self,
        sql: &str,
        mut on_page: impl FnMut(&[Column], Vec<Row>) -> Result<ControlFlow<()>>,
    ) -> Result<Option<String>> {
        let unread = RefCell::new(None::<String>);
        let read = async {
            let mut request = http::loopback()
                .post(&self.statement_url)
                .header("X-Trino-User", "lakehouse")
                .header("X-Trino-Source", "lakehouse")
                .header("X-Trino-Catalog", "lakehouse")
                // Without this, times are rounded to milliseconds.
                .header("X-Trino-Client-Capabilities", "PARAMETRIC_DATETIME")
                .body(without_final_semicolon(sql).to_owned());
            loop {
                let page = fetch(request).await.context("cannot talk to Trino")?;
                unread.replace(page.next_uri.clone());
                if let Some(error) = page.error {
                    bail!(error);
                }
                let wants_more = match page.columns {
                    Some(columns) => on_page(&columns, page.data.unwrap_or_default())?.is_continue(),
                    None => true,
                };
                match page.next_uri {
                    Some(next) if wants_more => request = http::loopback().get(next),
                    _ => return Ok(page.update_type),
                }
            }
        };
        let cancel = async {
            // Trino drops a query that nobody polls, so a failure here only delays that.
            if let Some(next) = unread.take() {
                let _ = http::loopback().delete(next).send().await;
            }
        };
        interrupt::with_cleanup(read, cancel).await
    }

    pub async fn first_rows(&self, sql: &str, limit: usize) -> Result<Rows> {
        let mut result = Rows::default();
        self.stream(sql, |columns, rows| {
            result.columns = columns.to_vec();
            result.rows.extend(rows);
            Ok(if result.rows.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })
        .await?;
        result.rows.truncate(limit);
        Ok(result)
    }
}

/// The server takes a statement without its terminator.
fn without_final_semicolon(sql: &str) -> &str {
    sql.trim_end().trim_end_matches(';')
}

/// Any request may be repeated: a query starts only at its first poll, and a poll can be replayed.
async fn fetch(request: RequestBuilder) -> Result<Page> {
    let deadline = Instant::now() + BUSY_LIMIT;
    loop {
        let response = request.try_clone().context("the request cannot be repeated")?.send().await?;
        let status = response.status();
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = response.bytes().await?;
        let is_busy = matches!(status.as_u16(), 429 | 502..=504) || (status == StatusCode::OK && body.is_empty());
        if is_busy && Instant::now() < deadline {
            sleep(retry_after.map_or(BUSY_PAUSE, Duration::from_secs).min(BUSY_LIMIT)).await;
        } else if status == StatusCode::OK {
            return Ok(serde_json::from_slice(&body)?);
        } else {
            bail!("{status}: {:.300}", String::from_utf8_lossy(&body));
        }
    }
}
