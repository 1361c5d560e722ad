//! The operator's route, against the real API server. Each test stands in for the controller, and plays one
//! sequence of the states that Kubeflow's sets.

use std::process::Child;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::harness::{Outcome, Project, eventually, host, manifest, outcome_of, shared_stack, write_job};

crate::trials![
    each_sequence_of_states_ends_as_it_should,
    a_schedule_is_installed_listed_and_removed,
    an_operator_must_accept_jobs_to_be_ready,
];

const GROUP: &str = "sparkoperator.k8s.io";
const NAMESPACE: &str = "--namespace=spark-operator";
const STACK: &str = "components: { iceberg-rest: {}, trino: {}, spark-operator: { installed: true } }";

fn with_definitions() -> (Arc<Project>, &'static str) {
    let project = shared_stack();
    for kind in ["SparkApplication", "ScheduledSparkApplication"] {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
        let version = json!({ "name": "v1beta2", "served": true, "storage": true, "schema": schema });
        let spec = json!({ "group": GROUP, "scope": "Namespaced", "names": { "kind": kind, "plural": plural }, "versions": [version] });
        let metadata = json!({ "name": format!("{plural}.{GROUP}"), "annotations": { "api-approved.kubernetes.io": "unapproved" } });
        host::apply(
            &project,
            &json!({ "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec }),
        );
    }
    host::kubectl(&project, &["wait", "--for=condition=Established", "crd", "--all"]);
    let file = project.variant(STACK);
    (project, file)
}

fn all(project: &Project, kind: &str) -> Vec<Value> {
    host::get(project, &format!("{kind} {NAMESPACE}"))["items"].as_array().unwrap().clone()
}

struct Run<'a> {
    project: &'a Project,
    command: Child,
    application: Value,
    attempts: u32,
}

impl<'a> Run<'a> {
    fn start(project: &'a Project, file: &str, name: &str) -> Self {
        let command =
            project.start(&["run", &write_job(project, name, "", "  restartPolicy: { type: OnFailure }"), "-f", file]);
        let is_ours = |application: &Value| application["metadata"]["labels"]["lakehouse/job"] == name;
        let application = eventually("the application", || all(project, "sparkapplications").into_iter().find(is_ours));
        Self { project, command, application, attempts: 0 }
    }

    fn id(&self) -> &str {
        self.application["metadata"]["name"].as_str().unwrap()
    }

    /// Separated by spaces. The command must still be waiting before each.
    fn states(mut self, states: &str, message: &str) -> Self {
        for state in states.split(' ') {
            assert!(self.command.try_wait().unwrap().is_none(), "it ended before {state}: {}", self.outcome().stderr);
            self.attempts += u32::from(state.starts_with("SUBMI"));
            let status = json!({ "status": { "applicationState": { "state": state, "errorMessage": message }, "submissionAttempts": self.attempts } });
            host::kubectl(
                self.project,
                &["patch", "sparkapplication", self.id(), NAMESPACE, "--type=merge", "-p", &status.to_string()],
            );
        }
        self
    }

    /// In place of any earlier one. It runs `script` in the image that the application names, or `image`.
    fn driver(self, script: &str, image: Option<&str>) -> Self {
        let name = format!("{}-driver", self.id());
        host::kubectl(self.project, &["delete", "pod", &name, NAMESPACE, "--ignore-not-found"]);
        let mut spec = self.application["spec"]["driver"]["template"]["spec"].clone();
        spec["restartPolicy"] = "Never".into();
        spec["containers"][0]["image"] = image.map_or(self.application["spec"]["image"].clone(), Value::from);
        spec["containers"][0]["command"] = json!(["sh", "-c", script]);
        let labels = json!({ format!("{GROUP}/app-name"): self.id(), "spark-role": "driver" });
        let metadata = json!({ "name": name, "namespace": "spark-operator", "labels": labels });
        host::apply(self.project, &json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec }));
        if image.is_none() {
            let status = || host::get(self.project, &format!("pod {name} {NAMESPACE}"))["status"].clone();
            eventually("the driver to end", || status()["containerStatuses"][0]["state"].get("terminated").map(drop));
        }
        self
    }

    fn outcome(self) -> Outcome {
        outcome_of(self.command)
    }
}

fn each_sequence_of_states_ends_as_it_should() {
    let (project, file) = with_definitions();
    let start = |name| Run::start(&project, file, name);
    let ignored = start("ignored");
    let stuck = start("stuck").states("SUBMITTED", "").driver("", Some("localhost:1/absent:1"));

    let run = start("twice").states("SUBMITTED", "").driver("echo at $S3_ENDPOINT", None);
    let (first_id, spec) = (run.id().to_owned(), run.application["spec"].clone());
    assert_eq!(spec["driver"]["serviceAccount"], "spark-operator-spark");
    assert!(["type", "sparkVersion", "mainApplicationFile", "executor"].iter().all(|field| !spec[field].is_null()));
    project.assert_no_credentials("the application", &spec.to_string());
    run.states("RUNNING SUCCEEDING COMPLETED", "").outcome().succeeds().prints("at minio.minio.svc.cluster.local:9000");

    let again = start("twice").states("SUBMITTED", "").driver("echo ValueError: no such fare; exit 1", None);
    assert_ne!(again.id(), first_id);
    again
        .states("RUNNING FAILING FAILED", "driver container failed")
        .outcome()
        .exits(1)
        .says("ValueError: no such fare");

    let refusal = "failed to run spark-submit: Class org.apache.hadoop.fs.s3a.S3AFileSystem not found";
    let refused = start("refused").states("SUBMISSION_FAILED FAILED", refusal).outcome().exits(1);
    refused.says("the operator could not submit it").says("the operator's image, not the job's");

    let retried = start("retried")
        .states("SUBMISSION_FAILED", "busy")
        .states("SUBMITTED", "")
        .driver("echo first try; exit 1", None);
    let retried =
        retried.states("RUNNING FAILING PENDING_RERUN SUSPENDING SUSPENDED RESUMING INVALIDATING SUBMITTED", "");
    retried.driver("echo second try", None).states("RUNNING UNKNOWN SUCCEEDING COMPLETED", "").outcome().succeeds();
    project.run(&["logs", "retried"]).succeeds().prints("first try\n--- attempt 2 ---\nsecond try");

    let deleted = start("deleted").states("SUBMITTED", "");
    host::kubectl(&project, &["delete", "sparkapplication", deleted.id(), NAMESPACE]);
    deleted.outcome().exits(1).says("its SparkApplication was deleted");

    stuck.outcome().exits(1).says("the image localhost:1/absent:1 cannot be pulled");
    ignored.outcome().exits(1).says("no operator took it up").says("watches the namespace spark-operator");
    assert_eq!([all(&project, "sparkapplications"), all(&project, "pods")].concat(), [] as [Value; 0]);
}

fn a_schedule_is_installed_listed_and_removed() {
    let (project, file) = with_definitions();
    let once =
        manifest("hourly", "jobs/spark_pi.py", "").replace("kind: ", "kind: Scheduled").replace("\n  ", "\n    ");
    project.write("hourly.yaml", once.replace("spec:", "spec:\n  schedule: '@every 1h'\n  template:"));
    project.run(&["run", "hourly.yaml", "--schedule"]).exits(2).says("a schedule needs the Spark operator");

    project.run(&["run", "hourly.yaml", "--schedule", "-f", file]).succeeds().prints("hourly");
    assert_eq!(all(&project, "scheduledsparkapplications")[0]["spec"]["template"]["type"], "Python");
    project.run(&["jobs", "list", "-f", file]).succeeds().prints("scheduled").prints("@every 1h");
    project.run(&["snapshot", "save", "scheduled", "-f", file]).succeeds();
    project
        .run(&["snapshot", "restore", "scheduled", "-f", file])
        .exits(1)
        .says("the schedule hourly could start a job");
    project.run(&["jobs", "cancel", "hourly", "-f", file]).succeeds();

    let id = project.run(&["run", "hourly.yaml", "--detach", "-f", file]).succeeds().stdout;
    assert_eq!(all(&project, "sparkapplications,scheduledsparkapplications").len(), 1);
    assert_eq!(all(&project, "sparkapplications")[0]["metadata"]["name"], id.trim());
    project.run(&["jobs", "cancel", id.trim(), "-f", file]).succeeds();
}

fn an_operator_must_accept_jobs_to_be_ready() {
    let (project, file) = with_definitions();
    project.run(&["up", "-f", file]).succeeds().says("something else installs it");
    host::kubectl(&project, &["delete", "crd", "--all"]);
    project.run(&["up", "-f", file]).exits(1).says("no Spark operator accepts jobs");
}
