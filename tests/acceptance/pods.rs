//! Jobs as pods: the user's own image, and each way in which a pod cannot finish.

use crate::harness::{host, manifest, outcome_of, shared_stack, stack_with_trips, write_job};

crate::trials![
    a_dockerfile_image_sets_up_s3_by_itself,
    what_the_cluster_would_never_run_is_refused,
    a_pod_that_cannot_start_ends_the_job,
    a_pod_that_runs_out_of_memory_says_so,
];

fn a_dockerfile_image_sets_up_s3_by_itself() {
    let project = stack_with_trips();
    project.write("image/main.py", include_str!("jobs/self_configured.py"));
    project.write("image/Dockerfile", "ARG SPARK_IMAGE\nFROM $SPARK_IMAGE\nCOPY --chmod=644 main.py /opt/main.py\n");
    let file = project.variant(
        "components: { iceberg-rest: {}, trino: {}, spark: {} }\nimages: { etl: { dockerfile: ../image/Dockerfile } }",
    );
    let env = "envVars: { AWS_ACCESS_KEY_ID: admin, AWS_SECRET_ACCESS_KEY: password, S3_ENDPOINT: 'minio.minio.svc.cluster.local:9000',
      METASTORE_URI: 'thrift://hive-metastore.metastore.svc.cluster.local:9083' }";
    let fields = format!(
        "  image: etl\n  imagePullPolicy: Always\n  driver: {{ serviceAccount: spark-operator-spark, {env} }}\n  executor: {{ {env} }}"
    );
    project.write("image/job.yaml", manifest("own-image", "local:///opt/main.py", &fields));

    let outcome =
        project.run(&["run", "image/job.yaml", "-f", file]).succeeds().says("credentials in place of its own");
    outcome.says("loaded").says("IfNotPresent").says(" 7 rows added");
    assert_eq!(project.query("SELECT count(*) FROM raw.from_image"), "7");
    project.run(&["up", "-f", file]).succeeds().never_says("load");

    assert!(project.plan(&["-f", file]).is_empty());
    project.write("image/Dockerfile", "a build of this would fail");
    assert_eq!(project.plan(&["-f", file])["image etl"], "unknown");
}

fn what_the_cluster_would_never_run_is_refused() {
    let project = shared_stack();
    let job = write_job(&project, "refused", "", "  driver: { serviceAccount: spark }");
    project.run(&["run", &job]).exits(2).says("refused.yaml:7: no service account `spark` in spark-operator");
    project.write(&job, manifest("refused, namespace: default", "refused.py", ""));
    project
        .run(&["run", &job])
        .exits(2)
        .says("refused.yaml:3: the stack's jobs run in spark-operator, and this is in default");
    let outcome = project.run(&["run", "jobs/refused.py", "--executor-memory", "900g"]).exits(1);
    outcome.says("needs 1291673 MiB with overhead").says("this would fit: --driver-memory 1024m --executor-memory");
}

fn a_pod_that_cannot_start_ends_the_job() {
    let project = shared_stack();
    let before = host::running(&project);
    let work = "from pyspark import SparkContext\nSparkContext().parallelize([1]).count()";
    let cases = [
        ("no-image", "  image: localhost:1/absent:1", "the image localhost:1/absent:1 cannot be pulled"),
        ("no-node", "  executor: { nodeSelector: { absent: label } }", "no node can take pod no-node-"),
        ("no-map", "  driver: { configMaps: [{ name: absent, path: /a }] }", "configmap \"absent\" not found"),
    ];
    let runs =
        cases.map(|(name, fields, cause)| (project.start(&["run", &write_job(&project, name, work, fields)]), cause));
    for (run, cause) in runs {
        outcome_of(run).exits(1).says(cause).says("hint: ");
    }
    assert_eq!(host::running(&project), before);
}

fn a_pod_that_runs_out_of_memory_says_so() {
    let project = shared_stack();
    let job = write_job(&project, "greedy", "ballast = b'x' * (2 << 30)", "  driver: { memory: 512m }");
    project
        .run(&["run", &job])
        .exits(1)
        .says("the driver was killed at its memory limit of 896 MiB")
        .says("memoryOverhead");
}
