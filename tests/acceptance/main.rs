//! Drives the real binary against the real services. `docs/testing.md` says how to run it on each target.

mod charts;
mod checks;
mod clients;
mod disk;
mod downloads;
mod drift;
mod existing;
mod failures;
mod faults;
mod formats;
mod gate;
mod harness;
mod job_endings;
mod jobs;
mod lifecycle;
mod locations;
mod locks;
mod manifests;
mod manual;
mod mistakes;
mod operator;
mod outages;
mod ownership;
mod pods;
mod programs;
mod queries;
mod rest;
mod restores;
mod safety;
mod seeds;
mod services;
mod snapshots;
mod stacks;
mod strangers;
mod structure;
mod tables;

use std::io::Write;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

const PARALLEL: &str = "parallel";

/// Lists a module's tests. Each may be marked `#[once]`, `#[parallel]` or both.
macro_rules! trials {
    ($($(#[$mark:ident])* $test:ident),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().trim_start_matches("acceptance::");
            vec![$({
                let trial = libtest_mimic::Trial::test(format!("{module}::{}", stringify!($test)), || {
                    $test();
                    Ok(())
                });
                $(let trial = crate::$mark(trial);)*
                trial
            }),*]
        }
    };
}
use trials;

fn only_if(applies: bool, trial: Trial) -> Trial {
    if applies { trial } else { trial.with_ignored_flag(true) }
}

/// It does the same on every target, so it runs only on `local`.
fn once(trial: Trial) -> Trial {
    only_if(!harness::on_kind(), trial)
}

/// It shares nothing with other tests. On kind it still runs in sequence, as each stack there is a whole cluster.
fn parallel(trial: Trial) -> Trial {
    if harness::on_kind() { trial } else { trial.with_kind(PARALLEL) }
}

/// The groups never overlap, as some tests in sequence look at every listener and process of the machine.
fn run(arguments: Arguments, trials: Vec<Trial>) -> ExitCode {
    let (side_by_side, in_sequence): (Vec<_>, _) = trials.into_iter().partition(|trial| trial.kind() == PARALLEL);
    if side_by_side.is_empty() {
        return run_in_sequence(arguments, in_sequence);
    }
    let first = libtest_mimic::run(&arguments, side_by_side);
    if in_sequence.is_empty() {
        return first.exit_code();
    }
    let second = run_in_sequence(arguments, in_sequence);
    if first.has_failed() {
        // The last summary may say "ok".
        let _ = writeln!(std::io::stderr(), "error: {} of the parallel tests failed; see above", first.num_failed);
        return first.exit_code();
    }
    second
}

/// Most of these share one stack, which takes too long to start for each. Any of them also runs alone.
fn run_in_sequence(arguments: Arguments, trials: Vec<Trial>) -> ExitCode {
    let conclusion = libtest_mimic::run(&Arguments { test_threads: Some(1), ..arguments }, trials);
    harness::purge_shared_stack();
    conclusion.exit_code()
}

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    let all_if = |applies, trials: Vec<Trial>| trials.into_iter().map(|trial| only_if(applies, trial)).collect();
    let on_kubernetes = |trials| all_if(harness::on_kind(), trials);
    // These do the same on every target, or need a network, which the lab lacks.
    let once = |trials| all_if(!harness::on_kind(), trials);
    let as_root = |trials| all_if(nix::unistd::geteuid().is_root(), trials);
    let modules = [
        mistakes::trials(),
        manifests::trials(),
        once(manual::trials()),
        once(structure::trials()),
        once(formats::trials()),
        once(as_root(disk::trials())),
        queries::trials(),
        once(checks::trials()),
        seeds::trials(),
        once(downloads::trials()),
        once(tables::trials()),
        jobs::trials(),
        job_endings::trials(),
        locations::trials(),
        once(locks::trials()),
        programs::trials(),
        once(clients::trials()),
        once(rest::trials()),
        safety::trials(),
        once(as_root(gate::trials())),
        as_root(strangers::trials()),
        on_kubernetes(pods::trials()),
        on_kubernetes(operator::trials()),
        on_kubernetes(charts::trials()),
        failures::trials(),
        outages::trials(),
        drift::trials(),
        snapshots::trials(),
        once(restores::trials()),
        faults::trials(),
        services::trials(),
        stacks::trials(),
        lifecycle::trials(),
        ownership::trials(),
        on_kubernetes(existing::trials()),
    ];
    // Any of several filters, separated by commas.
    let filters = arguments.filter.take().unwrap_or_default();
    let is_chosen = |trial: &Trial| {
        let listed = format!("[{}] {}", trial.kind(), trial.name());
        filters.split(',').any(|filter| listed.contains(filter))
    };
    let trials = modules.into_iter().flatten().filter(is_chosen).collect();
    std::sync::LazyLock::force(&harness::host::EARLIER_LISTENERS);
    run(arguments, trials)
}
