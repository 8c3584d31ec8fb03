//! Keeps an element in a register where every use of its array, all through a cluster, is by the
//! lane that owns it. A transient that nothing else reads then never reaches memory.

use smallvec::SmallVec;

use super::analysis::{Affine, Pattern};
use super::cluster::Seat;
use super::temporaries::Users;
use crate::buffer::View;
use crate::compile::program::{Mapping, Register};
use crate::shader::{Form, Layout};

const MAX_ELEMENT_BYTES: u32 = 64;
const MAX_BYTES: u32 = 128;

/// The registers of a cluster, and the buffer that each stands for.
#[derive(Clone, Debug, Default)]
pub(super) struct Registers {
    pub list: Vec<Register>,
    buffers: SmallVec<u64, 2>,
}

/// All uses of one buffer so far, while they allow a register.
struct Candidate<'s> {
    view: &'s View,
    layout: &'s Layout,
    pattern: Pattern,
    tasks: Vec<usize>,
    is_written: bool,
}

impl Registers {
    pub fn find(seats: &[Seat], group: [u32; 3], users: &Users) -> Self {
        let mut registers = Self::default();
        if seats.len() < 2 {
            return registers;
        }
        let mut candidates: Vec<(u64, Option<Candidate<'_>>)> = Vec::new();
        for seat in seats {
            let call = &seat.member.call;
            let bound =
                call.bindings().enumerate().filter_map(|(i, (_, a))| Some((a.view()?, Some(i))));
            for (view, variable) in bound.chain(call.steering().map(|view| (view, None))) {
                let new = variable.and_then(|variable| Candidate::of(seat, variable, view, group));
                match candidates.iter_mut().find(|(id, _)| *id == view.storage.id) {
                    Some((_, known)) => {
                        *known = known.take().zip(new).and_then(|(old, new)| old.and(new))
                    }
                    None => candidates.push((view.storage.id, new)),
                }
            }
        }
        let mut bytes = 0;
        for (id, Candidate { layout, pattern, mut tasks, is_written, .. }) in
            candidates.into_iter().filter_map(|(id, c)| Some((id, c?)))
        {
            if tasks.len() < 2 || !pattern.is_own() || bytes + layout.stride > MAX_BYTES {
                continue;
            }
            bytes += layout.stride;
            tasks.sort_unstable();
            let outsiders = |all: &[usize]| {
                all.iter().rfind(|task| tasks.binary_search(task).is_err()).copied()
            };
            let (has_past, has_future) = match users.of(id).map(outsiders) {
                Some(latest) => (latest.is_some(), latest.is_some_and(|task| task > tasks[0])),
                None => (true, true),
            };
            let Affine { local: [x, y, z], rest, .. } = pattern.at;
            let index = [rest.lo, x, y, z].map(|number| number as u32);
            registers.list.push(Register {
                index,
                load: has_past,
                store: is_written && has_future,
            });
            registers.buffers.push(id);
        }
        registers
    }

    /// Stands for the tiles of these buffers.
    pub fn for_tiles(buffers: impl Iterator<Item = u64>) -> Self {
        Self { list: Vec::new(), buffers: buffers.collect() }
    }

    /// The seat's variables that live in registers, and which.
    pub fn of(&self, seat: &Seat) -> Vec<(usize, usize)> {
        let register = |view: &View| self.buffers.iter().position(|&id| id == view.storage.id);
        let arguments = seat.member.call.arguments.iter().enumerate();
        arguments
            .filter_map(|(variable, argument)| Some((variable, register(argument.view()?)?)))
            .collect()
    }
}

impl<'s> Candidate<'s> {
    fn of(seat: &'s Seat, variable: usize, view: &'s View, group: [u32; 3]) -> Option<Self> {
        let member = &seat.member;
        let (layout, usage) =
            (&member.call.kernel.variables[variable].layout, &member.summary.variables[variable]);
        let is_plain =
            matches!(layout.form, Form::Array { .. }) && layout.stride <= MAX_ELEMENT_BYTES;
        if !is_plain
            || !layout.is_dense()
            || layout.has_atomics
            || !matches!(seat.mapping, Mapping::Direct | Mapping::Flattened(_))
        {
            return None;
        }
        let pattern = usage.reads.into_iter().chain(usage.writes).reduce(|a, b| a.hull(&b))?;
        let Pattern { at, lanes } = member.seen_from(&pattern, seat.mapping, group);
        // In terms of the global id alone, so that equal places compare equal.
        let step = |axis: usize| {
            if lanes.0[axis].global.hi == 0 { Some(0) } else { at.global_step(axis, &lanes) }
        };
        let local = [step(0)?, step(1)?, step(2)?];
        let at = Affine {
            local,
            group: std::array::from_fn(|i| local[i].saturating_mul(group[i].into())),
            ..at
        };
        Some(Self {
            view,
            layout,
            pattern: Pattern { at, lanes },
            tasks: vec![member.task],
            is_written: usage.writes.is_some(),
        })
    }

    fn and(mut self, other: Self) -> Option<Self> {
        let is_same = self.view.bytes() == other.view.bytes()
            && self.layout.signature == other.layout.signature;
        (is_same && self.pattern.at == other.pattern.at).then(|| {
            self.pattern.lanes = self.pattern.lanes.hull(&other.pattern.lanes);
            self.tasks.extend(other.tasks);
            Self { is_written: self.is_written || other.is_written, ..self }
        })
    }
}
