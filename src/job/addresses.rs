//! Decides whose S3 a job talks to, and so whether it gets the stack's credentials. No I/O.

use super::submission::{Role, Submission};
use crate::stack::catalog::MINIO;
use crate::stack::catalog::catalog;
use crate::stack::template::Site;

const ENDPOINT_VARIABLES: [&str; 3] = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "S3_ENDPOINT"];
const KEY_SUFFIXES: [&str; 4] = [".access.key", ".secret.key", ".s3.access-key-id", ".s3.secret-access-key"];

fn is_s3_property(key: &str) -> bool {
    key.contains(".fs.s3a.") || key.contains(".s3.")
}

/// Returns what the user should be told.
pub fn adapt(job: &mut Submission, site: &Site) -> Vec<String> {
    let mut notes = replace_usual_addresses(job, site);
    let ours = site.endpoint(MINIO, "api");
    let in_conf = job.conf.iter().filter(|(key, _)| is_s3_property(key) && key.ends_with(".endpoint"));
    let variables = Role::BOTH.into_iter().flat_map(|role| job.env(role));
    let in_env = variables.filter(|(name, _)| ENDPOINT_VARIABLES.contains(&name.as_str()));
    let foreign = in_conf
        .chain(in_env)
        .find(|(_, endpoint)| endpoint.trim_start_matches("http://").trim_end_matches('/') != ours);

    if let Some((setting, _)) = foreign {
        notes.push(format!("{setting} names another S3 service, so the job does not get the stack's credentials"));
        job.secret_env.clear();
        return notes;
    }
    // No other keys can work against the stack's MinIO.
    let count = |job: &Submission| job.conf.len() + job.driver_env.len() + job.executor_env.len();
    let before = count(job);
    job.conf.retain(|key, _| !(is_s3_property(key) && KEY_SUFFIXES.iter().any(|suffix| key.ends_with(suffix))));
    for env in [&mut job.driver_env, &mut job.executor_env] {
        env.retain(|name, _| !job.secret_env.contains_key(name));
    }
    if count(job) < before {
        notes.push("The job uses the stack's S3, so it gets the stack's credentials in place of its own".to_owned());
    }
    notes
}

/// Existing manifests name services as they are known inside a cluster.
fn replace_usual_addresses(job: &mut Submission, site: &Site) -> Vec<String> {
    let mut notes = Vec::new();
    for service in catalog().services() {
        for (listener, port) in &service.ports {
            let (usual, real) = (format!("{}:{port}", service.cluster_host()), site.endpoint(&service.name, listener));
            let settings = [&mut job.conf, &mut job.driver_env, &mut job.executor_env]
                .into_iter()
                .flat_map(|map| map.values_mut());
            let mut texts =
                settings.chain(&mut job.arguments).filter(|text| usual != real && text.contains(&usual)).peekable();
            if texts.peek().is_some() {
                notes.push(format!("The job gets {real} in place of {usual}"));
            }
            texts.for_each(|text| *text = text.replace(&usual, &real));
        }
    }
    notes
}
