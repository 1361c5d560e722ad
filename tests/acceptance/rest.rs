//! The REST catalog, through real clients and through plain requests.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::clients::{Clients, with_clients};
use crate::harness::database::Database;
use crate::harness::host::kill_service;
use crate::harness::{Project, SAMPLE_ROWS, eventually, outcome_within, stack_with_trips};

crate::trials![
    every_engine_writes_one_table_in_turn,
    racing_writers_lose_no_acknowledged_row,
    dbt_builds_a_project_with_the_generated_profile,
    just_the_claimed_endpoints_work,
    no_request_loses_files_or_reaches_local_ones,
    a_killed_metastore_leaves_a_commit_unknown_and_the_catalog_usable,
    a_restore_shows_at_once,
];

const SCRIPTS: [(&str, &str); 7] = [
    ("rest_endpoints.py", include_str!("jobs/rest_endpoints.py")),
    ("rest_guards.py", include_str!("jobs/rest_guards.py")),
    ("rest_http.py", include_str!("jobs/rest_http.py")),
    ("rest_interrupted.py", include_str!("jobs/rest_interrupted.py")),
    ("rest_race.py", include_str!("jobs/rest_race.py")),
    ("rest_spark.py", include_str!("jobs/rest_spark.py")),
    ("rest_turns.py", include_str!("jobs/rest_turns.py")),
];

fn stack_with_scripts() -> (Arc<Project>, Clients) {
    let project = stack_with_trips();
    for (name, text) in SCRIPTS {
        project.write(name, text);
    }
    let clients = with_clients(&project);
    (project, clients)
}

fn every_engine_writes_one_table_in_turn() {
    let (project, clients) = stack_with_scripts();
    let rows = "duckdb java pyiceberg spark trino";
    clients.python(&project, &["rest_turns.py", "write"]);
    project.run(&["run", "rest_spark.py"]).succeeds().prints(&format!("spark: {rows}\n"));
    assert_eq!(
        clients.python(&project, &["rest_turns.py", "read"]),
        format!("trino: {rows}\npyiceberg: {rows}\nduckdb: {rows}\nduckdb's copy: {rows}\ntrips: {SAMPLE_ROWS}\n")
    );
}

fn racing_writers_lose_no_acknowledged_row() {
    let (project, clients) = stack_with_scripts();
    assert_eq!(clients.python(&project, &["rest_race.py"]), "15 rows\n");
}

fn dbt_builds_a_project_with_the_generated_profile() {
    let (project, clients) = stack_with_scripts();
    project.write("trips/dbt_project.yml", include_str!("dbt/dbt_project.yml"));
    project.write("trips/models/schema.yml", include_str!("dbt/models/schema.yml"));
    project.write("trips/models/total.sql", include_str!("dbt/models/total.sql"));
    project.write("trips/models/vendors.sql", include_str!("dbt/models/vendors.sql"));
    project.write("trips/profiles.yml", project.run(&["env", "--format", "dbt"]).succeeds().stdout);
    clients.python(&project, &["-m", "dbt.cli.main", "build", "--project-dir=trips", "--profiles-dir=trips"]);
    assert_eq!(project.query("SELECT trips FROM analytics.total"), SAMPLE_ROWS);
    project.query("DROP SCHEMA analytics CASCADE");
}

fn just_the_claimed_endpoints_work() {
    let (project, clients) = stack_with_scripts();
    clients.python(&project, &["rest_endpoints.py"]);
}

fn no_request_loses_files_or_reaches_local_ones() {
    let (project, clients) = stack_with_scripts();
    clients.python(&project, &["rest_guards.py"]);
}

/// The columns of a table of the schema `raw`, by one request.
fn columns(project: &Project, clients: &Clients, table: &str) -> String {
    let script = "import sys, rest_http
table = rest_http.call('GET namespaces/raw/tables/' + sys.argv[1])['metadata']
print(*(field['name'] for field in table['schemas'][-1]['fields']), end='')";
    clients.python(project, &["-c", script, table])
}

fn a_killed_metastore_leaves_a_commit_unknown_and_the_catalog_usable() {
    let (project, clients) = stack_with_scripts();
    project.query("CREATE TABLE raw.interrupted (n int)");
    let (held, database) = (Database::holding_commits(&project), Database::of(&project));
    let writer = project.start(&["exec", "--", &clients.program(), "rest_interrupted.py"]);
    let waiting = r#"SELECT pid FROM pg_locks WHERE NOT granted AND relation = '"TABLE_PARAMS"'::regclass"#;
    eventually("the commit to reach the database", || database.query(waiting).pop());
    // This leaves a second connection idle, to be found dead afterwards.
    assert_eq!(columns(&project, &clients, "interrupted"), "n");
    kill_service(&project, "hive-metastore");
    drop(held);
    outcome_within(writer, 120).succeeds();

    project.up();
    assert_eq!(columns(&project, &clients, "interrupted"), "n");
}

fn snapshots(project: &Project) -> BTreeSet<String> {
    let list = project.run(&["snapshot", "list", "--json"]).json();
    list.as_array().unwrap().iter().map(|one| one["name"].as_str().unwrap().to_owned()).collect()
}

fn a_restore_shows_at_once() {
    let (project, clients) = stack_with_scripts();
    let earlier = snapshots(&project);
    project.query("CREATE TABLE raw.rewound (saved int)");
    project.run(&["snapshot", "save", "rest"]).succeeds();
    project.query("ALTER TABLE raw.rewound ADD COLUMN unsaved int");
    assert_eq!(columns(&project, &clients, "rewound"), "saved unsaved");
    project.run(&["snapshot", "restore", "rest"]).succeeds();
    assert_eq!(columns(&project, &clients, "rewound"), "saved");
    // Other tests look for the one backup that their own restore made.
    for name in snapshots(&project).difference(&earlier) {
        project.run(&["snapshot", "delete", name, "--yes"]).succeeds();
    }
}
