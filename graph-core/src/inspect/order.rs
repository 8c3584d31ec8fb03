//! What each operation waits for. Barriers alone do not tell, since each orders a whole level.

use std::ops::Range;

use crate::compile::hazards::Dependencies;
use crate::plan::{Op, Plan};

/// The dependencies from which a run of segments was scheduled. [`Op::vertex`] indexes them.
#[derive(Clone, Debug)]
pub(crate) struct Order {
    pub segments: Range<usize>,
    pub dependencies: Dependencies,
}

/// The heaviest chain of operations that ends at a vertex.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Chain {
    pub weight: u64,
    /// The vertex of the operation that comes before this vertex in the chain.
    pub previous: Option<usize>,
}

impl Order {
    /// Each operation, with its segment and its index there.
    pub(super) fn ops<'p>(&self, plan: &'p Plan) -> impl Iterator<Item = (usize, usize, &'p Op)> {
        self.segments.clone().flat_map(|segment| {
            plan.segments[segment].ops.iter().enumerate().map(move |(at, op)| (segment, at, op))
        })
    }

    /// The chain for each vertex. Those that are no operation have no `weight`.
    pub(super) fn chains(&self, weight: impl Fn(usize) -> Option<u64>) -> Vec<Chain> {
        let mut chains: Vec<Chain> = Vec::with_capacity(self.dependencies.vertices().len());
        for (vertex, (_, predecessors)) in self.dependencies.vertices().enumerate() {
            let through = |&before: &u32| {
                let (before, chain) = (before as usize, chains[before as usize]);
                (chain.weight, weight(before).map(|_| before).or(chain.previous))
            };
            let (so_far, previous) = predecessors.iter().map(through).max().unwrap_or_default();
            chains.push(Chain { weight: so_far + weight(vertex).unwrap_or(0), previous });
        }
        chains
    }
}
