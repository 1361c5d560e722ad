//! The main job from end to end, then `sql`.

use serde_json::json;

use crate::harness::server::dead_url;
use crate::harness::terminal::Terminal;
use crate::harness::{SAMPLE_ROWS, interrupt, shared_stack, stack_with_trips, target, wait_for_rows};

crate::trials![
    the_demo_ends_with_taxi_rows_from_trino,
    #[once]
    the_table_is_partitioned_by_year_and_month,
    #[once]
    values_come_out_exactly,
    a_long_result_arrives_whole,
    #[once]
    a_bad_query_exits_1_with_trinos_reason,
    #[once]
    a_script_keeps_its_session_and_stops_at_a_mistake,
    an_interrupted_query_is_cancelled_on_the_server,
    #[once]
    the_prompt_takes_lines_and_remembers_them,
    the_hive_catalog_shares_the_metastore,
    #[once]
    a_hive_table_with_a_timestamp_takes_more_rows,
    proxies_are_not_used_for_the_stack_itself,
];

fn the_demo_ends_with_taxi_rows_from_trino() {
    let project = shared_stack();
    let outcome = project.run(&["demo", "--target", &target()]).succeeds();
    let outcome = outcome.prints("Wrote 1,000 rows").says(&format!("passed: {SAMPLE_ROWS}")).prints("vendor_name");
    let outcome = outcome.says("raw.taxis_spark    1,000 rows added");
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
    let nested = "SELECT '', ARRAY[CAST(ROW(9007199254740993, 1.10, NULL) AS ROW(b bigint, a decimal(3, 2), c date))], MAP(ARRAY['k'], ARRAY[ROW(1)])";
    assert_eq!(project.query(nested), r#""","[{""b"":9007199254740993,""a"":""1.10"",""c"":null}]","{""k"":[1]}""#);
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

fn a_script_keeps_its_session_and_stops_at_a_mistake() {
    let project = shared_stack();
    let script = "\u{feff}-- a; comment\r\nUSE system.runtime; SET SESSION query_max_run_time = '7m';
PREPARE p FROM SELECT ? || ';é' AS a FROM nodes;\nEXECUTE p USING 'x';\nSHOW SESSION LIKE 'query_max_run_time';
START TRANSACTION; SELECT 1 AS one; COMMIT;\nSELECT 2 AS two; SELECT absent;\nSELECT 'never'";
    project.write("script.sql", script);
    let outcome = project.run(&["sql", "--file", "script.sql", "--format", "csv"]).exits(1).never_says("never");
    outcome
        .prints("a\nx;é\n")
        .prints("query_max_run_time,7m,")
        .prints("two\n2\n")
        .says("COMMIT")
        .says("script.sql:7:25: Column 'absent'");
    let piped = std::fs::File::open(project.folder.join("script.sql")).unwrap();
    project.finish(project.command(&["sql"]).stdin(piped)).exits(1).says("line 7:25: ");
}

pub const ENDLESS: &str = "SELECT count(DISTINCT a + b + c) AS endless FROM UNNEST(sequence(1, 9999)) x(a), UNNEST(sequence(1, 9999)) y(b), UNNEST(sequence(1, 9999)) z(c)";
const RUNNING_ENDLESS: &str =
    "SELECT count(*) FROM system.runtime.queries WHERE query LIKE 'SELECT count(DISTINCT a%' AND state = 'RUNNING'";

fn an_interrupted_query_is_cancelled_on_the_server() {
    let project = shared_stack();
    let query = project.start(&["sql", ENDLESS]);
    wait_for_rows(&project, RUNNING_ENDLESS, "1");
    assert_eq!(interrupt(query), Some(130));
    wait_for_rows(
        &project,
        "SELECT error_code FROM system.runtime.queries WHERE query LIKE 'SELECT count(DISTINCT a%' ORDER BY created DESC LIMIT 1",
        "USER_CANCELED",
    );
}

fn the_prompt_takes_lines_and_remembers_them() {
    let project = shared_stack();
    let mut terminal = Terminal::start(project.command(&["sql"]));
    terminal.after("lakehouse> ", "USE system.runtime;\r");
    terminal.after("system.runtime> ", "/*\r");
    terminal.after("-> ", "USE system.metadata;\r");
    terminal.after("-> ", "*/ SELECT 6 *\r");
    terminal.after("-> ", "7 FROM nodes;\r");
    terminal.after(" 42 ", "");
    terminal.after("system.runtime> ", &format!("{ENDLESS};\r"));
    wait_for_rows(&project, RUNNING_ENDLESS, "1");
    terminal.after("", "\x03");
    terminal.after("Cancelled", "");
    terminal.after("system.runtime> ", "\x04");
    assert!(terminal.child.wait().unwrap().success());

    let mut terminal = Terminal::start(project.command(&["sql"]));
    terminal.after("lakehouse> ", "\x1b[A");
    terminal.after("AS endless", "\x03");
    terminal.after("lakehouse> ", "quit\r");
    assert!(terminal.child.wait().unwrap().success());
}

fn the_hive_catalog_shares_the_metastore() {
    let project = shared_stack();
    project.query("CREATE SCHEMA lakehouse.both_catalogs");
    project.query("CREATE TABLE hive.both_catalogs.t WITH (partitioned_by = ARRAY['p']) AS SELECT 7 AS n, 'x' AS p");
    assert_eq!(project.query("SELECT n FROM hive.both_catalogs.t WHERE p = 'x'"), "7");
    project.query("DROP SCHEMA hive.both_catalogs CASCADE");
}

fn a_hive_table_with_a_timestamp_takes_more_rows() {
    let project = shared_stack();
    for (table, options) in [("hive.default.visits", ""), ("hive.default.split", "WITH (partitioned_by = ARRAY['p'])")]
    {
        project.query(&format!("CREATE TABLE {table} (at timestamp, p int) {options}"));
        let more = format!("INSERT INTO {table} VALUES (localtimestamp, 1); ANALYZE {table};");
        project.query(&more.repeat(2));
        assert_eq!(project.query(&format!("SELECT count(at) FROM {table}; DROP TABLE {table}")), "2");
    }
}

fn proxies_are_not_used_for_the_stack_itself() {
    let project = stack_with_trips();
    let proxies = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, dead_url()));
    for arguments in [&["up"][..], &["seed", "--sample"], &["verify"]] {
        project.finish(project.command(arguments).envs(proxies.clone())).succeeds();
    }
}
