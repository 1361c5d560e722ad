//! What is refused before anything starts.

use crate::harness::server::{Server, dead_url};
use crate::harness::{Project, STACK_FILE, files_under};

crate::trials![
    #[parallel]
    a_stack_file_mistake_names_the_line_and_the_fix,
    #[parallel]
    every_mistake_is_reported_at_once,
    #[parallel]
    no_docker_suggests_the_local_target,
    #[parallel]
    a_package_with_the_wrong_checksum_is_refused,
    a_maven_mirror_or_proxy_that_cannot_be_reached_is_named,
    #[parallel]
    locked_forbids_solving,
    #[parallel]
    init_overwrites_nothing,
    #[parallel]
    commands_before_up_say_so,
];

fn a_stack_file_mistake_names_the_line_and_the_fix() {
    let project = Project::new("typo");
    let cases = [
        ("components:\n  trino:\n    memroy: 2Gi\n", "5: unknown key `memroy`; did you mean `memory`?"),
        ("components:\n  trnio: {}\n", "4: unknown component `trnio`; did you mean `trino`?"),
        (
            "components:\n  trino:\n    memory: 2GB\n",
            "5: `2GB` is not 64Mi of memory or more; write it like 512Mi or 2Gi",
        ),
        ("components:\n  trino:\n    buckets: [raw]\n", "5: trino has no setting `buckets`"),
        ("cluster: { target: locl }\ncomponents: { trino: {} }\n", "3: unknown value `locl`; did you mean `local`?"),
        ("components: { minio: {} }\nseeds:\n  a: { from: x, to: 's3://raw/' }\n", "5: no bucket `raw`; add it to"),
        (
            "components: { minio: {} }\nseeds:\n  a: { from: x, to: raw }\n",
            "5: `raw` is not a place in S3; write s3://",
        ),
        ("components: { trino: {} }\nchecks:\n  a: { sql: x }\n", "5: check `a` needs `equals`, `min` or `max`"),
        ("components: { trino: {} }\nchecks:\n  a:\n    sql: x\n    equals: { rows_of: b }\n", "7: no seed `b`"),
        ("components:\n  trino: {}\n  trino: {}\n", "5: duplicate"),
        ("components:\n  trino:\u{a0}{}\n", "4: this has a no-break space"),
        ("components: trino\n", "3: expected `key: value` entries here"),
        ("components:\n  minio: { buckets: raw }\n", "4: expected a list here"),
        ("components: { trino: {} }\nchecks:\n  a:\n    sql:\n    min: 1\n", "6: this key has no value"),
        (
            "components:\n  trino:\n    catalogs:\n      pg: { connector.name: ../PostgreSQL }\n",
            "6: `../PostgreSQL` cannot name a connector",
        ),
        (
            "components:\n  trino:\n    catalogs:\n      other: { a: b }\n",
            "6: catalog `other` needs a `connector.name`",
        ),
        (
            "components: { trino: {} }\nseeds:\n  a: { from: 'postgresql://me:hunter2@db/a', table: a.b }\n",
            "5: a seed cannot read `postgresql://`;",
        ),
        ("components:\n  trino: { workers: 17 }\n", "4: 17 workers are more than the limit of 16"),
        ("cluster: { workers: 17 }\ncomponents: { minio: {} }\n", "3: 17 workers are more than the limit of 16"),
        ("components:\n  spark: { version: '3.4' }\n", "4: there is no spark `3.4`; choose 3.5 or 4.1"),
        ("components:\n  spark: { packages: ['pip:x'] }\n", "4: `pip:x` is not a package"),
        ("cluster: { target: existing }\ncomponents: { minio: {} }\n", "3: `existing` needs a kubeconfig `context:`"),
        (
            "components: { minio: {} }\nreleases:\n  a: { chart: a, repo: 'http://x' }\n",
            "5: give `a` an exact `version:`",
        ),
        (
            "components: { minio: {} }\nreleases:\n  a: { chart: ., needs: [a] }\n",
            "5: these need each other, so none can start: a → a",
        ),
    ];
    for (body, message) in cases {
        let file = project.variant(body);
        project.run(&["up", "-f", file]).exits(2).says(&format!("{file}:{message}")).never_says("hunter2");
    }
    assert!(!project.home.exists());
}

fn every_mistake_is_reported_at_once() {
    let project = Project::new("typos");
    let file = project.variant("components:\n  sprak: {}\n  minio: { buckets: [Big] }\n");
    project.run(&["up", "-f", file]).exits(2).says(":4: unknown component").says(":5: `Big` cannot name a bucket");
}

fn no_docker_suggests_the_local_target() {
    let project = Project::new("no-docker");
    let no_engine = format!("unix://{}/absent.sock", project.folder.display());
    for (variable, value) in [("PATH", "/nonexistent"), ("DOCKER_HOST", &no_engine)] {
        project
            .finish(project.command(&["up"]).env(variable, value))
            .exits(1)
            .says("needs Docker")
            .says("--target local");
    }
    assert!(!project.home.exists());
}

fn a_package_with_the_wrong_checksum_is_refused() {
    let (project, mirror) = (Project::new("tampered"), Server::serving(b"not the package"));
    let cache = project.folder.join("cache");
    let mut pull = project.command(&["pull", "--target", "local", "-f", project.variant("components: { minio: {} }")]);
    pull.env("LAKEHOUSE_CACHE", &cache).env("CONDA_CHANNEL_ALIAS", &mirror.url);
    project.finish(&mut pull).exits(1).says("refused minio-server-").says("checksum");
    assert!(files_under(&cache).iter().all(|file| std::fs::read(file).unwrap().is_empty()));
}

fn a_maven_mirror_or_proxy_that_cannot_be_reached_is_named() {
    let (project, dead) = (Project::new("mirrored"), dead_url());
    let pull = ["pull", "--target", "local", "-f", project.variant("components: { hive-metastore: {} }")];
    project.run(&pull).succeeds();
    // With another checksum, the cache does not have it.
    let lock = String::from_utf8(project.read("stacks/lakehouse.lock")).unwrap();
    let pin = regex::Regex::new(r"(joda-time:.*sha256: )\w{64}").unwrap();
    project.write("stacks/lakehouse.lock", &*pin.replace(&lock, format!("${{1}}{}", "a".repeat(64))));
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".m2")).unwrap();
    // Java uses no proxy for loopback, so that case needs a name. The empty hosts file keeps it from being looked up.
    let options = format!("-Duser.home={} -Djdk.net.hosts.file=/dev/null", home.path().display());
    let address = dead.replace("http://", "");
    for (mirror, proxy, named) in [(&*dead, "", &dead), ("https://mirror.test", &dead, &address)] {
        let mirrors =
            format!("<mirrors><mirror><id>a</id><mirrorOf>*</mirrorOf><url>{mirror}</url></mirror></mirrors>");
        std::fs::write(home.path().join(".m2/settings.xml"), format!("<settings>{mirrors}</settings>")).unwrap();
        let mut pull = project.command(&pull);
        pull.env("MAVEN_OPTS", &options).env("HTTPS_PROXY", proxy);
        project.finish(&mut pull).exits(1).says("cannot download from Maven").says(named);
    }
}

fn locked_forbids_solving() {
    let project = Project::new("locked");
    project.write("stacks/lakehouse.lock", "version: 1\n");
    project.run(&["pull", "--target", "local", "--locked"]).exits(2).says("does not cover").says("lakehouse lock");
}

fn init_overwrites_nothing() {
    let project = Project::new("edited");
    assert!(String::from_utf8(project.read(STACK_FILE)).unwrap().contains("\nname: edited\n"));
    project.write(STACK_FILE, "my stack");
    project.run(&["init"]).exits(2).says("lakehouse.yaml already exists");
    assert_eq!(project.read(STACK_FILE), b"my stack");

    let mine = ["older/jobs/spark_pi.py", "older/jobs/etl.py", "older/data/README.md"];
    mine.iter().for_each(|file| project.write(file, "my work"));
    project.run(&["init", "older"]).succeeds().says("Left as they are: data/README.md, jobs/spark_pi.py");
    assert!(mine.iter().all(|file| project.read(file) == b"my work"));
    assert!(!project.folder.join("older/jobs/spark_pi.yaml").exists());
    project.run(&["validate", "-f", "older/stacks/lakehouse.yaml", "older/jobs/main_iceberg.yaml"]).succeeds();
    assert!(String::from_utf8(project.read("older/.gitignore")).unwrap().contains("\n.env\n"));
    project.write("older/.gitignore", "mine");
    project.run(&["init", "older"]).succeeds();
    assert_eq!(project.read("older/.gitignore"), b"mine");
}

fn commands_before_up_say_so() {
    let project = Project::new("unstarted");
    for arguments in [&["sql", "SELECT 1"][..], &["seed"], &["verify"], &["env"], &["logs", "trino", "-f"]] {
        project.run(arguments).exits(1).says("has not been started").says("lakehouse up");
    }
    assert!(project.health().values().all(|health| health == "stopped"));
    project.run(&["down", "--purge"]).succeeds().says("nothing to remove");
}
