//! Runs a graph, each node as soon as its own needs have finished.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::Result;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::time::Instant;

use super::dag::Dag;

pub struct Timing<N> {
    pub node: N,
    /// The need that finished last, and so held it back.
    pub after: Option<N>,
    /// From the start of the run.
    pub began: Duration,
    pub ended: Duration,
}

/// The first failure ends the run at once, and drops whatever is under way. Nodes come back as they finished.
pub async fn run<N: Copy + Ord + Debug>(
    mut graph: Dag<N>,
    work: impl AsyncFn(N) -> Result<()>,
) -> Result<Vec<Timing<N>>> {
    let work = &work;
    let origin = Instant::now();
    let mut running = FuturesUnordered::new();
    let mut finished = Vec::<Timing<N>>::new();
    loop {
        let after = finished.last().map(|timing| timing.node);
        let began = origin.elapsed();
        running.extend(graph.take_ready().into_iter().map(|node| async move {
            work(node).await.map(|()| Timing { node, after, began, ended: origin.elapsed() })
        }));
        let Some(timing) = running.next().await.transpose()? else { return Ok(finished) };
        graph.finish(&timing.node);
        finished.push(timing);
    }
}

/// The chain of nodes that decided how long the run took, last first.
pub fn critical_path<N: PartialEq>(timings: &[Timing<N>]) -> impl Iterator<Item = &Timing<N>> {
    std::iter::successors(timings.last(), |later| {
        timings.iter().find(|timing| Some(&timing.node) == later.after.as_ref())
    })
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use proptest::prelude::*;
    use proptest::sample::Index;
    use tokio::time::sleep;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// On a simulated clock.
        #[test]
        fn each_node_starts_when_its_last_need_ends(
            nodes in prop::collection::vec((1..50u64, prop::collection::vec(any::<Index>(), 0..4)), 0..20)
        ) {
            let mut graph = Dag::default();
            let mut expected: Vec<u64> = Vec::new();
            for (node, (_, picks)) in nodes.iter().enumerate() {
                let needs: Vec<usize> = picks.iter().filter(|_| node > 0).map(|pick| pick.index(node)).collect();
                expected.push(needs.iter().map(|&need| expected[need] + nodes[need].0).max().unwrap_or(0));
                graph.add(node, needs);
            }
            let started = RefCell::new(vec![u64::MAX; nodes.len()]);
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
            let timings = runtime.block_on(async {
                let origin = Instant::now();
                run(graph, async |node| {
                    started.borrow_mut()[node] = origin.elapsed().as_secs();
                    sleep(Duration::from_secs(nodes[node].0)).await;
                    Ok(())
                })
                .await
            })
            .unwrap();
            let whole = expected.iter().zip(&nodes).map(|(start, (length, _))| start + length).max().unwrap_or(0);
            prop_assert_eq!(critical_path(&timings).map(|timing| nodes[timing.node].0).sum::<u64>(), whole);
            prop_assert_eq!(started.into_inner(), expected);
        }
    }

    #[tokio::test]
    async fn a_failure_does_not_wait_for_other_nodes() {
        let mut graph = Dag::default();
        graph.add("endless", []);
        graph.add("broken", []);
        graph.add("later", ["broken"]);
        let result = run(graph, async |node| match node {
            "endless" => std::future::pending().await,
            other => anyhow::bail!("{other} ran"),
        });
        assert_eq!(result.await.err().unwrap().to_string(), "broken ran");
    }
}
