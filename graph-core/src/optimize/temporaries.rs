//! Transients that live and die inside one dispatch.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::member::Member;
use crate::Shared;
use crate::buffer::{Home, Storage};
use crate::compile::memory::Transients;
use crate::compile::task::Task;

/// The tasks that use each transient whose value does not outlast its list.
pub(super) struct Users(FxHashMap<u64, Vec<usize>>);

impl Users {
    pub fn new(tasks: &[Task], transients: &Transients) -> Self {
        let mut users = FxHashMap::<_, Vec<_>>::default();
        for (index, task) in tasks.iter().enumerate().filter(|_| !transients.is_empty()) {
            task.for_each_access(&mut |access| {
                let storage = &access.view.storage;
                if matches!(storage.home, Home::Transient { .. }) && transients.is_confined(storage)
                {
                    users.entry(storage.id).or_default().push(index);
                }
            });
        }
        Self(users)
    }

    /// In order. `None` for any other buffer.
    pub fn of(&self, buffer: u64) -> Option<&[usize]> {
        self.0.get(&buffer).map(Vec::as_slice)
    }
}

/// Has `members`, which will run one after another, reuse each transient that is used up.
///
/// The memory planner cannot do that, since to it they all run at once.
pub(super) fn recycle<'m>(
    members: impl Iterator<Item = &'m Member> + Clone,
    users: &Users,
) -> Vec<Member> {
    let tasks: FxHashSet<_> = members.clone().map(|member| member.task).collect();
    let mut uses_left = FxHashMap::<u64, Option<usize>>::default();
    let mut homes = FxHashMap::<u64, Shared<Storage>>::default();
    let mut free: Vec<Shared<Storage>> = Vec::new();
    // Zeroing waits for the first use, or every transient would be alive from the start.
    let mut zeroing = FxHashMap::<u64, Vec<&Member>>::default();
    let mut ordered = Vec::new();
    for member in members {
        for id in member.call.accesses().map(|access| access.view.storage.id) {
            let is_inside = |all: &&[usize]| all.iter().all(|task| tasks.contains(task));
            let uses = uses_left
                .entry(id)
                .or_insert_with(|| users.of(id).filter(is_inside).map(<[_]>::len));
            if member.is_zeroing && uses.is_some() {
                zeroing.entry(id).or_default().push(member);
            } else {
                ordered.extend(zeroing.remove(&id).into_iter().flatten());
            }
        }
        let is_put_off =
            |access: crate::call::Access<'_>| zeroing.contains_key(&access.view.storage.id);
        ordered.extend((!member.call.accesses().any(is_put_off)).then_some(member));
    }

    let mut rehome = |member: &Member| {
        let (mut member, mut used_up) = (member.clone(), Vec::new());
        let mut call = crate::call::Call::clone(&member.call);
        for view in call.views_mut() {
            let Some(Some(left)) = uses_left.get_mut(&view.storage.id) else { continue };
            let home = homes.entry(view.storage.id).or_insert_with(|| {
                let fitting = free.iter().position(|old| old.size == view.storage.size);
                fitting.map_or_else(|| view.storage.clone(), |index| free.remove(index))
            });
            view.storage = home.clone();
            *left -= 1;
            used_up.extend((*left == 0).then(|| home.clone()));
        }
        free.extend(used_up);
        member.call = Arc::new(call);
        member
    };
    ordered.into_iter().map(&mut rehome).collect()
}
