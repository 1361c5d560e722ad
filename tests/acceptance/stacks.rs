//! All of a user's stacks: listing them, taking one down from anywhere, pruning, and one for each git worktree.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::bucket::Bucket;
use crate::harness::{Outcome, Project, STACK_FILE, files_under, host, target};

crate::trials![
    a_stack_is_found_and_taken_down_when_its_folder_is_gone,
    #[once]
    a_worktree_has_a_stack_of_its_own,
    #[once]
    prune_frees_only_what_no_stack_uses,
];

fn anywhere(project: &Project, arguments: &[&str]) -> Outcome {
    project.finish(project.command(arguments).current_dir("/"))
}

fn a_stack_is_found_and_taken_down_when_its_folder_is_gone() {
    let project = Project::small("orphan", "");
    Bucket::of(&project).put("large", "x".repeat(2 << 20));
    let listed = || anywhere(&project, &["stacks", "--json"]).json()[0].clone();
    let mut entry = listed();
    assert!(entry["bytes"].take().as_u64().unwrap() > 2 << 20);
    let folder = project.folder.join("stacks");
    let expected = json!({ "name": "orphan", "folder": folder, "folder_exists": true, "target": target(), "state": "running", "bytes": null });
    assert_eq!(entry, expected);

    std::fs::remove_dir_all(&project.folder).unwrap();
    anywhere(&project, &["stacks"]).succeeds().prints("stacks (gone)");
    anywhere(&project, &["stacks", "down", "orphn"]).exits(2).says("no stack `orphn`; did you mean `orphan`?");
    anywhere(&project, &["stacks", "down", "orphan"]).succeeds().says("stopped");
    assert!(host::processes_of(&project).is_empty() && listed()["state"] == "down");
    anywhere(&project, &["stacks", "down", "orphan", "--purge"]).exits(2).says("add --yes");
    anywhere(&project, &["stacks", "down", "orphan", "--purge", "--yes"]).succeeds();
    assert!(listed().is_null() && !project.folder.exists());
}

fn a_worktree_has_a_stack_of_its_own() {
    let project = Project::small("trunk", "");
    project.write(STACK_FILE, "version: 1\nname: trunk\ncomponents: { minio: {} }");
    let git = |arguments: &str| {
        let options = ["-c", "user.name=a", "-c", "user.email=a@localhost"].into_iter().chain(arguments.split(' '));
        duct::cmd("git", options).dir(&project.folder).stderr_to_stdout().read().unwrap();
    };
    ["init", "add .", "commit --no-gpg-sign --message=a", "worktree add ../feature"].into_iter().for_each(git);
    let mut worktree = project.beside("trunk-feature");
    worktree.folder = project.folder.with_file_name("feature");

    worktree.up().says("Stack trunk-feature on local");
    Bucket::of(&worktree).put("only-here", "");
    assert!(Bucket::of(&project).names("").is_empty());
    worktree.run(&["down", "--purge", "--yes"]).succeeds();
    assert_eq!(project.health()["minio"], "ready");

    // As a release that knew nothing of worktrees would have left it.
    worktree.finish(worktree.command(&["up", "--adopt"]).env("LAKEHOUSE_NAME", "trunk")).succeeds();
    worktree.run(&["status"]).succeeds().prints("Stack trunk on local");
}

fn prune_frees_only_what_no_stack_uses() {
    let one = Project::new("keeps");
    let other = Project::new("changes");
    let cache = one.folder.join("cache");
    // With no engine, so that the images of this machine's real stacks are out of reach.
    let run = |project: &Project, arguments: &[&str]| {
        project
            .finish(project.command(arguments).env("LAKEHOUSE_CACHE", &cache).env("DOCKER_HOST", "unix:///nonexistent"))
    };
    let write_stack = |project: &Project, packages: &str| {
        project.write("stacks/a.j2", include_str!("services/idle.yaml.j2"));
        let service = format!("{{ packages: [{packages}], template: a.j2, storage: 1Gi }}");
        project.write(STACK_FILE, format!("version: 1\nname: {}\nservices: {{ a: {service} }}", project.name));
    };
    let runtime = |project| PathBuf::from(run(project, &["pull", "--json"]).json()["a"].as_str().unwrap());
    for (project, packages) in [(&one, "nomkl"), (&other, "cuda-version")] {
        write_stack(project, packages);
        run(project, &["up", "--target", "local"]).succeeds();
    }
    let [used, outdated] = [&one, &other].map(runtime);
    run(&one, &["down"]).succeeds();
    let data = other.state_folder().join("local/a/data/file");
    std::fs::write(&data, "kept").unwrap();
    // The first runtime is now used only by a stack that is down, and in another home.
    write_stack(&other, "tzdata");
    run(&other, &["up"]).succeeds();

    one.write("cache/downloads/holiday/photo", "not ours");
    let pruned: Value = run(&other, &["stacks", "prune", "--json"]).json();
    assert!(pruned["bytes"].as_u64().unwrap() > 0 && used.exists() && !outdated.exists() && data.exists());
    let is_of_outdated = |file: &PathBuf| {
        file.to_string_lossy().contains("cuda-version") && file.extension().is_none_or(|end| end != "lock")
    };
    assert_eq!(files_under(&cache).into_iter().find(is_of_outdated), None);
    assert!(files_under(&cache.join("downloads")).iter().any(|file| file.to_string_lossy().contains("nomkl")));
    assert_eq!(one.read("cache/downloads/holiday/photo"), b"not ours");
    run(&other, &["plan", "--check"]).succeeds();

    std::fs::remove_dir_all(cache.join("usage")).unwrap();
    run(&other, &["stacks", "prune"]).exits(1).says("stack `changes` has not recorded what it uses");
    assert!(used.exists());
}
