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
mod restores;
mod safety;
mod seeds;
mod snapshots;
mod tables;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

/// Lists a module's tests. One marked `#[once]` does the same on every target, so it runs only on `local`.
macro_rules! trials {
    ($($(#[$mark:ident])? $test:ident),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().trim_start_matches("acceptance::");
            vec![$({
                let trial = libtest_mimic::Trial::test(format!("{module}::{}", stringify!($test)), || {
                    $test();
                    Ok(())
                });
                $(let trial = crate::$mark(trial);)?
                trial
            }),*]
        }
    };
}
use trials;

fn only_if(applies: bool, trial: Trial) -> Trial {
    if applies { trial } else { trial.with_ignored_flag(true) }
}

fn once(trial: Trial) -> Trial {
    only_if(!harness::on_kind(), trial)
}

fn main() -> ExitCode {
    // Most tests share one stack, which takes too long to start for each. Any of them also runs alone.
    let mut arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    let all_if = |applies, trials: Vec<Trial>| trials.into_iter().map(|trial| only_if(applies, trial)).collect();
    let on_kubernetes = |trials| all_if(harness::on_kind(), trials);
    // These do the same on every target, or need a network, which the lab lacks.
    let once = |trials| all_if(!harness::on_kind(), trials);
    let modules = [
        mistakes::trials(),
        manifests::trials(),
        once(manual::trials()),
        once(formats::trials()),
        all_if(!harness::on_kind() && nix::unistd::geteuid().is_root(), disk::trials()),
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
        safety::trials(),
        on_kubernetes(pods::trials()),
        on_kubernetes(operator::trials()),
        on_kubernetes(charts::trials()),
        failures::trials(),
        outages::trials(),
        drift::trials(),
        snapshots::trials(),
        once(restores::trials()),
        faults::trials(),
        lifecycle::trials(),
        ownership::trials(),
        on_kubernetes(existing::trials()),
    ];
    // Any of several filters, separated by commas.
    let filters = arguments.filter.take().unwrap_or_default();
    let is_chosen = |trial: &Trial| filters.split(',').any(|filter| trial.name().contains(filter));
    let trials = modules.into_iter().flatten().filter(is_chosen).collect();
    std::sync::LazyLock::force(&harness::host::EARLIER_LISTENERS);
    let conclusion = libtest_mimic::run(&arguments, trials);
    harness::purge_shared_stack();
    conclusion.exit_code()
}
