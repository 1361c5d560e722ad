//! Reads pods' logs, and resumes them where a connection was lost.

use std::time::Duration;

use anyhow::Result;
use futures::AsyncBufReadExt;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::LogParams;
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep};

use super::api::{Connection, OUTAGE_LIMIT};
use super::pods;
use crate::backend::LineSink;

/// Of each container that has run, in order.
pub async fn read(connection: &Connection, pod: &Pod, follow: bool, sink: LineSink<'_>) -> Result<()> {
    let api = connection.pods(&pod.namespace().unwrap_or_default());
    for container in pods::containers(pod) {
        let state = container.state.clone().unwrap_or_default();
        let has_crashed = container.last_state.as_ref().is_some_and(|last| last.terminated.is_some());
        if follow && state.running.is_some() {
            follow_container(connection, pod, &container.name, sink).await?;
        } else if state.waiting.is_none() || has_crashed {
            // A container that was just restarted has not yet said what is wrong.
            let previous = has_crashed && state.running.is_some() && !container.ready;
            let parameters = LogParams { container: Some(container.name.clone()), previous, ..LogParams::default() };
            stream(&api, pod, &parameters, sink).await?;
        }
    }
    Ok(())
}

async fn stream(api: &Api<Pod>, pod: &Pod, parameters: &LogParams, sink: LineSink<'_>) -> Result<()> {
    let mut log = std::pin::pin!(api.log_stream(&pod.name_any(), parameters).await?);
    let mut line = Vec::new();
    while log.read_until(b'\n', &mut line).await? > 0 {
        sink(String::from_utf8_lossy(&std::mem::take(&mut line)).trim_end_matches('\n'));
    }
    Ok(())
}

/// Until the container has ended, or its pod is gone.
pub async fn follow_container(connection: &Connection, pod: &Pod, container: &str, sink: LineSink<'_>) -> Result<()> {
    let api = connection.pod_streams(&pod.namespace().unwrap_or_default())?;
    let mut position = Position::default();
    let mut failing_since = None;
    let mut has_ended = false;
    loop {
        let container_name = Some(container.to_owned());
        let since_time = position.resume();
        let parameters =
            LogParams { container: container_name, follow: true, timestamps: true, since_time, ..LogParams::default() };
        let result =
            stream(&api, pod, &parameters, &mut |line| position.fresh(line).into_iter().for_each(&mut *sink)).await;
        // Only a reading that began after the end is sure to have it all.
        match result {
            Ok(()) if has_ended => return Ok(()),
            Ok(()) => failing_since = None,
            Err(error) if failing_since.get_or_insert_with(Instant::now).elapsed() > OUTAGE_LIMIT => return Err(error),
            Err(_) => {}
        }
        match api.get_opt(&pod.name_any()).await {
            Ok(Some(now)) if now.uid() == pod.uid() => has_ended = pods::has_ended(&now, container),
            Ok(_) => return Ok(()),
            Err(_) => {}
        }
        if !has_ended || failing_since.is_some() {
            sleep(Duration::from_millis(300)).await;
        }
    }
}

/// Kubernetes resumes a log only from a whole second, so some lines come twice.
#[derive(Default)]
struct Position {
    latest: Option<Timestamp>,
    /// How many lines had that very time.
    ties: usize,
    /// How many of those are still to come again.
    replaying: Option<usize>,
}

impl Position {
    fn resume(&mut self) -> Option<Timestamp> {
        self.replaying = Some(self.ties);
        Timestamp::from_second(self.latest?.as_second()).ok()
    }

    /// The text of a line, unless it has been seen. One with no time is the kubelet's own.
    fn fresh<'a>(&mut self, line: &'a str) -> Option<&'a str> {
        let (time, text) = line.split_once(' ')?;
        let time = Some(time.parse().ok()?);
        match &mut self.replaying {
            Some(_) if time < self.latest => return None,
            Some(left @ 1..) if time == self.latest => {
                *left -= 1;
                return None;
            }
            _ => self.replaying = None,
        }
        if time > self.latest {
            (self.latest, self.ties) = (time, 0);
        }
        self.ties += usize::from(time == self.latest);
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

            #[test]
            fn each_line_comes_once_wherever_the_connection_drops(
                gaps in prop::collection::vec(0..3i64, 0..30), cuts in prop::collection::vec(0..30usize, 0..5)
            ) {
                let times = gaps.iter().scan(0, |time, gap| { *time += gap * 400; Timestamp::from_millisecond(*time).ok() });
                let log: Vec<_> = times.enumerate().collect();
    let mut position = Position::default();
    let mut seen = Vec::new();
                for cut in cuts.into_iter().chain([usize::MAX]) {
                    let since = position.resume();
                    for (number, time) in log.iter().filter(|(_, time)| Some(*time) >= since).take(cut) {
                        seen.extend(position.fresh(&format!("{time} {number}")).map(|text| text.parse::<usize>().unwrap()));
                    }
                }
                prop_assert_eq!(seen, (0..log.len()).collect::<Vec<_>>());
            }
        }
}
