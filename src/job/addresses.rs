//! Decides whose S3 a job talks to, and so whether it gets the stack's credentials. No I/O.

use regex::Regex;

use crate::application::submission::{Role, Submission};
use crate::stack::definition::Listener;
use crate::stack::template::Site;
use crate::stack::{Capability, Stack};

const ENDPOINT_VARIABLES: [&str; 3] = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "S3_ENDPOINT"];
const KEY_SUFFIXES: [&str; 4] = [".access.key", ".secret.key", ".s3.access-key-id", ".s3.secret-access-key"];

fn is_s3_property(key: &str) -> bool {
    key.contains(".fs.s3a.") || key.contains(".s3.")
}

/// Returns what the user should be told.
pub fn adapt(job: &mut Submission, stack: &Stack, site: &Site) -> Vec<String> {
    let mut notes = replace_usual_addresses(job, stack, site);
    let ours = site.bound_endpoint(stack.usual_provider(Capability::S3));
    let is_of_s3 = |key: &String| stack.s3_keys().contains(&key.as_str());
    // A job's own value for another service's secret stands.
    let is_given = |name| {
        [&job.driver, &job.executor]
            .iter()
            .any(|part| part.env.contains_key(name) || part.linked_env.contains_key(name))
    };
    let given = Vec::from_iter(job.secret_env.keys().filter(|name| is_given(*name)).cloned());
    job.secret_env.retain(|name, key| is_of_s3(key) || !given.contains(name));
    let in_conf = job.conf.iter().filter(|(key, _)| is_s3_property(key) && key.ends_with(".endpoint"));
    let variables = Role::BOTH.into_iter().flat_map(|role| &job.part(role).env);
    let in_env = variables.filter(|(name, _)| ENDPOINT_VARIABLES.contains(&name.as_str()));
    let elsewhere = in_conf
        .chain(in_env)
        .filter(|(_, endpoint)| endpoint.trim_start_matches("http://").trim_end_matches('/') != ours)
        .map(|(setting, _)| setting);
    let linked = Role::BOTH.into_iter().flat_map(|role| job.part(role).linked_env.keys());
    let unknown = linked.filter(|name| ENDPOINT_VARIABLES.contains(&name.as_str()));

    if let Some(setting) = elsewhere.chain(unknown).next() {
        notes.push(format!(
            "{setting} names another S3 service, so the job does not get the stack's credentials for S3"
        ));
        job.secret_env.retain(|_, key| !is_of_s3(key));
        return notes;
    }
    // No other keys can work against the stack's S3.
    let is_key = |key: &String| is_s3_property(key) && KEY_SUFFIXES.iter().any(|suffix| key.ends_with(suffix));
    let mut replaced = job.conf.extract_if(.., |key, _| is_key(key)).count();
    for part in [&mut job.driver, &mut job.executor] {
        replaced += part.env.extract_if(.., |name, _| job.secret_env.contains_key(name)).count();
        replaced += part.linked_env.extract_if(.., |name, _| job.secret_env.contains_key(name)).count();
    }
    if replaced > 0 {
        notes.push("The job uses the stack's S3, so it gets the stack's credentials in place of its own".to_owned());
    }
    notes
}

/// Existing manifests name services as they are known inside a cluster.
fn replace_usual_addresses(job: &mut Submission, stack: &Stack, site: &Site) -> Vec<String> {
    let mut notes = Vec::new();
    for service in stack.services() {
        for (listener, Listener { port, .. }) in &service.listeners {
            let host = format!("{}.{}", service.name, service.namespace);
            let real = site.endpoint(service, listener);
            let pattern = format!(r"(^|[^\w.-]){}(\.svc(\.cluster\.local)?)?:{port}\b", regex::escape(&host));
            let usual = Regex::new(&pattern).expect("the names are escaped");
            let settings = [&mut job.conf, &mut job.driver.env, &mut job.executor.env]
                .into_iter()
                .flat_map(|map| map.values_mut());
            let mut changed = false;
            for text in settings.chain(&mut job.arguments) {
                let replaced = usual.replace_all(text, format!("${{1}}{real}")).into_owned();
                changed |= std::mem::replace(text, replaced) != *text;
            }
            if changed {
                notes.push(format!("The job gets {real} in place of {host}.svc.cluster.local:{port}"));
            }
        }
    }
    notes
}
