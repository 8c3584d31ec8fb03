//! The arithmetic between the cells of a tiled array and a group's copy of its region.

use naga::{BinaryOperator as Op, MathFunction};

use super::builder::{Builder, Expr};
use crate::compile::program::TileGrid;

impl TileGrid {
    /// The cell at the corner of the region of the group `group`.
    pub(super) fn origin(&self, b: &mut Builder<'_>, group: Expr) -> Expr {
        let ([x, y], [width, height]) = ([0, 1].map(|axis| b.member(group, axis)), self.tile());
        let shift = b.u32(self.cells - (self.halo[1] * self.pitch + self.halo[0]) % self.cells);
        let column = b.scaled_sum(x, width, shift);
        let cell = b.scaled_sum(y, height * self.pitch, column);
        b.binary_u32(Op::Modulo, cell, self.cells)
    }

    /// The cell that is at `place` in a region.
    pub(super) fn cell(&self, b: &mut Builder<'_>, origin: Expr, place: Expr) -> Expr {
        let (column, row) = (
            b.binary_u32(Op::Modulo, place, self.region[0]),
            b.binary_u32(Op::Divide, place, self.region[0]),
        );
        let start = b.binary(Op::Add, origin, column);
        let cell = b.scaled_sum(row, self.pitch, start);
        b.binary_u32(Op::Modulo, cell, self.cells)
    }

    /// Where `cell` is in a region, and whether it is there at all. The place is always in range.
    pub(super) fn place(&self, b: &mut Builder<'_>, origin: Expr, cell: Expr) -> (Expr, Expr) {
        // Of these two, the one that did not wrap is the smaller.
        let offset = b.binary(Op::Subtract, cell, origin);
        let around = b.binary_u32(Op::Add, offset, self.cells);
        let offset = b.math(MathFunction::Min, offset, around);
        let (column, row) = (
            b.binary_u32(Op::Modulo, offset, self.pitch),
            b.binary_u32(Op::Divide, offset, self.pitch),
        );
        let (place, size) =
            (b.scaled_sum(row, self.region[0], column), b.u32(self.region[0] * self.region[1]));
        let mut inside = b.binary_u32(Op::Less, cell, self.cells);
        for (coordinate, bound) in [(column, self.region[0]), (row, self.region[1])] {
            let is_below = b.binary_u32(Op::Less, coordinate, bound);
            inside = b.binary(Op::LogicalAnd, inside, is_below);
        }
        (b.clamp_index(place, size).0, inside)
    }

    /// As [`Self::place`], for a `cell` within a halo's width of a `home` whose own place is known.
    /// The two are mostly a constant apart, and then the driver folds nearly all of this away.
    pub(super) fn place_near(
        &self,
        b: &mut Builder<'_>,
        [home, homes_place]: [Expr; 2],
        cell: Expr,
    ) -> (Expr, Expr) {
        let apart = b.binary(Op::Subtract, cell, home);
        let ahead = b.binary_u32(Op::Add, apart, self.halo[1] * self.pitch + self.halo[0]);
        // Of these three, the one that lies in the array is the smallest.
        let wrapped = [Op::Add, Op::Subtract].map(|op| b.binary_u32(op, ahead, self.cells));
        let offset = wrapped.into_iter().fold(ahead, |x, y| b.math(MathFunction::Min, x, y));

        let mut inside = b.binary_u32(Op::Less, cell, self.cells);
        let [across, down] = [(0, Op::Modulo), (1, Op::Divide)].map(|(axis, op)| {
            let shifted = b.binary_u32(op, offset, self.pitch);
            let step = b.binary_u32(Op::Subtract, shifted, self.halo[axis]);
            let start = b.binary_u32(op, homes_place, self.region[0]);
            let end = b.binary(Op::Add, start, step);
            let is_below = b.binary_u32(Op::Less, end, self.region[axis]);
            inside = b.binary(Op::LogicalAnd, inside, is_below);
            step
        });
        let (step, size) =
            (b.scaled_sum(down, self.region[0], across), b.u32(self.region.iter().product()));
        let place = b.binary(Op::Add, homes_place, step);
        (b.clamp_index(place, size).0, inside)
    }

    /// Whether `cell` is in the tile of the group `group`.
    pub(super) fn is_owned(&self, b: &mut Builder<'_>, group: Expr, cell: Expr) -> Expr {
        let coordinates = [
            b.binary_u32(Op::Modulo, cell, self.pitch),
            b.binary_u32(Op::Divide, cell, self.pitch),
        ];
        let [x, y] = [0, 1].map(|axis| {
            let (owner, own) = (
                b.binary_u32(Op::Divide, coordinates[axis], self.tile()[axis]),
                b.member(group, axis as u32),
            );
            b.binary(Op::Equal, owner, own)
        });
        b.binary(Op::LogicalAnd, x, y)
    }
}
