//! Spells out branches and loops.
//!
//! A branch costs no special command. A gate kernel writes a word for each arm, and every kernel
//! in the arm returns at once if its word is zero. A `while` does the same for each pass.

use std::sync::Arc;

use super::{Expander, Scope, Site};
use crate::Result;
use crate::buffer::{Value, View};
use crate::builtin::control;
use crate::command::{Argument, Subgraph};
use crate::compile::task::{Loop, TaskIds, Work};
use crate::graph::{UNROLLED_TASKS, UNROLLED_WHILE_TASKS};
use crate::plan::PortRole;

/// About how many tasks of a long `repeat` are unrolled into the body that the host resends.
const REPEAT_STRETCH: u64 = 2048;

impl Expander<'_> {
    /// Adds one pass of a loop's body, or with no `pass` one arm of a branch.
    fn controlled(
        &mut self,
        body: &Subgraph,
        guard: Option<View>,
        pass: Option<Argument>,
        site: Site<'_>,
    ) -> Result<TaskIds> {
        let mut scope = Scope { in_body: true, ..site.scope.inner() };
        scope.guard = guard.or(scope.guard);
        scope.params.extend(pass.map(|pass| (body.graph.pass().id, pass)));
        self.body(body, scope, site)
    }

    pub(super) fn branch(
        &mut self,
        selector: &View,
        arms: &[Option<Subgraph>],
        site: Site<'_>,
    ) -> Result<TaskIds> {
        let words = View::internal("branch", arms.len() as u64);
        let gate = control::choose_arm(selector, &words, site.scope.guard.as_ref(), self.target)?;
        let mut ends: TaskIds = [self.gate(gate, site)?].into();
        for (index, arm) in (0..).zip(arms) {
            if let Some(arm) = arm {
                ends.extend(self.controlled(arm, Some(words.word(index)), None, site)?);
            }
        }
        Ok(ends)
    }

    pub(super) fn while_loop(
        &mut self,
        flag: &View,
        cap: u32,
        body: &Subgraph,
        site: Site<'_>,
    ) -> Result<TaskIds> {
        let state = View::internal("loop state", 2);
        let report = self.report(2, PortRole::Passes, site);
        let guard = site.scope.guard.as_ref();
        let (enter, end) = control::while_gates(flag, cap, &state, &report, guard, self.target)?;
        let (live, end) = (state.word(control::LIVE), Arc::new(end));
        let pass = |this: &mut Self, site: Site<'_>| {
            let number = Argument::Buffer(state.word(control::PASS));
            let mut ends = this.controlled(body, Some(live.clone()), Some(number), site)?;
            ends.push(this.gate(end.clone(), site)?);
            Ok(ends)
        };
        let mut ends: TaskIds = [self.gate(enter, site)?].into();
        if (body.graph.tasks + 1) * u64::from(cap) <= UNROLLED_WHILE_TASKS {
            for _ in 0..cap {
                ends.extend(pass(self, site)?);
            }
        } else {
            ends.push(self.resent(cap.into(), Some(live.clone()), site, pass)?);
        }
        Ok(ends)
    }

    pub(super) fn repeat(
        &mut self,
        count: u32,
        body: &Subgraph,
        site: Site<'_>,
    ) -> Result<TaskIds> {
        let (count, size) = (u64::from(count), body.graph.tasks + 1);
        let mut ends = TaskIds::new();
        let mut done = 0;
        if count > 1 && count * size > UNROLLED_TASKS {
            let stretch = (REPEAT_STRETCH / size).max(1);
            let numbers = View::internal("pass numbers", stretch);
            let (first, advance) = control::pass_counters(&numbers, self.target)?;
            self.gate(first, site)?;
            ends.push(self.resent(count / stretch, None, site, |this, site| {
                for pass in 0..stretch {
                    this.controlled(body, None, Some(Argument::Buffer(numbers.word(pass))), site)?;
                }
                Ok([this.gate(advance, site)?].into())
            })?);
            done = count - count % stretch;
        }
        for pass in done..count {
            let number = Argument::Value(Value::of(pass as u32));
            ends.extend(self.controlled(body, None, Some(number), site)?);
        }
        Ok(ends)
    }

    /// Adds a loop that the host sends round by round.
    fn resent(
        &mut self,
        rounds: u64,
        live: Option<View>,
        site: Site<'_>,
        body: impl FnOnce(&mut Self, Site<'_>) -> Result<TaskIds>,
    ) -> Result<u32> {
        let outer = std::mem::take(&mut self.tasks);
        body(self, Site { after: &[], ..site })?;
        let body = std::mem::replace(&mut self.tasks, outer);
        Ok(self.push(Work::Loop(Box::new(Loop { body, rounds, live })), site))
    }
}
