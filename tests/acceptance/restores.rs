//! Saves and restores that meet damage, an interruption or another writer.

use serde_json::{Value, json};

use crate::harness::bucket::Bucket;
use crate::harness::database::Database;
use crate::harness::server::{dead_url, sha256};
use crate::harness::{
    Project, STACK_FILE, outcome_of, outcome_within, stack_with_trips, wait_for_rows, wait_until_it_says,
};
use crate::snapshots::{Pause, stored};

crate::trials![
    #[parallel]
    a_damaged_copy_is_never_trusted,
    #[parallel]
    a_second_save_of_one_name_asks,
    #[parallel]
    up_takes_a_new_port_or_target_before_it_finishes_a_restore,
    commits_wait_for_a_save,
    a_restore_ends_the_queries_that_are_writing,
    only_a_table_that_could_be_read_before_fails_a_restore,
    a_catalog_is_replaced_whole_or_not_at_all,
];

/// As a restore leaves things if it is killed once it has saved the present state.
fn leave_journal(project: &Project, snapshot: &str, backup: &str, abandoned: &[&str]) {
    let journal =
        json!({ "version": 1, "snapshot": snapshot, "backup": backup, "abandoned": abandoned, "is_replaced": false });
    std::fs::write(project.state_folder().join("restore-local.json"), journal.to_string()).unwrap();
}

fn last_backup(project: &Project) -> String {
    let all = project.run(&["snapshot", "list", "--json"]).json();
    let names = all.as_array().unwrap().iter().filter_map(|one| one["name"].as_str());
    names.filter(|name| name.starts_with("before-restore-")).max().unwrap().to_owned()
}

fn a_damaged_copy_is_never_trusted() {
    let project = Project::small("rotten", "");
    let (bucket, snapshot) =
        (Bucket::of(&project), |verb, name: &str| project.run(&["snapshot", verb, name]).succeeds());
    let rot = || std::fs::write(stored(&project, "good"), "rot!").unwrap();
    snapshot("save", "empty");
    bucket.put("a", "good");
    snapshot("save", "full");

    rot();
    snapshot("save", "again");
    assert_eq!(std::fs::read(stored(&project, "good")).unwrap(), b"good");
    rot();
    snapshot("restore", "empty").says("Removing 1 object: s3://lakehouse/a");
    snapshot("restore", &last_backup(&project));
    assert_eq!(bucket.contents("")["a"], b"good");

    // The damage comes while the restore stands interrupted.
    leave_journal(&project, "empty", "full", &[]);
    rot();
    project.up();
    snapshot("restore", "full");
    assert_eq!(bucket.contents("")["a"], b"good");

    // So does another writer, with as many bytes as an abandoned restore would have uploaded.
    bucket.put("a", "late");
    leave_journal(&project, "empty", "empty", &["full"]);
    project.up();
    assert_eq!(bucket.contents("")["a"], b"late");
    leave_journal(&project, "full", "empty", &[]);
    project.up().says("Overwriting 1 object");
    snapshot("restore", &last_backup(&project));
    assert_eq!(bucket.contents("")["a"], b"late");
}

fn a_second_save_of_one_name_asks() {
    let project = Project::small("twice", "");
    Bucket::of(&project).put("a", "first");
    project.run(&["snapshot", "save", "earlier"]).succeeds();
    let (pause, first) = Pause::at(&project, "first", &["snapshot", "save", "same"]);
    let mut second = project.start(&["snapshot", "save", "same"]);
    wait_until_it_says(&mut second, "Waiting for another");
    drop(pause);
    outcome_of(first).succeeds();
    outcome_of(second).exits(2).says("Replace the snapshot same?");
}

fn up_takes_a_new_port_or_target_before_it_finishes_a_restore() {
    let project = Project::small("stranded", "");
    Bucket::of(&project).put("saved", "");
    project.run(&["snapshot", "save", "one"]).succeeds();
    Bucket::of(&project).delete("saved");
    project.run(&["down"]).succeeds();
    leave_journal(&project, "one", "before", &[]);
    let _squatter = std::net::TcpListener::bind(project.env()["AWS_ENDPOINT_URL"].replace("http://", "")).unwrap();
    project.run(&["up"]).exits(1).says("minio cannot have its port");
    project
        .finish(project.command(&["up", "--target", "kind"]).env("PATH", "/nonexistent"))
        .exits(1)
        .says("needs Docker");

    let port = dead_url().rsplit(':').next().unwrap().to_owned();
    project.write(
        STACK_FILE,
        format!("version: 1\nname: stranded\ncomponents: {{ minio: {{ ports: {{ api: {port} }} }} }}"),
    );
    project.run(&["up"]).succeeds().says("Finishing the interrupted restore");
    assert_eq!(Bucket::of(&project).names(""), ["saved"]);
}

fn commits_wait_for_a_save() {
    let project = stack_with_trips();
    project.query("CREATE TABLE raw.during AS SELECT 1 AS n");
    Bucket::of(&project).put("marker", "for a commit");
    project.run(&["snapshot", "save", "earlier"]).succeeds();
    let (pause, save) = Pause::at(&project, "for a commit", &["snapshot", "save", "during"]);
    let mut insert = project.start(&["sql", "INSERT INTO raw.during VALUES 2"]);
    wait_until_it_says(&mut insert, "A write is waiting for a snapshot to be saved");
    assert_eq!(project.query("SELECT sum(n) FROM raw.during"), "1");
    drop(pause);
    [save, insert].into_iter().for_each(|command| drop(outcome_of(command).succeeds()));
    assert_eq!(project.query("SELECT sum(n) FROM raw.during"), "3");
}

fn a_restore_ends_the_queries_that_are_writing() {
    let project = stack_with_trips();
    project.query("CREATE TABLE raw.in_flight AS SELECT BIGINT '1' AS n");
    project.run(&["snapshot", "save", "quiet"]).succeeds();
    let mut insert = project.start(&["sql", &format!("INSERT INTO raw.in_flight {}", crate::queries::ENDLESS)]);
    let running = "SELECT count(*) FROM system.runtime.queries WHERE query LIKE 'INSERT%' AND state = 'RUNNING'";
    wait_for_rows(&project, running, "1");
    // `sql` would cancel it on seeing the metastore stop. Other clients do not.
    insert.kill().and_then(|()| insert.wait()).unwrap();
    project.run(&["snapshot", "restore", "quiet"]).succeeds().says("Stopped Trino");
    assert_eq!(project.query(running), "0");
}

fn only_a_table_that_could_be_read_before_fails_a_restore() {
    let project = stack_with_trips();
    project.query("CREATE TABLE raw.torn AS SELECT 1 AS n");
    // Without reading the file, which Trino would then have in its cache.
    let path = project.query(r#"SELECT file_path FROM raw."torn$files""#);
    Bucket::of(&project).delete(path.splitn(4, '/').last().unwrap());
    project.run(&["snapshot", "save", "torn"]).succeeds();
    project.run(&["snapshot", "restore", "torn"]).succeeds().says("warning: Trino cannot read raw.torn");
    project.query("CREATE OR REPLACE TABLE raw.torn AS SELECT 1 AS n");
    project.run(&["snapshot", "restore", "torn"]).exits(1).says("not every table can still be read:\n  raw.torn");
    project.query("DROP TABLE raw.torn");
}

fn a_catalog_is_replaced_whole_or_not_at_all() {
    let project = stack_with_trips();
    project.run(&["snapshot", "save", "sound"]).succeeds();
    let (folder, dump) = (project.home.join("snapshots/shared"), "SELECT 1 / 0;");
    let mut manifest: Value = serde_json::from_slice(&std::fs::read(folder.join("sound.json")).unwrap()).unwrap();
    manifest["database"] = json!({ "sha256": sha256(dump.as_bytes()), "size": dump.len() });
    manifest["objects"] = json!([]);
    std::fs::write(stored(&project, dump), dump).unwrap();
    std::fs::write(folder.join("unsound.json"), manifest.to_string()).unwrap();

    let before = Bucket::of(&project).names("warehouse/raw");
    outcome_within(project.start(&["snapshot", "restore", "unsound"]), 200).exits(1).says("is unfinished");
    let tables = Database::of(&project).query(r#"SELECT "TBL_NAME" FROM "TBLS""#);
    assert!(tables.contains(&"taxis_spark".to_owned()) && Bucket::of(&project).names("warehouse/raw") == before);
    project.run(&["snapshot", "restore", "sound"]).succeeds();
}
