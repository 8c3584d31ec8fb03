//! Judges plans by brute force, with none of the planner's logic.
//!
//! [`check`] needs only the plan: whatever may run at once must not conflict. [`check_account`] does
//! not take the plan's word for what a node touches, and also checks which of two nodes goes first.

mod timeline;

use std::collections::HashMap;
use std::ops::Range;

use command_graph::plan::{Groups, Memory, Op, OpWork, Plan, Window};
use timeline::{Moment, Timeline};

/// Bytes of some memory, which are read or else written.
#[derive(Clone, Debug)]
pub struct Access<M> {
    pub memory: M,
    pub bytes: Range<u64>,
    pub writes: bool,
}

impl<M: PartialEq> Access<M> {
    fn overlaps(&self, other: &Self) -> bool {
        self.memory == other.memory
            && self.bytes.start.max(other.bytes.start) < self.bytes.end.min(other.bytes.end)
    }
}

impl Access<Memory> {
    fn new(window: Window, writes: bool) -> Self {
        Self { memory: window.memory, bytes: window.offset..window.offset + window.size, writes }
    }
}

fn conflict<'a, M: PartialEq>(
    first: &'a [Access<M>],
    second: &[Access<M>],
) -> Option<&'a Access<M>> {
    first.iter().find(|a| second.iter().any(|b| (a.writes || b.writes) && a.overlaps(b)))
}

fn touched(op: &Op) -> Vec<Access<Memory>> {
    op.touches.iter().map(|touch| Access::new(touch.window, touch.writes)).collect()
}

/// What the driver is told that the operation can reach, which is what the layer judges by.
fn windows(plan: &Plan, op: &Op) -> Vec<Access<Memory>> {
    match &op.work {
        OpWork::Upload { window, .. } => vec![Access::new(*window, true)],
        OpWork::Download { window, .. } => vec![Access::new(*window, false)],
        OpWork::Launch(dispatches) => {
            let mut all = Vec::new();
            for dispatch in dispatches {
                let writable = plan.shapes[dispatch.shape].bindings();
                all.extend(
                    dispatch
                        .windows
                        .iter()
                        .zip(writable)
                        .map(|(&window, &writes)| Access::new(window, writes)),
                );
                if let Groups::Indirect(counts) = dispatch.groups {
                    all.push(Access::new(counts, false));
                }
            }
            all
        }
    }
}

fn name(plan: &Plan, op: &Op) -> String {
    format!("{:?}", Vec::from_iter(op.origins.iter().take(4).map(|&origin| plan.name(origin))))
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub faults: Vec<String>,
    /// Whether some level has windows that conflict although the bytes touched through them do not.
    pub has_false_sharing: bool,
}

pub fn check(plan: &Plan) -> Verdict {
    let timeline = Timeline::of(plan);
    let mut verdict = Verdict::default();
    for (index, step) in plan.steps.iter().enumerate() {
        if step.after.iter().any(|&before| before >= index) {
            verdict
                .faults
                .push(format!("step {index} waits for a step that does not come before it"));
        }
    }
    for level in timeline.levels() {
        check_level(plan, level, &mut verdict);
    }
    let steps = Vec::from_iter(
        timeline
            .steps()
            .map(|ops| (ops[0].0, Vec::from_iter(ops.iter().flat_map(|(_, op)| touched(op))))),
    );
    for (index, (later, later_bytes)) in steps.iter().enumerate() {
        for (earlier, earlier_bytes) in
            steps[..index].iter().filter(|(earlier, _)| !timeline.precedes(*earlier, *later))
        {
            if let Some(access) = conflict(earlier_bytes, later_bytes) {
                verdict.faults.push(format!(
                    "no path joins steps {} and {}, which conflict on {access:?}",
                    earlier.step, later.step
                ));
            }
        }
    }
    verdict
}

fn check_level(plan: &Plan, level: &[(Moment, &Op)], verdict: &mut Verdict) {
    let ops = Vec::from_iter(level.iter().map(|&(_, op)| (op, touched(op), windows(plan, op))));
    for (index, (op, bytes, reach)) in ops.iter().enumerate() {
        let is_table = |window: &Access<Memory>| {
            matches!(window.memory, Memory::Params | Memory::Constants | Memory::Meetings)
        };
        if let Some(window) =
            reach.iter().find(|w| !is_table(w) && !bytes.iter().any(|touch| touch.overlaps(w)))
        {
            verdict.faults.push(format!(
                "{} is given {window:?}, yet claims to touch none of it",
                name(plan, op)
            ));
        }
        for (other, other_bytes, other_reach) in &ops[..index] {
            match conflict(bytes, other_bytes) {
                Some(access) => verdict.faults.push(format!(
                    "no barrier between {} and {}, which conflict on {access:?}",
                    name(plan, other),
                    name(plan, op)
                )),
                None => verdict.has_false_sharing |= conflict(reach, other_reach).is_some(),
            }
        }
    }
}

/// What the author of a graph says about one use of a node.
#[derive(Debug)]
pub struct Claim {
    /// An index into the plan's origins.
    pub origin: u32,
    /// In the author's own numbering of memory.
    pub accesses: Vec<Access<usize>>,
    /// The origins that explicit edges put before it.
    pub after: Vec<u32>,
}

/// Checks that each pair of `account`, which is in running order, keeps that order if it must.
///
/// One operation may stand for several nodes, and then orders them itself. One node may take several
/// operations, of which only some concern a given conflict; [`check`] answers for the rest.
pub fn check_account(plan: &Plan, account: &[Claim]) -> Vec<String> {
    let timeline = Timeline::of(plan);
    let mut ops_of = HashMap::<u32, Vec<(Moment, &Op)>>::new();
    for &(moment, op) in &timeline.ops {
        for &origin in &op.origins {
            let ops = ops_of.entry(origin).or_default();
            // A later copy, in an unrolled loop, would come after everything and prove nothing.
            if !ops
                .iter()
                .any(|(_, first)| (&first.origins, &first.touches) == (&op.origins, &op.touches))
            {
                ops.push((moment, op));
            }
        }
    }
    let mut faults = Vec::new();
    for (index, second) in account.iter().enumerate() {
        for first in &account[..index] {
            let shared = conflict(&first.accesses, &second.accesses);
            if shared.is_none() && !second.after.contains(&first.origin) {
                continue;
            }
            // A node with no operation was found to have no effect, which the results put to the test.
            let Some((firsts, seconds)) = ops_of.get(&first.origin).zip(ops_of.get(&second.origin))
            else {
                continue;
            };
            let leads = |&(at, op): &(Moment, &Op)| {
                seconds
                    .iter()
                    .any(|&(then, other)| std::ptr::eq(op, other) || timeline.precedes(at, then))
            };
            if !firsts.iter().any(leads) {
                let reason =
                    shared.map_or("an explicit edge".to_owned(), |access| format!("{access:?}"));
                faults.push(format!(
                    "{} must come before {} because of {reason}",
                    plan.name(first.origin),
                    plan.name(second.origin)
                ));
            }
        }
    }
    faults
}
