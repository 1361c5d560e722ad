//! Checks this machine and the stack for what is known to make `up` or a job fail.

mod pairs;

use std::path::Path;

use anyhow::{Result, bail};
use indicatif::HumanBytes;

use crate::backend;
use crate::base::error::Problem;
use crate::base::finding::{Finding, Level};
use crate::base::http::proxy_variable;
use crate::stack::model::TargetName;
use crate::stack::{Capability, Stack};

use crate::state::Project;
use crate::state::State;

/// What the bundled main job takes.
const JOB_MIB: u64 = 3000;
const LEAST_DISK: u64 = 50 << 20;
const COMFORTABLE_DISK: u64 = 6 << 30;

pub async fn examine(project: &Project, name: TargetName) -> Result<Vec<Finding>> {
    match examine_reachable(project, name).await? {
        Ok(findings) => Ok(findings),
        Err(error) => Ok([Finding::of_error("engine", &error)].into_iter().chain(of_any_target(project)?).collect()),
    }
}

/// The inner error is that the target cannot be reached at all.
async fn examine_reachable(project: &Project, name: TargetName) -> Result<Result<Vec<Finding>>> {
    let mut state = project.own_state()?.unwrap_or_else(|| State::new(&project.stack));
    let is_moving = state.target != name && !state.used_targets.is_empty();
    state.declared = project.stack.cluster.clone();
    state.allocate(&project.stack, &project.folders)?;
    let infrastructure = backend::open(name, project, &state).infrastructure;
    if let Err(error) = infrastructure.preflight().await {
        return Ok(Err(error));
    }
    let (mut findings, available_mib) = infrastructure.examine().await?;
    // The stack holds its ports on the old target until `up` has moved it, and a moved project's until it adopts.
    findings.retain(|finding| finding.subject != "ports" || !(is_moving || project.state().is_err()));
    findings.extend(available_mib.map(|available| memory(&project.stack, available)));
    findings.extend(of_any_target(project)?);
    Ok(Ok(findings))
}

fn of_any_target(project: &Project) -> Result<Vec<Finding>> {
    Ok([disk(&project.folders.home)?, disk(&project.folders.cache)?, proxies()]
        .into_iter()
        .chain(pairs::findings(&project.stack))
        .collect())
}

/// Fails at a fault, and says the warnings.
pub async fn before_up(project: &Project, name: TargetName) -> Result<()> {
    for Finding { level, detail, fix, .. } in examine_reachable(project, name).await?? {
        let fix = fix.unwrap_or_default();
        match level {
            Level::Fine => {}
            Level::Warning => project.reporter.note(&format!("warning: {detail}; {fix}")),
            Level::Fault => bail!(Problem::failure(detail).hint(fix)),
        }
    }
    Ok(())
}

fn memory(stack: &Stack, available: u64) -> Finding {
    let services: u64 =
        stack.services().map(|service| service.memory_mib * (1 + u64::from(service.settings.workers))).sum();
    let with_job = services + if stack.has(Capability::Spark) { JOB_MIB } else { 0 };
    let fix = "lower `memory:` or `workers:`, or give the machine or Docker more";
    if services > available {
        Finding::fault("memory", format!("the services need {services} MiB, and there are {available}"), fix)
    } else if with_job > available {
        Finding::warning(
            "memory",
            format!("the services and a job need about {with_job} MiB, and there are {available}"),
            fix,
        )
    } else {
        Finding::fine("memory", format!("{available} MiB, of which the services need {services}"))
    }
}

fn disk(folder: &Path) -> Result<Finding> {
    let disk = nix::sys::statvfs::statvfs(folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder))?;
    #[allow(clippy::useless_conversion, reason = "these are 32 bits wide on macOS")]
    let free = u64::from(disk.blocks_available()) * u64::from(disk.fragment_size());
    let detail = format!("{} are free for {}", HumanBytes(free), folder.display());
    let fix = "free some, or move LAKEHOUSE_HOME and LAKEHOUSE_CACHE";
    Ok(match free {
        ..LEAST_DISK => Finding::fault("disk", format!("only {detail}"), fix),
        LEAST_DISK..COMFORTABLE_DISK => Finding::warning("disk", format!("only {detail}"), fix),
        _ => Finding::fine("disk", detail),
    })
}

/// lakehouse itself never sends loopback through a proxy, but the user's own clients would.
fn proxies() -> Finding {
    let exempt = proxy_variable("NO_PROXY")
        .is_some_and(|hosts| hosts.split(',').any(|host| ["*", "127.0.0.1"].contains(&host.trim())));
    match ["HTTP_PROXY", "ALL_PROXY"].into_iter().find(|name| proxy_variable(name).is_some()) {
        Some(name) if !exempt => Finding::warning(
            "proxies",
            format!("your own tools would reach the stack through {name}"),
            "add 127.0.0.1 to NO_PROXY, or run them with `lakehouse exec`",
        ),
        _ => Finding::fine("proxies", "none stands between your tools and the stack"),
    }
}
