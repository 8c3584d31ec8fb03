//! A loop is followed pass by pass while that leads somewhere. Otherwise whatever it changes is
//! forgotten until one pass stands for them all.

use naga::{Block, Expression, Handle, Statement};

use super::counter::Counter;
use super::{Exit, Frame, Interpreter};
use crate::optimize::analysis::value::{Value, Varies};

/// The work after which no more loops are followed pass by pass.
const PATIENCE: u64 = 150_000;
/// A loop is followed only if its bound is below this.
const FOLLOWED_PASSES: i64 = 2048;
/// The passes that a loop is taken to run when nothing hints at their number.
const BLIND_PASSES: u64 = 1024;

impl<'k> Interpreter<'k> {
    pub(super) fn run_loop(
        &mut self,
        frame: &mut Frame<'k>,
        body: &'k Block,
        continuing: &'k Block,
        break_if: Option<Handle<Expression>>,
    ) {
        let (at, control, returns) = (self.state.at, self.control, frame.returns.count);
        let outer = [&mut frame.breaks, &mut frame.continues]
            .map(|exit| std::mem::replace(exit, Exit::UNUSED));
        let pass = |this: &mut Self, frame: &mut Frame<'k>| {
            this.block(frame, body);
            this.state.absorb(frame.continues.state.take());
            this.block(frame, continuing);
            if let Some(condition) = break_if.filter(|_| this.state.at.lanes.is_some()) {
                let condition = this.value(frame, condition);
                let [no, yes] = condition.sides(&this.launch);
                this.choose(frame, [(yes, &[Statement::Break]), (no, &[])], condition.varies);
            }
        };

        let counter = Counter::find(&self.kernel.module, frame.function, body, continuing);
        let (mut passes, mut bound) = (0, None);
        while self.state.at.lanes.is_some() && !self.is_exhausted() {
            let breaks = frame.breaks.count;
            pass(self, frame);
            passes += 1;
            self.recorder.summary.count_iterations(Some(1));
            bound = counter.and_then(|counter| counter.passes_left(self, frame));
            // With no counter to go by, a pass that might have been the last may be the millionth.
            let is_promising =
                bound.map_or(frame.breaks.count == breaks, |left| left < FOLLOWED_PASSES);
            if !is_promising || passes > FOLLOWED_PASSES || self.work > PATIENCE {
                break;
            }
        }
        if self.state.at.lanes.is_some() {
            self.summarize_passes(frame, pass, bound);
            let ends = counter.is_some_and(|counter| counter.cannot_wrap(self, frame));
            self.recorder.summary.proofs.loops_end &= ends;
        }

        let [breaks, continues] = outer;
        frame.continues = continues;
        self.state = std::mem::replace(&mut frame.breaks, breaks).state;
        if frame.returns.count == returns {
            self.rejoin(at, control);
        } else {
            self.control = self.control.max(frame.returns.varies);
        }
    }

    /// Runs passes that stand for all that are left, of which there are at most `bound`.
    fn summarize_passes(
        &mut self,
        frame: &mut Frame<'k>,
        pass: impl Fn(&mut Self, &mut Frame<'k>),
        bound: Option<i64>,
    ) {
        let outer_guess = self.guess.replace(0);
        let mut entry = self.state.take();
        entry.at.is_exact = false;
        let before = self.recorder.summary.effort();
        let mut is_stable = false;
        while !is_stable && !self.is_exhausted() {
            self.recorder.summary.set_effort(before);
            let control = self.control;
            self.state = entry.clone();
            pass(self, frame);
            is_stable = self.control == control;
            for (old, new) in entry.cells.iter_mut().zip(&self.state.cells) {
                let forgotten = Value::unknown(old.varies.max(new.varies));
                if old != new && *old != forgotten {
                    (*old, is_stable) = (forgotten, false);
                }
            }
        }
        let guess = std::mem::replace(&mut self.guess, outer_guess).filter(|&guess| guess > 0);
        // A bound that only the type gives says nothing.
        let bound = bound.filter(|&passes| passes < 1 << 30).map(|passes| passes as u64);
        let summary = &mut self.recorder.summary;
        summary.repeat_effort(before, bound.or(guess).unwrap_or(BLIND_PASSES));
        summary.count_iterations(None);
        let unsteady = if summary.loads_uniformly { Varies::ByGroup } else { Varies::ByMoment };
        summary.has_unsteady_loop |= bound.is_none() && self.control >= unsteady;
    }
}
