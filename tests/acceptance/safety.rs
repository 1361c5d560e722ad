//! What a stack exposes, and what it leaves alone.

use std::io::Read;
use std::os::unix::fs::MetadataExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::harness::database::Database;
use crate::harness::{
    Project, USERS_KUBECONFIG, files_under, host, interrupt, on_kind, shared_stack, stack_with_trips, start_endless_job,
};

crate::trials![
    every_listener_is_on_loopback,
    credentials_are_private_and_appear_nowhere_else,
    job_files_cannot_be_listed_without_credentials,
    postgres_needs_the_password,
    the_users_kubeconfig_is_left_alone,
    another_folder_cannot_take_the_stack_by_accident,
];

fn every_listener_is_on_loopback() {
    let project = shared_stack();
    let job = start_endless_job(&project);
    let listeners = &host::listeners() - &host::EARLIER_LISTENERS;
    interrupt(job);
    let exposed: Vec<_> = listeners.iter().filter(|address| !address.ip().is_loopback()).collect();
    assert!(exposed.is_empty(), "{exposed:?}");

    let ports: std::collections::BTreeSet<_> = listeners.iter().map(|address| address.port()).collect();
    let status = project.run(&["status"]).succeeds().stdout;
    assert_eq!(ports.iter().filter(|port| status.contains(&format!(":{port}"))).count(), 6, "{listeners:?}\n{status}");
    // Beside those six: the Kubernetes API, or else Spark's UI, driver, block manager and Python gateway.
    assert!(ports.len() >= 6 + if on_kind() { 1 } else { 4 }, "{listeners:?}");
}

fn credentials_are_private_and_appear_nowhere_else() {
    let project = stack_with_trips();
    let file = project.state_folder().join("credentials.json");
    assert_eq!(project.credentials().len(), 4);
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(project.state_folder().metadata().unwrap().mode() & 0o777, 0o700);

    let job = start_endless_job(&project);
    let command_lines = host::command_lines();
    assert!(command_lines.contains("TrinoServer") && command_lines.contains("endless.py"));
    project.assert_no_credentials("a command line", &command_lines);
    if on_kind() {
        assert_none_in_the_cluster(&project);
    }
    interrupt(job);

    // `logs` would show a credential by its name.
    for service in project.health().keys() {
        let log = project.run(&["logs", service]).succeeds().stdout;
        assert!(
            !log.is_empty()
                && !log.contains("[s3-")
                && !log.contains("[postgres-password]")
                && !log.contains("[gate.key]"),
            "{service}:\n{log}"
        );
    }
    let is_store = |path: &std::path::Path| path == file || path.iter().any(|part| part == "data" || part == "secrets");
    for path in files_under(&project.state_folder()).iter().filter(|path| !is_store(path)) {
        let text = String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
        project.assert_no_credentials(&path.display().to_string(), &text);
    }
}

fn assert_none_in_the_cluster(project: &Project) {
    let objects =
        host::kubectl(project, &["get", "configmaps,pods,deployments,statefulsets,events", "-A", "-o", "json"]);
    project.assert_no_credentials("a Kubernetes object", &objects);
    let records =
        host::kubectl(project, &["get", "secrets", "-A", "-l", "owner=helm", "-o", "jsonpath={..data.release}"]);
    assert!(records.split(' ').count() >= 4);
    for record in records.split(' ') {
        let gzip = BASE64_STANDARD.decode(BASE64_STANDARD.decode(record).unwrap()).unwrap();
        let mut release = String::new();
        flate2::read::GzDecoder::new(&gzip[..]).read_to_string(&mut release).unwrap();
        project.assert_no_credentials("a Helm release", &release);
    }
}

fn job_files_cannot_be_listed_without_credentials() {
    let endpoint = &stack_with_trips().env()["AWS_ENDPOINT_URL"];
    // A connection for each request, since a server may close a kept one at any moment.
    let client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for path in ["lakehouse-internal/?prefix=jobs/", "lakehouse-internal/seeds/taxi.json", "lakehouse/"] {
        let response = runtime.block_on(async { client.get(format!("{endpoint}/{path}")).send().await });
        assert_eq!(response.unwrap().status(), 403, "{path}");
    }
}

fn postgres_needs_the_password() {
    let refusal = Database::with_password(&shared_stack(), "guess").err().unwrap();
    assert_eq!(refusal.code(), Some(&tokio_postgres::error::SqlState::INVALID_PASSWORD));
}

/// Any reader would have failed on it, in this test or an earlier one.
fn the_users_kubeconfig_is_left_alone() {
    let project = stack_with_trips();
    assert_eq!(std::fs::read_to_string(project.users_kubeconfig()).unwrap(), USERS_KUBECONFIG);
    let private = project.env().get("KUBECONFIG").map(std::path::PathBuf::from);
    assert_eq!(private.is_some_and(|path| path.is_file() && path.starts_with(project.state_folder())), on_kind());
}

fn another_folder_cannot_take_the_stack_by_accident() {
    let project = shared_stack();
    let (before, namesake) = (host::running(&project), project.beside(&project.name));
    for arguments in [&["up"][..], &["down", "--purge", "--yes"], &["env"]] {
        namesake
            .run(arguments)
            .exits(2)
            .says(&project.folder.display().to_string())
            .says("LAKEHOUSE_NAME")
            .says("--adopt");
    }
    namesake.run(&["up", "--adopt"]).succeeds();
    project.run(&["up", "--adopt"]).succeeds();
    assert_eq!(host::running(&project), before);
}
