//! Loads that serve only to fill a core's cache.

use naga::{BinaryOperator as Op, Expression, Handle, MathFunction, Scalar, Type, TypeInner};

use super::{Emitter, Frame};
use crate::call::volume;
use crate::compile::program::{Fetch, Mapping};
use crate::lower::builder::{Builder, Expr};
use crate::lower::shape::{Source, stages};
use crate::lower::types::Types;

impl Emitter<'_> {
    /// Returns a word that depends on all that was loaded, unless nothing was.
    pub(super) fn fetch(&mut self, frame: Frame<'_>, row: Expr) -> Option<Expr> {
        let (stages, mut words) = (stages(&frame.body.parts), Vec::new());
        let fetching = if frame.copies.is_some() { frame.body } else { &self.shape.body };
        let lanes = volume(fetching.group) as u32;
        for &(Fetch { stage, variable, shifts: [x, y, z], step, count, len }, first) in
            frame.fetches
        {
            let (kernel, source) = (&stages[stage].kernel, &stages[stage].variables[variable]);
            let Source::Memory { place, .. } = *source else { continue };
            let (layout, mut types) =
                (&kernel.variables[variable].layout, Types::new(&kernel.module));
            let slot = self.variable_slot(place.slot, layout, layout.item, &mut types);
            let (item, base) =
                (types.import(self.b.module, layout.item), self.word(place.base, row));
            let (first, b) = (self.word(first, row), &mut self.b);
            let shift = b.linear([0, x, y, z], frame.ids.group);
            let first = b.binary(Op::Add, first, shift);
            for round in 0..count.div_ceil(lanes) {
                let number = b.binary_u32(Op::Add, frame.ids.lane, round * lanes);
                let last = b.u32(count - 1);
                let number = b.math(MathFunction::Min, number, last);
                let (element, len) = (b.scaled_sum(number, step, first), b.u32(len));
                let element = b.clamp_index(element, len).0;
                let (all, element) = (b.pointer(slot), b.binary(Op::Add, base, element));
                let pointer = b.access(all, element);
                words.extend(first_word(b, pointer, item));
            }
        }
        // A strided stage reads its counts before all else, so they must not come after these.
        let strided = stages.iter().filter(|s| s.mapping == Mapping::Strided && !words.is_empty());
        for counts in Vec::from_iter(strided.filter_map(|stage| stage.counts)) {
            let index = self.word(counts.base, row);
            words.push(self.read_word(counts.slot, index));
        }
        words.into_iter().reduce(|a, b| self.b.binary(Op::ExclusiveOr, a, b))
    }
}

/// Loads the first scalar of a `ty`, if that is a plain word.
fn first_word(b: &mut Builder<'_>, pointer: Expr, ty: Handle<Type>) -> Option<Expr> {
    let inner = match b.module.types[ty].inner {
        TypeInner::Scalar(Scalar { width: 4, .. }) => {
            let (expr, ty) = (b.load(pointer), b.scalar(Scalar::U32));
            return Some(b.expr(Expression::Bitcast { expr, ty }));
        }
        TypeInner::Vector { scalar, .. } => b.scalar(scalar),
        TypeInner::Array { base, .. } => base,
        TypeInner::Struct { ref members, .. } => members.first()?.ty,
        _ => return None,
    };
    let pointer = b.member(pointer, 0);
    first_word(b, pointer, inner)
}
