//! Runs a graph, each node as soon as its own needs have finished.

use std::fmt::Debug;

use anyhow::Result;
use futures::stream::{FuturesUnordered, StreamExt};

use crate::plan::graph::Graph;

/// The first failure ends the run at once, and drops whatever is under way.
pub async fn run<N: Copy + Ord + Debug>(mut graph: Graph<N>, work: impl AsyncFn(N) -> Result<()>) -> Result<()> {
    let work = &work;
    let mut running = FuturesUnordered::new();
    loop {
        running.extend(graph.take_ready().into_iter().map(|node| async move { work(node).await.map(|()| node) }));
        match running.next().await {
            Some(finished) => graph.finish(&finished?),
            None => return Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::time::Duration;

    use proptest::prelude::*;
    use proptest::sample::Index;
    use tokio::time::{Instant, sleep};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// On a simulated clock.
        #[test]
        fn each_node_starts_when_its_last_need_ends(
            nodes in prop::collection::vec((1..50u64, prop::collection::vec(any::<Index>(), 0..4)), 0..20)
        ) {
            let mut graph = Graph::default();
            let mut expected: Vec<u64> = Vec::new();
            for (node, (_, picks)) in nodes.iter().enumerate() {
                let needs: Vec<usize> = picks.iter().filter(|_| node > 0).map(|pick| pick.index(node)).collect();
                expected.push(needs.iter().map(|&need| expected[need] + nodes[need].0).max().unwrap_or(0));
                graph.add(node, needs);
            }
            let started = RefCell::new(vec![u64::MAX; nodes.len()]);
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
            runtime.block_on(async {
                let origin = Instant::now();
                run(graph, async |node| {
                    started.borrow_mut()[node] = origin.elapsed().as_secs();
                    sleep(Duration::from_secs(nodes[node].0)).await;
                    Ok(())
                })
                .await
            })
            .unwrap();
            prop_assert_eq!(started.into_inner(), expected);
        }
    }

    #[tokio::test]
    async fn a_failure_does_not_wait_for_other_nodes() {
        let mut graph = Graph::default();
        graph.add("endless", []);
        graph.add("broken", []);
        graph.add("later", ["broken"]);
        let result = run(graph, async |node| match node {
            "endless" => std::future::pending().await,
            other => anyhow::bail!("{other} ran"),
        });
        assert_eq!(result.await.unwrap_err().to_string(), "broken ran");
    }
}
