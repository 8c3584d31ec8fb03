//! Loads and stores. An invocation's own variables are followed, and all other memory is recorded.

use super::{EXHAUSTION, Interpreter};
use crate::optimize::analysis::lanes::{Affine, Lanes, Span};
use crate::optimize::analysis::record::Event;
use crate::optimize::analysis::value::{Kind, Pointer, Root, Value, Varies, most_varied};

impl Interpreter<'_> {
    pub fn load(&mut self, pointer: Value, lanes: &Lanes) -> Value {
        let Kind::Pointer(target) = &pointer.kind else {
            self.access(&pointer, *lanes, true, false);
            return Value::unknown(Varies::ByLane);
        };
        let whole = match target.root {
            Root::Cell(cell) => self.state.cells[cell].clone(),
            Root::Variable(index) if let Some(value) = &self.given[index] => value.clone(),
            Root::Variable(index) if !self.kernel.variables[index].writes => {
                self.access(&pointer, *lanes, true, false);
                // Another variable may be the same bytes.
                let is_steady = !self.is_aliased[index];
                return Value::unknown(if is_steady { pointer.varies } else { Varies::ByMoment });
            }
            Root::Variable(_) | Root::Local(_) => {
                self.access(&pointer, *lanes, true, false);
                return Value::unknown(Varies::ByMoment);
            }
        };
        let step = |value, index: &Affine| {
            self.index(value, Value { kind: Kind::Int(*index), varies: pointer.varies }, lanes)
        };
        target.path.iter().fold(whole, step).raised(pointer.varies)
    }

    /// Records an access through `pointer`, unless it is to the invocation's own variables.
    pub(super) fn access(&mut self, pointer: &Value, lanes: Lanes, reads: bool, writes: bool) {
        let Kind::Pointer(target) = &pointer.kind else { return self.work = EXHAUSTION + 1 };
        let (is_certain, is_repeated) = (self.state.at.is_exact, self.guess.is_some());
        let event = Event { path: &target.path, lanes, reads, writes, is_certain, is_repeated };
        match target.root {
            Root::Cell(_) => {}
            Root::Local(index) => {
                self.recorder.summary.local_accesses += 1;
                self.recorder.summary.skipped += 2 * self.idle_sixteenths(&lanes);
                self.work += self.recorder.local(index, event);
            }
            Root::Variable(index) => {
                self.recorder.summary.accesses += 1;
                self.recorder.variable(index, event);
                // A loop is likely to walk an array once: alone, or sharing it among the lanes.
                let lanes = self
                    .launch
                    .0
                    .iter()
                    .fold(1u64, |n, axis| n.saturating_mul(axis.global.width() as u64 + 1));
                let share = self.lens[index].div_ceil(if pointer.varies >= Varies::ByLane {
                    lanes
                } else {
                    1
                });
                if target.path.first().is_some_and(|at| at.rest.width() > 0) {
                    self.guess = self.guess.map(|guess| guess.max(share));
                }
            }
        }
    }

    pub(super) fn store(&mut self, pointer: &Value, value: Value, lanes: Lanes) {
        self.access(pointer, lanes, false, true);
        if let Kind::Pointer(target) = &pointer.kind
            && let Pointer { root: Root::Cell(cell), path } = &**target
        {
            let value = value.raised(self.control).raised(pointer.varies);
            let cell = &mut self.state.cells[*cell];
            *cell = match (&**path, &cell.kind) {
                ([], _) => value,
                ([index], Kind::Composite(parts))
                    if let range = index.range(&lanes)
                        && range.width() == 0
                        && Span::below(parts.len() as i64).contains(range) =>
                {
                    let part = |i| if i as i64 == range.lo { value.clone() } else { cell.part(i) };
                    Value::composite((0..parts.len()).map(part))
                }
                _ => Value::unknown(most_varied([&*cell, &value])),
            };
        }
    }
}
