//! What `validate` and `run` say of a manifest before anything is submitted.

use crate::harness::{Project, manifest};

crate::trials![
    #[parallel]
    a_mistake_names_the_line_and_the_fix,
    #[parallel]
    every_mistake_of_every_document_is_reported,
    #[parallel]
    what_a_target_cannot_honour_is_named,
    #[parallel]
    an_exported_application_is_valid,
    #[parallel]
    an_endless_job_needs_detaching,
];

fn job(extra: &str) -> String {
    manifest("job", "jobs/spark_pi.py", extra)
}

fn a_mistake_names_the_line_and_the_fix() {
    let project = Project::new("manifest");
    let cases = [
        (job("  driver:\n    memory: 512Mi"), "8: Spark cannot read `512Mi`; write 512m"),
        (job("  driver: { cores: 0.1 }"), "7: `cores` is a whole number; for 0.1, write `coreRequest: 100m`"),
        (job("  driver: { cores: 2, coreLimit: 500m }"), "7: the limit is below the request of 2"),
        (job("  deps: { files: [absent.txt] }"), "7: there is no file"),
        (job("  sparkConf:\n    spark.empty:"), "8: `spark.empty` has no value"),
        (job("  exceutor: {}"), "7: unknown field `exceutor`; did you mean `executor`?"),
        (job("  image: {{ .Values.image }}"), "7: `{{ .Values.image }}` is part of a template that was never rendered"),
        (manifest("job-<ID>", "jobs/spark_pi.py", ""), "3: `job-<ID>` holds a placeholder"),
        (job("").replace("v1beta2", "v1beta1"), "1: `sparkoperator.k8s.io/v1beta1` is not supported"),
        (job("").replace("sparkoperator.k8s.io", "spark.apache.org"), "1: `spark.apache.org/v1beta2` is for Apache's"),
        (job("").replace("SparkApplication", "Deployment"), "2: a job is a SparkApplication"),
    ];
    for (text, message) in cases {
        project.write("job.yaml", text);
        for command in ["validate", "run"] {
            project.run(&[command, "job.yaml"]).exits(2).says(&format!("job.yaml:{message}"));
        }
    }
}

fn every_mistake_of_every_document_is_reported() {
    let project = Project::new("documents");
    project.write(
        "job.yaml",
        [job("  driver: { memory: 1Gi }"), job("  executor: { cores: 0, memory: x }")].join("---\n"),
    );
    project
        .run(&["validate", "job.yaml"])
        .exits(2)
        .says(":7: Spark cannot read `1Gi`")
        .says(":15: `0` is not")
        .says(":15: Spark cannot read `x`");
}

fn what_a_target_cannot_honour_is_named() {
    let project = Project::new("honour");
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: { name: key }\n---\n";
    let fields = "  monitoring: {}\n  driver: { serviceAccount: other, initContainers: [{ name: a, image: b }] }";
    project
        .write("job.yaml", format!("{secret}{}", job(fields)).replace("name: job", "name: job, namespace: elsewhere"));
    let validate =
        |target| project.run(&["validate", "job.yaml", "--target", target, "-f", "stacks/minimal.yaml"]).succeeds();
    validate("local").says("monitoring").says("driver.initContainers").says("Secret key");
    let on_kind = validate("kind").says("no effect here: monitoring").never_says("initContainers");
    on_kind.says("job.yaml:7: the stack's jobs run in spark-operator").says("job.yaml:12: no service account `other`");
    project.write("job.yaml", manifest("job", "local:///app/job.py", ""));
    validate("local").says("local:///app/job.py is inside an image");

    project.write("job.yaml", manifest("job", "local:///app/job.R", "").replace("Python", "R"));
    project.run(&["validate", "job.yaml"]).exits(2).says("job job is in R");
    project.run(&["run", "job.yaml", "--image", "with-r"]).exits(1).says("has not been started");
}

fn an_exported_application_is_valid() {
    let project = Project::new("exported");
    let exported = job("status: { applicationState: { state: FAILED } }")
        .replace("name: job", "name: job, uid: a, resourceVersion: '1'");
    project.write("job.yaml", format!("\u{feff}# A comment\n---\n{exported}...\n").replace('\n', "\r\n"));
    project.run(&["validate", "job.yaml", "jobs/main_iceberg.yaml", "jobs/spark_pi.yaml"]).succeeds();
}

fn an_endless_job_needs_detaching() {
    let project = Project::new("always");
    project.write("job.yaml", job("  restartPolicy: { type: Always }"));
    project.run(&["run", "job.yaml"]).exits(2).says("job.yaml:7: with `Always`, the job never ends").says("--detach");
}
