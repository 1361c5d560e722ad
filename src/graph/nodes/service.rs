//! Makes one service run as its template describes, and explains it when it dies.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use tokio::time::timeout;

use crate::backend;
use crate::backend::Health;
use crate::base::error::Problem;
use crate::base::events::Step;
use crate::base::files;
use crate::base::log_excerpt::error_excerpt;
use crate::graph::{Walk, forget_converged};
use crate::instance::Instance;
use crate::plan::{self, Action, Change, Description};
use crate::stack::service::Service;
use crate::stack::template;
use crate::stack::{Capability, Component};

const NOTICE_LIMIT: Duration = Duration::from_secs(2);
const START_LIMIT: Duration = Duration::from_secs(600);
/// How long a service that was found starting has, before it is started afresh.
const WAIT_LIMIT: Duration = Duration::from_secs(90);

pub struct Observed {
    pub change: Change,
    service: Service,
    revision: String,
}

pub async fn describe(walk: &Walk<'_>, component: &Component, step: &Step) -> Result<(Service, Description)> {
    let (site, build) = walk.instance.backend.runtimes.locate(component, step).await?;
    let service = template::service(&walk.instance.project.stack, component, &site)?;
    let description =
        Description { revision: files::fingerprint(&(&service, &build)), settings: serde_json::to_value(&service)? };
    Ok((service, description))
}

pub async fn observe(walk: &Walk<'_>, component: &Component, step: &Step) -> Result<Observed> {
    let (service, wanted) = describe(walk, component, step).await?;
    let change =
        plan::decide(&component.name, Some(&wanted), &walk.instance.backend.services.inspect(component).await?);
    Ok(Observed { change, service, revision: wanted.revision })
}

pub async fn apply(walk: &Walk<'_>, component: &Component, step: &Step) -> Result<()> {
    let observed = observe(walk, component, step).await?;
    if observed.change.is_needed() {
        start(walk.instance, component, &observed, step).await?;
    }
    step.done(&observed.change.outcome());
    // S3 has no data until it has its buckets.
    if component.has_volume() && !component.provides(Capability::S3) {
        walk.instance.backend.services.mark_data(component).await?;
    }
    Ok(())
}

async fn start(instance: &Instance<'_>, component: &Component, observed: &Observed, step: &Step) -> Result<()> {
    let Observed { change, service, revision } = observed;
    let services = &instance.backend.services;
    forget_converged(instance.project)?;
    step.doing("starting");
    // Read afresh, as this `up` may have added to them.
    let credentials = &instance.backend.infrastructure.credentials().await?;
    let launch = backend::Launch { component, service, revision, credentials };
    let become_ready = async {
        // An interrupted `up` may have left it on its way. It may also be on its way out, or stuck.
        let waited = async || timeout(WAIT_LIMIT, wait_until_ready(instance, component, revision, step)).await;
        if change.action == Action::Await && matches!(waited().await, Ok(Ok(()))) {
            return Ok(());
        }
        services.start(&launch, step).await?;
        wait_until_ready(instance, component, revision, step).await
    };
    let reason = match timeout(START_LIMIT, become_ready).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error.downcast::<backend::Died>()?.reason,
        Err(_) => {
            format!("not ready after {} s ({})", START_LIMIT.as_secs(), services.observe(component).await?.health)
        }
    };
    Err(explain(instance, component, &reason).await)
}

async fn wait_until_ready(instance: &Instance<'_>, component: &Component, revision: &str, step: &Step) -> Result<()> {
    let mut observations = instance.backend.services.watch(component).await?;
    loop {
        let seen = observations.try_next().await?.context("the watch ended")?;
        match seen.health {
            _ if seen.revision.as_deref() != Some(revision) => {}
            Health::Ready => {
                return tokio::select! {
                    result = instance.backend.services.wait_for_routes(component) => result,
                    error = failure(instance, component) => Err(error),
                };
            }
            Health::Failed(reason) => bail!(backend::Died::new(reason)),
            Health::Starting(activity) => step.doing(&activity),
            Health::Stopped | Health::Skipped(_) => {}
        }
    }
}

/// Resolves only if the service fails.
pub async fn failure(instance: &Instance<'_>, component: &Component) -> anyhow::Error {
    let watch = async {
        let mut observations = instance.backend.services.watch(component).await?;
        loop {
            if let Health::Failed(reason) = observations.try_next().await?.context("the watch ended")?.health {
                return anyhow::Ok(explain(instance, component, &reason).await);
            }
        }
    };
    watch.await.unwrap_or_else(|error| error)
}

async fn explain(instance: &Instance<'_>, component: &Component, reason: &str) -> anyhow::Error {
    let name = &component.name;
    let mut log = String::new();
    // The reason is worth reporting even when there is no log to go with it.
    let _ = instance.backend.services.logs(component, false, &mut |line| log.extend([line, "\n"])).await;
    let excerpt = instance
        .backend
        .infrastructure
        .credentials()
        .await
        .map(|credentials| error_excerpt(&credentials.mask(&log)))
        .unwrap_or_default();
    Problem::failure(format!("{name} failed: {reason}{excerpt}"))
        .hint(format!("`lakehouse logs {name}` shows the whole log; fix the cause and run `lakehouse up` again"))
        .into()
}

pub async fn any_is_unwell(instance: &Instance<'_>) -> bool {
    let mut watches = Vec::new();
    for component in instance.project.stack.services() {
        watches.extend(instance.backend.services.watch(component).await.ok());
    }
    let mut unwell =
        futures::stream::select_all(watches).try_filter(|seen| std::future::ready(seen.health != Health::Ready));
    matches!(timeout(NOTICE_LIMIT, unwell.try_next()).await, Ok(Ok(Some(_))))
}
