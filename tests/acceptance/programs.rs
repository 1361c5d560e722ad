//! Programs with no manifest, and the code that they bring.

use crate::harness::{Project, host, manifest, on_kind, shared_stack};

crate::trials![a_script_takes_flags_and_a_package_as_just_edited, a_jar_runs_on_two_executors, sparks_own_example_runs];

fn a_script_takes_flags_and_a_package_as_just_edited() {
    let project = shared_stack();
    project.write("etl/__init__.py", "");
    project.write("etl/ballast.bin", vec![7; 50 << 20]);
    project.write(
        "My App.py",
        "import os, sys
from etl.rates import RATE
from pyspark import SparkConf
print('got', RATE, os.environ['MODE'], sys.argv[1:])",
    );
    for rate in ["1", "2"] {
        project.write("etl/rates.py", format!("RATE = {rate}"));
        let flags = [
            "run",
            "My App.py",
            "--py-files",
            "etl",
            "--env",
            "MODE=a=b",
            "--driver-memory",
            "600m",
            "--",
            "-v",
            "x y",
        ];
        project.run(&flags).succeeds().prints(&format!("got {rate} a=b ['-v', 'x y']")).never_says("building");
    }
    std::fs::File::create(project.folder.join("etl/ballast.bin")).unwrap().set_len(513 << 20).unwrap();
    project.run(&["run", "My App.py", "--py-files", "etl"]).exits(2).says("the limit of 512 MiB");
}

/// With the JDK and the jars that the job will run on.
fn build_jar(project: &Project) {
    project.write("java/Hosts.java", include_str!("jobs/Hosts.java"));
    let script = r#"PATH=$0/lib/jvm/bin:$PATH && cd "$1" && out=$(mktemp -d) &&
        javac -d "$out" -cp "$0/lib/python3.11/site-packages/pyspark/jars/*" Hosts.java && jar cf hosts.jar -C "$out" ."#;
    let (runtime, folder) = (host::spark_runtime(project), project.folder.join("java").display().to_string());
    if on_kind() {
        let mount = format!("--volume={folder}:/java");
        host::docker(&[
            "run",
            "--rm",
            "--network=none",
            "--user=0",
            &mount,
            &runtime,
            "sh",
            "-c",
            script,
            "/opt/lakehouse",
            "/java",
        ]);
    } else {
        duct::cmd!("sh", "-c", script, runtime, folder).run().unwrap();
    }
}

fn a_jar_runs_on_two_executors() {
    let project = shared_stack();
    build_jar(&project);
    let both_first = "--conf=spark.scheduler.minRegisteredResourcesRatio=1";
    let flags =
        ["run", "java/hosts.jar", "--class=Hosts", "--executors=2", "--executor-memory=512m", both_first, "--", "ran"];
    let outcome = project.run(&flags).succeeds().prints(if on_kind() { "ran on 2 hosts" } else { "ran on 1 hosts" });
    assert_eq!(outcome.stderr.contains("running, 2 executors"), on_kind());
}

fn sparks_own_example_runs() {
    let project = shared_stack();
    project.write("pi.yaml", manifest("pi", "local:///opt/spark/examples/src/main/python/pi.py", ""));
    let outcome =
        project.run(&["run", "pi.yaml", "-v", "--conf", "spark.app.tag=set-by-flag", "--conf", "spark.logConf=true"]);
    outcome.succeeds().prints("Pi is roughly 3.1").prints(" INFO SparkContext: ").prints("spark.app.tag=set-by-flag");
}
