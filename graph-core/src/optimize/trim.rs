//! Drops tasks whose writes nobody sees.

use rustc_hash::FxHashMap;

use super::member::Member;
use crate::buffer::View;
use crate::compile::memory::Transients;
use crate::compile::task::{Task, Work};

pub(super) fn trim(tasks: &mut [Task], members: &mut [Option<Member>], transients: &Transients) {
    if transients.is_empty() {
        return;
    }
    // For each buffer that a later task uses, whether that task overwrites all of it unread.
    let mut next_use = FxHashMap::<u64, bool>::default();
    for (task, member) in tasks.iter_mut().zip(members).rev() {
        // An indirect launch stays whole, since its counts are checked and reported either way.
        let mut is_needed = task.program().is_none_or(|program| program.groups.is_none());
        task.for_each_access(&mut |access| {
            let storage = &access.view.storage;
            is_needed |= access.writes
                && match next_use.get(&storage.id) {
                    // Zero fills are the only dispatches that stand for no node.
                    Some(&overwrites) => !(overwrites && task.origins.is_empty()),
                    None => !transients.is_confined(storage),
                };
        });
        if !is_needed {
            (task.work, *member) = (Work::Join, None);
        }
        task.for_each_access(&mut |access| {
            next_use.insert(access.view.storage.id, overwrites(task, member.as_ref(), access.view));
        });
    }
}

/// Whether `task` is sure to write the whole buffer that `view` is of, and reads none of it.
fn overwrites(task: &Task, member: Option<&Member>, view: &View) -> bool {
    let Some(Member { call, summary, .. }) = member else {
        return matches!(task.work, Work::Upload { .. }) && view.size == view.storage.size;
    };
    let usages = call.bindings().zip(&summary.variables);
    let mut uses = usages
        .filter(|((_, argument), _)| argument.view().is_some_and(|v| v.storage == view.storage));
    let is_full = uses.next().is_some_and(|((variable, argument), usage)| {
        // Padding that a store skips would keep another transient's bytes.
        usage.is_covered
            && usage.reads.is_none()
            && variable.layout.is_dense()
            && argument.size() == view.storage.size
    });
    is_full && uses.next().is_none() && call.guard.is_none()
}
