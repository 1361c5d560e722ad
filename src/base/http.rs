//! The two HTTP clients: one for the stack's own services, one for the outside world.

use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use anyhow::Result;
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder};

/// A download that gets nothing for this long is tried again.
const STALL_LIMIT: Duration = Duration::from_secs(20);

fn builder() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("lakehouse/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15))
        .read_timeout(Duration::from_secs(120))
}

pub fn is_loopback(host: &str) -> bool {
    ["127.0.0.1", "[::1]", "localhost"].contains(&host) || host.ends_with(".localhost")
}

/// In either case, unless it is empty.
pub fn proxy_variable(name: &str) -> Option<String> {
    [name.to_owned(), name.to_lowercase()]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|text| !text.is_empty()))
}

/// Ignores proxy variables, which would otherwise apply to loopback too.
pub fn loopback() -> &'static Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        // Loading the system's certificates is slow, and nothing on loopback uses TLS.
        builder()
            .no_gzip()
            .no_proxy()
            .tls_certs_only([])
            .redirect(Policy::none())
            .build()
            .expect("the settings are fixed and valid")
    });
    &CLIENT
}

/// Leaves bodies exactly as they were published, so that checksums hold.
pub fn internet() -> Result<Client> {
    static CLIENT: OnceLock<Client> = OnceLock::new();
    let client = CLIENT.get().cloned().map_or_else(|| builder().no_gzip().read_timeout(STALL_LIMIT).build(), Ok)?;
    Ok(CLIENT.get_or_init(|| client).clone())
}
