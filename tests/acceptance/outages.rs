//! Commands that meet a dead service.

use crate::harness::{host, interrupt, outcome_within, stack_with_trips, wait_until_it_says};

crate::trials![each_command_names_the_dead_service];

fn each_command_names_the_dead_service() {
    let project = stack_with_trips();
    project.write("one.csv", "n\n1\n");
    project.write("patient.py", "import time\ntime.sleep(600)");
    let seeds = project.variant("components: { trino: {} }\nseeds: { one: { from: ../one.csv, table: raw.one } }");
    let mut job = project.start(&["run", "patient.py", "--timeout", "2m"]);
    wait_until_it_says(&mut job, "  job patient ");

    host::keep_postgres_dead(&project);
    let commands: [&[&str]; 4] = [
        &["run", "jobs/main_iceberg.yaml"],
        &["sql", "SELECT count(*) FROM raw.taxis_spark"],
        &["verify"],
        &["seed", "-f", seeds],
    ];
    let names_it = |command: &[&str]| {
        let outcome = outcome_within(project.start(command), 25).exits(1);
        outcome.says("postgres is not running").says("hint: run `lakehouse up`");
    };
    commands.into_iter().for_each(names_it);
    wait_until_it_says(&mut job, "postgres is not running in stack `shared`, so the job may stall; run `lakehouse up`");
    assert_eq!(interrupt(job), Some(130));
    names_it(&["snapshot", "save", "outage"]);
    stack_with_trips();
}
