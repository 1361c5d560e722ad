//! Drives the real binary against the real services. `docs/testing.md` says how to run it on each target.

mod charts;
mod existing;
mod failures;
mod harness;
mod jobs;
mod lifecycle;
mod manifests;
mod mistakes;
mod operator;
mod pods;
mod programs;
mod queries;
mod safety;
mod seeds;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

/// Lists a module's tests.
macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().trim_start_matches("acceptance::");
            vec![$(libtest_mimic::Trial::test(format!("{module}::{}", stringify!($test)), || {
                $test();
                Ok(())
            })),*]
        }
    };
}
use trials;

fn main() -> ExitCode {
    // Most tests share one stack, which takes too long to start for each. Any of them also runs alone.
    let mut arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    let on_kubernetes =
        |trials: Vec<Trial>| trials.into_iter().map(|trial| trial.with_ignored_flag(!harness::on_kind())).collect();
    let modules = [
        mistakes::trials(),
        manifests::trials(),
        queries::trials(),
        seeds::trials(),
        jobs::trials(),
        programs::trials(),
        safety::trials(),
        on_kubernetes(pods::trials()),
        on_kubernetes(operator::trials()),
        on_kubernetes(charts::trials()),
        failures::trials(),
        lifecycle::trials(),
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
