//! The user's own services, and the connectors that can reach them.

use std::collections::BTreeMap;
use std::path::Path;

use crate::harness::bucket::Bucket;
use crate::harness::{Project, STACK_FILE, files_under, host, on_kind, shared_stack, target};

crate::trials![
    #[once]
    #[parallel]
    a_mistake_in_a_service_names_its_line,
    #[once]
    #[parallel]
    plan_leaves_the_project_as_it_is,
    #[once]
    a_connector_is_fetched_locked_and_given_a_service,
    #[once]
    a_service_can_come_from_pypi_and_maven,
    #[once]
    the_postgres_example_feeds_a_job,
    #[once]
    a_server_behind_a_script_has_time_to_stop,
    a_service_is_kept_like_any_other,
];

/// The built-in store has the same usual ports. Its packages are in the lock, so this works offline.
pub const ARCHIVE: &str = "services:
  archive:
    packages: [minio-server ==2025.01.20.14.49.07]
    template: store.yaml.j2
    listeners: { api: { port: 9000, scheme: http, variable: ARCHIVE_URL }, console: { port: 9001 } }
    secrets: [user, password]
    storage: 1Gi
    needs: [s3]
";

pub fn write_archive_template(project: &Project) {
    // As an editor on Windows saves it.
    project.write(
        "stacks/store.yaml.j2",
        format!("\u{feff}{}", include_str!("services/store.yaml.j2").replace('\n', "\r\n")),
    );
}

fn archive(project: &Project) -> Bucket {
    let env = project.env();
    Bucket::at(&env["ARCHIVE_URL"], &env["ARCHIVE_USER"], &env["ARCHIVE_PASSWORD"])
}

fn a_mistake_in_a_service_names_its_line() {
    let project = Project::new("service-typos");
    let good = "command: [a]\nprobe: { tcp: 1 }";
    let cases = [
        ("a", "needs: [trnio]", good, "5: no service or component `trnio`; did you mean `trino`?"),
        ("a", "needs: [a]", good, "5: these need each other, so none can start: a → a"),
        ("a", "needs: [spark-operator]", good, "5: `spark-operator` is a chart"),
        ("trino", "", good, "4: a component or release is named `trino`"),
        ("jobs", "", good, "4: lakehouse uses the name `jobs` itself"),
        ("a", "listeners: { web: { port: 80 } }", good, "5: port 80 needs root"),
        (
            "a",
            "listeners: { web: { port: 8080, variable: TRINO_URL } }",
            good,
            "4: trino already has the variable TRINO_URL",
        ),
        ("s3", "secrets: [secret-key]", good, "4: minio already has the secret s3-secret-key"),
        ("a", "ports: { web: 8080 }", good, "5: a has no port `web`"),
        ("a", "stop_signal: INT", good, "5: `INT` is not a signal"),
        ("a", "", "command: [a]\nprobe: { tcp: {{ ports.web }} }", "(in a.j2:2)"),
        ("a", "", "command: [a]\nprobe: { tcp: 1 }\nfils: {}", "a.j2:3: unknown key `fils`; did you mean `files`?"),
        ("a", "", "command: [{{ paths.data }}]", "`paths.data` exists only with `storage:`"),
        ("a", "", "command: []\nprobe: { tcp: 1 }", "a `command` is empty"),
        ("a", "", &format!("{good}\nsecret_env: {{ A: b }}"), "no secret `b`"),
        ("a", "", &format!("{good}\nfiles: {{ ../a: {{ text: b }} }}"), "`../a` cannot name a file"),
        ("a", "", &format!("{good}\nstale_files: [/etc/a]"), "must be a relative path in the data folder"),
        ("a", "", &format!("{good}\nsetup: [{{ name: a, command: [a], creates: /a }}]"), "must be within `paths.data`"),
    ];
    for (name, fields, template, message) in cases {
        project.write("stacks/a.j2", template);
        let file =
            project.variant(&format!("services:\n  {name}:\n    {fields}\n    packages: [a]\n    template: a.j2"));
        project.run(&["up", "-f", file]).exits(2).says(&format!("{file}:")).says(message);
    }
    assert!(!project.home.exists());
}

fn plan_leaves_the_project_as_it_is() {
    let project = Project::new("only-looking");
    let file = project
        .variant("components: { trino: { catalogs: { a: { connector.name: tpch } } }, spark: { packages: [six] } }");
    let contents = || {
        BTreeMap::from_iter(
            files_under(&project.folder).into_iter().map(|path| (path.clone(), std::fs::read(path).unwrap())),
        )
    };
    let before = contents();
    let options = ["-f", file, "--target", "local"];
    let plan = project.plan(&options);
    assert_eq!([&plan["trino"], &plan["spark packages"], &plan["minio"]], ["unknown", "unknown", "create"]);
    project.run(&[&["plan", "--check"], &options[..]].concat()).exits(3).prints("the lock does not cover trino");
    assert!(contents() == before && !project.home.exists());
}

fn a_connector_is_fetched_locked_and_given_a_service() {
    let project = shared_stack();
    let lock = project.read("stacks/lakehouse.lock");
    let running = host::running(&project);
    let absent = "components: { minio: { memory: 300Mi }, trino: { catalogs: { a: { connector.name: no_such } } } }";
    project.run(&["up", "-f", project.variant(absent)]).exits(1).says("cannot get the connector `no_such`");
    assert_eq!((host::running(&project), project.read("stacks/lakehouse.lock")), (running, lock.clone()));

    write_archive_template(&project);
    let file = project.variant(&format!(
        "components:
  trino:
    catalogs:
      tpch: {{ connector.name: tpch }}
      scratch: {{ connector.name: memory }}
      archive:
        connector.name: iceberg
        fs.native-s3.enabled: true
        s3.endpoint: ${{ENV:ARCHIVE_URL}}/
        s3.region: us-east-1
        s3.path-style-access: true
        s3.aws-access-key: ${{ENV:ARCHIVE_USER}}
        s3.aws-secret-key: ${{ENV:ARCHIVE_PASSWORD}}
        iceberg.catalog.type: TESTING_FILE_METASTORE
        hive.metastore.catalog.dir: s3://lakehouse/archive
{ARCHIVE}"
    ));
    project.run(&["up", "-f", file, "--locked"]).exits(2).says("does not cover trino");
    project.run(&["up", "-f", file]).succeeds();
    assert!(String::from_utf8(project.read("stacks/lakehouse.lock")).unwrap().contains("io.trino:trino-tpch:476:zip"));
    assert!(project.plan(&["-f", file, "--locked"]).is_empty());
    project.query("CREATE TABLE scratch.default.nations AS SELECT * FROM tpch.tiny.nation");
    assert_eq!(project.query("SELECT count(*) FROM scratch.default.nations"), "25");

    let env: BTreeMap<String, String> =
        serde_json::from_value(project.run(&["env", "--format=json", "-f", file]).json()).unwrap();
    let archive = Bucket::at(&env["ARCHIVE_URL"], &env["ARCHIVE_USER"], &env["ARCHIVE_PASSWORD"]);
    archive.create();
    project.query("CREATE SCHEMA archive.old; CREATE TABLE archive.old.nations AS SELECT * FROM tpch.tiny.nation");
    assert!(archive.names("archive/old/").iter().any(|name| name.ends_with(".parquet")));
    project.write("stacks/lakehouse.lock", lock);
}

fn a_service_can_come_from_pypi_and_maven() {
    let project = Project::new("packaged");
    let script = "pygmentize -V; ls \"$0\"/share/extra-jars; exec sleep 100000";
    project.write(
        "stacks/a.j2",
        format!("command: [sh, -c, '{script}', {{{{ paths.runtime }}}}]\nprobe: {{ command: [printenv, A] }}"),
    );
    let packages = "['pypi:pygments==2.19.2', 'maven:com.google.guava:failureaccess:1.0.2']";
    let service = format!("{{ packages: {packages}, template: a.j2, env: {{ A: b }} }}");
    project.write(STACK_FILE, format!("version: 1\nname: packaged\nservices: {{ a: {service} }}"));
    project.run(&["up", "--target", "local"]).succeeds();
    let log = crate::harness::eventually("its output", || {
        Some(project.run(&["logs", "a"])).filter(|log| log.stdout.lines().count() > 1)
    });
    log.prints("Pygments version 2.19.2").prints("failureaccess-1.0.2.jar");
}

fn a_server_behind_a_script_has_time_to_stop() {
    let project = Project::new("scripted");
    let server = "trap 'sleep 1; touch flushed; exit' TERM; touch ready; sleep 100000 & wait";
    let script = format!("cd \"$1\"; ({server}) & wait");
    let command = format!("[sh, -c, {}, a, {{{{ paths.data }}}}]", serde_json::Value::from(script));
    project.write(
        "stacks/a.j2",
        format!("command: {command}\nprobe: {{ command: [test, -e, {{{{ paths.data ~ '/ready' }}}}] }}"),
    );
    let service = "{ packages: [minio-server ==2025.01.20.14.49.07], template: a.j2, storage: 1Gi, secrets: [key] }";
    project.write(STACK_FILE, format!("version: 1\nname: scripted\nservices: {{ a: {service} }}"));
    project.up();
    project.run(&["down"]).succeeds();
    assert!(project.state_folder().join("local/a/data/flushed").exists());

    let credentials = project.state_folder().join("credentials.json");
    std::fs::write(&credentials, std::fs::read_to_string(&credentials).unwrap().replace("a-key", "other")).unwrap();
    project.run(&["up"]).exits(1).says("it lacks a-key");
}

fn the_postgres_example_feeds_a_job() {
    let project = shared_stack();
    let lock = project.read("stacks/lakehouse.lock");
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("stacks/postgres");
    let read = |name: &str| std::fs::read_to_string(example.join(name)).unwrap();
    ["source.yaml.j2", "copy_orders.py"].iter().for_each(|name| project.write(&format!("stacks/{name}"), read(name)));
    let file = project.variant(&format!("components:{}", read("lakehouse.yaml").split_once("components:").unwrap().1));

    project.run(&["run", "stacks/copy_orders.py", "-f", file]).exits(1).says("source is new or has changed");
    project.run(&["up", "-f", file]).succeeds();
    project.run(&["run", "stacks/copy_orders.py", "-f", file]).succeeds().says("every-order-arrived passed");
    assert!(host::listeners().difference(&host::EARLIER_LISTENERS).all(|address| address.ip().is_loopback()));
    project.query("DROP SCHEMA lakehouse.shop CASCADE");
    project.write("stacks/lakehouse.lock", lock);
}

fn a_service_is_kept_like_any_other() {
    let project = Project::new("own-service");
    let head = "version: 1\nname: own-service\ncomponents: { minio: {} }\n";
    write_archive_template(&project);
    project.write(STACK_FILE, format!("{head}{ARCHIVE}"));
    project.up();
    assert_eq!([&project.health()["minio"], &project.health()["archive"]], ["ready", "ready"]);
    archive(&project).create();
    archive(&project).put("kept", "in the archive");
    assert!(Bucket::of(&project).names("").is_empty() && project.plan(&[]).is_empty());
    project.run(&["logs", "archive"]).succeeds().prints("MinIO");
    project.run(&["snapshot", "save", "a"]).succeeds().says("A snapshot does not hold the data of archive");

    if on_kind() {
        host::kubectl(&project, &["scale", "statefulset", "archive", "-n", "services", "--replicas=0"]);
    } else {
        host::kill_service(&project, "archive");
    }
    assert_eq!(project.plan(&[]), BTreeMap::from([("archive".to_owned(), "update".to_owned())]));
    project.up();

    let file = project.variant("components: { minio: {}, postgres: {} }");
    project.run(&["snapshot", "restore", "a", "-f", file]).exits(1).says("postgres is new or has changed");

    let env = project.env();
    project.write(STACK_FILE, head);
    let changes =
        [("archive", "delete"), ("gate", "update")].map(|(name, action)| (name.to_owned(), action.to_owned()));
    assert_eq!(project.plan(&[]), changes.into());
    project.up().says("removed; its data is kept");
    assert_eq!(host::running(&project).len(), 1);
    project.write(STACK_FILE, format!("{head}{ARCHIVE}"));
    project.up();
    assert_eq!((project.env(), archive(&project).names("")), (env, vec!["kept".to_owned()]));

    let mark = project.state_folder().join(format!("made/{}-archive", target()));
    if on_kind() {
        host::docker(&["exec", &host::node(&project), "rm", "-r", "/var/lakehouse/archive/data"]);
        host::kubectl(&project, &["scale", "statefulset", "archive", "-n", "services", "--replicas=0"]);
    } else {
        project.write(STACK_FILE, head);
        project.run(&["down"]).succeeds().says("archive");
        assert!(host::processes_of(&project).is_empty());
        project.write(STACK_FILE, format!("{head}{ARCHIVE}"));
        std::fs::remove_dir_all(project.state_folder().join("local/archive/data")).unwrap();
    }
    project.run(&["up"]).exits(1).says("held the data of archive, and is gone").says(mark.to_str().unwrap());
    if on_kind() {
        a_purge_removes_the_stacks_own_images(&project);
    }
}

fn a_purge_removes_the_stacks_own_images(project: &Project) {
    project.write("stacks/Dockerfile", "ARG SPARK_IMAGE\nFROM $SPARK_IMAGE\nENV A=b\n");
    let file = project.variant("components: { spark: {} }\nimages: { etl: { dockerfile: Dockerfile } }");
    project.run(&["pull", "-f", file]).succeeds();
    let has = |name| !host::docker(&["image", "ls", "--quiet", &format!("localhost/lakehouse/{name}")]).is_empty();
    let names = ["archive", "own-service-etl", "minio", "spark"];
    assert_eq!(names.map(has), [true; 4]);
    project.run(&["down", "--purge", "--yes"]).succeeds();
    assert_eq!(names.map(has), [false, false, true, true]);
}
