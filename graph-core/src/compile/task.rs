//! The form in which passes see a graph: a list of tasks, in an order that is right to run.

use smallvec::SmallVec;

use super::program::Program;
use crate::buffer::View;
use crate::call::Access;
use crate::plan::HostStep;

/// Indices of tasks in the same list.
pub(crate) type TaskIds = SmallVec<u32, 2>;

#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub work: Work,
    /// Earlier tasks that explicit edges put before this one.
    pub after: TaskIds,
    /// Indices into the plan's origins.
    pub origins: SmallVec<u32, 2>,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every task is a dispatch")]
pub(crate) enum Work {
    /// Does nothing, and passes order on.
    Join,
    Dispatch(Program),
    Upload {
        port: usize,
        view: View,
    },
    Download {
        port: usize,
        view: View,
    },
    /// The views are those that the task declared. A later write to one of them depends on the
    /// task, and not only on the download that feeds it.
    Host(Box<HostStep>, Box<[View]>),
    Loop(Box<Loop>),
}

#[derive(Clone, Debug)]
pub(crate) struct Loop {
    pub body: Vec<Task>,
    /// The most times that the body runs.
    pub rounds: u64,
    /// A word that is zero once the loop has ended. From then on the body does nothing.
    pub live: Option<View>,
}

impl Task {
    pub fn new(work: Work) -> Self {
        Self { work, after: TaskIds::new(), origins: SmallVec::new() }
    }

    pub fn program(&self) -> Option<&Program> {
        match &self.work {
            Work::Dispatch(program) => Some(program),
            _ => None,
        }
    }

    pub fn is_zeroing(&self) -> bool {
        self.program().is_some_and(|program| program.is_zeroing)
    }

    pub fn uses_port(&self) -> bool {
        let mut found = matches!(self.work, Work::Upload { .. } | Work::Download { .. });
        self.for_each_access(&mut |access| found |= access.view.is_port());
        found
    }

    pub fn for_each_access<'a>(&'a self, visit: &mut impl FnMut(Access<'a>)) {
        match &self.work {
            Work::Join => {}
            Work::Host(_, views) => {
                views.iter().for_each(|view| visit(Access { view, writes: false }))
            }
            Work::Dispatch(program) => program.for_each_access(visit),
            Work::Upload { view, .. } => visit(Access { view, writes: true }),
            Work::Download { view, .. } => visit(Access { view, writes: false }),
            Work::Loop(inner) => inner.body.iter().for_each(|task| task.for_each_access(visit)),
        }
    }
}

/// Puts `tasks` in the order of `keys`, which must keep each after those that it follows.
pub(crate) fn reorder<K: Ord>(tasks: Vec<Task>, key: impl Fn(usize) -> K) -> Vec<Task> {
    let mut numbered: Vec<_> = tasks.into_iter().enumerate().collect();
    numbered.sort_by_cached_key(|(index, _)| key(*index));
    let mut moved_to = vec![0; numbered.len()];
    for (new, (old, _)) in numbered.iter().enumerate() {
        moved_to[*old] = new as u32;
    }
    let renumber = |(_, mut task): (usize, Task)| {
        task.after.iter_mut().for_each(|id| *id = moved_to[*id as usize]);
        task
    };
    numbered.into_iter().map(renumber).collect()
}
