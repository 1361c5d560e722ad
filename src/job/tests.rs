//! What a manifest becomes, and whose credentials it is given.

use super::addresses;
use crate::application::file::JobFile;
use crate::application::submission::{Overrides, Role, Submission};
use crate::stack::template::{self, Site};
use crate::stack::{Capability, Stack};

const STACK: &str = "
version: 1
name: a
components: { spark: { conf: { a: stack, b: stack, c: stack }, env: { A: stack } } }
services:
  cache:
    packages: [a]
    template: ../tests/acceptance/services/idle.yaml.j2
    listeners: { resp: { port: 6379, scheme: redis } }
    secrets: [password]";
const ALL_SECRETS: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "CACHE_PASSWORD"];

/// `fields` go in the manifest's `spec`. Also returns what the user is told.
fn translate(fields: &str, overrides: &Overrides) -> (Submission, String) {
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    let head = "apiVersion: sparkoperator.k8s.io/v1beta2\nkind: SparkApplication\nmetadata: { name: a }";
    let spec = format!("spec: {{ type: Python, mainApplicationFile: 'local:///a.py', {fields} }}");
    fs_err::write(&file, format!("{head}\n{spec}")).unwrap();
    let stack = Stack::from_text(STACK).unwrap();
    let site = Site::for_checking(&stack);
    let spark = stack.require(Capability::Spark).unwrap();
    let engine = template::engine(&stack, spark, &site).unwrap();
    let mut job = Submission::new(&JobFile::load(file.path()).unwrap().jobs[0], overrides, &engine, &spark.namespace);
    let notes = addresses::adapt(&mut job, &stack, &site).join("\n");
    (job, notes)
}

#[test]
fn only_a_job_on_the_stacks_s3_gets_its_keys() {
    let cases = [
        ("", &ALL_SECRETS[..]),
        ("hadoopConf: { fs.s3a.endpoint: 'http://minio.minio.svc:9000/' }", &ALL_SECRETS),
        ("hadoopConf: { fs.s3a.endpoint: 'https://example.org' }", &["CACHE_PASSWORD"]),
        ("hadoopConf: { fs.s3a.bucket.b.endpoint: 'http://minio:9000.example.org' }", &["CACHE_PASSWORD"]),
        ("sparkConf: { spark.sql.catalog.b.s3.endpoint: 'https://example.org' }", &["CACHE_PASSWORD"]),
        ("sparkConf: { spark.executorEnv.AWS_ENDPOINT_URL: 'https://example.org' }", &["CACHE_PASSWORD"]),
        (
            "driver: { env: [{ name: S3_ENDPOINT, valueFrom: { secretKeyRef: { name: a, key: b } } }] }",
            &["CACHE_PASSWORD"],
        ),
        ("driver: { envVars: { CACHE_PASSWORD: mine } }", &ALL_SECRETS[..2]),
    ];
    for (fields, expected) in cases {
        assert_eq!(Vec::from_iter(translate(fields, &Overrides::default()).0.secret_env.keys()), expected, "{fields}");
    }
}

#[test]
fn keys_that_cannot_work_are_replaced() {
    let fields = "hadoopConf: { fs.s3a.secret.key: mine }, executor: { envVars: { AWS_ACCESS_KEY_ID: mine } }";
    let (job, notes) = translate(fields, &Overrides::default());
    assert!(job.conf.values().chain(job.executor.env.values()).all(|value| value != "mine"));
    assert!(notes.contains("in place of its own"), "{notes}");
}

#[test]
fn a_job_gets_each_services_address() {
    let (job, _) = translate(
        "arguments: ['cache.services.svc.cluster.local:6379', 'my.cache.services:6379']",
        &Overrides::default(),
    );
    assert_eq!(Role::BOTH.map(|role| &job.part(role).env["CACHE_RESP_URL"]), ["redis://cache:6379"; 2]);
    assert_eq!(job.arguments, ["cache:6379", "my.cache.services:6379"]);
}

#[test]
fn the_command_line_wins_over_the_manifest_and_that_over_the_stack() {
    let overrides = Overrides { conf: [("c".into(), "command".into())].into(), ..Overrides::default() };
    let (job, _) =
        translate("sparkConf: { b: manifest, c: manifest }, driver: { envVars: { A: manifest } }", &overrides);
    assert_eq!(["a", "b", "c"].map(|key| &job.conf[key]), ["stack", "manifest", "command"]);
    assert_eq!(Role::BOTH.map(|role| &job.part(role).env["A"]), ["manifest", "stack"]);
}

#[test]
fn fields_become_sparks_own_settings() {
    let fields = "executor: { instances: 3, cores: 2, memory: 2g }, mainClass: B, arguments: ['-- a'],
        deps: { jars: ['local:///b.jar'] }, sparkConf: { spark.jars: 'local:///a.jar', spark.master: yarn }";
    let (job, _) = translate(fields, &Overrides::default());
    assert_eq!([job.executors(), job.cores(Role::Executor), job.heap_mib(Role::Executor)], [3, 2, 2048]);
    let line = job.command_line([("spark.master".into(), "local".into())].into());
    let has = |setting: &str| line.iter().any(|word| word == setting);
    assert!(has("spark.jars=local:///a.jar,local:///b.jar") && has("spark.master=local") && !has("spark.master=yarn"));
    assert_eq!(line[line.len() - 4..], ["--class", "B", "local:///a.py", "-- a"]);
}
