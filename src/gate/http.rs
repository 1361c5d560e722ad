//! HTTP, request by request: each is checked, and given the service's login.

use std::convert::Infallible;

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use http_body_util::Either;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue, UPGRADE, X_CONTENT_TYPE_OPTIONS};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response, StatusCode, Uri, upgrade};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use super::admission::Admission;
use super::jwt;
use super::upstream::{Connector, Stream};
use crate::stack::access::Login;

/// Session properties and prepared statements travel in headers.
const HEADERS_LIMIT: usize = 500;
/// Opening a tunnel takes longer than most requests, so clients share the idle ones.
const IDLE_LIMIT: Duration = Duration::from_secs(20);
/// A tunnel reports its end a second late, so this must be well below the time for which any server keeps a connection.
const CAUTIOUS_IDLE_LIMIT: Duration = Duration::from_millis(500);
const IDLE_CONNECTIONS: usize = 4;

type Answer = Response<Either<Incoming, String>>;

/// Whether these first bytes of a connection are those of an HTTP/1 request, as a browser would send it.
pub fn begins_request(bytes: &[u8]) -> bool {
    let mut request = httparse::Request::new(&mut []);
    let parsed = request.parse(bytes);
    // A page can make its request line longer than what has been read. Other protocols have `GET key` too.
    let is_cut_short = parsed.is_ok()
        && bytes.len() > 256
        && bytes.get(request.method.map_or(0, str::len)..).is_some_and(|rest| rest.starts_with(b" /"));
    request.version.is_some() || is_cut_short
}

fn explanation(status: StatusCode, reason: &str) -> Answer {
    let mut response = Response::new(Either::Right(format!("lakehouse: {reason}\n")));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub async fn refuse(client: impl Stream, reason: String) -> Result<()> {
    let answer = service_fn(async |_| Ok::<_, Infallible>(explanation(StatusCode::FORBIDDEN, &reason)));
    Ok(http1::Builder::new().half_close(true).serve_connection(TokioIo::new(client), answer).await?)
}

pub struct Proxy {
    connector: Connector,
    admission: Arc<Admission>,
    pool: Client<Connector, Incoming>,
}

impl Proxy {
    pub fn new(connector: Connector, admission: Arc<Admission>) -> Self {
        let pool = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(if connector.route.keeps_idle_connections { IDLE_LIMIT } else { CAUTIOUS_IDLE_LIMIT })
            .pool_max_idle_per_host(IDLE_CONNECTIONS)
            .set_host(false)
            .http1_preserve_header_case(true)
            .http1_max_headers(HEADERS_LIMIT)
            .build(connector.clone());
        Self { connector, admission, pool }
    }

    pub async fn serve(self: Arc<Self>, client: impl Stream) -> Result<()> {
        let mut server = http1::Builder::new();
        server.half_close(true).preserve_header_case(true).max_headers(HEADERS_LIMIT);
        let answer = service_fn(move |request| self.clone().answer(request));
        Ok(server.serve_connection(TokioIo::new(client), answer).with_upgrades().await?)
    }

    /// An error closes the client's connection, as the service has closed ours.
    async fn answer(self: Arc<Self>, mut request: Request<Incoming>) -> Result<Answer> {
        if let Err(reason) = self.admission.admit_request(request.headers()) {
            return Ok(explanation(StatusCode::FORBIDDEN, &reason));
        }
        // A SASL server would take the first four letters for the size of a frame, and run out of memory.
        if let Some(Login::Sasl(_)) = self.connector.route.login() {
            return Ok(explanation(
                StatusCode::BAD_REQUEST,
                &format!("{} speaks Thrift, not HTTP", self.connector.route.name),
            ));
        }
        self.log_in(request.headers_mut())?;
        // The requests that follow would pass unseen, and get no login.
        if request.headers().get(UPGRADE).is_some_and(|protocol| protocol == "h2c") {
            request.headers_mut().remove(UPGRADE);
        }
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = Uri::builder().scheme("http").authority("upstream").path_and_query(path).build()?;
        let client = upgrade::on(&mut request);
        let mut response = match self.pool.request(request).await {
            Err(error) if error.is_connect() => {
                let cause = anyhow::Error::new(error).root_cause().to_string();
                let reason = format!("cannot reach {}: {cause}; run `lakehouse up`", self.connector.route.name);
                // Clients would try a 502 or a 503 again for minutes.
                return Ok(explanation(StatusCode::INTERNAL_SERVER_ERROR, &reason));
            }
            response => response?,
        };
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let upstream = upgrade::on(&mut response);
            tokio::spawn(async move {
                let (client, upstream) = tokio::try_join!(client, upstream)?;
                self.connector.relay(TokioIo::new(client), TokioIo::new(upstream)).await
            });
        }
        Ok(response.map(Either::Left))
    }

    fn log_in(&self, request: &mut HeaderMap) -> Result<()> {
        let key = &*self.connector.key;
        match self.connector.route.login() {
            Some(Login::Header(name)) => drop(request.insert(HeaderName::try_from(name)?, key.try_into()?)),
            Some(Login::Jwt { user_headers, headers }) => {
                jwt::authorize(request, user_headers, key)?;
                for (name, value) in headers {
                    request.entry(HeaderName::try_from(name)?).or_insert(value.try_into()?);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

type Pooled = TokioIo<Box<dyn Stream>>;

impl tower::Service<Uri> for Connector {
    type Response = Pooled;
    type Error = anyhow::Error;
    type Future = BoxFuture<'static, Result<Pooled>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let connector = self.clone();
        Box::pin(async move { Ok(TokioIo::new(connector.connect().await?)) })
    }
}

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_page_can_send_is_told_from_other_protocols() {
        let endless = format!("POST /{}", "a".repeat(20_000));
        for request in ["GET / HTTP/1.1\r\nHost: a\r\n\r\n", "POST /a?b HTTP/1.0\r\n", &endless] {
            assert!(begins_request(request.as_bytes()), "{request}");
        }
        let others: [&[u8]; 6] =
            [b"", b"PING\r\n", b"GET /key\r\n", b"*1\r\n$4\r\nPING\r\n", b"PRI * HTTP/2.0\r\n", b"\x80\x01\0\x01"];
        assert!(!others.into_iter().any(begins_request));
    }
}
