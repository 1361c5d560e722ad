//! Looks at the stack while a command uses it, to say why the command stalls or has failed.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Error, Result};
use tokio::time::{Instant, sleep};

use crate::backend::Health;
use crate::base::error::{Interrupted, Problem};
use crate::clients::catalog::Wait;
use crate::clients::sql::QueryError;
use crate::instance::Instance;
use crate::stack::Capability;

/// Most commands are over before the first look, and pay nothing.
const INTERVAL: Duration = Duration::from_secs(2);
/// How long a target may take to notice that a service has died.
const NOTICE_LIMIT: Duration = Duration::from_secs(3);

/// Drops `work` if a service behind `capability` is dead. A job is only warned of, since it may have
/// hours of work behind it, and can go on once the service is back.
pub async fn watch<T>(
    instance: &Instance<'_>,
    capability: Capability,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        result = work => match result {
            Err(error) => Err(explain(instance, capability, error).await),
            result => result,
        },
        outage = watch_services(instance, capability) => Err(outage.into()),
        never = watch_locks(instance, capability) => never,
    }
}

/// Puts a dead service before the error that it may have caused.
pub async fn explain(instance: &Instance<'_>, capability: Capability, error: Error) -> Error {
    let query = error.downcast_ref::<QueryError>();
    let is_bad_input = error.downcast_ref::<Problem>().is_some_and(|problem| problem.is_bad_input);
    if is_bad_input || error.is::<Interrupted>() || query.is_some_and(QueryError::is_the_users) {
        return error;
    }
    let is_suspect = query.is_some() || error.chain().any(is_lost_connection);
    let deadline = Instant::now() + if is_suspect { NOTICE_LIMIT } else { Duration::ZERO };
    loop {
        match instance.health(capability).await.ok().and_then(|health| instance.outage(&health)) {
            Some(outage) => return error.context(outage),
            None if Instant::now() >= deadline => return error,
            None => sleep(NOTICE_LIMIT / 10).await,
        }
    }
}

fn is_lost_connection(cause: &(dyn std::error::Error + 'static)) -> bool {
    use std::io::ErrorKind::{ConnectionRefused, ConnectionReset};
    let is_local = |error: &reqwest::Error| error.url().is_some_and(|url| url.host_str() == Some("127.0.0.1"));
    cause.downcast_ref().is_some_and(is_local)
        || cause.is::<aws_sdk_s3::error::ConnectorError>()
        || cause
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| [ConnectionRefused, ConnectionReset].contains(&error.kind()))
}

async fn watch_services(instance: &Instance<'_>, capability: Capability) -> Problem {
    let mut said = None;
    loop {
        sleep(INTERVAL).await;
        // The work meets a target that cannot be reached by itself.
        let Ok(health) = instance.health(capability).await else { continue };
        let warning = match instance.outage(&health) {
            Some(outage) if capability != Capability::Spark => return outage,
            Some(outage) => Some(format!("warning: {outage}, so the job may stall; run `lakehouse up`")),
            None => health.iter().find(|(_, health)| matches!(health, Health::Starting(_))).map(|(service, _)| {
                format!("warning: {} does not answer; if that lasts, run `lakehouse up`", service.name)
            }),
        };
        if warning != said {
            warning.iter().for_each(|warning| instance.project.reporter.note(warning));
            said = warning;
        }
    }
}

/// Never returns. The catalog does not know which command a writer belongs to, so every wait that lasts is named.
async fn watch_locks<T>(instance: &Instance<'_>, capability: Capability) -> T {
    sleep(INTERVAL).await;
    if !instance.services_behind(capability).any(|service| service.provides(Capability::Catalog)) {
        return std::future::pending().await;
    }
    loop {
        // `watch_services` speaks for a database that cannot be asked.
        let _ = note_waits(instance).await;
        sleep(INTERVAL).await;
    }
}

async fn note_waits(instance: &Instance<'_>) -> Result<()> {
    let catalog = instance.catalog().await?;
    let mut before = BTreeSet::new();
    let mut said = BTreeSet::new();
    loop {
        let now: BTreeSet<_> = catalog.waits().await?.iter().map(describe).collect();
        let lasting: BTreeSet<_> = now.intersection(&before).cloned().collect();
        lasting.difference(&said).for_each(|note| instance.project.reporter.note(note));
        (before, said) = (now, lasting);
        sleep(INTERVAL).await;
    }
}

fn describe(wait: &Wait) -> String {
    match wait {
        Wait::TableLock(table) => {
            format!(
                "A write is waiting for the lock on {table}. If its holder was killed, it is released within a minute"
            )
        }
        Wait::Snapshot => "A write is waiting for a snapshot to be saved".to_owned(),
    }
}
