//! The edges between the nodes of one graph: those that were given, and those that conflicts imply.

use std::collections::BTreeMap;

use crate::Shared;
use crate::buffer::{Storage, View};
use crate::compile::hazards::{Dependencies, Use};
use crate::graph::Graph;

/// Bytes that a node, or something inside it, touches; and whether it writes them.
pub(super) type Footprint = Vec<(View, bool)>;

/// One end of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum End {
    Node(usize),
    /// Stands between many nodes and many others, which would take an edge for each pair.
    Junction(usize),
}

#[derive(Debug, Default)]
pub(super) struct Edge {
    pub is_explicit: bool,
    /// The buffers over which its ends conflict.
    pub buffers: Vec<Shared<Storage>>,
}

#[derive(Debug, Default)]
pub(super) struct Edges {
    pub by_ends: BTreeMap<(End, End), Edge>,
    pub junctions: usize,
}

impl Edges {
    /// `footprints` has one for each node, by its index.
    pub fn new(graph: &Graph, footprints: &[Footprint]) -> Self {
        let mut edges = Self::default();
        let mut by_buffer = BTreeMap::<u64, Vec<_>>::new();
        for node in graph.sequence() {
            for before in graph.before(node) {
                edges
                    .by_ends
                    .entry((End::Node(before), End::Node(node)))
                    .or_default()
                    .is_explicit = true;
            }
            for (view, writes) in &footprints[node] {
                by_buffer.entry(view.storage.id).or_default().push((node, view, *writes));
            }
        }
        // One buffer at a time, so that each edge can say which.
        by_buffer.values().for_each(|accesses| edges.infer(accesses));
        edges
    }

    /// `accesses` are all to one buffer, in the order of the graph's sequence.
    fn infer(&mut self, accesses: &[(usize, &View, bool)]) {
        let (mut nodes, mut uses) = (Vec::new(), Vec::new());
        for (item, own) in (0..).zip(accesses.chunk_by(|a, b| a.0 == b.0)) {
            nodes.push(own[0].0);
            uses.extend(own.iter().map(|&(_, view, writes)| Use {
                item,
                memory: 0,
                bytes: view.bytes(),
                writes,
            }));
        }
        let conflicts = Dependencies::new(nodes.len(), uses, |_| &[]);
        let mut followers = vec![0; conflicts.vertices().len()];
        conflicts
            .vertices()
            .flat_map(|(_, before)| before)
            .for_each(|&v| followers[v as usize] += 1);

        // A join with one follower saves no edges, so it is left out.
        let mut ends: Vec<Option<End>> = Vec::with_capacity(followers.len());
        for ((item, predecessors), followers) in conflicts.vertices().zip(followers) {
            let junction =
                (item.is_none() && followers > 1).then_some(End::Junction(self.junctions));
            self.junctions += usize::from(junction.is_some());
            let Some(to) = *ends.push_mut(item.map(|item| End::Node(nodes[item])).or(junction))
            else {
                continue;
            };
            let mut pending = predecessors.to_vec();
            while let Some(vertex) = pending.pop() {
                match ends[vertex as usize] {
                    Some(from) => self.add(from, to, &accesses[0].1.storage),
                    None => pending.extend(conflicts.vertex(vertex as usize).1),
                }
            }
        }
    }

    fn add(&mut self, from: End, to: End, buffer: &Shared<Storage>) {
        let buffers = &mut self.by_ends.entry((from, to)).or_default().buffers;
        if buffers.last() != Some(buffer) {
            buffers.push(buffer.clone());
        }
    }
}
