//! Gives transients their memory. Two share a block when one is used up before the other starts.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::hazards::Dependencies;
use super::regions::{Region, for_each_list};
use super::task::{Task, reorder};
use crate::buffer::{Home, PADDING, Storage, View};
use crate::plan::{Memory, Plan, Window};
use crate::target::Target;

/// Transients up to this size go side by side in one allocation, where the device allows.
const ARENA_ITEM_BYTES: u64 = 256 << 10;
/// The alignment of everything in that allocation.
pub(crate) const ARENA_ALIGNMENT: u64 = 256;

/// The transients and internal buffers of a plan.
#[derive(Debug, Default)]
pub(crate) struct Transients {
    by_id: BTreeMap<u64, Transient>,
    has_arena: bool,
}

#[derive(Clone, Copy, Debug)]
struct Transient {
    size: u64,
    /// False for the few words that control branches, loops and indirect launches.
    holds_data: bool,
    /// The one list of tasks that uses it, if there is only one.
    list: Option<usize>,
}

impl Transients {
    pub fn survey(regions: &mut [Region], target: &Target) -> Self {
        let mut by_id = BTreeMap::<u64, Transient>::new();
        let mut index = 0;
        for_each_list(regions, &mut |tasks| {
            for_each_transient(tasks, |_, storage| {
                let fresh = Transient {
                    size: storage.size,
                    holds_data: holds_data(storage),
                    list: Some(index),
                };
                let transient = by_id.entry(storage.id).or_insert(fresh);
                transient.list = transient.list.filter(|&list| list == index);
            });
            index += 1;
        });
        let small = by_id.values().filter(|transient| transient.size <= ARENA_ITEM_BYTES);
        let arena: u64 = small.map(|t| t.size.next_multiple_of(ARENA_ALIGNMENT)).sum();
        Self { by_id, has_arena: target.pools_memory && arena <= target.limits.binding_bytes }
    }

    /// Whether the buffer is a transient that only one list of tasks uses, so that its value
    /// matters neither before that list nor after. (A loop's state has a gate outside the loop.)
    pub fn is_confined(&self, storage: &Storage) -> bool {
        self.by_id.get(&storage.id).is_some_and(|transient| transient.list.is_some())
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    fn in_arena(&self, size: u64) -> bool {
        self.has_arena && size <= ARENA_ITEM_BYTES
    }

    /// A number that is equal for two buffers if they are sure to lie in one allocation.
    pub fn allocation(&self, storage: &Storage) -> u64 {
        match storage.home {
            Home::Device { allocation, .. } => allocation,
            Home::Port(_) => storage.id,
            _ if self.in_arena(storage.size) => 0,
            _ => storage.id,
        }
    }
}

/// Whether `storage` is a user's transient, or an internal copy of an array such as tiling makes.
fn holds_data(storage: &Storage) -> bool {
    const MIN_COPY_BYTES: u64 = 4 << 10;
    matches!(storage.home, Home::Transient { .. }) || storage.size >= MIN_COPY_BYTES
}

fn for_each_transient<'a>(tasks: &'a [Task], mut visit: impl FnMut(usize, &'a Storage)) {
    for (index, task) in tasks.iter().enumerate() {
        task.for_each_access(&mut |access| {
            if !matches!(access.view.storage.home, Home::Device { .. } | Home::Port(_)) {
                visit(index, &access.view.storage);
            }
        });
    }
}

/// A level, and a level of the relay that runs in it, if one does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Moment {
    level: u32,
    within: u32,
}

/// The first and the last use of each transient that may share its memory.
fn lifetimes(
    tasks: &[Task],
    levels: &[u32],
    transients: &Transients,
) -> BTreeMap<u64, (Moment, Moment)> {
    let (mut lifetimes, mut zeroed) = (BTreeMap::<u64, (Moment, Moment)>::new(), Vec::new());
    for_each_transient(tasks, |index, storage| {
        let (task, level) = (&tasks[index], levels[index]);
        if task.is_zeroing() {
            zeroed.push(storage.id);
        } else if holds_data(storage) && transients.is_confined(storage) {
            let span =
                task.program().and_then(|program| program.relay.as_ref()?.spans.get(&storage.id));
            let [from, to] = span.unwrap_or(&[0, u32::MAX]).map(|within| Moment { level, within });
            let (first, last) = lifetimes.entry(storage.id).or_insert((from, to));
            (*first, *last) = (from.min(*first), to.max(*last));
        }
    });
    // A dispatch that zeroes one cannot go between the levels of a relay.
    for id in zeroed {
        lifetimes.entry(id).and_modify(|(first, _)| first.within = 0);
    }
    lifetimes
}

/// Where every buffer of a plan lies.
#[derive(Debug, Default)]
pub(crate) struct Placement {
    /// For each transient, the id of the first of those that share its bytes.
    owner: FxHashMap<u64, u64>,
    /// For each of those first ones, its block and its offset there.
    places: FxHashMap<u64, (u32, u64)>,
}

impl Placement {
    /// Reorders tasks where sharing needs it, and fills in the plan's blocks.
    pub fn new(regions: &mut [Region], target: &Target, plan: &mut Plan) -> Self {
        let transients = Transients::survey(regions, target);
        let mut placement = Self::default();
        if transients.by_id.is_empty() {
            return placement;
        }
        for_each_list(regions, &mut |tasks| placement.share(tasks, &transients));

        let mut owners = BTreeMap::new();
        for (&id, transient) in &transients.by_id {
            let owner = *placement.owner.entry(id).or_insert(id);
            let (size, _) = owners.entry(owner).or_insert((0, transient.holds_data));
            *size = transient.size.max(*size);
        }
        let mut arena = None;
        for (owner, (size, holds_data)) in owners {
            plan.transient_bytes += if holds_data { size } else { 0 };
            let fresh = plan.blocks.len();
            let (block, alignment) = if transients.in_arena(size) {
                (*arena.get_or_insert(fresh), ARENA_ALIGNMENT)
            } else {
                (fresh, PADDING)
            };
            plan.blocks.resize(plan.blocks.len().max(block + 1), 0);
            placement.places.insert(owner, (block as u32, plan.blocks[block]));
            plan.blocks[block] += size.next_multiple_of(alignment);
        }
        placement
    }

    fn share(&mut self, tasks: &mut Vec<Task>, transients: &Transients) {
        // Zeroing can wait until the first real use, so it does not lengthen a lifetime.
        let mut levels = Dependencies::of(tasks).levels_with(tasks, Task::is_zeroing);
        let lifetimes = lifetimes(tasks, &levels, transients);
        let mut by_start: Vec<_> = lifetimes.iter().map(|(&id, &span)| (span, id)).collect();
        by_start.sort_unstable();

        // Blocks as (class, size, owner). One in the arena must never grow out of it.
        let mut busy = BTreeSet::new();
        let mut free = BTreeSet::<(bool, u64, u64)>::new();
        let mut is_shared = false;
        for ((first, last), id) in by_start {
            while busy.first().is_some_and(|&(until, _)| until < first) {
                free.extend(busy.pop_first().map(|(_, block)| block));
            }
            let size = transients.by_id[&id].size;
            let class = transients.in_arena(size);
            let fitting = free.range((class, size, 0)..=(class, u64::MAX, 0)).next();
            let largest = || free.range((class, 0, 0)..(class, size, 0)).next_back();
            let reused = fitting.or_else(largest).copied().and_then(|block| free.take(&block));
            is_shared |= reused.is_some();
            let (_, room, owner) = reused.unwrap_or((class, size, id));
            self.owner.insert(id, owner);
            busy.insert((last, (class, room.max(size), owner)));
        }
        if is_shared {
            for_each_transient(tasks, |index, storage| {
                if let Some(&(first, _)) =
                    lifetimes.get(&storage.id).filter(|_| tasks[index].is_zeroing())
                {
                    levels[index] = first.level;
                }
            });
            *tasks = reorder(std::mem::take(tasks), |index| levels[index]);
        }
    }

    /// A number that is equal for buffers that are the same bytes.
    pub fn identity(&self, storage: &Storage) -> u64 {
        self.owner.get(&storage.id).copied().unwrap_or(storage.id)
    }

    pub fn window(&self, view: &View) -> Window {
        let (memory, start) = match view.storage.home {
            Home::Device { allocation, offset, .. } => (Memory::Allocation(allocation), offset),
            Home::Port(port) => (Memory::Port(port), 0),
            _ => {
                let (block, offset) = self.places[&self.identity(&view.storage)];
                (Memory::Block(block), offset)
            }
        };
        Window { memory, offset: start + view.offset, size: view.size }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::buffer::{Element, Value};
    use crate::builtin::transfer::fill;
    use crate::compile::program::{Program, Relay};
    use crate::compile::regions::Content;
    use crate::compile::task::Work;
    use crate::graph::Graph;

    #[test]
    fn a_transient_that_is_zeroed_outside_a_relay_is_alive_from_its_start() {
        let target = Target::typical();
        let mut graph = Graph::new(target.clone().into(), false);
        let view = graph.transient(Element::of::<u32>(), 64).unwrap();
        let call = fill(&view, &Value::of(0u32), &target).unwrap().remove(0);
        let (plain, id) = (Program::new(call.into()), view.storage.id);
        let relay = Relay { spans: [(id, [3, 5])].into_iter().collect(), calls_roll: false };
        let tasks = [
            Program { is_zeroing: true, ..plain.clone() },
            Program { relay: Some(Box::new(relay)), ..plain },
        ];
        let tasks = tasks.map(|program| Task::new(Work::Dispatch(program)));
        let region = Region { after: Vec::new(), content: Content::Tasks(tasks.to_vec()) };
        let transients = Transients::survey(&mut [region], &target);
        let start = |tasks| lifetimes(tasks, &[0; 2], &transients)[&id].0.within;
        assert_eq!([start(&tasks[1..]), start(&tasks)], [3, 0]);
    }
}
