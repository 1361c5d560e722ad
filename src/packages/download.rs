//! Fetching one file over HTTP.

use std::time::Duration;

use anyhow::{Result, bail};
use reqwest::{RequestBuilder, Response, StatusCode};
use tokio::io::{AsyncWriteExt, BufWriter};

use crate::base::error::Problem;
use crate::base::events::Step;

const ATTEMPTS: u32 = 4;

/// A lost connection or a busy server, as against a file that is gone or needs a login.
pub fn may_pass(error: &anyhow::Error) -> bool {
    error.downcast_ref::<reqwest::Error>().is_some_and(|error| match error.status() {
        // CloudFront answers 403 when it limits a client's rate.
        Some(status) => {
            status.is_server_error() || [StatusCode::TOO_MANY_REQUESTS, StatusCode::FORBIDDEN].contains(&status)
        }
        None => !error.is_builder() && !error.is_redirect(),
    })
}

/// Repeats `attempt` after failures that may pass. One does not count if `progress` has reached a new height.
pub async fn with_retries<T>(attempt: impl AsyncFn() -> Result<T>, progress: impl Fn() -> u64) -> Result<T> {
    let mut failures = 0;
    let mut furthest = progress();
    loop {
        let result = attempt().await;
        failures = if progress() > furthest { 0 } else { failures + 1 };
        furthest = furthest.max(progress());
        if failures == ATTEMPTS || !result.as_ref().is_err_and(may_pass) {
            return result;
        }
        tokio::time::sleep(Duration::from_millis(200) * failures * failures).await;
    }
}

/// Errors leave the URL out, as it may carry a token.
pub async fn send(request: RequestBuilder) -> Result<Response> {
    Ok(request.send().await.and_then(Response::error_for_status).map_err(reqwest::Error::without_url)?)
}

/// Whatever arrived before a failure is in the file.
pub async fn save(mut response: Response, file: fs_err::tokio::File, step: &Step) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 20, file);
    let receive = async {
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            file.write_all(&chunk).await?;
            step.transferred(chunk.len() as u64);
        }
        Ok(())
    };
    let result = receive.await;
    file.flush().await?;
    result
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
