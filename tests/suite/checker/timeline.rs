//! When each operation of a plan runs, going only by barriers, segments and the edges between steps.

use std::collections::BTreeSet;

use command_graph::plan::{Action, Op, Plan, StepWork};

/// Operations with equal moments may run at once, and so may those of steps with no path between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub step: usize,
    /// How many barriers of its step come before it.
    pub level: usize,
}

pub struct Timeline<'p> {
    pub ops: Vec<(Moment, &'p Op)>,
    /// For each step, all that it waits for, directly or not.
    earlier_steps: Vec<BTreeSet<usize>>,
}

impl<'p> Timeline<'p> {
    pub fn of(plan: &'p Plan) -> Self {
        let mut timeline = Self { ops: Vec::new(), earlier_steps: Vec::new() };
        for (index, step) in plan.steps.iter().enumerate() {
            let inherited =
                step.after.iter().filter_map(|&before| timeline.earlier_steps.get(before));
            let earlier = inherited.flatten().chain(&step.after).copied().collect();
            timeline.earlier_steps.push(earlier);
            if let StepWork::Device(actions) = &step.work {
                timeline.walk(plan, actions, &mut Moment { step: index, level: 0 });
            }
        }
        timeline
    }

    /// A loop's body is taken once: it is made of segments, so a barrier divides its rounds.
    fn walk(&mut self, plan: &'p Plan, actions: &[Action], now: &mut Moment) {
        for action in actions {
            match action {
                Action::Loop(repeated) => self.walk(plan, &repeated.body, now),
                Action::Segment(segment) => {
                    for (index, op) in plan.segments[*segment].ops.iter().enumerate() {
                        now.level += usize::from(index == 0 || op.barrier_before);
                        self.ops.push((*now, op));
                    }
                }
            }
        }
    }

    pub fn precedes(&self, first: Moment, second: Moment) -> bool {
        if first.step == second.step {
            first.level < second.level
        } else {
            self.earlier_steps[second.step].contains(&first.step)
        }
    }

    pub fn levels(&self) -> impl Iterator<Item = &[(Moment, &'p Op)]> {
        self.ops.chunk_by(|(a, _), (b, _)| a == b)
    }

    pub fn steps(&self) -> impl Iterator<Item = &[(Moment, &'p Op)]> {
        self.ops.chunk_by(|(a, _), (b, _)| a.step == b.step)
    }
}
