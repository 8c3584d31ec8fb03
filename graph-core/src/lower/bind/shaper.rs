//! Builds a program's shape, and collects the words that the shape refers to.

use std::sync::Arc;

use naga::BuiltIn;
use smallvec::SmallVec;

use super::read_words;
use super::slots::{Site, Slots};
use crate::call::Call;
use crate::command::Argument;
use crate::compile::program::{Mapping, Part, Program, Stage, Tile, Tiling, has_bit};
use crate::lower::shape::{
    Body, LegShape, PartShape, Place, RegisterShape, RelayShape, Shape, Source, StageShape,
    TilingShape, Word,
};
use crate::plan::Window;
use crate::shader::{Form, Variable};
use crate::target::Target;

/// The numbers that one dispatch supplies: in push constants, and in a buffer.
#[derive(Default)]
pub(super) struct Words {
    pub record: SmallVec<u32, 6>,
    pub table: Vec<u32>,
}

/// The shape has no textures or samplers yet. Its table, if any, takes the slot after `slots`.
pub(super) fn shape(
    program: &Program,
    slots: &Slots<'_>,
    first_group: Option<[u32; 3]>,
    target: &Target,
) -> (Shape, Words) {
    let mut shaper = Shaper {
        program,
        sites: &slots.sites,
        windows: &slots.windows,
        words: Words::default(),
        record_room: target.immediate_words as usize,
        has_table: slots.windows.len() < target.limits.bindings as usize,
        registers: Vec::new(),
        is_relay: program.relay.is_some(),
    };
    let first_group = first_group.map(|first| first.map(|value| shaper.supplied(value)));
    let body = shaper.body(program);
    let loop_cap_status = program.loop_cap_status.as_ref().map(|_| shaper.place(1));
    let words = shaper.words;
    let relay =
        program.relay.as_ref().zip(program.groups).map(|(relay, [groups, ..])| RelayShape {
            groups,
            calls_roll: relay.calls_roll,
            patience: target.meetings.map_or([0; 2], |meetings| meetings.patience),
            table_words: words.table.len() as u32,
            slot: slots.windows.len() - 1,
            aliased: slots.aliased,
        });
    let table = (!words.table.is_empty()).then_some(slots.windows.len());
    let shape = Shape {
        body,
        slots: slots.writable.iter().copied().chain(table.map(|_| false)).collect(),
        handles: Vec::new(),
        record_words: words.record.len() as u32,
        table,
        first_group,
        relay,
        loop_cap_status,
    };
    (shape, words)
}

struct Shaper<'s, 'p> {
    /// The dispatch's, or that of the leg in hand.
    program: &'s Program,
    /// The sites that have yet to be taken.
    sites: &'s [Site<'p>],
    windows: &'s [Window],
    words: Words,
    record_room: usize,
    /// Whether a binding is left for the table.
    has_table: bool,
    registers: Vec<Option<RegisterShape>>,
    is_relay: bool,
}

impl<'s> Shaper<'s, '_> {
    fn body(&mut self, program: &'s Program) -> Body {
        let outer = std::mem::replace(&mut self.program, program);
        self.registers = program.registers.iter().map(|_| None).collect();
        let parts = program.parts.iter().map(|part| self.part(part)).collect();
        let tiling = program.tiling.as_ref().map(|tiling| Box::new(self.tiling(tiling)));
        let registers = self.registers.drain(..).flatten().collect();
        self.program = outer;
        Body { group: program.group, parts, instances: program.instances, registers, tiling }
    }

    /// A word that each dispatch supplies.
    fn supplied(&mut self, value: u32) -> Word {
        if self.words.record.len() < self.record_room {
            self.words.record.push(value);
            Word::Record(self.words.record.len() as u32 - 1)
        } else if !self.has_table {
            // This costs a pipeline for each value, but the kernel runs.
            Word::Const(value)
        } else {
            self.words.table.push(value);
            Word::Spilled(self.words.table.len() as u32 - 1)
        }
    }

    /// A word with one value for each row.
    fn word<T>(&mut self, rows: &[T], value: impl Fn(&T) -> u32) -> Word {
        let first = value(&rows[0]);
        if rows[1..].iter().any(|row| value(row) != first) {
            let start = self.words.table.len() as u32;
            self.words.table.extend(rows.iter().map(value));
            Word::Column(start)
        } else {
            self.supplied(first)
        }
    }

    /// As [`Self::word`], for a length. A relay has its groups built in, and more lengths than the
    /// push constants hold, so it has those built in too.
    fn size<T>(&mut self, rows: &[T], value: impl Fn(&T) -> u32) -> Word {
        let first = value(&rows[0]);
        match self.is_relay && rows.iter().all(|row| value(row) == first) {
            true => Word::Const(first),
            false => self.word(rows, value),
        }
    }

    /// Takes the next site. Only the first of each `period` rows counts.
    fn place(&mut self, period: usize) -> Place {
        let site = &self.sites[0];
        self.sites = &self.sites[1..];
        let start = self.windows[site.slot].offset;
        let stride = site.stride.unwrap_or(1);
        let bases: SmallVec<u32, 4> = site
            .rows
            .iter()
            .step_by(period)
            .map(|row| ((row.offset - start) / stride) as u32)
            .collect();
        // A fused program has many bases and little room for them, and most are zero.
        let is_fused = self.is_relay || !matches!(*self.program.parts, [Part::Stage(_)]);
        let is_zero = is_fused && bases.iter().all(|&base| base == 0);
        Place {
            slot: site.slot,
            base: if is_zero { Word::Const(0) } else { self.word(&bases, |&base| base) },
        }
    }

    fn tiling(&mut self, tiling: &Tiling) -> TilingShape {
        let tile = |tile: &Tile| (tile.variable.clone(), [self.place(1), self.place(1)]);
        let tiles = tiling.tiles.iter().map(tile).collect();
        let homes = tiling.homes.iter().map(|_| self.place(1)).collect();
        TilingShape { grid: tiling.grid, tiles, homes }
    }

    fn part(&mut self, part: &'s Part) -> PartShape {
        match part {
            Part::Meeting => PartShape::Meeting,
            Part::Leg(leg) => PartShape::Leg(Box::new(LegShape {
                body: self.body(&leg.program),
                groups: leg.program.groups.unwrap_or([1; 3]),
                width: leg.width,
                abreast: leg.abreast,
                first: leg.first,
                fetches: Vec::from_iter(leg.fetches.iter().map(|&(fetch, first)| {
                    (fetch, if first == 0 { Word::Const(0) } else { self.supplied(first) })
                })),
            })),
            Part::Barrier => PartShape::Barrier,
            Part::Stage(stage) => PartShape::Stage(self.stage(stage)),
            Part::Choice { picks, arms } => PartShape::Choice {
                count: picks.len() as u32,
                pick: [0, 1].map(|index| self.word(picks, |pick| pick[index])),
                arms: arms
                    .iter()
                    .map(|arm| arm.iter().map(|part| self.part(part)).collect())
                    .collect(),
            },
            Part::Repeat { count, live, parts } => PartShape::Repeat {
                count: *count,
                live: live.as_ref().map(|_| self.place(1)),
                parts: parts.iter().map(|part| self.part(part)).collect(),
            },
        }
    }

    fn stage(&mut self, stage: &Stage) -> StageShape {
        let (calls, program) = (&*stage.calls, self.program);
        let kernel = &calls[0].kernel;
        let guard = calls[0].guard.as_ref().map(|_| self.place(1));
        let counts = (read_words(stage) > guard.iter().count()).then(|| self.place(1));
        let variables =
            (0..kernel.variables.len()).map(|index| self.source(stage, index)).collect();

        let is_serial = matches!(stage.mapping, Mapping::Serial { .. } | Mapping::Tiled { .. });
        let is_masked = |call: &Arc<Call>| {
            let launched = if is_serial {
                (call.groups(), kernel.group)
            } else {
                (program.groups, program.group)
            };
            let (Some(size), (Some(groups), group)) = (call.invocations(), launched) else {
                return false;
            };
            (0..3).any(|i| u64::from(groups[i]) * u64::from(group[i]) != size[i].into())
        };
        let mut axes = |of: fn(&Call) -> Option<[u32; 3]>| {
            let first = of(&calls[0])?;
            Some([0, 1, 2].map(|axis| {
                let side = |call: &Arc<Call>| of(call).map_or(1, |size| size[axis]);
                if is_serial || calls.iter().all(|call| side(call) == 1 && axis > 0) {
                    Word::Const(first[axis])
                } else {
                    self.size(calls, side)
                }
            }))
        };
        let needs_groups = is_serial || kernel.builtins.contains(&BuiltIn::NumWorkGroups);
        StageShape {
            extent: match stage.mapping {
                Mapping::Flattened(size) => Some(size.map(Word::Const)),
                Mapping::Tiled { .. } => axes(Call::invocations),
                _ if calls.iter().any(is_masked) => axes(Call::invocations),
                _ => None,
            },
            groups: if needs_groups { axes(Call::groups) } else { None },
            kernel: kernel.clone(),
            variables,
            guard,
            counts,
            rows: calls.len() as u32,
            mapping: stage.mapping,
            proofs: stage.proofs,
        }
    }

    fn source(&mut self, stage: &Stage, variable: usize) -> Source {
        let calls = &*stage.calls;
        let Variable { layout, is_measured, .. } = &calls[0].kernel.variables[variable];
        if calls[0].is_inline(variable) {
            let word = |index| {
                let value = |call: &Arc<Call>| match &call.arguments[variable] {
                    Argument::Value(value) => value.word(index),
                    _ => 0,
                };
                let first = value(&calls[0]);
                if stage.is_baked(variable) && calls.iter().all(|call| value(call) == first) {
                    Word::Const(first)
                } else {
                    self.word(calls, value)
                }
            };
            return Source::Inline((0..layout.min_size.div_ceil(4) as usize).map(word).collect());
        }
        let count = |call: &Arc<Call>| layout.count(call.arguments[variable].size()) as u32;
        let len = match layout.form {
            Form::Whole | Form::Array { fixed: Some(_) } => Word::Const(count(&calls[0])),
            Form::Array { .. }
                if !is_measured
                    && (has_bit(stage.proofs.in_range, variable)
                        || stage.register_of(variable).is_some()) =>
            {
                Word::Const(0)
            }
            Form::Array { fixed: None } | Form::Tail { .. } => self.size(calls, count),
        };
        let Some(index) = stage.register_of(variable) else {
            return Source::Memory { place: self.place(1), len };
        };
        // A register keeps to one array for a whole instance, so it has a row for each of those.
        let period = (calls.len() / self.program.instances as usize).max(1);
        let Some(register) = self.program.registers.get(index) else {
            return Source::Register { index, len };
        };
        let has_site = self.program.is_in_memory(index);
        if self.registers[index].is_none() {
            let firsts: Vec<_> = calls.iter().step_by(period).cloned().collect();
            self.registers[index] = Some(RegisterShape {
                variable: (calls[0].kernel.clone(), variable),
                array: has_site.then(|| (self.place(period), self.size(&firsts, count))),
                index: register.index,
                load: register.load,
                store: register.store,
            });
        } else if has_site {
            self.sites = &self.sites[1..];
        }
        Source::Register { index, len }
    }
}
