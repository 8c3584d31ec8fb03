//! Turns the dispatches of a tiled stencil into tasks, and those that repeat into relays.

use std::ops::Range;

use super::relay::{Party, forms_of};
use super::{Batch, Emitter, Instance, program, task};
use crate::call::volume;
use crate::compile::program::{Program, Relay, Tiling};
use crate::compile::task::Task;
use crate::optimize::cluster::Seat;
use crate::optimize::cost;
use crate::optimize::merge::Outline;
use crate::optimize::registers::Registers;
use crate::optimize::roll::{Piece, roll_levels};
use crate::plan::SUBMIT_COST;

impl Emitter<'_> {
    /// `None` if the code of some dispatch cannot be afforded.
    pub fn tiled(
        &mut self,
        dispatches: &[(Vec<Seat>, Tiling)],
        can_relay: bool,
        old: &[Task],
    ) -> Option<Vec<Task>> {
        let levels = Vec::from_iter(
            dispatches.iter().map(|(seats, tiling)| vec![self.tiled_party(seats, tiling)]),
        );
        let (mut tasks, mut done) = (Vec::new(), 0);
        for run in can_relay.then(|| repeating_runs(&levels)).into_iter().flatten() {
            let lanes = levels[run.start][0].batch.outline.group[0];
            let Some(relay) =
                self.relay_of(&levels[run.clone()], lanes, Relay::default(), old, |parts| parts)
            else {
                continue;
            };
            for level in &levels[done..run.start] {
                tasks.push(self.lone_tiles(&level[0], old)?);
            }
            tasks.push(relay);
            done = run.end;
        }
        for level in &levels[done..] {
            tasks.push(self.lone_tiles(&level[0], old)?);
        }
        Some(tasks)
    }

    fn tiled_party<'c>(&mut self, seats: &'c [Seat], tiling: &'c Tiling) -> Party<'c> {
        let registers = Registers::for_tiles(tiling.tiles.iter().map(|tile| tile.buffer));
        let forms = seats.iter().map(|seat| self.forms.of(seat, &registers, self.transients, true));
        let ([width, height], forms) = (tiling.grid.region, forms.collect());
        let outline =
            Outline { forms, ..Outline::bare([width * height, 1, 1], tiling.grid.groups()) };
        let batch = Batch { outline, instances: vec![Instance { seats, registers }], why: &None };
        Party { batch, abreast: 1, tiling: Some(tiling) }
    }

    fn lone_tiles(&mut self, party: &Party<'_>, old: &[Task]) -> Option<Task> {
        let Batch { outline, instances, .. } = &party.batch;
        let (parts, tiling) =
            (self.parts(outline, instances)?, party.tiling.cloned().map(Box::new));
        let program = self.afford(Program { tiling, ..program(outline, 1, parts, None) })?;
        Some(task(program, instances, old))
    }
}

/// The stretches of `levels` that repeat, cut to what one group could run within a submit. A tiled
/// dispatch has much code, so the odd ones at the ends are better compiled apart, side by side.
fn repeating_runs(levels: &[Vec<Party<'_>>]) -> Vec<Range<usize>> {
    let alone = |Party { batch, .. }: &Party<'_>| {
        let members = batch.instances[0].seats.iter().map(|seat| &seat.member);
        let weight: u64 = members.map(|member| cost::weight(&member.call, &member.summary)).sum();
        weight * volume(batch.outline.groups) * volume(batch.outline.group) / 128
    };
    let mut runs = Vec::new();
    for piece in roll_levels(&forms_of(levels)).into_iter().flatten() {
        if let Piece::Periodic { seats: all, period } = piece {
            let each: u64 = levels[all.start..][..period].iter().flatten().map(alone).sum();
            let most = (SUBMIT_COST / each.max(1)).max(1) as usize * period;
            runs.extend(all.clone().step_by(most).map(|start| start..all.end.min(start + most)));
        }
    }
    runs
}
