//! Other people's tools, and packages added to Spark, which is also how these tests get the tools.

use crate::harness::{Project, SAMPLE_ROWS, eventually, files_under, host, shared_stack, stack_with_trips};

crate::trials![
    real_clients_need_only_what_env_prints,
    added_packages_reach_a_job,
    no_client_gets_the_metastore_to_do_harm,
    exec_passes_on_the_status
];

/// DuckDB's release is the last whose extensions are on PyPI. dbt-core 1.12 needs a package that downloads its
/// program from GitHub.
const PACKAGES: &str = "[pyyaml, 'pypi:duckdb==2.0.0', 'pypi:duckdb-extension-avro==2.0.0',
  'pypi:duckdb-extension-httpfs==2.0.0', 'pypi:duckdb-extension-iceberg==2.0.0', 'pypi:pyiceberg[hive]==0.12.0',
  'pypi:trino==0.341.0', 'pypi:dbt-trino==1.11.0', 'pypi:dbt-core<1.12',
  'maven:io.trino:trino-jdbc:476', 'maven:com.squareup.okio:okio:1.17.6']";

/// The stack file, and the folder of its Spark.
fn with_packages(project: &Project) -> (&'static str, String) {
    let file = project.variant(&format!("components: {{ trino: {{}}, spark: {{ packages: {PACKAGES} }} }}"));
    (file, project.run(&["pull", "--json", "-f", file]).json()["spark"].as_str().unwrap().to_owned())
}

/// A Python that has the clients.
pub struct Clients {
    runtime: String,
}

/// Also writes the module that connects them, and the settings that it reads.
pub fn with_clients(project: &Project) -> Clients {
    project.write("rest_clients.py", include_str!("jobs/rest_clients.py"));
    project.write("duckdb", project.run(&["env", "--format", "duckdb"]).succeeds().stdout);
    Clients { runtime: with_packages(project).1 }
}

impl Clients {
    pub fn program(&self) -> String {
        format!("{}/bin/python", self.runtime)
    }

    /// What it prints. It must succeed.
    #[track_caller]
    pub fn python(&self, project: &Project, arguments: &[&str]) -> String {
        let program = self.program();
        project.run(&[&["exec", "--", program.as_str()], arguments].concat()).succeeds().stdout
    }
}

fn real_clients_need_only_what_env_prints() {
    let project = stack_with_trips();
    let clients = with_clients(&project);
    let runtime = &clients.runtime;
    for format in ["pyiceberg", "dbt", "pyspark"] {
        project.write(format, project.run(&["env", "--format", format]).succeeds().stdout);
    }
    project.write("clients.py", include_str!("jobs/clients.py"));
    let report = clients.python(&project, &["clients.py"]);
    assert_eq!(report, "pyiceberg N\npyiceberg file 2\ntrino N\ndbt profile N\nduckdb N\n".replace('N', SAMPLE_ROWS));
    assert_eq!(project.query("SELECT * FROM raw.from_pyiceberg ORDER BY 1"), "from\npyiceberg");

    // This Spark has the jars already.
    let (script, jdbc) = (include_str!("jobs/own_session.py"), project.run(&["env", "--format", "jdbc"]).stdout);
    project.write("session.py", script);
    let home = format!("{runtime}/lib/python3.11/site-packages/pyspark");
    let submit = duct::cmd!(
        format!("{home}/bin/spark-submit"),
        "--properties-file",
        "pyspark",
        "--packages",
        "",
        "session.py",
        jdbc.trim()
    );
    let variables = [
        ("PATH", format!("{runtime}/bin:/usr/bin:/bin")),
        ("SPARK_HOME", home),
        ("SPARK_DIST_CLASSPATH", format!("{runtime}/share/extra-jars/*")),
    ];
    let before = host::listeners();
    let submit = submit.dir(&project.folder).full_env(variables).unchecked();
    let session = submit.stderr_to_stdout().stdout_path(project.folder.join("log")).start().unwrap();
    let log = eventually("its session", || {
        let has_ended = session.try_wait().unwrap().is_some();
        String::from_utf8(project.read("log")).ok().filter(|log| has_ended || log.contains("own session "))
    });
    let listeners = &host::listeners() - &before;
    project.write("seen", "");
    session.wait().unwrap();
    assert!(log.contains(&format!("own session {SAMPLE_ROWS} 42")), "{log}");
    assert!(listeners.len() >= 3 && listeners.iter().all(|address| address.ip().is_loopback()), "{listeners:?}");
}

fn added_packages_reach_a_job() {
    let project = shared_stack();
    let (file, _) = with_packages(&project);
    let python = "import duckdb, trino\nfrom pyspark import SparkContext
print('have', duckdb.__version__, trino.__version__, SparkContext()._jvm.okio.ByteString.encodeUtf8('a').hex())";
    project.write("added.py", python);
    project.run(&["run", "added.py", "-f", file, "--locked"]).succeeds().prints("have 2.0.0 0.341.0 61");
}

fn no_client_gets_the_metastore_to_do_harm() {
    let project = stack_with_trips();
    let clients = with_clients(&project);
    project.write("calls.py", include_str!("jobs/metastore_calls.py"));
    project.write("precious/notes.txt", "mine");
    project.query("CREATE TABLE raw.raced AS SELECT 1 AS n");
    let report = clients.python(&project, &["calls.py"]);
    assert_eq!(files_under(&project.folder.join("precious")), [project.folder.join("precious/notes.txt")]);
    assert!(!project.folder.join("precious/new").exists());
    assert_eq!(project.query("SELECT sum(n) FROM raw.raced"), "3");
    assert_eq!(report.matches("no access to local files").count(), 4, "{report}");
    assert!(report.contains("connectors are turned off") && report.contains("has been modified"), "{report}");
}

fn exec_passes_on_the_status() {
    let project = shared_stack();
    project
        .run(&[
            "exec",
            "--",
            "sh",
            "-c",
            "echo $AWS_REGION ${AWS_SESSION_TOKEN-unset} ${AWS_ENDPOINT_URL_S3-unset}; exit 7",
        ])
        .exits(7)
        .prints("us-east-1 unset unset");
    for format in ["shell", "dotenv"] {
        let lines = project.run(&["env", "--format", format]).succeeds().stdout;
        assert_eq!(duct::cmd!("sh", "-c", lines + "echo $TRINO_URL").read().unwrap(), project.env()["TRINO_URL"]);
    }
}
