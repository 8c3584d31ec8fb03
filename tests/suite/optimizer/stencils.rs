//! Invents the kernels of a time loop: a stencil, and its edges, source and probe.

use super::kernels::Author;
use super::syntax::Slot::{A, B, Y as Out, Z};
use super::syntax::*;

impl Author {
    /// Reads the present from `A` and weights from `B`, and may read the past where it writes.
    pub fn stencil(&mut self, is_plane: bool) -> Kernel {
        let mut kernel = self.blank(is_plane);
        kernel.elements = [self.element; 4];
        let [width, height] = kernel.size;
        let row = if is_plane { self.width() } else { width.into() };
        let radius: i32 = self.pick([1, 1, 1, 2]);
        let own = if is_plane { Y * row.clone() + X } else { X };
        let mut body = vec![Stmt::Set(I, own)];
        let mut offsets = vec![[-radius, 0], [radius, 0]];
        if is_plane {
            offsets.extend([[0, -1], [0, radius]]);
            offsets.extend(self.chance(30).then_some([1, -1]));
        }
        if self.strays() {
            offsets.swap_remove(0);
        }
        let moved = |from: Expr, by: i32, step: Expr| match by {
            0 => from,
            ..0 => from - step * by.unsigned_abs(),
            _ => from + step * by.unsigned_abs(),
        };
        let (border, margin) = (self.rng.u32(..8), radius.unsigned_abs());
        if border < 4 {
            body.push(leave_if(X.below(margin).or(X.at_least(row.clone() - margin))));
            body.extend(is_plane.then(|| leave_if(Y.below(1).or(Y.at_least(height - margin)))));
        }
        for [dx, dy] in offsets {
            let (x, y) = (moved(X, dx, 1.into()), moved(Y, dy, 1.into()));
            let flat = moved(moved(I, dx, 1.into()), dy, row.clone());
            let at = |x: Expr, y: Expr| if is_plane { y * row.clone() + x } else { x };
            body.push(match border {
                0..4 => stir(load(A, flat)),
                4 => stir(load(A, at(x.clamped(width - 1), y.clamped(height - 1)))),
                5 => stir(load(A, at((x + width) % width, (y + height) % height))),
                // A neighbour beyond the end of a row is at the far end of the next.
                6 => Stmt::If(flat.clone().below(Expr::Len(A)), vec![stir(load(A, flat))]),
                _ => Stmt::If(x.below(width).and(y.below(height)), vec![stir(load(A, flat))]),
            });
        }
        for (slot, percent) in [(A, 80), (B, 50), (Out, 50)] {
            body.extend(self.chance(percent).then(|| stir(load(slot, I))));
        }
        let write = store(Out, I, V);
        body.push(if self.strays() { Stmt::If((V & 7).above(0), vec![write]) } else { write });
        Kernel { body, ..kernel }
    }

    /// Sets each cell of the border from one further in, or from the opposite border.
    pub fn edges(&mut self, is_plane: bool) -> Kernel {
        let ([width, height], last) = (self.plane, self.count() - 1);
        let is_far = || (if is_plane { Y } else { X } & 1).equals(1);
        let (size, mut body, step, span) = if is_plane {
            let is_upright = || Y.at_least(2);
            let along = is_upright().choose(self.width(), 1);
            let span = is_upright().choose(width - 1, (height - 1) * width);
            let body = vec![
                leave_if(X.equals(0).or(X.at_least(is_upright().choose(height - 1, width - 1)))),
                Stmt::Set(I, X * along + is_far().choose(span.clone(), 0)),
            ];
            ([width.max(height), 4], body, is_upright().choose(1, self.width()), span)
        } else {
            ([2, 1], vec![Stmt::Set(I, is_far().choose(last, 0))], 1.into(), last.into())
        };
        let step = if self.strays() { span - step } else { step };
        body.push(Stmt::Set(T, is_far().choose(I - step.clone(), I + step)));
        body.extend([stir(load(A, T)), stir(load(Out, T)), stir(load(A, I)), store(Out, I, V)]);
        Kernel { group: [self.pick([2, 64]), 1], size, elements: [self.element; 4], body }
    }

    pub fn source(&mut self) -> Kernel {
        let spot = if self.strays() { SPOT + TIME } else { SPOT };
        let body = vec![stir(load(B, TIME)), stir(load(Out, spot.clone())), store(Out, spot, V)];
        Kernel { elements: [self.element; 4], ..self.scalar(body) }
    }

    pub fn probe(&mut self) -> Kernel {
        let mut body = vec![stir(load(A, SPOT)), store(Z, TIME, V)];
        if self.strays() {
            body.insert(0, stir(self.pick([load(A, 0), load(Z, TIME.max(1) - 1)])));
        }
        Kernel { elements: [self.element; 4], ..self.scalar(body) }
    }
}
