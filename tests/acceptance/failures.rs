//! A service that cannot start, and the `up` after the mistake is mended.

use crate::harness::{COUNT_TRIPS, SAMPLE_ROWS, on_kind, outcome_within, stack_with_trips};

crate::trials![a_service_that_dies_while_starting_fails_up_with_its_log];

fn a_service_that_dies_while_starting_fails_up_with_its_log() {
    let project = stack_with_trips();
    let cases = [
        // Before it listens.
        (
            "postgres: { config: { no_such_setting: 1 } }, trino: {}",
            "postgres",
            "unrecognized configuration parameter \"no_such_setting\"",
        ),
        // After it has begun to listen.
        ("trino: { catalogs: { hive: { no.such.property: 1 } } }", "trino", "'no.such.property' was not used"),
    ];
    for (components, service, cause) in cases {
        let file = project.variant(&format!("components: {{ {components} }}"));
        let outcome = project.run(&["up", "-f", file]).exits(1);
        outcome.says(&format!("{service} failed")).says(cause).says(&format!("lakehouse logs {service}"));
    }
    // The client is the same on every target, and each start of Trino takes long.
    if !on_kind() {
        let login = "http-server.authentication.jwt.required-audience: others";
        let file = project.variant(&format!("components: {{ trino: {{ config: {{ {login} }} }} }}"));
        outcome_within(project.start(&["up", "-f", file]), 200).exits(1).says("Trino asks for a login").says("401");
    }
    project.up();
    assert_eq!(project.query(COUNT_TRIPS), SAMPLE_ROWS);
}
