//! A client for Trino's HTTP protocol: post the statement, then follow `nextUri` until there is none.

mod cell;
pub mod readiness;
pub mod script;
mod session;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

pub use self::cell::{Cell, Column, Row};
use self::session::Session;
use crate::base::error::Interrupted;
use crate::base::http;
use crate::base::interrupt;

const BUSY_LIMIT: Duration = Duration::from_secs(60);
const BUSY_PAUSE: Duration = Duration::from_millis(100);
const CANCEL_LIMIT: Duration = Duration::from_secs(5);
const DROPS_BORNE: u32 = 3;

/// The key, in the summary of an Iceberg snapshot, of the query that made it.
pub const QUERY_ID_KEY: &str = "trino_query_id";

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[derive(Debug, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[error("{}", message.as_ref().unwrap_or(error_name))]
pub struct QueryError {
    message: Option<String>,
    error_name: String,
    #[serde(default)]
    error_type: String,
    pub error_location: Option<Location>,
}

/// Both count from 1.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    pub line_number: usize,
    pub column_number: usize,
}

pub fn is_not_found(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<QueryError>()
        .is_some_and(|error| ["SCHEMA_NOT_FOUND", "TABLE_NOT_FOUND"].contains(&error.error_name.as_str()))
}

/// An answer from the HTTP server itself, such as 401, rather than from a query.
#[derive(Debug, thiserror::Error)]
#[error("{status}: {body:.300}")]
pub struct Refusal {
    status: StatusCode,
    body: String,
}

impl Refusal {
    /// Whether asking again would get the same.
    pub fn is_final(&self) -> bool {
        [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&self.status)
    }
}

impl QueryError {
    /// Whether the statement is at fault, rather than the stack.
    pub fn is_the_users(&self) -> bool {
        self.error_type == "USER_ERROR"
    }

    pub fn is_syntax_error(&self) -> bool {
        self.error_name == "SYNTAX_ERROR"
    }

    /// For a statement that was sent with lines of ours before it.
    pub fn less_lines(mut self, count: usize) -> Self {
        if let (Some(place), Some(message)) = (&mut self.error_location, &mut self.message) {
            let sent = place.line_number;
            place.line_number = sent.saturating_sub(count).max(1);
            *message = message.replacen(&format!("line {sent}:"), &format!("line {}:", place.line_number), 1);
        }
        self
    }

    pub fn is_too_early(&self) -> bool {
        ["SERVER_STARTING_UP", "NO_NODES_AVAILABLE"].contains(&self.error_name.as_str())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    id: String,
    next_uri: Option<String>,
    columns: Option<Vec<Column>>,
    data: Option<Vec<Row>>,
    error: Option<QueryError>,
    update_type: Option<String>,
    update_count: Option<u64>,
}

#[derive(Default)]
pub struct Rows {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

/// What a statement that is not a query did, such as `INSERT`, and to how many rows.
pub struct Update {
    pub kind: String,
    pub rows: Option<u64>,
}

pub struct SqlClient {
    url: String,
    session: RefCell<Session>,
    /// The next page of each query that has not been read to its end, by its id.
    unread: RefCell<BTreeMap<String, String>>,
}

impl SqlClient {
    pub fn new(url: &str) -> Self {
        Self { url: url.to_owned(), session: RefCell::default(), unread: RefCell::default() }
    }

    pub fn with_source(mut self, source: &'static str) -> Self {
        self.session.get_mut().source = source;
        self
    }

    pub fn with_property(mut self, name: &str, value: &str) -> Self {
        self.session.get_mut().set_property(name, value);
        self
    }

    pub async fn has_started(&self) -> Result<bool> {
        let info: serde_json::Value =
            http::loopback().get(format!("{}/v1/info", self.url)).send().await?.json().await?;
        Ok(info["starting"] == false)
    }

    /// The catalog and any schema that `USE` has chosen.
    pub fn place(&self) -> String {
        self.session.borrow().place()
    }

    /// Hands over each page of rows as it arrives. Cancels the query if it is not read to its end, or at `stop`.
    pub async fn stream(
        &self,
        sql: &str,
        stop: impl Future,
        on_page: impl FnMut(&[Column], Vec<Row>) -> Result<ControlFlow<()>>,
    ) -> Result<Option<Update>> {
        self.exchange(sql, stop, async |_| Ok(()), on_page).await
    }

    /// `announce` gets the query's id before the query starts, and can stop it by failing.
    pub async fn run_announced(&self, sql: &str, announce: impl AsyncFnOnce(&str) -> Result<()>) -> Result<()> {
        self.exchange(sql, std::future::pending::<()>(), announce, |_, _| Ok(ControlFlow::Continue(()))).await.map(drop)
    }

    async fn exchange(
        &self,
        sql: &str,
        stop: impl Future,
        announce: impl AsyncFnOnce(&str) -> Result<()>,
        mut on_page: impl FnMut(&[Column], Vec<Row>) -> Result<ControlFlow<()>>,
    ) -> Result<Option<Update>> {
        let id = RefCell::new(String::new());
        let mut announce = Some(announce);
        let read = async {
            let request = self.session.borrow().add_to(http::loopback().post(format!("{}/v1/statement", self.url)));
            let mut pending = start_fetch(request.body(script::without_terminator(sql).to_owned()));
            loop {
                let (headers, page) =
                    pending.join_next().await.context("no page is on its way")??.context("cannot talk to Trino")?;
                self.session.borrow_mut().update(&headers);
                id.replace(page.id.clone());
                match &page.next_uri {
                    Some(next) => self.unread.borrow_mut().insert(page.id.clone(), next.clone()),
                    None => self.unread.borrow_mut().remove(&page.id),
                };
                if let Some(error) = page.error {
                    bail!(error);
                }
                if let Some(announce) = announce.take() {
                    announce(&page.id).await?;
                }
                // The next page is fetched while this one is used.
                if let Some(next) = &page.next_uri {
                    pending = start_fetch(http::loopback().get(next));
                }
                let wants_more = match page.columns.filter(|_| page.update_type.is_none()) {
                    Some(columns) => {
                        on_page(&columns, cell::with_field_names(&columns, page.data.unwrap_or_default())?)?
                            .is_continue()
                    }
                    None => true,
                };
                if page.next_uri.is_none() || !wants_more {
                    return Ok(page.update_type.map(|kind| Update { kind, rows: page.update_count }));
                }
            }
        };
        let read = async {
            tokio::select! {
                result = read => result,
                _ = stop => Err(Interrupted.into()),
            }
        };
        let cancel_unread = async {
            let next = self.unread.borrow_mut().remove(&*id.borrow());
            cancel(next).await;
        };
        interrupt::with_cleanup(read, cancel_unread).await
    }

    /// Those whose reading was dropped half way, so that none goes on to commit unseen.
    pub async fn cancel_abandoned(&self) {
        cancel(self.unread.take().into_values()).await;
    }

    pub async fn first_rows(&self, sql: &str, limit: usize) -> Result<Rows> {
        let mut result = Rows::default();
        self.stream(sql, std::future::pending::<()>(), |columns, rows| {
            result.columns = columns.to_vec();
            result.rows.extend(rows);
            Ok(if result.rows.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })
        .await?;
        result.rows.truncate(limit);
        Ok(result)
    }
}

/// Trino drops a query that nobody polls, so a failure here only delays that.
async fn cancel(next_pages: impl IntoIterator<Item = String>) {
    for next in next_pages {
        let _ = http::loopback().delete(next).timeout(CANCEL_LIMIT).send().await;
    }
}

/// Abandoned when dropped.
fn start_fetch(request: RequestBuilder) -> JoinSet<Result<(HeaderMap, Page)>> {
    JoinSet::from_iter([fetch(request)])
}

/// Any request may be repeated: a query starts only at its first poll, and a poll can be replayed.
async fn fetch(request: RequestBuilder) -> Result<(HeaderMap, Page)> {
    let deadline = Instant::now() + BUSY_LIMIT;
    let mut drops = 0;
    loop {
        let attempt = request.try_clone().context("the request cannot be repeated")?;
        let answer = async {
            let response = attempt.send().await?;
            reqwest::Result::Ok((response.status(), response.headers().clone(), response.bytes().await?))
        };
        let (status, headers, body) = match answer.await {
            // A server or a proxy may close a kept connection just as it is used again.
            Err(error) if !error.is_connect() && !error.is_timeout() && drops < DROPS_BORNE => {
                drops += 1;
                continue;
            }
            answer => answer?,
        };
        let retry_after = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let is_busy = matches!(status.as_u16(), 429 | 502..=504) || (status == StatusCode::OK && body.is_empty());
        if is_busy && Instant::now() < deadline {
            sleep(retry_after.map_or(BUSY_PAUSE, Duration::from_secs).min(BUSY_LIMIT)).await;
        } else if status == StatusCode::OK {
            return Ok((headers, serde_json::from_slice(&body)?));
        } else {
            bail!(Refusal { status, body: String::from_utf8_lossy(&body).into_owned() });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    const CUT_SHORT: &str = "HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\n{";
    const BUSY: &str = "HTTP/1.1 503 Busy\r\nconnection: close\r\n\r\n";
    const PAGE: &str = "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{\"id\": \"q\"}";

    /// Gives each connection the next reply, and closes it.
    async fn fetch_from(replies: &'static [&str]) -> Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for reply in replies {
                let (mut connection, _) = listener.accept().unwrap();
                BufReader::new(&connection).lines().find(|line| line.as_ref().unwrap().is_empty());
                connection.write_all(reply.as_bytes()).unwrap();
            }
        });
        Ok(fetch(http::loopback().get(url)).await?.1.id)
    }

    #[tokio::test]
    async fn a_page_is_asked_for_again_after_a_few_faults() {
        assert_eq!(fetch_from(&["", BUSY, CUT_SHORT, "", PAGE]).await.unwrap(), "q");
        assert!(fetch_from(&["", "", "", "", PAGE]).await.is_err());
    }
}
