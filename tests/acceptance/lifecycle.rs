//! `up` and `down`, again and again.

use std::collections::BTreeSet;

use crate::harness::bucket::Bucket;
use crate::harness::database::Database;
use crate::harness::{
    COUNT_TRIPS, SAMPLE_ROWS, STACK_FILE, files_under, host, on_kind, shared_stack, stack_with_trips, start_endless_job,
};

crate::trials![
    a_second_up_changes_nothing,
    two_stacks_run_side_by_side,
    down_names_the_stack_that_was_meant,
    tables_ports_and_credentials_outlive_down,
    purge_asks_first_and_leaves_nothing,
];

fn a_second_up_changes_nothing() {
    let project = stack_with_trips();
    let releases =
        || on_kind().then(|| host::kubectl(&project, &["get", "secrets", "-A", "-l", "owner=helm", "-o", "name"]));
    let snapshot = || (host::running(&project), releases(), Bucket::of(&project).names("warehouse/"));
    let before = snapshot();
    assert!(before.0.len() >= 4, "{:?}", before.0);
    let report = project.run(&["up"]).succeeds().stderr;
    assert_eq!(snapshot(), before);
    assert!(report.matches("unchanged").count() >= 5 && !report.contains("start"), "{report}");
    assert_eq!(project.query("SHOW SCHEMAS LIKE '%probe%'"), "");
}

fn two_stacks_run_side_by_side() {
    let first = stack_with_trips();
    let second = first.beside("second");
    second.write(STACK_FILE, "version: 1\nname: second\ncomponents: { minio: {} }");
    second.up();
    for variable in ["AWS_ENDPOINT_URL", "AWS_SECRET_ACCESS_KEY"] {
        assert_ne!(first.env()[variable], second.env()[variable]);
    }
    Bucket::of(&second).put("raw/only-in-second", "");
    assert_eq!(Bucket::of(&second).names("raw/"), ["only-in-second"]);
    assert!(Bucket::of(&first).names("raw/only").is_empty());

    let moved =
        second.variant("cluster: { target: existing, context: a, registry: a.test }\ncomponents: { minio: {} }");
    second.run(&["seed", "-f", moved]).exits(2).says("`cluster:` has been edited");

    // A mistake in the file does not stand in the way of `down`.
    second.run(&["down", "-f", second.variant("components: { mnio: 1 }")]).succeeds();
    let port = second.env()["AWS_ENDPOINT_URL"].replace("http://", "");
    let squatter = std::net::TcpListener::bind(port).unwrap();
    let seeded = second.variant("components: { minio: {} }\nseeds: { a: { from: ../data, to: 's3://lakehouse' } }");
    second.run(&["seed", "-f", seeded]).exits(1).says("minio is not running");
    second.run(&["up"]).exits(1).says("minio cannot have its port").says("ports:");
    drop(squatter);
    if on_kind() {
        let volume = host::docker_name(&second);
        assert!(!host::docker(&["volume", "ls", "--quiet", "--filter=dangling=true"]).contains(&volume));
        host::docker(&["rm", &format!("{volume}-volumes")]);
        host::docker(&["volume", "rm", &volume]);
        second.run(&["up"]).exits(1).says("held the stack's tables, and is gone");
    }
    second.run(&["down", "--purge", "--yes"]).succeeds();
    assert_eq!(first.query(COUNT_TRIPS), SAMPLE_ROWS);
}

fn down_names_the_stack_that_was_meant() {
    let project = shared_stack();
    project.write("stacks/renamed.yaml", "version: 1\nname: renamed\ncomponents: { minio: {} }");
    for command in ["down", "stop", "env"] {
        project.run(&[command, "-f", "stacks/renamed.yaml"]).exits(1).says("`LAKEHOUSE_NAME=shared lakehouse down`");
    }
    let mut status = project.command(&["status", "-f", "stacks/renamed.yaml"]);
    project.finish(status.env("LAKEHOUSE_NAME", "shared")).succeeds().prints("minio           ready");
}

fn tables_ports_and_credentials_outlive_down() {
    let project = stack_with_trips();
    let env = project.env();
    project.query("CREATE TABLE raw.locked_at_down (n int)");
    Database::of(&project).leave_lock_on("locked_at_down", "1 day");
    project.run(&["down"]).succeeds();
    assert_eq!(&host::listeners() - &host::EARLIER_LISTENERS, BTreeSet::new());
    assert!(project.health().values().all(|health| health == "stopped"));
    project.run(&["sql", COUNT_TRIPS]).exits(1).says("trino is not running").says("lakehouse up");

    // With no --target: the last one is remembered.
    project.run(&["up"]).succeeds();
    assert_eq!(project.query("SELECT count(DISTINCT vendor_name) FROM raw.taxis_spark"), "3");
    project.run(&["verify"]).succeeds().prints(SAMPLE_ROWS);
    assert_eq!(project.env(), env);
    assert_eq!(Database::of(&project).lock_on("locked_at_down"), None);
    project.query("INSERT INTO raw.locked_at_down VALUES 1");
}

fn purge_asks_first_and_leaves_nothing() {
    let project = shared_stack();
    project.run(&["down", "--purge"]).exits(2).says("deletes for good").says("--yes");
    assert!(project.health().values().all(|health| health == "ready"));

    let (docker_name, mut job) = (host::docker_name(&project), start_endless_job(&project));
    project.run(&["down", "--purge", "--yes"]).succeeds();
    assert_eq!(job.wait().unwrap().code(), Some(1));
    assert_eq!(host::processes_of(&project), [] as [std::path::PathBuf; 0]);
    assert_eq!(files_under(&project.home.join("stacks")), [] as [std::path::PathBuf; 0]);
    assert_eq!(&host::listeners() - &host::EARLIER_LISTENERS, BTreeSet::new());
    if on_kind() {
        let filter = format!("--filter=name={docker_name}");
        assert_eq!(
            host::docker(&["ps", "--all", "--quiet", &filter]) + &host::docker(&["volume", "ls", "--quiet", &filter]),
            ""
        );
    }
    crate::harness::purge_shared_stack();
}
