//! Which host tasks each task could be made to wait for, with no effect that a user could see.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::hazards::Dependencies;
use super::task::{Task, Work};
use crate::buffer::Home;

/// A bit for each host task, in recording order.
pub(super) type HostTaskSet = Rc<FixedBitSet>;

/// For each task, the host tasks that every visible effect downstream of it waits for already.
pub(super) fn find_harmless_host_waits(tasks: &[Task]) -> Vec<HostTaskSet> {
    let mut interned = FxHashSet::<HostTaskSet>::default();
    let mut intern = |set: FixedBitSet| {
        let set = interned.get(&set).cloned().unwrap_or_else(|| Rc::new(set));
        interned.insert(set.clone());
        set
    };
    let dependencies = Dependencies::of(tasks);
    let (mut waits, mut host_count) = (Vec::<HostTaskSet>::new(), 0);
    for (task, predecessors) in dependencies.vertices() {
        let mut ancestors = FixedBitSet::new();
        predecessors.iter().for_each(|&vertex| ancestors.union_with(&waits[vertex as usize]));
        if task.is_some_and(|index| matches!(tasks[index].work, Work::Host(..))) {
            ancestors.grow_and_insert(host_count);
            host_count += 1;
        }
        waits.push(intern(ancestors));
    }

    let mut successor_waits = vec![None::<HostTaskSet>; waits.len()];
    for (vertex, (task, predecessors)) in dependencies.vertices().enumerate().rev() {
        if let Some(common) = successor_waits[vertex].take()
            && !task.is_some_and(|index| has_visible_effect(&tasks[index]))
        {
            waits[vertex] = common;
        }
        for &predecessor in predecessors {
            let common = &mut successor_waits[predecessor as usize];
            *common = Some(
                common.take().map_or(waits[vertex].clone(), |set| intern(&*set & &*waits[vertex])),
            );
        }
    }
    (0..tasks.len()).map(|index| waits[dependencies.vertex_of(index)].clone()).collect()
}

fn has_visible_effect(task: &Task) -> bool {
    let mut is_visible = matches!(task.work, Work::Host(..));
    task.for_each_access(&mut |access| {
        is_visible |= access.writes && matches!(access.view.storage.home, Home::Device { .. });
    });
    is_visible
}
