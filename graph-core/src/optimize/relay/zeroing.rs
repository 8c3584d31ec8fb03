//! Moves the zeroing of each transient to just before its first use.
//!
//! The memory planner does that for a dispatch of its own, but cannot for one inside a relay. Left
//! at the start, it would keep every transient alive from there on, and none could share memory.

use rustc_hash::FxHashMap;

use crate::call::Access;
use crate::compile::task::Task;
use crate::optimize::level::{Item, Level};

/// The transient that `item` zeroes, if it does nothing else.
fn zeroed_by(item: &Item) -> Option<u64> {
    let Item::Cluster(cluster) = item else { return None };
    let [seat] = &*cluster.seats else { return None };
    let mut accesses = seat.member.call.accesses().filter(|_| seat.member.is_zeroing);
    accesses.next().map(|access| access.view.storage.id)
}

pub(in crate::optimize) fn put_off_zeroing(levels: &mut [Level], old: &[Task]) {
    let Some(first) = levels.first() else { return };
    let mut first_use: FxHashMap<_, Option<usize>> =
        first.iter().filter_map(zeroed_by).map(|transient| (transient, None)).collect();
    if first_use.is_empty() {
        return;
    }
    for (index, level) in levels.iter().enumerate() {
        let mut note = |access: Access<'_>| {
            if let Some(level) = first_use.get_mut(&access.view.storage.id) {
                level.get_or_insert(index);
            }
        };
        for item in level.iter().filter(|item| index > 0 || zeroed_by(item).is_none()) {
            match item {
                Item::Cluster(cluster) => {
                    cluster.members().flat_map(|member| member.call.accesses()).for_each(&mut note)
                }
                Item::Task(task) => old[*task].for_each_access(&mut note),
                Item::Ready(task) => task.for_each_access(&mut note),
            }
        }
    }
    for item in std::mem::take(&mut levels[0]) {
        let used_in = zeroed_by(&item).and_then(|transient| first_use[&transient]);
        levels[used_in.unwrap_or(0).saturating_sub(1)].push(item);
    }
}
