//! Why a barrier stands between two levels.

use crate::compile::hazards::{Dependencies, Use};
use crate::plan::{Op, Touch};

/// One side of a conflict.
#[derive(Clone, Copy, Debug)]
pub(super) struct Side<'p> {
    pub op: &'p Op,
    pub touch: &'p Touch,
}

/// Conflicts between two levels: one for each buffer that has any or, if none has, one for each
/// buffer that takes over another's memory.
pub(super) fn conflicts<'p>(earlier: &'p [Op], later: &'p [Op]) -> Vec<[Side<'p>; 2]> {
    let sides = |ops: &'p [Op]| {
        ops.iter().flat_map(|op| op.touches.iter().map(move |touch| Side { op, touch }))
    };
    let mut all: Vec<_> = sides(earlier).collect();
    let split = all.len();
    all.extend(sides(later));

    let mut found = across(&all, split, |touch| touch.buffer);
    if found.is_empty() {
        let mut memories: Vec<_> = all.iter().map(|side| side.touch.window.memory).collect();
        memories.sort_unstable();
        memories.dedup();
        found = across(&all, split, |touch| {
            memories.partition_point(|&memory| memory < touch.window.memory) as u64
        });
    }
    found.sort_by_key(|[_, later]| later.touch.buffer);
    found.dedup_by_key(|[_, later]| later.touch.buffer);
    found
}

/// Pairs each of `sides[split..]` with one before `split` that it conflicts with, if any does.
fn across<'p>(
    sides: &[Side<'p>],
    split: usize,
    memory: impl Fn(&Touch) -> u64,
) -> Vec<[Side<'p>; 2]> {
    let uses = (0..).zip(sides).map(|(item, Side { touch, .. })| Use {
        item,
        memory: memory(touch),
        bytes: touch.window.bytes(),
        writes: touch.writes,
    });
    let dependencies = Dependencies::new(sides.len(), uses.collect(), |_| &[]);
    let mut pairs = Vec::new();
    // For each vertex, an earlier side that it is or that it joins.
    let mut witnesses: Vec<Option<usize>> = Vec::new();
    for (item, predecessors) in dependencies.vertices() {
        let witness = predecessors.iter().find_map(|&before| witnesses[before as usize]);
        witnesses.push(item.map_or(witness, |item| (item < split).then_some(item)));
        if let Some((earlier, later)) = witness.zip(item.filter(|&item| item >= split)) {
            pairs.push([sides[earlier], sides[later]]);
        }
    }
    pairs
}
