//! `plan`, and `up` from whatever state the stack has got into.

use std::collections::BTreeMap;

use crate::harness::bucket::Bucket;
use crate::harness::{
    COUNT_TRIPS, Project, SAMPLE_ROWS, STACK_FILE, eventually, helm, host, on_kind, shared_stack, stack_with_trips,
};

crate::trials![
    the_plan_shows_a_diff_and_up_restarts_only_that,
    stale_seeds_are_reported_and_are_not_changes,
    damage_is_seen_and_repaired,
    #[parallel]
    a_stopped_or_rebooted_stack_resumes,
    a_second_command_waits_and_a_reader_does_not,
    doctor_names_each_fault_with_its_fix,
];

fn actions<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.map(|(name, action)| (name.to_owned(), action.to_owned())).into()
}

fn the_plan_shows_a_diff_and_up_restarts_only_that() {
    let project = stack_with_trips();
    project.run(&["plan", "--check"]).succeeds().says("Nothing to change");
    let trino = "trino: { workers: 1, config: { query.max-run-time: 9m }, env: { DB_PASSWORD: hunter2 } }";
    let file = project
        .variant(&format!("components: {{ minio: {{ buckets: [added] }}, iceberg-rest: {{}}, spark: {{}}, {trino} }}"));
    let before = host::running(&project);
    let shown = project.run(&["plan", "--check", "-f", file]).exits(3).never_says("hunter2");
    shown.prints("+ files.config.properties: query.max-run-time=9m").prints("+ env.DB_PASSWORD: (hidden)");
    assert_eq!(project.plan(&["-f", file]), actions([("bucket added", "create"), ("trino", "update")]));
    assert_eq!(host::running(&project), before);

    project.run(&["up", "-f", file, "--timings"]).succeeds().prints("* first query");
    assert_eq!(before.difference(&host::running(&project)).count(), 1);
    assert_eq!(project.plan(&["-f", file]), actions([]));
    assert_eq!(project.query("SELECT count(*) FROM system.runtime.nodes WHERE NOT coordinator"), "1");

    let file = project.variant("components: { minio: {} }");
    assert_eq!(
        project.plan(&["-f", file]),
        actions([
            ("gate", "update"),
            ("hive-metastore", "delete"),
            ("iceberg-rest", "delete"),
            ("postgres", "delete"),
            ("trino", "delete")
        ])
    );
    project.run(&["up", "-f", file]).succeeds().says("removed; its data is kept");
    assert_eq!((host::running(&project).len(), project.plan(&["-f", file])), (1, actions([])));
    project.up();
    assert_eq!(project.query(COUNT_TRIPS), SAMPLE_ROWS);
}

fn stale_seeds_are_reported_and_are_not_changes() {
    let project = shared_stack();
    let file = project.variant(
        "components: { iceberg-rest: {}, trino: {}, spark: {} }\nseeds: { aging: { from: ../aging.txt, to: 's3://lakehouse/aging' } }",
    );
    let plan = || project.run(&["plan", "--check", "-f", file]).succeeds();
    project.write("aging.txt", "old");
    plan().prints("it has not been loaded");
    project.run(&["seed", "-f", file]).succeeds();
    plan().never_says("stale");
    project.write("aging.txt", "new");
    plan().prints("its files or settings have changed");
}

fn damage_is_seen_and_repaired() {
    let project = stack_with_trips();
    if on_kind() {
        let damage = [
            "delete service minio -n minio",
            "delete secret lakehouse-credentials -n minio",
            "set env statefulset/postgres -n metastore ADDED=by-hand",
            "scale deployment hive-metastore -n metastore --replicas=0",
            "delete deployment trino -n trino",
        ];
        damage.iter().for_each(|command| drop(host::kubectl(&project, &command.split(' ').collect::<Vec<_>>())));
        assert_eq!(project.plan(&[])["namespace minio"], "update");
        for report in [project.run(&["plan", "--check"]).exits(3), project.run(&["status"]).succeeds()] {
            let report =
                report.prints("its Service minio is missing").prints("its StatefulSet postgres was edited by hand");
            report.prints("its Deployment hive-metastore was scaled to 0").prints("its Deployment trino is missing");
        }
    } else {
        ["postgres", "hive-metastore"].iter().for_each(|service| host::kill_service(&project, service));
        eventually("status to see it", || (project.health()["postgres"] == "failed").then_some(()));
        assert_eq!(project.plan(&[]), actions([("hive-metastore", "update"), ("postgres", "update")]));
    }
    let minio = |project: &Project| {
        host::running(project).into_iter().filter(|pod| pod.starts_with("minio")).collect::<Vec<_>>()
    };
    let untouched = minio(&project);
    project.up();
    assert_eq!((project.plan(&[]), minio(&project)), (actions([]), untouched));
    assert_eq!(project.query(COUNT_TRIPS), SAMPLE_ROWS);
    if on_kind() {
        assert!(!host::get(&project, "statefulset postgres -n metastore").to_string().contains("by-hand"));
    }
}

fn a_stopped_or_rebooted_stack_resumes() {
    let project = Project::small("paused", "");
    Bucket::of(&project).put("kept", "");
    let resumes = |cause: &str| {
        project.run(&["plan", "--check"]).exits(3).prints(cause);
        assert_ne!(project.health()["minio"], "ready");
        project.up();
        assert_eq!((Bucket::of(&project).names(""), project.plan(&[])), (vec!["kept".to_owned()], actions([])));
    };
    project.run(&["stop"]).succeeds();
    if !on_kind() {
        assert_eq!(host::processes_of(&project), [] as [std::path::PathBuf; 0]);
        return resumes("create    minio");
    }
    let node = host::node(&project);
    assert_eq!(host::docker(&["inspect", "--format={{.State.Status}}", &node]), "exited");
    resumes("a node is stopped");
    host::docker(&["restart", "--time=0", &node]);
    resumes("a node has restarted");

    helm::leave_pending(&project, "minio");
    resumes("Helm left it pending-upgrade");

    let port = crate::harness::server::dead_url().rsplit(':').next().unwrap().to_owned();
    project.write(
        STACK_FILE,
        format!("version: 1\nname: paused\ncomponents: {{ minio: {{ ports: {{ api: {port} }} }} }}"),
    );
    assert_eq!(project.plan(&[])["cluster"], "replace");
    let env = project.env();
    project.run(&["up"]).exits(2).says("needs a new cluster, as its ports have changed").says("--yes");
    assert_eq!(project.env(), env);
    project.run(&["up", "--yes"]).succeeds().never_says("loading");
    assert!(project.env()["AWS_ENDPOINT_URL"].ends_with(&port));
    assert_eq!(Bucket::of(&project).names(""), ["kept"]);
}

fn a_second_command_waits_and_a_reader_does_not() {
    let project = shared_stack();
    // A download that is never answered keeps `seed` at work.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let seeds =
        format!("seeds: {{ a: {{ from: 'http://{}/a', to: 's3://lakehouse' }} }}", silent.local_addr().unwrap());
    let mut first = project.start(&["seed", "-f", project.variant(&format!("components: {{ minio: {{}} }}\n{seeds}"))]);
    let _connection = silent.accept().unwrap();
    let mut second = project.start(&["up"]);
    let mut said = String::new();
    std::io::BufRead::read_line(&mut std::io::BufReader::new(second.stderr.as_mut().unwrap()), &mut said).unwrap();
    assert!(said.contains(&format!("changing this stack (process {})", first.id())), "{said}");
    for reader in [&["status"][..], &["plan"], &["env"], &["sql", "SELECT 1"], &["snapshot", "list"]] {
        project.run(reader).succeeds();
    }
    assert!(second.try_wait().unwrap().is_none());
    first.kill().and_then(|()| first.wait()).unwrap();
    assert!(second.wait().unwrap().success());
}

fn doctor_names_each_fault_with_its_fix() {
    let (project, target) = (Project::new("examined"), crate::harness::target());
    let doctor = |file| {
        project.finish(
            project
                .command(&["doctor", "--target", &target, "-f", file])
                .env("HTTP_PROXY", "http://127.0.0.1:1")
                .env("NO_PROXY", "a"),
        )
    };
    doctor(STACK_FILE).succeeds().prints("ok      memory").prints("add 127.0.0.1 to NO_PROXY");

    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let trino = format!("trino: {{ memory: 900Gi, ports: {{ http: {} }} }}", taken.local_addr().unwrap().port());
    let file = project.variant(&format!(
        "components: {{ {trino}, spark: {{ packages: ['maven:org.apache.hadoop:hadoop-aws:3.4.1'] }} }}"
    ));
    let report = doctor(file).exits(1).prints("trino cannot have its port").prints("the services need 922496 MiB");
    assert_eq!(report.prints("Spark 3.5.5 brings the one version").stdout.matches("fix: ").count(), 4);
    project.run(&["up", "--target", &target, "-f", file]).exits(1).says("trino cannot have its port");
    assert!(!project.home.exists());
}
