//! Decides who gets in, and words each refusal. No I/O but a look at the machine's users.

use std::collections::BTreeSet;

use hyper::HeaderMap;
use hyper::header::{HOST, ORIGIN, REFERER};
use nix::unistd::{Uid, User};
use url::Url;

use crate::base::http::is_loopback;
use crate::stack::access::Allow;

pub struct Admission {
    users: Vec<Uid>,
    hosts: Vec<String>,
    /// Those of the stack, whose pages may call each other.
    ports: BTreeSet<u16>,
}

fn how_to_allow(key: &str, name: &str) -> String {
    format!(
        "To let it in, the stack's owner adds `allow: {{ {key}: [{name}] }}` to the stack file, and runs `lakehouse up`"
    )
}

impl Admission {
    /// A user whom this machine lacks is passed over, as teammates share the stack file.
    pub fn new(allow: &Allow, ports: BTreeSet<u16>) -> Self {
        let find =
            |name: &String| name.parse().ok().map(Uid::from_raw).or_else(|| Some(User::from_name(name).ok()??.uid));
        let users = allow.users.iter().filter_map(find).chain([Uid::effective(), Uid::from_raw(0)]).collect();
        Self { users, hosts: allow.hosts.iter().map(|host| host.to_lowercase()).collect(), ports }
    }

    pub fn admit_user(&self, user: Option<Uid>) -> Result<(), String> {
        match user {
            Some(user) if self.users.contains(&user) => Ok(()),
            Some(user) => {
                Err(format!("this stack is not open to user {user}. {}", how_to_allow("users", &user.to_string())))
            }
            None => Err("this stack is open only to its owner, and cannot tell whose connection this is".to_owned()),
        }
    }

    /// A browser runs as the owner, so only its headers show that a foreign page is behind a request.
    pub fn admit_request(&self, headers: &HeaderMap) -> Result<(), String> {
        let text = |name: &str| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let host = text(HOST.as_str()).unwrap_or("localhost".into());
        // The port is not looked at, since a tunnel may have any.
        let target = Url::parse(&format!("http://{host}")).ok();
        let Some(target) = target.filter(|url| url.host_str().is_some_and(is_loopback) || self.is_listed(url)) else {
            return Err(format!("this stack does not answer to the host {host}. {}", how_to_allow("hosts", "HOST")));
        };
        match text(ORIGIN.as_str()).or(text(REFERER.as_str())) {
            Some(page) if Url::parse(&page).is_ok_and(|page| self.is_own(&page, &target)) => Ok(()),
            // A page can withhold its address from a link or an image, but not this header.
            None if text("sec-fetch-site").is_none_or(|site| site == "none" || site == "same-origin") => Ok(()),
            _ => Err(format!(
                "this request comes from a page that is not the stack's; open the address by itself. {}",
                how_to_allow("hosts", "HOST:PORT")
            )),
        }
    }

    fn is_listed(&self, url: &Url) -> bool {
        let (Some(host), Some(port)) = (url.host_str(), url.port_or_known_default()) else { return false };
        self.hosts.iter().any(|listed| listed == host || *listed == format!("{host}:{port}"))
    }

    /// Another port of loopback may be any user's.
    fn is_own(&self, page: &Url, target: &Url) -> bool {
        let is_of_stack =
            page.host_str().is_some_and(is_loopback) && page.port().is_some_and(|port| self.ports.contains(&port));
        page.origin() == target.origin() || is_of_stack || self.is_listed(page)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn admits(headers: &[(&'static str, &str)]) -> bool {
        let allow = Allow { users: Vec::new(), hosts: vec!["Dev.Example".to_owned(), "localhost:3000".to_owned()] };
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Admission::new(&allow, [20000].into()).admit_request(&headers).is_ok()
    }

    #[test]
    fn a_request_needs_a_host_and_a_page_that_are_the_stacks_or_are_listed() {
        for host in ["127.0.0.1:20000", "LOCALHOST:9", "[::1]:9", "a.localhost:20000", "dev.example:8", "dev.example"] {
            assert!(
                admits(&[("host", host)]) && admits(&[("host", host), ("origin", &format!("http://{host}"))]),
                "{host}"
            );
        }
        for host in
            ["", "0.0.0.0:20000", "localhost.example", "127.0.0.1.example", "localhost@example", "a.dev.example"]
        {
            assert!(!admits(&[("host", host)]), "{host}");
        }
        for header in ["origin", "referer"] {
            let from = |page| admits(&[("host", "127.0.0.1:20001"), (header, page)]);
            assert!(["http://localhost:20000", "https://dev.example", "http://localhost:3000"].into_iter().all(from));
            assert!(
                !["null", "http://127.0.0.1:3001", "http://localhost", "http://example:20000"].into_iter().any(from)
            );
        }
        assert!(admits(&[("sec-fetch-site", "none")]));
        assert!(!admits(&[("sec-fetch-site", "cross-site")]) && !admits(&[("sec-fetch-site", "same-site")]));
    }

    #[test]
    fn only_the_owner_root_and_listed_users_get_in() {
        let allow = Allow { users: ["4242", "daemon", "no-such-user"].map(str::to_owned).into(), hosts: Vec::new() };
        let admission = Admission::new(&allow, BTreeSet::new());
        let admits = |uid| admission.admit_user(Some(Uid::from_raw(uid))).is_ok();
        assert!([0, 1, 4242, Uid::effective().as_raw()].into_iter().all(admits));
        assert!(!admits(4243) && admission.admit_user(None).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_name_under_a_foreign_domain_gets_in(start in r"(localhost|127\.0\.0\.1|dev\.example|[a-z0-9]|\.|-){0,5}", port: u16) {
            let host = format!("{start}.foreign.test:{port}");
            let page = format!("http://{host}");
            prop_assert!(!admits(&[("host", &host), ("origin", &page)]));
            prop_assert!(!admits(&[("host", "127.0.0.1:20000"), ("origin", &page)]));
        }
    }
}
