//! Keeps the manual and the generated files true. LAKEHOUSE_TEST_BLESS=1 rewrites the generated ones.

use std::path::{Path, PathBuf};

use crate::harness::{Project, files_under};

crate::trials![
    #[parallel]
    generated_files_are_current,
    #[parallel]
    every_example_is_valid,
];

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The help of a command, then that of each command under it.
fn reference(project: &Project, command: &[&str]) -> String {
    let help = project.finish(project.command(&[command, &["-h"]].concat()).env("COLUMNS", "100")).succeeds().stdout;
    assert!(help.contains("Example") || command.is_empty(), "{command:?} has no example");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let parts = help.split("\n\n").filter(|part| command.is_empty() || !part.starts_with("Options for every command"));
    let own = format!(
        "\n## {}\n\n```text\n{}```\n",
        [&["lakehouse"], command].concat().join(" "),
        parts.collect::<Vec<_>>().join("\n\n")
    );
    names.fold(own, |text, name| text + &reference(project, &[command, &[name]].concat()))
}

fn generated_files_are_current() {
    let project = Project::new("manual");
    let generated = [
        (
            "docs/reference.md",
            format!("# Command reference\n\nGenerated from `lakehouse -h`.\n{}", reference(&project, &[])),
        ),
        ("stacks/lakehouse.schema.json", String::from_utf8(project.read("stacks/lakehouse.schema.json")).unwrap()),
    ];
    for (path, text) in generated {
        if std::env::var_os("LAKEHOUSE_TEST_BLESS").is_some() {
            std::fs::write(in_checkout(path), &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(in_checkout(path)).unwrap() == text,
            "{path} is stale; run with LAKEHOUSE_TEST_BLESS=1"
        );
    }
    project.run(&["completions", "bash"]).succeeds().prints("--timings");
}

fn every_example_is_valid() {
    let project = Project::new("examples");
    let yaml_in = |folder| {
        files_under(&in_checkout(folder))
            .into_iter()
            .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
    };
    for stack in yaml_in("stacks") {
        project.finish(project.command(&["validate", "-f"]).arg(stack)).succeeds();
    }
    project.finish(project.command(&["validate"]).args(yaml_in("jobs"))).succeeds();

    // What the manual's examples refer to.
    ["Dockerfile", "stacks/superset.yaml.j2", "stacks/traefik.yaml.j2", "stacks/daily.py", "stacks/etl/__init__.py"]
        .iter()
        .for_each(|path| project.write(path, ""));
    let pages: String =
        files_under(&in_checkout("docs")).iter().map(|page| std::fs::read_to_string(page).unwrap()).collect();
    project.write("stacks/cache.yaml.j2", pages.split("```jinja\n").nth(1).unwrap().split("```").next().unwrap());
    let mut checked = 0;
    for example in pages.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
        let (arguments, head): (&[_], _) = match example.split(':').next().unwrap() {
            "version" => (&["validate", "-f", "stacks/example.yaml"], ""),
            "services" | "seeds" | "checks" | "images" | "releases" | "cluster" | "allow" => (
                &["validate", "-f", "stacks/example.yaml"],
                "version: 1\nname: a\ncomponents: { trino: {}, spark: {} }\n",
            ),
            "components" => (&["validate", "-f", "stacks/example.yaml"], "version: 1\nname: a\n"),
            "apiVersion" => (&["validate", "stacks/example.yaml"], ""),
            // A GitHub workflow.
            "name" => continue,
            other => panic!("an example starts with `{other}`, and so cannot be checked"),
        };
        project.write("stacks/example.yaml", format!("{head}{example}"));
        project.run(arguments).succeeds();
        checked += 1;
    }
    assert!(checked > 1);
}
