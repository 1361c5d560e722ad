//! What the stack did not make is left alone, and what it cannot open is never started afresh.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::harness::bucket::Bucket;
use crate::harness::{Project, STACK_FILE, eventually, files_under, host, on_kind};

crate::trials![
    #[parallel]
    what_only_looks_like_ours_is_left_alone,
    #[once]
    data_that_cannot_be_opened_is_reported_and_kept,
    data_that_is_gone_is_never_replaced,
];

fn what_only_looks_like_ours_is_left_alone() {
    if on_kind() { a_cluster_of_the_same_name() } else { a_reused_process_id() }
}

fn a_reused_process_id() {
    let project = Project::small("reused", "");
    host::kill_service(&project, "minio");
    eventually("it to die", || (project.health()["minio"] == "failed").then_some(()));
    let mut stranger = Command::new("sleep").arg("600").process_group(0).spawn().unwrap();
    for command in ["down", "up"] {
        std::fs::write(project.state_folder().join("local/minio/pid"), stranger.id().to_string()).unwrap();
        project.run(&[command]).succeeds();
    }
    let is_alive = stranger.try_wait().unwrap().is_none();
    stranger.kill().and_then(|()| stranger.wait()).unwrap();
    assert!(is_alive);
}

/// It is made by hand, from what `render` writes.
fn a_cluster_of_the_same_name() {
    let project = Project::new("namesake");
    project.write(STACK_FILE, "version: 1\nname: namesake\ncomponents: { minio: {} }");
    project.write("helm/charts/service/Chart.yaml", "the user's");
    project.run(&["render", "helm"]).exits(2).says("holds other files");
    project.run(&["render", "out"]).succeeds();
    project.run(&["render", "out"]).succeeds().says("kubectl --context kind-namesake");
    let tools = project.run(&["pull", "--json"]).json()["tools"].as_str().unwrap().to_owned();
    let tool = |name: &str, arguments: &str| {
        let command = duct::cmd(format!("{tools}/bin/{name}"), arguments.split(' ')).dir(project.folder.join("out"));
        command.env("KUBECONFIG", "by-hand").stderr_to_stdout().read().unwrap()
    };
    tool("kind", "create cluster --config kind.yaml");
    let outcome = std::panic::catch_unwind(|| {
        tool("helm", "install minio charts/service --values values/minio.yaml --dry-run=server");
        let started =
            || host::docker(&["inspect", "--format={{.State.Status}} {{.State.StartedAt}}", "namesake-control-plane"]);
        let before = started();
        project.up();
        project.run(&["down", "--purge", "--yes"]).succeeds();
        assert_eq!(started(), before);
    });
    tool("kind", "delete cluster --name namesake");
    outcome.unwrap();
}

fn data_that_cannot_be_opened_is_reported_and_kept() {
    let project = Project::new("locked-out");
    project.write(STACK_FILE, "version: 1\nname: locked-out\ncomponents: { minio: {}, postgres: {} }");
    project.run(&["up", "--target", "local"]).succeeds();
    Bucket::of(&project).put("kept", "");
    project.run(&["down"]).succeeds();
    let (folder, up) = (project.state_folder(), || project.run(&["up", "--target", "local"]));
    let without = |names: &[&str], message: &str| {
        names
            .iter()
            .for_each(|name| std::fs::rename(folder.join(name), project.folder.join(name.replace('/', "-"))).unwrap());
        up().exits(1).says(message);
        names
            .iter()
            .for_each(|name| std::fs::rename(project.folder.join(name.replace('/', "-")), folder.join(name)).unwrap());
        project.run(&["down"]).succeeds();
    };
    without(&["credentials.json"], "credentials.json, which is gone");
    without(&["credentials.json", "state.json"], "credentials.json, which is gone");
    without(&["local/postgres/data"], "held the data of postgres, and is gone");

    let (cluster, version) =
        (folder.join("local/postgres/data/cluster"), folder.join("local/postgres/data/cluster/PG_VERSION"));
    let (files, major) = (files_under(&cluster).len(), std::fs::read(&version).unwrap());
    std::fs::write(&version, "17\n").unwrap();
    up().exits(1).says("database files are incompatible");
    assert_eq!(files_under(&cluster).len(), files);
    std::fs::write(&version, major).unwrap();
    up().succeeds();
    assert_eq!(Bucket::of(&project).names(""), ["kept"]);
}

fn data_that_is_gone_is_never_replaced() {
    let project = Project::new("emptied");
    project.write(STACK_FILE, "version: 1\nname: emptied\ncomponents: { minio: {}, postgres: {} }");
    project.up();
    Bucket::of(&project).put("kept", "");
    let shell = |service: &str, script: &str| match on_kind() {
        true => drop(host::docker(&[
            "exec",
            "--workdir",
            &format!("/var/lakehouse/{service}"),
            &host::node(&project),
            "sh",
            "-ec",
            script,
        ])),
        false => drop(
            duct::cmd!("sh", "-ec", script)
                .dir(project.state_folder().join(format!("local/{service}/data")))
                .run()
                .unwrap(),
        ),
    };
    for (service, folder) in [("postgres", "cluster"), ("minio", "objects")] {
        // On kind, Kubernetes then starts it again unasked.
        shell(service, &format!("mv {folder} away"));
        host::kill_service(&project, service);
        project.run(&["up"]).exits(1).says(&format!("held the data of {service}, and is gone")).says("put it back");
        // A MinIO that was still running may have made its folder again.
        shell(service, &format!("test ! -e cluster; test ! -e objects/lakehouse; rm -rf {folder}; mv away {folder}"));
        project.up();
    }
    assert_eq!(Bucket::of(&project).names(""), ["kept"]);

    shell("minio", "rm -r objects");
    project.run(&["stop"]).succeeds();
    let hint = project.run(&["up"]).exits(1).stderr;
    let mark = hint.split_once("or delete ").and_then(|(_, rest)| rest.split_once(" to start empty")).unwrap().0;
    std::fs::remove_file(mark).unwrap();
    project.up();
    assert_eq!(Bucket::of(&project).names(""), [""; 0]);
}
