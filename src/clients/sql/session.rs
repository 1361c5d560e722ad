//! Trino keeps no session: the client echoes what each statement's replies have set. No I/O.

use std::collections::BTreeMap;

use reqwest::RequestBuilder;
use reqwest::header::HeaderMap;

/// A reply's header that sets something, the one that clears it, and the request's header that carries it.
const SINGLE: [(&str, &str, &str); 5] = [
    ("X-Trino-Set-Catalog", "", "X-Trino-Catalog"),
    ("X-Trino-Set-Schema", "", "X-Trino-Schema"),
    ("X-Trino-Set-Path", "", "X-Trino-Path"),
    ("X-Trino-Set-Authorization-User", "X-Trino-Reset-Authorization-User", "X-Trino-User"),
    ("X-Trino-Started-Transaction-Id", "X-Trino-Clear-Transaction-Id", "X-Trino-Transaction-Id"),
];
/// The same, for those that hold `name=value` entries.
const LISTED: [(&str, &str, &str); 3] = [
    ("X-Trino-Set-Session", "X-Trino-Clear-Session", "X-Trino-Session"),
    ("X-Trino-Added-Prepare", "X-Trino-Deallocated-Prepare", "X-Trino-Prepared-Statement"),
    ("X-Trino-Set-Role", "", "X-Trino-Role"),
];
const DEFAULTS: [(&str, &str); 6] = [
    ("X-Trino-User", "lakehouse"),
    ("X-Trino-Original-User", "lakehouse"),
    ("X-Trino-Catalog", "lakehouse"),
    ("X-Trino-Time-Zone", "UTC"),
    // Says that the client can carry a transaction.
    ("X-Trino-Transaction-Id", "NONE"),
    // Without the first, times are rounded to milliseconds.
    ("X-Trino-Client-Capabilities", "PARAMETRIC_DATETIME,PATH,SESSION_AUTHORIZATION"),
];

pub struct Session {
    pub source: &'static str,
    single: BTreeMap<&'static str, String>,
    /// By header and name, still encoded as Trino sent them.
    listed: BTreeMap<(&'static str, String), String>,
}

impl Default for Session {
    fn default() -> Self {
        Self { source: "lakehouse", single: BTreeMap::new(), listed: BTreeMap::new() }
    }
}

impl Session {
    pub fn set_property(&mut self, name: &str, value: &str) {
        self.listed.insert((LISTED[0].2, name.to_owned()), value.to_owned());
    }

    pub fn place(&self) -> String {
        let [catalog, schema] = [0, 1].map(|index| self.single.get(SINGLE[index].2).map(String::as_str));
        catalog.or(Some("lakehouse")).into_iter().chain(schema).collect::<Vec<_>>().join(".")
    }

    pub fn add_to(&self, request: RequestBuilder) -> RequestBuilder {
        let single: BTreeMap<_, _> =
            DEFAULTS.into_iter().chain(self.single.iter().map(|(name, value)| (*name, value.as_str()))).collect();
        let request = single
            .into_iter()
            .fold(request.header("X-Trino-Source", self.source), |request, (name, value)| request.header(name, value));
        self.listed
            .iter()
            .fold(request, |request, ((header, name), value)| request.header(*header, format!("{name}={value}")))
    }

    pub fn update(&mut self, reply: &HeaderMap) {
        let values =
            |name: &str| reply.get_all(name).iter().filter_map(|value| value.to_str().ok()).collect::<Vec<_>>();
        for (set, clear, header) in SINGLE {
            self.single.extend(values(set).pop().map(|value| (header, value.to_owned())));
            if reply.contains_key(clear) {
                self.single.remove(header);
            }
        }
        for (set, clear, header) in LISTED {
            let entries = values(set).into_iter().filter_map(|entry| entry.split_once('='));
            self.listed.extend(entries.map(|(name, value)| ((header, name.to_owned()), value.to_owned())));
            values(clear).into_iter().for_each(|name| drop(self.listed.remove(&(header, name.to_owned()))));
        }
    }
}
