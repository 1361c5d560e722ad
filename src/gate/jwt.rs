//! Gives a request a bearer token for the user whom it names, so that the service sees no impersonation.

use anyhow::Result;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;
use serde_json::json;
use sha2::Sha256;

/// For a request that names nobody, such as a browser's.
const USUAL_USER: &str = "lakehouse";

/// A request with real credentials keeps them, for a service that the user has given another login.
pub fn authorize(headers: &mut HeaderMap, user_headers: &[String], key: &str) -> Result<()> {
    let text = |name: &str| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_owned());
    let basic_user = match text(AUTHORIZATION.as_str()).map(|value| user_with_no_password(&value)) {
        Some(None) => return Ok(()),
        user => user.flatten(),
    };
    let named = user_headers.iter().filter_map(|name| text(name)).find(|user| !user.is_empty());
    let token = sign(named.or(basic_user).as_deref().unwrap_or(USUAL_USER), key)?;
    headers.insert(AUTHORIZATION, format!("Bearer {token}").try_into()?);
    Ok(())
}

fn user_with_no_password(authorization: &str) -> Option<String> {
    let pair = String::from_utf8(BASE64_STANDARD.decode(authorization.strip_prefix("Basic ")?).ok()?).ok()?;
    let (user, password) = pair.split_once(':').unwrap_or((&pair, ""));
    password.is_empty().then(|| user.to_owned())
}

/// The service reads its key file as Base64.
fn sign(user: &str, key: &str) -> Result<String> {
    let parts = [json!({ "alg": "HS256" }), json!({ "sub": user })];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = Hmac::<Sha256>::new_from_slice(&BASE64_STANDARD.decode(key)?)?.chain_update(&signed).finalize();
    Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature.into_bytes())))
}
