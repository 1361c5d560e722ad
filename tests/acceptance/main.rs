//! Drives the real binary against the real services. `docs/testing.md` says how to run it on each target.

mod failures;
mod harness;
mod jobs;
mod lifecycle;
mod mistakes;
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
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    let modules = [
        mistakes::trials,
        queries::trials,
        seeds::trials,
        jobs::trials,
        safety::trials,
        failures::trials,
        lifecycle::trials,
    ];
    let trials: Vec<Trial> = modules.into_iter().flat_map(|trials| trials()).collect();
    std::sync::LazyLock::force(&harness::host::EARLIER_LISTENERS);
    let conclusion = libtest_mimic::run(&arguments, trials);
    harness::purge_shared_stack();
    conclusion.exit_code()
}
