//! conda-forge's JDK ignores the system's certificates, and so fails behind a TLS proxy unless given them.

use std::path::Path;

use anyhow::Result;
use p12_keystore::{Certificate, KeyStore, KeyStoreEntry};

const FILE: &str = "trust.p12";
/// The format demands one, though the store holds only public certificates.
const PASSWORD: &str = "public";

/// Returns the options that make a JVM use the store. They name it relative to `working_folder`,
/// because Maven splits its options at spaces.
pub fn write_system_store(working_folder: &Path) -> Result<String> {
    let certificates = rustls_native_certs::load_native_certs().certs;
    let mut store = KeyStore::new();
    for (index, certificate) in certificates.iter().filter_map(|der| Certificate::from_der(der).ok()).enumerate() {
        store.add_entry(&format!("system-{index}"), KeyStoreEntry::Certificate(certificate));
    }
    fs_err::write(working_folder.join(FILE), store.writer(PASSWORD).write()?)?;
    Ok(format!("-Djavax.net.ssl.trustStore={FILE} -Djavax.net.ssl.trustStorePassword={PASSWORD}"))
}
