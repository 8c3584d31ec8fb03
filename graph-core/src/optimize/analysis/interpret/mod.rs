//! Runs a kernel's statements for all its invocations at once, on what is known of each value.

mod counter;
mod inputs;
mod loops;
mod memory;

use naga::valid::FunctionInfo;
use naga::{Barrier, Expression, Function, Handle, Statement};

use super::lanes::Lanes;
use super::record::Recorder;
use super::value::{Root, Value, Varies, Where};
use crate::shader::Kernel;

/// The work after which the analysis gives up.
pub(super) const EXHAUSTION: u64 = 1_000_000;

/// The invocations that are at some point of the program, and their variables.
#[derive(Clone)]
pub(super) struct State {
    pub at: Where,
    pub cells: Vec<Value>,
}

impl State {
    const GONE: Self = Self { at: Where::NOWHERE, cells: Vec::new() };

    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::GONE)
    }

    fn absorb(&mut self, other: Self) {
        if self.at.lanes.is_none() {
            *self = other;
        } else if other.at.lanes.is_some() {
            for (ours, theirs) in self.cells.iter_mut().zip(&other.cells) {
                *ours = ours.join(&self.at, theirs, &other.at);
            }
            self.at = self.at.or(&other.at);
        }
    }
}

/// The invocations that have left by one kind of jump.
struct Exit {
    state: State,
    /// How far the choice to take it varied.
    varies: Varies,
    count: u32,
}

impl Exit {
    const UNUSED: Self = Self { state: State::GONE, varies: Varies::Never, count: 0 };
}

/// One call of one function.
pub(super) struct Frame<'k> {
    pub function: &'k Function,
    pub info: &'k FunctionInfo,
    pub arguments: Vec<Value>,
    pub values: Vec<Option<Value>>,
    /// Where the function's variables start among the cells.
    pub first_cell: usize,
    result: Option<Value>,
    returns: Exit,
    breaks: Exit,
    continues: Exit,
}

impl Frame<'_> {
    /// How many jumps have been met. A construct that adds none is left by all who entered it.
    fn exits(&self) -> u32 {
        self.returns.count + self.breaks.count + self.continues.count
    }
}

pub(super) struct Interpreter<'k> {
    pub kernel: &'k Kernel,
    pub launch: Lanes,
    pub lens: &'k [u64],
    /// Whether the kernel may write the bytes of each variable, through it or through another.
    pub is_aliased: &'k [bool],
    /// The value of each variable that is given a known one.
    pub given: Vec<Option<Value>>,
    /// What each of the module's globals is.
    pub roots: Vec<Root>,
    pub recorder: Recorder<'k>,
    pub state: State,
    /// How far it varies whether an invocation is here.
    pub control: Varies,
    /// Inside a loop that is not followed: a guess at its passes, from what it has accessed.
    pub guess: Option<u64>,
    pub work: u64,
}

impl<'k> Interpreter<'k> {
    pub fn is_exhausted(&self) -> bool {
        self.work > EXHAUSTION
    }

    /// The share of a group that sits out what `lanes` do. Lanes run in bundles of 32.
    pub fn idle_sixteenths(&self, lanes: &Lanes) -> u64 {
        let bundles = |lanes: &Lanes| {
            lanes.0.iter().map(|axis| axis.local.width() as u64 + 1).product::<u64>().div_ceil(32)
        };
        16u64.saturating_sub(16 * bundles(lanes) / bundles(&self.launch))
    }

    pub fn call(
        &mut self,
        (function, info): (&'k Function, &'k FunctionInfo),
        arguments: Vec<Value>,
    ) -> Value {
        let mut frame = Frame {
            function,
            info,
            arguments,
            values: vec![None; function.expressions.len()],
            first_cell: self.state.cells.len(),
            result: None,
            returns: Exit::UNUSED,
            breaks: Exit::UNUSED,
            continues: Exit::UNUSED,
        };
        for (_, local) in function.local_variables.iter() {
            let value = self.initial(&function.expressions, local.init, local.ty);
            self.state.cells.push(value);
        }
        let (at, control) = (self.state.at, self.control);
        self.block(&mut frame, &function.body);
        self.state.absorb(frame.returns.state);
        self.rejoin(at, control);
        self.state.cells.truncate(frame.first_cell);
        frame.result.unwrap_or_default()
    }

    /// All who were `at` the start of a construct are at its end.
    fn rejoin(&mut self, at: Where, control: Varies) {
        self.state.at = self.state.at.lanes.map_or(Where::NOWHERE, |_| at);
        self.control = control;
    }

    fn block(&mut self, frame: &mut Frame<'k>, block: &'k [Statement]) {
        for statement in block {
            let Some(lanes) = self.state.at.lanes.filter(|_| !self.is_exhausted()) else { return };
            self.work += 1;
            self.statement(frame, statement, lanes);
        }
    }

    fn statement(&mut self, frame: &mut Frame<'k>, statement: &'k Statement, lanes: Lanes) {
        use Statement as S;
        let (result, varies) = match *statement {
            S::Emit(ref range) => {
                for handle in range.clone() {
                    self.work += 1;
                    frame.values[handle.index()] = Some(self.evaluate(frame, handle, &lanes));
                }
                return;
            }
            S::Block(ref block) => return self.block(frame, block),
            S::If { condition, ref accept, ref reject } => {
                let condition = self.value(frame, condition);
                let [no, yes] = condition.sides(&self.launch);
                return self.choose(frame, [(yes, &**accept), (no, &**reject)], condition.varies);
            }
            S::Switch { selector, ref cases } => return self.switch(frame, selector, cases),
            S::Loop { ref body, ref continuing, break_if } => {
                return self.run_loop(frame, body, continuing, break_if);
            }
            S::Break => return self.leave(&mut frame.breaks),
            S::Continue => return self.leave(&mut frame.continues),
            S::Return { value } => {
                let value = value.map(|value| self.value(frame, value).raised(self.control));
                frame.result = match (frame.result.take(), value) {
                    (Some(old), Some(new)) => {
                        Some(old.join(&frame.returns.state.at, &new, &self.state.at))
                    }
                    (old, new) => old.or(new),
                };
                return self.leave(&mut frame.returns);
            }
            S::ControlBarrier(flags) => {
                return self.recorder.barrier(self.control, flags.contains(Barrier::WORK_GROUP));
            }
            S::MemoryBarrier(_) => return,
            S::Store { pointer, value } => {
                let (pointer, value) = (self.value(frame, pointer), self.value(frame, value));
                return self.store(&pointer, value, lanes);
            }
            S::Atomic { pointer, result, .. } => {
                let pointer = self.value(frame, pointer);
                self.access(&pointer, lanes, true, true);
                self.recorder.summary.has_atomics = true;
                (result, Varies::ByMoment)
            }
            S::WorkGroupUniformLoad { pointer, result } => {
                let pointer = self.value(frame, pointer);
                self.recorder.barrier(self.control, true);
                self.access(&pointer, lanes, true, false);
                self.recorder.barrier(self.control, true);
                self.recorder.summary.loads_uniformly = true;
                (Some(result), pointer.varies.max(Varies::ByGroup))
            }
            S::Call { function, ref arguments, result } => {
                let arguments =
                    arguments.iter().map(|&argument| self.value(frame, argument)).collect();
                let kernel = self.kernel;
                let value = self
                    .call((&kernel.module.functions[function], &kernel.info[function]), arguments);
                result.inspect(|result| frame.values[result.index()] = Some(value));
                return;
            }
            S::SubgroupBallot { result, .. }
            | S::SubgroupGather { result, .. }
            | S::SubgroupCollectiveOperation { result, .. }
            | S::SubgroupBallotFindBit { result, .. } => {
                self.recorder.summary.uses_subgroups = true;
                (Some(result), Varies::ByLane)
            }
            _ => return self.work = EXHAUSTION + 1,
        };
        result.inspect(|result| frame.values[result.index()] = Some(Value::unknown(varies)));
    }

    fn leave(&mut self, exit: &mut Exit) {
        exit.state.absorb(self.state.take());
        exit.varies = exit.varies.max(self.control);
        exit.count += 1;
    }

    /// Sends each invocation into one of `arms`.
    fn choose(
        &mut self,
        frame: &mut Frame<'k>,
        arms: [(Where, &'k [Statement]); 2],
        varies: Varies,
    ) {
        let (entry, control, exits) = (self.state.take(), self.control, frame.exits());
        let arms = arms.map(|(side, block)| (side.and(&entry.at), block));
        let is_split = arms.iter().all(|(at, _)| at.lanes.is_some());
        let (mut after, mut left) = (State::GONE, control);
        for (at, block) in arms.into_iter().filter(|(at, _)| at.lanes.is_some()) {
            self.work += entry.cells.len() as u64 / 4;
            self.state =
                State { at: if is_split { at } else { entry.at }, cells: entry.cells.clone() };
            self.control = if is_split { control.max(varies) } else { control };
            self.block(frame, block);
            left = left.max(self.control);
            after.absorb(self.state.take());
        }
        self.state = after;
        if frame.exits() == exits {
            self.rejoin(entry.at, control);
        } else {
            self.control = left;
        }
    }

    fn switch(
        &mut self,
        frame: &mut Frame<'k>,
        selector: Handle<Expression>,
        cases: &'k [naga::SwitchCase],
    ) {
        let (entry, control) = (self.state.take(), self.control);
        let (outer, exits) = (
            std::mem::replace(&mut frame.breaks, Exit::UNUSED),
            frame.returns.count + frame.continues.count,
        );
        let mut left = control.max(self.value(frame, selector).varies);
        for case in cases {
            self.state.absorb(State {
                at: Where { is_exact: false, ..entry.at },
                cells: entry.cells.clone(),
            });
            self.control = left;
            self.block(frame, &case.body);
            left = left.max(self.control);
            if !case.fall_through {
                frame.breaks.state.absorb(self.state.take());
            }
        }
        self.state.absorb(std::mem::replace(&mut frame.breaks, outer).state);
        if frame.returns.count + frame.continues.count == exits {
            self.rejoin(entry.at, control);
        } else {
            self.control = left;
        }
    }
}
