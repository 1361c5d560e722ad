//! The metastore's table locks. The fault harness kills their holders.

use crate::harness::database::Database;
use crate::harness::{eventually, outcome_of, stack_with_trips, write_sql_job};

crate::trials![a_live_writer_keeps_its_lock_while_a_silent_one_loses_it];

fn a_live_writer_keeps_its_lock_while_a_silent_one_loses_it() {
    let project = stack_with_trips();
    let tables = ["slow_trino", "slow_spark"];
    tables.iter().for_each(|table| drop(project.query(&format!("CREATE TABLE raw.{table} (n int)"))));
    let job = write_sql_job(&project, "slow", &["INSERT INTO raw.slow_spark VALUES (1)"]);

    let (held, database) = (Database::holding_commits(&project), Database::of(&project));
    let writers = [project.start(&["sql", "INSERT INTO raw.slow_trino VALUES 1"]), project.start(&["run", &job])];
    let locks = tables.map(|table| Some(database.wait_for_lock_on(table)));
    // It is younger than theirs, so without heartbeats they would go first.
    database.leave_lock_on("silent", "0 seconds");
    eventually("the silent lock to go", || database.lock_on("silent").is_none().then_some(()));
    assert_eq!(tables.map(|table| database.lock_on(table)), locks);

    drop(held);
    writers.into_iter().for_each(|writer| drop(outcome_of(writer).succeeds()));
    assert_eq!(tables.map(|table| project.query(&format!("SELECT n FROM raw.{table}"))), ["1", "1"]);
}
