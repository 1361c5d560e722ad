//! Fetching one file over HTTP.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use reqwest::{RequestBuilder, Response, StatusCode};
use tokio::io::{AsyncWriteExt, BufWriter};

use crate::error::Problem;
use crate::events::Step;

const ATTEMPTS: u32 = 3;

/// Repeats `attempt` after failures that may pass: a dropped connection, or a server that is busy.
pub async fn with_retries<T, F: Future<Output = Result<T>>>(mut attempt: impl FnMut() -> F) -> Result<T> {
    let may_pass = |error: &reqwest::Error| match error.status() {
        Some(status) => status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
        None => !error.is_builder() && !error.is_redirect(),
    };
    for number in 1..ATTEMPTS {
        match attempt().await {
            Err(error) if error.downcast_ref().is_some_and(may_pass) => {
                tokio::time::sleep(Duration::from_millis(300) * number).await;
            }
            result => return result,
        }
    }
    attempt().await
}

/// Errors leave the URL out, as it may carry a token.
pub async fn send(request: RequestBuilder) -> Result<Response> {
    Ok(request.send().await.and_then(Response::error_for_status).map_err(reqwest::Error::without_url)?)
}

pub async fn save(mut response: Response, path: &Path, step: &Step) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 20, fs_err::tokio::File::create(path).await?);
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        file.write_all(&chunk).await?;
        step.transferred(chunk.len() as u64);
    }
    Ok(file.flush().await?)
}

pub fn require_checksum(name: &str, actual: &str, expected: &str) -> Result<()> {
    if !actual.eq_ignore_ascii_case(expected) {
        bail!(
            Problem::failure(format!("refused {name}: its SHA-256 checksum is {actual}, not {expected}"))
                .hint("the file was damaged or replaced at its source; try again, and check any mirror or proxy")
        );
    }
    Ok(())
}
