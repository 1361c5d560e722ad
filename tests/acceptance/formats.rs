//! What earlier releases stored must open, and what later ones store is refused.

use std::path::Path;

use crate::harness::bucket::Bucket;
use crate::harness::{Project, STACK_FILE, files_under};

crate::trials![
    format_1_opens,
    format_2_opens,
    a_restore_that_format_1_left_is_finished,
    #[parallel]
    a_newer_format_is_refused,
    #[parallel]
    input_past_a_limit_is_refused,
];

/// The samples in `tests/formats` are never edited: a change that cannot open one needs a migration. Each of `later`
/// has only the files that differ from those of `1`.
fn from_samples(later: &[&str]) -> Project {
    let project = Project::new("old");
    for sample in ["1"].iter().chain(later) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(sample);
        for file in files_under(&folder) {
            let text = std::fs::read_to_string(&file).unwrap();
            let text = text.replace("@OWNER@", &project.folder.join("stacks").display().to_string());
            let text = text.replace("@HOME@", &project.home.display().to_string());
            project.write(&format!("../{}", file.strip_prefix(&folder).unwrap().display()), text);
        }
    }
    project
}

fn format_2_opens() {
    let project = from_samples(&["2"]);
    let mut prune = project.command(&["stacks", "prune"]);
    let cache = project.home.with_file_name("cache");
    project.finish(prune.env("LAKEHOUSE_CACHE", &cache).env("DOCKER_HOST", "unix:///nonexistent")).succeeds();
    assert_eq!(files_under(&cache.join("runtimes")).len(), 1);
    project.run(&["up", "--locked"]).succeeds();
    let env = project.env();
    assert_eq!([&env["IDLE_WEB_URL"], &env["IDLE_PASSWORD"]], ["127.0.0.1:19106", "fixture-idle-password"]);
}

fn a_restore_that_format_1_left_is_finished() {
    let project = from_samples(&["1-restoring"]);
    project.run(&["up", "--locked"]).succeeds().says("Finishing the interrupted restore of snapshot first");
    assert_eq!(Bucket::of(&project).names(""), ["notes/note.txt"]);
}

fn format_1_opens() {
    let project = from_samples(&[]);
    project.run(&["up", "--locked"]).succeeds().says("on local");
    assert_eq!(
        (&*project.env()["AWS_ENDPOINT_URL"], &*project.env()["AWS_ACCESS_KEY_ID"]),
        ("http://127.0.0.1:19101", "fixture-access-key")
    );
    project.run(&["snapshot", "restore", "first"]).succeeds();
    assert_eq!(Bucket::of(&project).contents("")["notes/note.txt"], b"kept since format 1\n");
    project.run(&["seed"]).succeeds().says("unchanged");
    Bucket::of(&project).put_in("lakehouse-internal", "seeds/note.json", r#"{ "version": 2 }"#);
    project.run(&["seed"]).exits(2).says("was written by a newer lakehouse");
}

fn a_newer_format_is_refused() {
    let newer = r#"{ "version": 3, "runtimes": "of another shape" }"#;
    for (file, command) in [
        ("../home/stacks/old/state.json", "status"),
        ("stacks/lakehouse.lock", "pull"),
        ("../home/snapshots/old/first.json", "snapshot restore first"),
        ("../home/stacks/old/restore-local.json", "seed"),
    ] {
        let project = from_samples(&[]);
        project.write(file, newer);
        project
            .run(&command.split(' ').collect::<Vec<_>>())
            .exits(2)
            .says("was written by a newer lakehouse")
            .says("upgrade");
        assert_eq!(project.read(file), newer.as_bytes());
    }
}

fn input_past_a_limit_is_refused() {
    let project = Project::new("limits");
    let aliases: String = (1..12)
        .map(|level| format!("      a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(10)))
        .collect();
    let release = "components: { minio: {} }\nreleases:\n  a:\n    chart: .\n    values:";
    let cases = [
        (format!("#{}", " ".repeat(5 << 20)), "", "the limit of 4 MiB"),
        (format!("{release} {{ a: {}{} }}", "[".repeat(100), "]".repeat(100)), "", "too large or too complex"),
        (format!("{release}\n      a0: &a0 x\n{aliases}"), "", "too large or too complex"),
        (
            format!("{release} a.j2"),
            "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
            "ran out of fuel",
        ),
        (format!("{release} a.j2"), "{% for a in range(9999) %}{{ 'x' * 999999 }}{% endfor %}", "the limit of 4 MiB"),
    ];
    for (body, template, message) in cases {
        project.write("stacks/a.j2", template);
        project.write(STACK_FILE, format!("version: 1\nname: limits\n{body}"));
        project.run(&["validate"]).exits(2).says(message);
    }
}
