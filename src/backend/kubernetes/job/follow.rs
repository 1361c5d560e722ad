//! Follows a job's pods to its end, and ends the wait as soon as it can no longer get there.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep, timeout};

use super::verdict::{self, DRIVER_CONTAINER};
use super::{RUN_LABEL, application, applications, route_of};
use crate::application::manifest::APPLICATION;
use crate::backend::kubernetes::api::{self, Connection};
use crate::backend::kubernetes::pods::{self, PendingPods};
use crate::backend::kubernetes::{Cluster, ingress, logs};
use crate::backend::{Died, JobState, LineSink};
use crate::base::events::Step;
use crate::gate::{Gate, PodPort, Upstream};

/// The operator sets no state until its `spark-submit` has returned, which may have packages to download.
const PICKUP_LIMIT: Duration = Duration::from_secs(60);
const PICKUP_LIMIT_WITH_PACKAGES: Duration = Duration::from_secs(600);
/// Spark warns of this every 15 seconds while it has work and no executor.
const STARVATION_WARNING: &str = "Initial job has not accepted any resources";

/// When the first and the latest of those warnings were read, since there was last an executor.
#[derive(Default)]
struct Starvation(Cell<Option<(Instant, Instant)>>);

impl Starvation {
    fn notice(&self, line: &str, now: Instant) {
        if line.contains(STARVATION_WARNING) {
            self.0.set(Some((self.0.get().map_or(now, |(first, _)| first), now)));
        }
    }

    fn end(&self) {
        self.0.set(None);
    }

    /// Old warnings do not count, as a log that is read again gives them all at once.
    fn has_lasted(&self) -> bool {
        self.0.get().is_some_and(|(first, latest)| latest - first > Duration::from_secs(10))
    }
}

/// What goes to the log, in order.
enum Entry {
    Driver(Arc<Pod>),
    /// A pod that ended before there was a driver.
    Other(Arc<Pod>),
    Text(String),
}

struct Follower<'a> {
    connection: &'a Connection,
    step: &'a Step,
    entries: UnboundedSender<Entry>,
    drivers: BTreeSet<Option<String>>,
    /// The number of the last submission whose failure was logged.
    failed_submission: Option<u64>,
    /// What went wrong in the latest attempt, noted before Spark or the operator removes the pod.
    cause: Option<Died>,
    pending: PendingPods,
    began: Instant,
}

impl Follower<'_> {
    fn log(&self, entry: Entry) {
        // The reader stops only after the follower.
        let _ = self.entries.send(entry);
    }

    fn notice_pods(&mut self, all: &[Arc<Pod>]) {
        let has_run = |pod: &Pod| {
            pods::containers(pod)
                .any(|container| container.name == DRIVER_CONTAINER && container.container_id.is_some())
        };
        // A pod whose container ends at once goes on being Pending for a while.
        let started = verdict::driver(all).filter(|pod| pods::phase(pod) != "Pending" || has_run(pod));
        if let Some(driver) = started.filter(|pod| self.drivers.insert(pod.uid())) {
            if self.drivers.len() > 1 {
                self.log(Entry::Text(format!("--- attempt {} ---", self.drivers.len())));
            }
            self.log(if has_run(driver) { Entry::Driver(driver.clone()) } else { Entry::Other(driver.clone()) });
            self.cause = None;
        }
        // An executor's death explains the driver's better than its exit status does.
        if let Some(killed) = all
            .iter()
            .find_map(|pod| verdict::out_of_memory(pod))
            .filter(|_| self.cause.as_ref().is_none_or(|cause| cause.fix.is_none()))
        {
            self.step.reporter.note(&format!("Out of memory: {}", killed.reason));
            self.cause = Some(killed);
        }
        if self.cause.is_none() {
            self.cause = started.and_then(|driver| verdict::ending_of(driver)?.err());
        }
    }

    fn judge_application(&mut self, application: Option<&DynamicObject>) -> Option<Result<(), Died>> {
        let Some(application) = application else { return Some(Err(Died::new("its SparkApplication was deleted"))) };
        let message = verdict::operator_message(application);
        let attempt = application.data["status"]["submissionAttempts"].as_u64();
        let is_submission_failure =
            verdict::operator_state(application) == "SUBMISSION_FAILED" || message.contains("spark-submit");
        if is_submission_failure && self.failed_submission.replace(attempt.unwrap_or(0)) != Some(attempt.unwrap_or(0)) {
            self.log(Entry::Text(message.to_owned()));
            self.cause = Some(Died::new("the operator could not submit it, so the job itself never started"));
        }
        let has_packages = !application.data["spec"]["sparkConf"]["spark.jars.packages"].is_null();
        let limit = if has_packages { PICKUP_LIMIT_WITH_PACKAGES } else { PICKUP_LIMIT };
        match verdict::state_of_application(application) {
            JobState::Succeeded => Some(Ok(())),
            JobState::Failed => {
                Some(Err(Died::new(format!("the operator reports: {}", message.lines().next().unwrap_or("FAILED")))))
            }
            _ if verdict::operator_state(application).is_empty() && self.began.elapsed() > limit => {
                let namespace = application.namespace().unwrap_or_default();
                let died = Died::new(format!("no operator took it up within {} s", limit.as_secs()));
                Some(Err(died.fix(format!("check that the operator runs, and watches the namespace {namespace}"))))
            }
            _ => None,
        }
    }

    /// With one executor at work the job still finishes, only later.
    async fn hopeless(&mut self, all: &[Arc<Pod>], starvation: &Starvation) -> Option<Died> {
        let is_served = verdict::executors(all).any(|pod| pods::phase(pod) == "Running");
        let executor = verdict::executors(all).filter(|_| !is_served).min_by_key(|pod| pod.name_any());
        for pod in [verdict::submitter(all), verdict::driver(all), executor].into_iter().flatten() {
            if let Some(died) = self.pending.judge(self.connection, pod).await {
                return Some(died);
            }
        }
        starvation.has_lasted().then(|| {
            Died::new("the driver has work, but has made no executor pod")
                .fix("its log says why: often a quota, or a missing right")
        })
    }
}

async fn write_log(connection: &Connection, mut entries: UnboundedReceiver<Entry>, sink: LineSink<'_>) -> Result<()> {
    while let Some(entry) = entries.recv().await {
        match entry {
            Entry::Driver(pod) => logs::follow_container(connection, &pod, DRIVER_CONTAINER, sink).await?,
            Entry::Other(pod) => logs::read(connection, &pod, false, sink).await?,
            Entry::Text(text) => text.lines().for_each(&mut *sink),
        }
    }
    Ok(())
}

/// Through the ingress if it has a route there, and otherwise on a port of the gate's.
async fn show_ui(cluster: &Cluster<'_>, id: &str, selector: &str, driver: &Pod, step: &Step) -> Result<()> {
    let mut ports =
        driver.spec.iter().flat_map(|spec| &spec.containers).flat_map(|container| container.ports.iter().flatten());
    let Some(port) = ports.find(|port| port.name.as_deref() == Some("spark-ui")) else { return Ok(()) };
    let mut url = ingress::url(cluster, id).filter(|_| driver.labels().get(RUN_LABEL).is_some_and(|run| run == id));
    if url.is_none() {
        let pod = PodPort::Labelled {
            namespace: cluster.job_namespace(),
            selector: format!("{selector},spark-role=driver"),
            port: port.container_port.try_into()?,
        };
        url = Gate::of(cluster.project).add_job(id, None, Upstream::Pod(cluster.terms.access.clone(), pod)).await?;
    }
    url.inspect(|url| step.reporter.note(&format!("Spark UI: {url}")));
    Ok(())
}

pub async fn follow(cluster: &Cluster<'_>, id: &str, step: &Step, sink: LineSink<'_>) -> Result<()> {
    let connection = cluster.connection().await?;
    let namespace = cluster.job_namespace();
    let (is_operated, selector) = route_of(cluster, id).await?;
    let mut pod_changes = connection.watch_pods(&namespace, &selector);
    let mut application_changes = if is_operated {
        let named = watcher::Config::default().fields(&format!("metadata.name={id}"));
        let kind = application::kind(APPLICATION);
        api::watch(applications(cluster, APPLICATION).await?, named, ApiResource::from_gvk(&kind))
    } else {
        stream::iter([Ok(Vec::new())]).chain(stream::pending()).boxed_local()
    };
    let (entries, to_write) = unbounded_channel();
    let starvation = Starvation::default();
    let has_written = Cell::new(false);

    let judge = async {
        let mut follower = Follower {
            connection: &connection,
            step,
            entries,
            drivers: BTreeSet::new(),
            failed_submission: None,
            cause: None,
            pending: PendingPods::default(),
            began: Instant::now(),
        };
        let mut has_shown_ui = false;
        let mut all = pod_changes.try_next().await?.context("the watch ended")?;
        let mut applications = application_changes.try_next().await?.context("the watch ended")?;
        loop {
            let application = applications.first().map(AsRef::as_ref);
            follower.notice_pods(&all);
            let ending =
                if is_operated { follower.judge_application(application) } else { verdict::ending_of_pods(&all) };
            if let Some(ending) = ending {
                // The two watches are not in step.
                follower.notice_pods(&connection.list_pods(&namespace, &selector).await?);
                let refusing = verdict::submitter(&all).filter(|pod| pods::phase(pod) == "Failed");
                refusing.into_iter().for_each(|pod| follower.log(Entry::Other(pod.clone())));
                return anyhow::Ok((ending.map_err(|died| follower.cause.unwrap_or(died)), true));
            }
            if verdict::executors(&all).next().is_some() {
                starvation.end();
            }
            if let Some(died) = follower.hopeless(&all, &starvation).await {
                return Ok((Err(died), false));
            }
            if let Some(driver) = verdict::driver(&all).filter(|pod| pods::phase(pod) == "Running" && !has_shown_ui) {
                if let Err(error) = show_ui(cluster, id, &selector, driver, step).await {
                    step.reporter.note(&format!("warning: cannot serve the Spark UI: {error:#}"));
                }
                has_shown_ui = true;
            }
            step.doing(&verdict::activity(&all, application));
            tokio::select! {
                changed = pod_changes.try_next() => all = changed?.context("the watch ended")?,
                changed = application_changes.try_next() => applications = changed?.context("the watch ended")?,
                () = sleep(Duration::from_secs(2)) => {}
            }
        }
    };
    let mut counting = |line: &str| {
        starvation.notice(line, Instant::now());
        has_written.set(true);
        sink(line);
    };
    // A log that cannot be read is no reason to give up a healthy job.
    let writing = async {
        if let Err(error) = write_log(&connection, to_write, &mut counting).await {
            step.reporter.note(&format!("Cannot read the job's log any further: {error:#}"));
        }
    };
    let mut writing = std::pin::pin!(futures::future::maybe_done(writing));
    let mut judge = Box::pin(judge);
    let (ending, has_ended) = tokio::select! {
        judged = &mut judge => judged?,
        () = &mut writing => (&mut judge).await?,
    };
    drop(judge);
    if !has_ended {
        // The driver of a hopeless job is still running.
        let _ = timeout(Duration::from_millis(500), writing).await;
        return Ok(ending?);
    }
    // A long log, or a slow reader, may take any time.
    while timeout(api::OUTAGE_LIMIT, &mut writing).await.is_err() {
        if !has_written.take() {
            step.reporter.note("The job's log has not ended, and is read no further");
            break;
        }
    }
    Ok(ending?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_warnings_that_come_apart_are_starvation() {
        let starvation = Starvation::default();
        let began = Instant::now();
        (0..5).for_each(|_| starvation.notice(STARVATION_WARNING, began));
        starvation.notice("another line", began + Duration::from_secs(15));
        assert!(!starvation.has_lasted());
        starvation.notice(STARVATION_WARNING, began + Duration::from_secs(15));
        assert!(starvation.has_lasted());
    }
}
