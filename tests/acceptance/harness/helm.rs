//! Helm's record of a release.

use std::io::Read;

use base64::prelude::*;
use flate2::read::{GzDecoder, GzEncoder};
use serde_json::{Value, json};

use super::{Project, host};

/// As a killed Helm leaves it. Helm goes by the status inside the record, and the label only repeats that.
pub fn leave_pending(project: &Project, namespace: &str) {
    let records = host::get(project, &format!("secrets -n {namespace} -l owner=helm,status=deployed"));
    let record = &records["items"][0];
    // Helm encodes it once, and the Secret does so again.
    let packed = BASE64_STANDARD.decode(record["data"]["release"].as_str().unwrap()).unwrap();
    let packed = BASE64_STANDARD.decode(packed).unwrap();
    let mut release: Value = serde_json::from_reader(GzDecoder::new(&packed[..])).unwrap();
    release["info"]["status"] = "pending-upgrade".into();
    let mut packed = Vec::new();
    GzEncoder::new(release.to_string().as_bytes(), Default::default()).read_to_end(&mut packed).unwrap();
    let patch = json!({
        "metadata": { "labels": { "status": "pending-upgrade" } },
        "stringData": { "release": BASE64_STANDARD.encode(packed) },
    });
    let name = record["metadata"]["name"].as_str().unwrap();
    host::kubectl(project, &["patch", "secret", name, "-n", namespace, "--patch", &patch.to_string()]);
}
