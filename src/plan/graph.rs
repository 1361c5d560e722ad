//! A dependency graph that cannot hold a cycle: a node may only need nodes added before it.

use std::collections::BTreeSet;
use std::fmt::Debug;

pub struct Graph<N> {
    waiting: Vec<(N, BTreeSet<N>)>,
}

impl<N> Default for Graph<N> {
    fn default() -> Self {
        Self { waiting: Vec::new() }
    }
}

impl<N: Ord + Debug> Graph<N> {
    pub fn add(&mut self, node: N, needs: impl IntoIterator<Item = N>) {
        let needs = BTreeSet::from_iter(needs);
        for need in &needs {
            assert!(self.waiting.iter().any(|(added, _)| added == need), "{node:?} was added before {need:?}");
        }
        self.waiting.push((node, needs));
    }

    /// Only the goals, and all that they need.
    pub fn leading_to(mut self, goals: impl IntoIterator<Item = N>) -> Self
    where
        N: Copy,
    {
        let mut kept = BTreeSet::from_iter(goals);
        for (node, needs) in self.waiting.iter().rev() {
            if kept.contains(node) {
                kept.extend(needs);
            }
        }
        self.waiting.retain(|(node, _)| kept.contains(node));
        self
    }

    /// Removes and returns the nodes whose needs have all finished.
    pub fn take_ready(&mut self) -> Vec<N> {
        self.waiting.extract_if(.., |(_, needs)| needs.is_empty()).map(|(node, _)| node).collect()
    }

    pub fn finish(&mut self, node: &N) {
        for (_, needs) in &mut self.waiting {
            needs.remove(node);
        }
    }
}
