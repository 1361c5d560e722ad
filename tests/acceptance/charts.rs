//! `releases:`, and charts that cannot be had.

use crate::harness::server::dead_url;
use crate::harness::{Project, host, shared_stack};

crate::trials![
    releases_start_in_order_with_the_stacks_addresses,
    a_release_that_keeps_crashing_fails_up_with_its_log,
    what_cannot_be_reached_is_named_before_anything_is_created,
];

/// The default stack's components, with `releases` of the test chart.
pub fn with_releases(project: &Project, releases: &str) -> &'static str {
    project.write("stacks/chart/Chart.yaml", include_str!("chart/Chart.yaml"));
    project.write("stacks/chart/templates/deployment.yaml", include_str!("chart/templates/deployment.yaml"));
    project.write("stacks/chart/values.yaml", format!("image: {}", host::base_image()));
    project.variant(&format!("components: {{ iceberg-rest: {{}}, trino: {{}}, spark: {{}} }}\nreleases:\n{releases}"))
}

fn releases_start_in_order_with_the_stacks_addresses() {
    let project = shared_stack();
    let script = r#"exec 3<>/dev/tcp/{{ endpoints.trino.http | replace(":", "/") }}; echo "reached Trino with $KEY""#;
    project.write("stacks/app.yaml.j2", format!("secret: {{{{ secret }}}}\nscript: {script}"));
    let releases = "  app: { chart: chart, values: app.yaml.j2, needs: [slow, trino] }
  slow: { chart: chart, values: { script: sleep 3 } }";
    let file = with_releases(&project, releases);
    let report = project.run(&["up", "-f", file]).succeeds().stderr;
    assert!(report.find("✓ slow ").unwrap() < report.find("  app  ").unwrap(), "{report}");
    project.run(&["logs", "app", "--stack", file]).succeeds().prints("reached Trino with [s3-secret-key]");
    assert_eq!(project.run(&["status", "--json", "-f", file]).json()["releases"][1]["health"], "ready");

    let before = host::running(&project);
    project.run(&["up", "-f", file]).succeeds().never_says("start");
    assert_eq!(host::running(&project), before);
    let file = with_releases(&project, &releases.replace("sleep 3", "echo edited"));
    project.run(&["up", "-f", file]).succeeds().says("updated");
    project.run(&["logs", "slow", "--stack", file]).succeeds().prints("edited");

    assert_eq!(
        project.plan(&[]).into_iter().collect::<Vec<_>>(),
        ["app", "slow"].map(|name| (name.to_owned(), "delete".to_owned()))
    );
    project.up().says("removed");
    assert_eq!(host::running(&project).len(), before.len() - 2);
}

fn a_release_that_keeps_crashing_fails_up_with_its_log() {
    let project = shared_stack();
    let file =
        with_releases(&project, "  broken: { chart: chart, values: { script: 'echo FATAL no licence; exit 4' } }");
    project.run(&["up", "-f", file]).exits(1).says("broken failed").says("status 4").says("FATAL no licence");
    let file = with_releases(&project, "  broken: { chart: chart, values: { script: 'true' } }");
    project.run(&["up", "-f", file]).succeeds();
}

fn what_cannot_be_reached_is_named_before_anything_is_created() {
    let project = Project::new("unreachable");
    let mut up = project.command(&["up", "-f", project.variant("components: { spark-operator: {} }")]);
    let outcome = project.finish(up.env("LAKEHOUSE_CHART_MIRROR", dead_url())).exits(1);
    outcome.says("the chart spark-operator 2.5.2 cannot be reached").says("stacks/minimal.yaml");
    let file = with_releases(&project, "  app: { chart: chart, values: { image: 'localhost:1/absent:1' } }");
    project.run(&["up", "-f", file]).exits(1).says("an image of app cannot be reached").says("localhost:1/absent:1");
    assert_eq!(host::docker(&["ps", "--all", "--quiet", "--filter=name=lakehouse-unreachable"]), "");
}
