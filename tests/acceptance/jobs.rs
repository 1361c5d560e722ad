//! `run`: what a job is given, and how it ends.

use serde_json::{Value, json};

use crate::harness::bucket::Bucket;
use crate::harness::server::dead_url;
use crate::harness::{
    COUNT_TRIPS, SAMPLE_ROWS, eventually, files_under, host, manifest, on_kind, shared_stack, stack_with_trips,
    write_job,
};

crate::trials![
    the_pi_job_runs,
    #[once]
    documents_run_in_order_and_stop_at_a_failure,
    a_detached_job_can_be_listed_waited_for_and_cancelled,
    a_job_gets_its_files_and_text_unchanged,
    #[once]
    a_job_can_change_a_tables_columns,
    a_job_for_another_s3_gets_no_credentials,
    a_failed_job_exits_1_with_its_exception,
    #[once]
    a_job_sees_each_table_as_it_is_now,
];

fn the_pi_job_runs() {
    let project = shared_stack();
    project
        .run(&["run", "jobs/spark_pi.yaml"])
        .succeeds()
        .prints("Pi is roughly 3.14")
        .says("Spark UI: http://")
        .never_says(" INFO ");
    project.run(&["logs", "spark-pi"]).succeeds().prints("Pi is roughly 3.14");
    project.run(&["logs", "--all", "--out", "logs"]).succeeds();
    let kept: String =
        files_under(&project.folder.join("logs")).iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
    assert!(kept.contains("Pi is roughly 3.14") && kept.contains("SERVER STARTED"));
}

fn documents_run_in_order_and_stop_at_a_failure() {
    let project = shared_stack();
    project.write("jobs/echo.py", "import sys\nprint('ran', sys.argv[1])\nsys.exit(int(sys.argv[2]))");
    let step = |name: &str, status: u8| manifest(name, "echo.py", &format!("  arguments: [{name}, '{status}']"));
    project.write("jobs/steps.yaml", [step("one", 0), step("two", 3), step("three", 0)].join("---\n"));
    let outcome = project.run(&["run", "jobs/steps.yaml"]).exits(1).says("job two failed").never_says("three");
    assert_eq!(
        outcome.stdout.lines().filter(|line| line.starts_with("ran ")).collect::<Vec<_>>(),
        ["ran one", "ran two"]
    );
}

fn a_detached_job_can_be_listed_waited_for_and_cancelled() {
    let project = shared_stack();
    let before = host::running(&project);
    project.write("brief.py", "print('brief and done')");
    project.write("long.py", "import time\nprint('long and not done', flush=True)\ntime.sleep(600)");
    let [brief, long] =
        ["brief.py", "long.py"].map(|file| project.run(&["run", file, "--detach"]).succeeds().stdout.trim().to_owned());
    project.run(&["jobs", "list"]).succeeds().prints(&brief).prints(&long);
    project.run(&["jobs", "wait", "brief"]).succeeds().prints("brief and done");

    eventually("its log", || project.run(&["logs", "long"]).stdout.contains("not done").then_some(()));
    project.run(&["jobs", "wait", &long, "--timeout", "1s"]).exits(1).says("did not finish within 1s");
    assert_eq!(project.run(&["jobs", "list", "--json"]).json()[0]["state"], "running");
    project.run(&["jobs", "cancel", &long]).succeeds();
    project.run(&["logs", &long]).succeeds().prints("long and not done");

    project.run(&["run", "long.py", "--timeout", "2s"]).exits(1).says("did not finish within 2s");
    assert_eq!(project.run(&["jobs", "list", "--json"]).json(), json!([]));
    assert_eq!(host::running(&project), before);
}

fn a_job_gets_its_files_and_text_unchanged() {
    let project = stack_with_trips();
    let awkward = r#"a b "c" 'd' \e $(AWS_REGION) $$ é;#"#;
    project.write("jobs/lib, v2/helper.py", "ANSWER = 42");
    project.write("jobs/notes.txt", "noted");
    let env = json!([{ "name": "AWKWARD", "value": awkward }, { "name": "AWS_SECRET_ACCESS_KEY", "value": "wrong" }]);
    // A catalog of the job's own, set up as existing manifests do it.
    let conf = json!({
        "spark.awkward": awkward,
        "spark.sql.catalog.own": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.own.uri": "thrift://hive-metastore.metastore.svc.cluster.local:9083",
        "spark.sql.catalog.own.io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "spark.sql.catalog.own.s3.endpoint": "http://minio.minio.svc.cluster.local:9000",
        "spark.sql.catalog.own.s3.path-style-access": "true",
    });
    let arguments = json!([awkward, "--verbose", ""]);
    let spec = format!(
        "  arguments: {arguments}\n  sparkConf: {conf}\n  driver: {{ env: {env}, kubernetesMaster: x }}\n  executor: {{ env: {env} }}
  deps: {{ pyFiles: ['lib, v2/helper.py'], files: [notes.txt] }}"
    );
    let job = write_job(&project, "report", include_str!("jobs/report.py"), &spec);

    let outcome = project.run(&["run", &job]).succeeds().says("no effect here: driver.kubernetesMaster");
    let report: Value =
        serde_json::from_str(outcome.stdout.lines().find(|line| line.starts_with('{')).unwrap()).unwrap();
    assert_eq!((&report["arguments"], &report["conf"]), (&arguments, &json!(awkward)));
    assert_eq!(report["trips"].to_string(), SAMPLE_ROWS);
    for role in ["driver", "executor"] {
        let expected = json!({ "host": report[role]["host"], "helper": 42, "file": "noted", "variable": awkward,
            "token": null, "secret": "[s3-secret-key]" });
        assert_eq!(report[role], expected, "on the {role}");
    }
    let [driver, executor] = ["driver", "executor"].map(|role| report[role]["host"].as_str().unwrap());
    if on_kind() {
        assert!(driver.ends_with("-driver") && executor.ends_with("-exec-1"), "{driver} and {executor}");
    } else {
        assert_eq!(driver, executor);
    }
}

fn a_job_can_change_a_tables_columns() {
    let project = stack_with_trips();
    project.query("CREATE TABLE raw.reshaped AS SELECT 'text' AS a");
    let python = "from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
spark.sql('REPLACE TABLE raw.reshaped AS SELECT true AS a, array(1) AS b, 7 AS c')
spark.sql('ALTER TABLE raw.reshaped DROP COLUMN b')";
    project.run(&["run", &write_job(&project, "reshape", python, "")]).succeeds();
    assert_eq!(project.query("SELECT * FROM raw.reshaped"), "true,7");
}

fn a_job_for_another_s3_gets_no_credentials() {
    let project = shared_stack();
    let python = "import os\nprint('keys:', [name for name in os.environ if 'ACCESS_KEY' in name])";
    for setting in ["hadoopConf: { fs.s3a.endpoint", "sparkConf: { spark.executorEnv.AWS_ENDPOINT_URL"] {
        let job = write_job(&project, "foreign", python, &format!("  {setting}: '{}' }}", dead_url()));
        project.run(&["run", &job]).succeeds().says("does not get the stack's credentials").prints("keys: []");
    }
}

fn a_failed_job_exits_1_with_its_exception() {
    let project = stack_with_trips();
    let python = "from pyspark.sql import SparkSession, functions
spark = SparkSession.builder.getOrCreate()
spark.range(9).select(functions.raise_error('no such fare').cast('int')).writeTo('raw.taxis_spark').createOrReplace()";
    let job = write_job(&project, "broken", python, "");
    project.run(&["run", &job]).exits(1).says("job broken failed").says("no such fare").says("lakehouse logs broken");
    assert_eq!(project.query(COUNT_TRIPS), SAMPLE_ROWS);
}

fn a_job_sees_each_table_as_it_is_now() {
    let project = shared_stack();
    let job = write_job(&project, "fresh", include_str!("jobs/fresh.py"), "");
    let mut run = project.start(&["run", &job]);
    let bucket = Bucket::of(&project);
    eventually("its first read", || {
        (!bucket.names("fresh/read").is_empty() || run.try_wait().unwrap().is_some()).then_some(())
    });
    project.query("DELETE FROM default.fresh WHERE id < 4");
    bucket.put("fresh/changed", "");
    let outcome = crate::harness::outcome_of(run).succeeds().prints("rows: 11 then 7").says(" 11 rows added");
    assert_eq!(outcome.stderr.matches("✓ table ").count(), 1, "{}", outcome.stderr);
}
