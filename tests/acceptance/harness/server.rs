//! A web server on loopback that answers every path with the same bytes.

use std::sync::{Arc, Mutex};

use tiny_http::{Header, Response};

#[derive(Default)]
struct Site {
    body: Vec<u8>,
    downloads: usize,
}

pub struct Server {
    pub url: String,
    site: Arc<Mutex<Site>>,
    listener: Arc<tiny_http::Server>,
}

impl Server {
    pub fn serving(body: &[u8]) -> Self {
        let listener = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let server = Self {
            url: format!("http://{}", listener.server_addr()),
            site: Arc::default(),
            listener: listener.clone(),
        };
        server.serve(body);
        let site = server.site.clone();
        std::thread::spawn(move || {
            for request in listener.incoming_requests() {
                let mut site = site.lock().unwrap();
                let etag = format!("\"{}\"", sha256(&site.body));
                let is_cached =
                    request.headers().iter().any(|header| header.field.equiv("If-None-Match") && header.value == *etag);
                site.downloads += usize::from(!is_cached);
                let response =
                    Response::from_data(site.body.clone()).with_header(Header::from_bytes("ETag", etag).unwrap());
                let _ = request.respond(response.with_status_code(if is_cached { 304 } else { 200 }));
            }
        });
        server
    }

    pub fn serve(&self, body: &[u8]) {
        self.site.lock().unwrap().body = body.to_vec();
    }

    pub fn downloads(&self) -> usize {
        self.site.lock().unwrap().downloads
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.listener.unblock();
    }
}

/// A loopback address where nothing listens.
pub fn dead_url() -> String {
    format!("http://127.0.0.1:{}", super::host::reserve_port())
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes))
}
