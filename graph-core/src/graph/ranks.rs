//! A topological order that is kept up as edges arrive, so that few of them need a search.
//!
//! This is Pearce and Kelly's method: an edge against the order disturbs only the nodes that are
//! ranked between its ends.

use std::collections::VecDeque;

use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

/// A distinct number for each node, which rises along every edge.
#[derive(Clone, Debug, Default)]
pub(super) struct Ranks {
    of: Vec<i64>,
    /// No rank is as far from zero as this.
    extreme: i64,
}

impl Ranks {
    /// Ranks a new node after all others.
    pub fn push(&mut self) {
        let last = self.fresh();
        self.of.push(last);
    }

    fn fresh(&mut self) -> i64 {
        self.extreme += 1;
        self.extreme
    }

    /// Makes way for an edge. If it would close a cycle, gives the path from `sink` to `source`.
    pub fn admit<N>(
        &mut self,
        graph: &DiGraph<N, ()>,
        source: NodeIndex,
        sink: NodeIndex,
    ) -> Result<(), Vec<NodeIndex>> {
        let has_none = |node, side| graph.neighbors_directed(node, side).next().is_none();
        if source == sink {
            return Err(vec![sink]);
        } else if self.of[source.index()] < self.of[sink.index()] {
        } else if has_none(source, Incoming) {
            self.of[source.index()] = -self.fresh();
        } else if has_none(sink, Outgoing) {
            self.of[sink.index()] = self.fresh();
        } else {
            let later = self.reach(graph, sink, source, Outgoing);
            if later.contains_key(&source) {
                let mut path = Vec::from_iter(std::iter::successors(Some(source), |n| later[n]));
                path.reverse();
                return Err(path);
            }
            let earlier = self.reach(graph, source, sink, Incoming);
            let moved = [earlier, later].map(|found| {
                let mut nodes = Vec::from_iter(found.into_keys().map(NodeIndex::index));
                nodes.sort_unstable_by_key(|&node| self.of[node]);
                nodes
            });
            let mut ranks = Vec::from_iter(moved.iter().flatten().map(|&node| self.of[node]));
            ranks.sort_unstable();
            moved.iter().flatten().zip(ranks).for_each(|(&node, rank)| self.of[node] = rank);
        }
        Ok(())
    }

    /// The nodes that `start` leads to without passing the rank of `end`, each with the node
    /// before it on a shortest path.
    fn reach<N>(
        &self,
        graph: &DiGraph<N, ()>,
        start: NodeIndex,
        end: NodeIndex,
        direction: Direction,
    ) -> FxHashMap<NodeIndex, Option<NodeIndex>> {
        let [a, b] = [start, end].map(|node| self.of[node.index()]);
        let is_between = |node: &NodeIndex| (a.min(b)..=a.max(b)).contains(&self.of[node.index()]);
        let mut came_from = FxHashMap::from_iter([(start, None)]);
        let mut frontier = VecDeque::from([start]);
        while let Some(node) = frontier.pop_front() {
            for next in graph.neighbors_directed(node, direction).filter(is_between) {
                came_from.entry(next).or_insert_with(|| {
                    frontier.push_back(next);
                    Some(node)
                });
            }
        }
        came_from
    }
}
