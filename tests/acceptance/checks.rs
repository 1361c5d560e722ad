//! `verify`, and the checks that follow a job.

use crate::harness::{Project, shared_stack, write_job};

crate::trials![
    checks_compare_values_bounds_and_emptiness,
    a_check_can_change_nothing,
    a_failed_check_after_a_job_exits_1,
    a_check_after_a_program_is_never_skipped_silently,
    #[parallel]
    validate_questions_a_check_that_follows_no_job,
];

fn checks_compare_values_bounds_and_emptiness() {
    let project = shared_stack();
    let file = project.variant(
        "components: { trino: {} }
checks:
  pass-decimal: { sql: SELECT DECIMAL '1.50', equals: 1.5 }
  pass-text: { sql: SELECT '007', equals: 007 }
  pass-bounds: { sql: SELECT 5, min: 5, max: 5 }
  pass-empty: { sql: SELECT 1 WHERE false, empty: true }
  pass-rows: { sql: \"VALUES (2, 'b'), (1.0, NULL)\", equals: [[1, null], [2, b]] }
  pass-query: { sql: 'VALUES 1, 2, 2; -- end', equals: { sql: 'VALUES 2, 1, 2' } }
  other-rows: { sql: 'SELECT * FROM (VALUES 1, 4) t(n)', equals: [1, 5] }
  other-query: { sql: 'SELECT * FROM (VALUES 8, 8) t(m)', equals: { sql: 'VALUES 8, 9' } }
  wrong: { sql: SELECT 2, equals: 3 }
  low: { sql: SELECT 4, min: 5 }
  rows: { sql: SELECT 'stray', empty: true }
  several: { sql: 'VALUES 1, 1', equals: 1 }
  broken: { sql: SELECT absent, equals: 1 }",
    );
    let outcome = project.run(&["verify", "--json", "--junit", "checks.xml", "-f", file]).exits(1);
    let verdicts: Vec<serde_json::Value> = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(verdicts.len(), 13);
    let junit = String::from_utf8(project.read("checks.xml")).unwrap();
    assert!(
        junit.contains(r#"tests="13""#) && junit.contains(r#"failures="7""#) && junit.contains("Column &apos;absent"),
        "{junit}"
    );
    for verdict in verdicts {
        assert_eq!(verdict["passed"], verdict["name"].as_str().unwrap().starts_with("pass-"), "{verdict}");
    }
    outcome
        .says("check wrong failed: expected 3, but got 2")
        .says("stray")
        .says("Column 'absent' cannot be resolved")
        .says("expected, but missing: n = 5\n  got, but not expected: n = 4")
        .says("expected, but missing: m = 9\n  got, but not expected: m = 8");
    project.run(&["verify", "-f", project.variant("components: { trino: {} }")]).succeeds().says("has no checks");
}

fn a_check_can_change_nothing() {
    let project = shared_stack();
    project.query("CREATE TABLE default.checked AS SELECT 1 AS n; INSERT INTO default.checked VALUES 2");
    let first = project.query(r#"SELECT min_by(snapshot_id, committed_at) FROM default."checked$snapshots""#);
    let changes = [
        "DELETE FROM default.checked".to_owned(),
        "/* SHOW */ DROP TABLE default.checked".to_owned(),
        "EXPLAIN ANALYZE INSERT INTO default.checked VALUES 3".to_owned(),
        "EXECUTE IMMEDIATE 'TRUNCATE TABLE default.checked'".to_owned(),
        "SHOW SCHEMAS; DROP TABLE default.checked".to_owned(),
        format!("ALTER TABLE default.checked EXECUTE rollback_to_snapshot({first})"),
        format!("CALL system.rollback_to_snapshot('default', 'checked', {first})"),
    ];
    let forms =
        changes.iter().flat_map(|sql| ["empty: true", "equals: [1]"].map(|form| format!(r#"sql: "{sql}", {form}"#)));
    let checks: String = forms.enumerate().map(|(number, check)| format!("  c{number}: {{ {check} }}\n")).collect();
    let reads = "  shown: { sql: SHOW TABLES FROM default LIKE 'checked', equals: checked }
  inline: { sql: 'WITH FUNCTION f() RETURNS int RETURN 4 SELECT f()', equals: 4 }
  misspelt: { sql: SELECT absent, equals: 1 }";
    let file = project.variant(&format!("components: {{ trino: {{}} }}\nchecks:\n{checks}{reads}"));
    let outcome = project.run(&["verify", "-f", file]).exits(1);
    assert_eq!(project.query("SELECT sum(n) FROM default.checked; DROP TABLE default.checked"), "3");
    assert_eq!(outcome.stderr.matches("a check must be one valid query").count(), changes.len() * 2);
    outcome.prints("passed  shown").prints("passed  inline").says("line 1:8: Column 'absent'");
}

fn a_failed_check_after_a_job_exits_1() {
    let project = shared_stack();
    let job = write_job(&project, "idle", "", "");
    let checks = "  after-it: { sql: SELECT 1, equals: 2, after: idle }\n  unrelated: { sql: SELECT 1, equals: 3 }";
    let file = project.variant(&format!("components: {{ trino: {{}}, spark: {{}} }}\nchecks:\n{checks}"));
    let outcome = project.run(&["run", &job, "-f", file]).exits(1).says("check after-it failed: expected 2, but got 1");
    assert!(!outcome.stderr.contains("unrelated"), "{}", outcome.stderr);
}

fn a_check_after_a_program_is_never_skipped_silently() {
    let project = shared_stack();
    project.write("jobs/build_gold.py", "");
    let with_check = |after: &str| {
        let check = format!("checks: {{ gold: {{ sql: SELECT 1, equals: 2, after: {after} }} }}");
        let file = project.variant(&format!("components: {{ trino: {{}}, spark: {{}} }}\n{check}"));
        project.run(&["run", "jobs/build_gold.py", "-f", file])
    };
    with_check("build_gold").exits(1).says("check gold failed");
    with_check("biuld_gold").succeeds().says("Not run: the checks after biuld_gold, as this was build-gold");
}

fn validate_questions_a_check_that_follows_no_job() {
    let project = Project::new("following");
    project.write("etl/build_gold.py", "");
    let validate = |after: &str| {
        let check = format!("checks: {{ a: {{ sql: SELECT 1, equals: 1, after: {after} }} }}");
        project.run(&["validate", "-f", project.variant(&format!("components: {{ trino: {{}} }}\n{check}"))]).succeeds()
    };
    validate("biuld-gold")
        .says("check a runs after `biuld-gold`, and no such job was found; did you mean `build-gold`?");
    validate("main_iceberg").says("no such job was found").says("spark-iceberg");
    for after in ["build_gold", "build-gold", "etl/build_gold.py", "spark-iceberg"] {
        validate(after).never_says("warning");
    }
}
