//! Bounds the memory of transients by making them reuse each other's storage.
//!
//! Scheduling every task as early as possible keeps the transients of independent iterations alive
//! together. Here each transient is a rectangle of bytes by recording order, and the rectangles are
//! packed into blocks, the largest first. Conflicts on a block then constrain every later pass.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::host_dependencies::{HostTaskSet, find_harmless_host_waits};
use super::memory::ARENA_ALIGNMENT;
use super::program::Part;
use super::task::{Task, Work, reorder};
use crate::Shared;
use crate::buffer::{Element, Home, Storage, View};

/// The free regions that are examined for one transient.
const MAX_CANDIDATE_REGIONS: usize = 64;

/// A transient, and when it holds a value.
struct LiveRange {
    storage: Shared<Storage>,
    /// Positions in recording order, with the tasks of loop bodies counted.
    positions: Range<usize>,
    /// The host tasks that all of its accesses may wait for, and those that any of them may.
    common_waits: HostTaskSet,
    all_waits: HostTaskSet,
}

/// Bytes of a block that no transient uses during `positions`.
#[derive(Clone)]
struct FreeRegion {
    block: usize,
    bytes: Range<u64>,
    positions: Range<usize>,
    /// The size class of the previous transient in these bytes, or 0.
    previous_size: u64,
    /// The `all_waits` of the previous transient in these bytes, and the `common_waits` of the next.
    previous_waits: Option<HostTaskSet>,
    next_waits: Option<HostTaskSet>,
}

impl FreeRegion {
    /// Reuse must not make work wait for another host task, which may wait for that work in turn.
    fn can_hold(&self, range: &LiveRange) -> bool {
        self.positions.end >= range.positions.end
            && self.previous_waits.as_ref().is_none_or(|waits| waits.is_subset(&range.common_waits))
            && self.next_waits.as_ref().is_none_or(|waits| range.all_waits.is_subset(waits))
    }

    /// What is left before, after and beside `range`, once that takes the first `size` bytes.
    fn split(self, range: &LiveRange, size: u64) -> [Self; 3] {
        let (Range { start, end }, own) = (self.positions.clone(), range.positions.clone());
        let (next_waits, previous_waits) =
            (Some(range.common_waits.clone()), Some(range.all_waits.clone()));
        let middle = self.bytes.start + size;
        let taken = Self { bytes: self.bytes.start..middle, ..self.clone() };
        [
            Self { positions: start..own.start, next_waits, ..taken.clone() },
            Self { positions: own.end..end, previous_waits, previous_size: size, ..taken },
            Self { bytes: middle..self.bytes.end, ..self },
        ]
    }
}

#[derive(Default)]
struct Block {
    size: u64,
    /// Each with its offset.
    transients: Vec<(Shared<Storage>, u64)>,
}

/// The block and the offset of each transient.
#[derive(Default)]
pub(super) struct StorageAssignment {
    blocks: Vec<Block>,
    /// What is left of the budget for blocks that are added although a free region would serve.
    remaining_budget_bytes: u64,
}

impl StorageAssignment {
    pub fn new(tasks: &[Task], budget_bytes: u64) -> Self {
        let (mut ranges, waits) = (Vec::new(), find_harmless_host_waits(tasks));
        collect_live_ranges(tasks, &|index| &waits[index], &mut 0, &mut ranges);
        let get_class = |range: &LiveRange| round_to_size_class(range.storage.size);
        ranges.sort_by_key(|range| (Reverse(get_class(range)), range.positions.start));

        let mut assignment = Self { blocks: Vec::new(), remaining_budget_bytes: budget_bytes };
        let mut regions = Vec::new();
        for class in ranges.chunk_by(|left, right| get_class(left) == get_class(right)) {
            regions = assignment.pack_size_class(class, get_class(&class[0]), regions);
        }
        assignment
    }

    /// The most bytes that a plan's transients may take.
    pub fn max_bytes(&self) -> u64 {
        let sizes = self.blocks.iter().map(|block| block.size.next_multiple_of(ARENA_ALIGNMENT));
        sizes.sum::<u64>() + self.remaining_budget_bytes
    }

    /// Gives `size` bytes to each of `ranges`, which are in order of their starts. Returns the
    /// regions that are still free.
    fn pack_size_class(
        &mut self,
        ranges: &[LiveRange],
        size: u64,
        regions: Vec<FreeRegion>,
    ) -> Vec<FreeRegion> {
        let (mut candidates, mut unusable) = (BTreeMap::new(), Vec::new());
        let mut new_regions = regions;
        for range in ranges {
            for region in
                new_regions.drain(..).filter(|r| !r.positions.is_empty() && !r.bytes.is_empty())
            {
                candidates
                    .insert((region.positions.start, region.block, region.bytes.start), region);
            }
            let start = range.positions.start;
            let (mut same_class, mut other_class) = (None, None);
            let (mut examined_count, mut bound) = (0, (start + 1, 0, 0));
            while examined_count < MAX_CANDIDATE_REGIONS
                && let Some((&key, region)) = candidates.range(..bound).next_back()
            {
                bound = key;
                if region.positions.end <= start || region.bytes.end - region.bytes.start < size {
                    unusable.extend(candidates.remove(&key));
                    continue;
                }
                examined_count += 1;
                match (region.can_hold(range), region.previous_size == size) {
                    (true, true) => same_class = Some(key),
                    (true, false) => other_class = other_class.or(Some(key)),
                    (false, _) => {}
                }
            }
            // A class takes turns at its own regions, the longest free first, so that work can
            // overlap. Spreading over others would leave none free for long.
            let mut chosen = same_class.or(other_class);
            if same_class.is_some() && size <= self.remaining_budget_bytes {
                (chosen, self.remaining_budget_bytes) = (None, self.remaining_budget_bytes - size);
            }
            let region = chosen
                .and_then(|key| candidates.remove(&key))
                .unwrap_or_else(|| self.add_block(size));
            let (block, offset) = (&mut self.blocks[region.block], region.bytes.start);
            block.size = block.size.max(offset + range.storage.size);
            block.transients.push((range.storage.clone(), offset));
            new_regions.extend(region.split(range, size));
        }
        candidates.into_values().chain(unusable).chain(new_regions).collect()
    }

    fn add_block(&mut self, size: u64) -> FreeRegion {
        self.blocks.push(Block::default());
        let (block, positions) = (self.blocks.len() - 1, 0..usize::MAX);
        FreeRegion {
            block,
            bytes: 0..size,
            positions,
            previous_size: 0,
            previous_waits: None,
            next_waits: None,
        }
    }

    /// Replaces the transients of each block by slices of one storage. `None` if no block has several.
    pub fn apply(self, mut tasks: Vec<Task>) -> Option<Vec<Task>> {
        let mut replacements = Replacements::default();
        for Block { size, transients } in self.blocks {
            if let [(first, _), _, ..] = &*transients {
                let view = View::new(first.home.clone(), size, Element::of::<u8>());
                let storage = view.labeled("reused storage").storage;
                replacements.extend(
                    transients.iter().map(|(old, offset)| (old.id, (storage.clone(), *offset))),
                );
            }
        }
        (!replacements.is_empty()).then(|| {
            replace_storage(&mut tasks, &replacements);
            tasks
        })
    }
}

/// Rounds up by at most a sixteenth, so that transients of nearly equal sizes pack alike.
fn round_to_size_class(size: u64) -> u64 {
    size.next_multiple_of((size.next_power_of_two() / 32).max(ARENA_ALIGNMENT))
}

/// Each transient that `tasks` itself zeroes, with the indices of the tasks that access it. Zero
/// fills count only if there are no others.
fn find_users(tasks: &[Task]) -> BTreeMap<u64, (Shared<Storage>, Vec<usize>)> {
    let mut users = BTreeMap::<u64, (_, Vec<usize>)>::new();
    for (index, task) in tasks.iter().enumerate() {
        task.for_each_access(&mut |access| {
            let storage = &access.view.storage;
            if task.is_zeroing() && matches!(storage.home, Home::Transient { .. }) {
                users.entry(storage.id).or_insert_with(|| (storage.clone(), vec![index]));
            } else if let Some((_, indices)) = users.get_mut(&storage.id) {
                indices.pop_if(|&mut last| last == index || tasks[last].is_zeroing());
                indices.push(index);
            }
        });
    }
    users
}

fn collect_live_ranges<'a>(
    tasks: &[Task],
    get_waits: &dyn Fn(usize) -> &'a HostTaskSet,
    next_position: &mut usize,
    ranges: &mut Vec<LiveRange>,
) {
    let mut task_starts = Vec::with_capacity(tasks.len() + 1);
    for (index, task) in tasks.iter().enumerate() {
        task_starts.push(*next_position);
        *next_position += 1;
        if let Work::Loop(inner) = &task.work {
            collect_live_ranges(&inner.body, &|_| get_waits(index), next_position, ranges);
        }
    }
    task_starts.push(*next_position);
    for (storage, indices) in find_users(tasks).into_values() {
        let combine_waits = |combine: fn(&FixedBitSet, &FixedBitSet) -> FixedBitSet| {
            let waits = indices.iter().map(|&index| get_waits(index).clone());
            waits.reduce(
                |left, right| if left == right { left } else { combine(&left, &right).into() },
            )
        };
        ranges.push(LiveRange {
            storage,
            positions: task_starts[indices[0]]..task_starts[indices[indices.len() - 1] + 1],
            common_waits: combine_waits(|left, right| left & right).unwrap_or_default(),
            all_waits: combine_waits(|left, right| left | right).unwrap_or_default(),
        });
    }
}

/// The new storage of each transient and its offset there, by its id.
type Replacements = FxHashMap<u64, (Shared<Storage>, u64)>;

/// Also moves each zero fill to the start of its transient's live range.
fn replace_storage(tasks: &mut Vec<Task>, replacements: &Replacements) {
    let users = find_users(tasks);
    let mut sort_keys = Vec::with_capacity(tasks.len());
    for (index, task) in tasks.iter_mut().enumerate() {
        let mut sort_key = (index, true);
        if task.is_zeroing() {
            task.for_each_access(&mut |access| {
                sort_key = users
                    .get(&access.view.storage.id)
                    .map_or(sort_key, |(_, indices)| (indices[0], false));
            });
        }
        sort_keys.push(sort_key);

        let mut is_replaced = false;
        let replace = |view: &mut View| {
            if let Some((storage, offset)) = replacements.get(&view.storage.id) {
                (view.storage, view.offset, is_replaced) =
                    (storage.clone(), view.offset + offset, true);
            }
        };
        match &mut task.work {
            Work::Join => {}
            Work::Dispatch(program) => {
                if let [Part::Stage(stage)] = &mut *program.parts {
                    Arc::make_mut(&mut stage.calls[0]).views_mut().for_each(replace);
                }
                // Later passes move a flagged zero fill freely, but this one separates two values.
                program.is_zeroing &= !is_replaced;
            }
            Work::Upload { view, .. } | Work::Download { view, .. } => {
                [view].into_iter().for_each(replace)
            }
            Work::Host(_, views) => views.iter_mut().for_each(replace),
            Work::Loop(inner) => replace_storage(&mut inner.body, replacements),
        }
    }
    *tasks = reorder(std::mem::take(tasks), |index| sort_keys[index]);
}
