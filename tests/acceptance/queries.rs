//! The main job from end to end, then `sql` and `verify`.

use serde_json::json;

use crate::harness::server::dead_url;
use crate::harness::{SAMPLE_ROWS, shared_stack, stack_with_trips, target};

crate::trials![
    the_demo_ends_with_taxi_rows_from_trino,
    the_table_is_partitioned_by_year_and_month,
    values_come_out_exactly,
    a_long_result_arrives_whole,
    a_bad_query_exits_1_with_trinos_reason,
    checks_compare_values_bounds_and_emptiness,
    the_hive_catalog_shares_the_metastore,
    proxies_are_not_used_for_the_stack_itself,
];

fn the_demo_ends_with_taxi_rows_from_trino() {
    let project = shared_stack();
    let outcome = project.run(&["demo", "--target", &target()]).succeeds();
    let outcome = outcome.prints("Wrote 1,000 rows").says(&format!("passed: {SAMPLE_ROWS}")).prints("vendor_name");
    let outcome = outcome.says("raw.taxis_spark    1000 rows added");
    assert_eq!(outcome.stdout.lines().rev().take_while(|line| line.contains(" 2009-01-")).count(), 5);
}

fn the_table_is_partitioned_by_year_and_month() {
    let project = stack_with_trips();
    let partitions = r#"SELECT partition.y, partition.m, record_count FROM raw."taxis_spark$partitions""#;
    assert_eq!(project.query(partitions), format!("2009,1,{SAMPLE_ROWS}"));
    let rows = project.run(&["sql", "--format", "json", "select * from lakehouse.raw.taxis_spark limit 10"]).json();
    assert_eq!((rows.as_array().unwrap().len(), rows[0].as_object().unwrap().len()), (10, 18 + 2));
}

fn values_come_out_exactly() {
    let project = shared_stack();
    let sql = r#"SELECT 9007199254740993 AS big, DECIMAL '1.10' AS price, TIMESTAMP '2009-01-02 03:04:05.678901' AS t,
        NULL AS nothing, 'é, "x"' AS "a b", ARRAY[1, 2] AS list;"#;
    let csv = project.run(&["sql", "--format", "csv", sql]).succeeds().stdout;
    assert_eq!(
        csv,
        "big,price,t,nothing,a b,list\n9007199254740993,1.10,2009-01-02 03:04:05.678901,,\"é, \"\"x\"\"\",\"[1,2]\"\n"
    );
    let row = json!({ "big": 9_007_199_254_740_993_u64, "price": "1.10", "t": "2009-01-02 03:04:05.678901",
        "nothing": null, "a b": "é, \"x\"", "list": [1, 2] });
    assert_eq!(project.run(&["sql", "--format", "json", sql]).json(), json!([row]));
    assert_eq!(project.run(&["sql", "--format", "csv", "SELECT 1 AS a WHERE false"]).succeeds().stdout, "a\n");
    assert_eq!(project.run(&["sql", "--format", "json", "SELECT 1 AS a WHERE false"]).json(), json!([]));
}

fn a_long_result_arrives_whole() {
    let project = shared_stack();
    let sql = "SELECT a * 1000 + b AS n FROM UNNEST(sequence(0, 299)) x(a), UNNEST(sequence(0, 999)) y(b) ORDER BY 1";
    assert!(project.query(sql).lines().map(|line| line.parse::<u32>().unwrap()).eq(0..300_000));
    assert_eq!(project.run(&["sql", "--format", "json", sql]).json()[299_999], json!({ "n": 299_999 }));
    let mut reader_left = project.start_until(&["sql", "--format", "csv", sql], "0");
    assert_eq!(reader_left.wait().unwrap().code(), Some(0));
}

fn a_bad_query_exits_1_with_trinos_reason() {
    shared_stack()
        .run(&["sql", "SELECT * FROM absent.nothing"])
        .exits(1)
        .says("line 1:15: Schema 'absent' does not exist\n  SELECT * FROM absent.nothing\n                ^");
}

fn checks_compare_values_bounds_and_emptiness() {
    let project = shared_stack();
    let file = project.variant(
        "components: { trino: {} }
checks:
  pass-decimal: { sql: SELECT DECIMAL '1.50', equals: 1.5 }
  pass-text: { sql: SELECT '007', equals: 007 }
  pass-bounds: { sql: SELECT 5, min: 5, max: 5 }
  pass-empty: { sql: SELECT 1 WHERE false, empty: true }
  wrong: { sql: SELECT 2, equals: 3 }
  low: { sql: SELECT 4, min: 5 }
  rows: { sql: SELECT 'stray', empty: true }
  several: { sql: 'VALUES 1, 1', equals: 1 }
  broken: { sql: SELECT absent, equals: 1 }",
    );
    let outcome = project.run(&["verify", "--json", "-f", file]).exits(1);
    let verdicts: Vec<serde_json::Value> = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(verdicts.len(), 9);
    for verdict in verdicts {
        assert_eq!(verdict["passed"], verdict["name"].as_str().unwrap().starts_with("pass-"), "{verdict}");
    }
    outcome.says("check wrong failed: expected 3, but got 2").says("stray").says("Column 'absent' cannot be resolved");
}

fn the_hive_catalog_shares_the_metastore() {
    let project = shared_stack();
    project.query("CREATE SCHEMA lakehouse.both_catalogs");
    project.query("CREATE TABLE hive.both_catalogs.t WITH (partitioned_by = ARRAY['p']) AS SELECT 7 AS n, 'x' AS p");
    assert_eq!(project.query("SELECT n FROM hive.both_catalogs.t WHERE p = 'x'"), "7");
    project.query("DROP SCHEMA hive.both_catalogs CASCADE");
}

fn proxies_are_not_used_for_the_stack_itself() {
    let project = stack_with_trips();
    let proxies = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, dead_url()));
    for arguments in [&["up"][..], &["seed", "--sample"], &["verify"]] {
        project.finish(project.command(arguments).envs(proxies.clone())).succeeds();
    }
}
