//! Saving and restoring, on one target and between two.

use std::io::Write;
use std::path::PathBuf;

use crate::harness::bucket::Bucket;
use crate::harness::server::sha256;
use crate::harness::{
    COUNT_TRIPS, Project, SAMPLE_ROWS, eventually, files_under, interrupt, on_kind, outcome_of, stack_with_trips,
    start_endless_job, wait_until_it_says, write_sql_job,
};

crate::trials![
    a_restore_brings_back_tables_and_objects,
    #[once]
    #[parallel]
    contents_are_stored_once_and_checked,
    a_running_job_holds_both_back,
    a_job_waits_for_a_restore_that_is_checking,
];

const ROWS: &str = "SELECT array_sort(array_agg(n)) FROM raw.saved";

fn a_restore_brings_back_tables_and_objects() {
    let project = stack_with_trips();
    project.query("CREATE TABLE raw.saved AS SELECT 1 AS n");
    project.run(&["snapshot", "save", "one"]).succeeds();
    project.query("INSERT INTO raw.saved VALUES 2");
    project.query("DROP TABLE raw.taxis_spark; CREATE TABLE raw.unsaved (n int)");
    Bucket::of(&project).put("extra/object", "");
    if on_kind() {
        return it_crosses_to_local_and_back(&project);
    }

    let mut restore = project.start(&["snapshot", "restore", "one"]);
    eventually("the journal", || project.state_folder().join("restore-local.json").exists().then_some(()));
    project.run(&["sql", ROWS]).exits(1).says("snapshot one is being restored");
    restore.kill().and_then(|()| restore.wait()).unwrap();
    project.run(&["snapshot", "delete", "one", "--yes"]).exits(1).says("an unfinished restore needs one");
    let finished = project.run(&["sql", ROWS]).succeeds().says("Finishing the interrupted restore").prints("[1]");
    finished.says("s3://lakehouse/extra/object").says("Removed 1 table: raw.unsaved");
    project.run(&["verify"]).succeeds();
    assert!(Bucket::of(&project).names("extra/").is_empty());
    // The metastore must not hand out ids that the restored catalog has used.
    project.query("CREATE TABLE raw.after_restore AS SELECT 1 AS n");

    let all = project.run(&["snapshot", "list", "--json"]).json();
    let backup = all
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|one| one["name"].as_str())
        .find(|name| name.starts_with("before-restore-"))
        .unwrap();
    project.run(&["snapshot", "restore", backup]).succeeds();
    assert_eq!(
        (project.query(ROWS), Bucket::of(&project).names("extra/")),
        ("\"[1,2]\"".to_owned(), vec!["object".to_owned()])
    );
    project.run(&["snapshot", "restore", "one"]).succeeds();
}

fn it_crosses_to_local_and_back(project: &Project) {
    assert_eq!(project.plan(&["--target", "local"])["target kind"], "delete");
    project.run(&["up", "--target", "local"]).succeeds().says("its tables stay there");
    project.run(&["snapshot", "restore", "one"]).succeeds();
    project.query("INSERT INTO raw.saved VALUES 3");
    project.run(&["snapshot", "save", "two"]).succeeds();

    project.up();
    assert_eq!(project.query(ROWS), "\"[1,2]\"");
    project.run(&["snapshot", "restore", "two"]).succeeds();
    assert_eq!([ROWS, COUNT_TRIPS].map(|sql| project.query(sql)), ["\"[1,3]\"", SAMPLE_ROWS]);
    assert!(Bucket::of(project).names("extra/").is_empty());
}

fn contents_are_stored_once_and_checked() {
    let project = Project::new("stored");
    project.write(crate::harness::STACK_FILE, "version: 1\nname: stored\ncomponents: { minio: {} }");
    project.run(&["up", "--target", "local"]).succeeds();
    let (bucket, contents) = (Bucket::of(&project), || files_under(&project.home.join("snapshots/stored/contents")));
    ["a", "b/é +%"].iter().for_each(|key| bucket.put(key, "same"));
    project.run(&["snapshot", "save", "first"]).succeeds().says("2 objects");
    bucket.put("a", "other");
    project.run(&["snapshot", "save", "first"]).exits(2).says("Replace the snapshot first?");
    project.run(&["snapshot", "save", "../second"]).exits(2).says("cannot name a snapshot");
    project.run(&["snapshot", "save", "second"]).succeeds().says("copying 5 B");
    assert_eq!(contents().len(), 2);

    // As a restore of `second` leaves things if it is killed after its uploads.
    bucket.put("only-in-second", "x");
    project.run(&["snapshot", "save", "second", "--yes"]).succeeds();
    let journal = r#"{ "version": 1, "snapshot": "second", "backup": "first", "abandoned": [], "is_replaced": false }"#;
    std::fs::write(project.state_folder().join("restore-local.json"), journal).unwrap();
    project.run(&["snapshot", "restore", "first"]).succeeds();
    assert_eq!(bucket.names(""), ["a", "b/é +%"]);
    bucket.put("a", "other");

    project.run(&["snapshot", "delete", "second", "--yes"]).succeeds();
    assert_eq!(contents().len(), 1);

    std::fs::write(&contents()[0], "rot!").unwrap();
    project.run(&["snapshot", "restore", "first"]).exits(1).says("nothing was changed").says("missing or damaged");
    assert_eq!(bucket.contents("")["a"], b"other");
    project.run(&["down", "--purge", "--yes"]).succeeds();
    project.run(&["snapshot", "list"]).succeeds().prints("first");
}

fn a_running_job_holds_both_back() {
    let project = crate::harness::shared_stack();
    project.run(&["snapshot", "save", "idle"]).succeeds();
    let job = start_endless_job(&project);
    let outcomes = [["snapshot", "save", "busy"], ["snapshot", "restore", "idle"]].map(|command| project.run(&command));
    interrupt(job);
    outcomes.into_iter().for_each(|outcome| drop(outcome.exits(1).says("job endless-").says("is running")));
}

/// Where a project's snapshots keep these bytes.
pub fn stored(project: &Project, contents: &str) -> PathBuf {
    project.home.join("snapshots").join(&project.name).join("contents").join(sha256(contents.as_bytes()))
}

/// Turns a stored file into a pipe, so that a command that checks it waits there until this is dropped.
pub struct Pause {
    path: PathBuf,
    contents: &'static str,
    pipe: std::fs::File,
}

impl Pause {
    /// Returns once the command has got that far.
    pub fn at(project: &Project, contents: &'static str, command: &[&str]) -> (Self, std::process::Child) {
        let path = stored(project, contents);
        std::fs::remove_file(&path).unwrap();
        nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
        let mut child = project.start(command);
        let pipe = eventually("it to check the file", || {
            assert!(child.try_wait().unwrap().is_none(), "it ended without checking the file");
            std::os::unix::fs::OpenOptionsExt::custom_flags(std::fs::File::options().write(true), nix::libc::O_NONBLOCK)
                .open(&path)
                .ok()
        });
        (Self { path, contents, pipe }, child)
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).and_then(|()| std::fs::write(&self.path, self.contents)).unwrap();
        // The command may have been killed.
        let _ = self.pipe.write_all(self.contents.as_bytes());
    }
}

fn a_job_waits_for_a_restore_that_is_checking() {
    let project = stack_with_trips();
    Bucket::of(&project).put("marker", "for a job");
    project.run(&["snapshot", "save", "checked"]).succeeds();
    let (pause, restore) = Pause::at(&project, "for a job", &["snapshot", "restore", "checked"]);
    let mut job =
        project.start(&["run", &write_sql_job(&project, "eager", &["CREATE TABLE raw.eager AS SELECT 5 AS n"])]);
    wait_until_it_says(&mut job, &format!("changing this stack (process {})", restore.id()));
    drop(pause);
    [restore, job].into_iter().for_each(|command| drop(outcome_of(command).succeeds()));
    assert_eq!(project.query("SELECT n FROM raw.eager"), "5");
}
