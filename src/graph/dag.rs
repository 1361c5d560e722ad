//! A dependency graph that cannot hold a cycle: a node may only need nodes added before it.

use std::collections::BTreeSet;
use std::fmt::Debug;

pub struct Dag<N> {
    waiting: Vec<(N, BTreeSet<N>)>,
}

impl<N> Default for Dag<N> {
    fn default() -> Self {
        Self { waiting: Vec::new() }
    }
}

impl<N: Copy + Ord + Debug> Dag<N> {
    pub fn add(&mut self, node: N, needs: impl IntoIterator<Item = N>) {
        let needs = BTreeSet::from_iter(needs);
        for need in &needs {
            assert!(self.waiting.iter().any(|(added, _)| added == need), "{node:?} was added before {need:?}");
        }
        self.waiting.push((node, needs));
    }

    /// For graphs that share no node.
    pub fn append(&mut self, mut other: Self) {
        self.waiting.append(&mut other.waiting);
    }

    /// Each after those that it needs.
    pub fn nodes(&self) -> impl Iterator<Item = N> {
        self.waiting.iter().map(|(node, _)| *node)
    }

    fn with_needs(&self, goals: impl IntoIterator<Item = N>) -> BTreeSet<N> {
        let mut all = BTreeSet::from_iter(goals);
        for (node, needs) in self.waiting.iter().rev() {
            if all.contains(node) {
                all.extend(needs);
            }
        }
        all
    }

    /// All that the node needs, directly or through others.
    pub fn ancestors(&self, node: N) -> BTreeSet<N> {
        let mut all = self.with_needs([node]);
        all.remove(&node);
        all
    }

    /// Only the goals, and all that they need.
    pub fn leading_to(mut self, goals: impl IntoIterator<Item = N>) -> Self {
        let kept = self.with_needs(goals);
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
