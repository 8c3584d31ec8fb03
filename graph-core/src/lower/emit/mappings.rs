//! The stages whose invocations are not simply those of the dispatch.

use naga::{Barrier, BinaryOperator as Op, BuiltIn, MathFunction, Statement, TypeInner};

use super::{Emitter, Ids, Stint, uses_local_memory};
use crate::Result;
use crate::call::volume;
use crate::lower::builder::Expr;
use crate::lower::shape::{Body, Place, StageShape, TilingShape, Word};
use crate::lower::types::{Types, array_size};
use crate::shader::Kernel;

impl Emitter<'_> {
    /// Runs all of a kernel's groups in this one, `abreast` at a time.
    pub(super) fn serial(
        &mut self,
        stage: &StageShape,
        abreast: u32,
        mut stint: Stint,
    ) -> Result<()> {
        let (size, lane) =
            (stage.kernel.group_invocations(), self.builtin(BuiltIn::LocalInvocationIndex));
        let copy = self.b.binary_u32(Op::Divide, lane, size);
        let has_spare_lanes = u64::from(abreast * size) < volume(self.shape.body.group);
        let is_used = has_spare_lanes.then(|| self.b.binary_u32(Op::Less, copy, abreast));
        // A lane with no group of its own takes the last, so that what is proven of ids holds.
        let (group, has_work, loops) = match (stage.groups, stage.counts) {
            (Some([Word::Const(x), Word::Const(y), Word::Const(z)]), _) => {
                let (b, count) = (&mut self.b, volume([x, y, z]) as u32);
                let rounds = count.div_ceil(abreast);
                let round = if rounds > 1 { b.open_loop(rounds) } else { b.u32(0) };
                let (flat, count_value) = (b.scaled_sum(round, abreast, copy), b.u32(count));
                let (clamped, inside) = b.clamp_index(flat, count_value);
                let is_ragged = rounds * abreast > count;
                let flat = if is_ragged || has_spare_lanes { clamped } else { flat };
                (b.unflatten(flat, [x, y, z]), is_ragged.then_some(inside), usize::from(rounds > 1))
            }
            (_, Some(counts)) => {
                let step = self.b.u32(abreast);
                let (group, inside) = self.open_grid(counts, copy, step, true, &mut stint);
                (group, Some(inside), 3)
            }
            _ => refuse!(Internal, "a serial stage has no groups"),
        };
        let lane = self.b.binary_u32(Op::Modulo, lane, size);
        let local = self.b.unflatten(lane, stage.kernel.group);
        stint.ids = self.ids(group, local, lane, stage.kernel.group);
        (stint.active, stint.copies) = (self.b.both(is_used, has_work), Some((copy, abreast)));
        self.call_and_close(stage, stint, loops)
    }

    /// Runs the groups of an indirect launch whose x, modulo the dispatch's width, is this group's.
    pub(super) fn strided(
        &mut self,
        stage: &StageShape,
        width: Option<u32>,
        mut stint: Stint,
    ) -> Result<()> {
        let Some(counts) = stage.counts else { refuse!(Internal, "a strided stage has no counts") };
        let groups = match width {
            Some(width) => self.b.vec3_of([width, 1, 1]),
            None => self.builtin(BuiltIn::NumWorkGroups),
        };
        let (first, step) = (self.b.member(stint.ids.group, 0), self.b.member(groups, 0));
        let (group, _) = self.open_grid(counts, first, step, false, &mut stint);
        stint.ids = self.ids(group, stint.ids.local, stint.ids.lane, stage.kernel.group);
        self.call_and_close(stage, stint, 3)
    }

    /// Opens three loops over the groups that `counts` holds, with x going from `first` by `step`.
    /// Returns the group, and whether there is one. With `in_step`, all lanes loop equally often.
    fn open_grid(
        &mut self,
        counts: Place,
        first: Expr,
        step: Expr,
        in_step: bool,
        stint: &mut Stint,
    ) -> (Expr, Expr) {
        let base = self.word(counts.base, stint.row);
        let [x, y, z] = [0, 1, 2].map(|axis| {
            let index = self.b.binary_u32(Op::Add, base, axis);
            self.read_word(counts.slot, index)
        });
        let b = &mut self.b;
        stint.groups = Some(b.vec3([x, y, z]));
        let (zero, one) = (b.u32(0), b.u32(1));
        let start = b.math(MathFunction::Min, if in_step { zero } else { first }, x);
        let (left, slack) = (b.binary(Op::Subtract, x, start), b.binary(Op::Subtract, step, one));
        let padded = b.binary(Op::Add, left, slack);
        let rounds = b.binary(Op::Divide, padded, step);
        let any = b.math(MathFunction::Min, rounds, one);
        let planes = b.binary(Op::Multiply, z, any);
        let (plane, line, round) =
            (b.open_loop_to(planes), b.open_loop_to(y), b.open_loop_to(rounds));
        let passed = b.binary(Op::Multiply, round, step);
        let column = b.binary(Op::Add, passed, first);
        let (column, inside) = b.clamp_index(column, x);
        (b.vec3([column, line, plane]), inside)
    }

    fn call_and_close(&mut self, stage: &StageShape, stint: Stint, loops: usize) -> Result<()> {
        self.call(stage, stint)?;
        if loops > 0 && uses_local_memory(stage) {
            self.b.push(Statement::ControlBarrier(Barrier::WORK_GROUP));
        }
        (0..loops).for_each(|_| self.b.close_loop());
        Ok(())
    }

    /// Runs the invocations whose home is in this group's region. Only the group that owns the
    /// home lets one write to a buffer.
    pub(super) fn tiled(
        &mut self,
        stage: &StageShape,
        body: &Body,
        homes: Option<u32>,
        mut stint: Stint,
    ) -> Result<()> {
        let (Some(tiling), Some([Word::Const(width), Word::Const(height), _])) =
            (&body.tiling, stage.extent)
        else {
            refuse!(Internal, "a tiled stage has no tiling");
        };
        let (grid, Ids { group, lane, .. }) = (tiling.grid, stint.ids);
        let origin = self.b.read(self.tiles[0].1);
        let rounds = homes.map_or(1, |_| (width * height).div_ceil(self.shape.body.group[0]));
        let (number, listed) = match homes.map(|index| tiling.homes[index as usize]) {
            None => (grid.cell(&mut self.b, origin, lane), None),
            Some(homes) => {
                let round = if rounds > 1 { self.b.open_loop(rounds) } else { self.b.u32(0) };
                let (number, count) = (
                    self.b.scaled_sum(round, self.shape.body.group[0], lane),
                    self.b.u32(width * height),
                );
                let (index, base) =
                    (self.b.clamp_index(number, count).0, self.word(homes.base, stint.row));
                let index = self.b.binary(Op::Add, base, index);
                let home = self.read_word(homes.slot, index);
                let (place, is_here) = grid.place(&mut self.b, origin, home);
                stint.active = Some(is_here);
                (number, Some([home, place]))
            }
        };
        // What lies beyond the launch falls outside the stage's extent.
        stint.ids.global = self.b.unflatten(number, [width, u32::MAX, 1]);
        // Spelled as the kernel is likely to spell it, so that the driver can cancel the two.
        let [x, y] = [0, 1].map(|axis| self.b.member(stint.ids.global, axis));
        let own = if height > 1 { self.b.scaled_sum(y, width, x) } else { x };
        let home = listed.unwrap_or([own, lane]);
        stint.may_write = Some(grid.is_owned(&mut self.b, group, home[0]));
        stint.home = Some((home.map(|value| self.u32_cell(value)), grid));
        self.call_and_close(stage, stint, usize::from(rounds > 1))
    }

    /// A pointer to a cell of an array that is tiled.
    fn cell_pointer(
        &mut self,
        (kernel, variable): (&Kernel, usize),
        array: Place,
        cell: Expr,
        row: Expr,
    ) -> Expr {
        let layout = &kernel.variables[variable].layout;
        let slot =
            self.variable_slot(array.slot, layout, layout.item, &mut Types::new(&kernel.module));
        let (slot, base) = (self.b.pointer(slot), self.word(array.base, row));
        let index = self.b.binary(Op::Add, base, cell);
        self.b.access(slot, index)
    }

    /// Each lane loads one cell of each array. Returns which.
    pub(super) fn load_tiles(&mut self, tiling: &TilingShape, ids: Ids, row: Expr) -> Expr {
        let origin = tiling.grid.origin(&mut self.b, ids.group);
        let (cell, origin) =
            (tiling.grid.cell(&mut self.b, origin, ids.lane), self.u32_cell(origin));
        let mut spare = self.locals.clone();
        for ((kernel, variable), [src, _]) in &tiling.tiles {
            let layout = &kernel.variables[*variable].layout;
            let base = Types::new(&kernel.module).import(self.b.module, layout.item);
            let size = array_size(Some(self.shape.body.group[0]));
            let ty = self.b.ty(TypeInner::Array { base, size, stride: layout.stride });
            let tile = self.local_variable(ty, &mut spare);
            self.tiles.push((tile, origin));

            let (from, all) =
                (self.cell_pointer((kernel, *variable), *src, cell, row), self.b.pointer(tile));
            let (value, to) = (self.b.load(from), self.b.access(all, ids.lane));
            self.b.store(to, value);
        }
        cell
    }

    pub(super) fn store_tiles(&mut self, tiling: &TilingShape, ids: Ids, cell: Expr, row: Expr) {
        self.barrier(Barrier::WORK_GROUP);
        let is_owned = tiling.grid.is_owned(&mut self.b, ids.group, cell);
        self.b.open();
        for (((kernel, variable), [_, dst]), (tile, _)) in
            tiling.tiles.iter().zip(self.tiles.clone())
        {
            let (to, all) =
                (self.cell_pointer((kernel, *variable), *dst, cell, row), self.b.pointer(tile));
            let from = self.b.access(all, ids.lane);
            let value = self.b.load(from);
            self.b.store(to, value);
        }
        self.b.close_if(Some(is_owned));
    }
}
