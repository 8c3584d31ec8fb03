//! Zeroes a workgroup variable, with all of a group's lanes sharing the work.

use naga::{BinaryOperator, Expression, Handle, Type, TypeInner};

use super::builder::{Builder, Expr, Var};
use crate::shader::{Local, array_length};

/// Up to this many stores a lane are written out; more become a loop.
const UNROLLED_STORES: u32 = 8;

/// The lanes that do the zeroing.
#[derive(Clone, Copy)]
pub(super) struct Crew {
    pub lane: Expr,
    pub size: u32,
    /// False where the driver's cap on loop iterations has to be left to the kernel.
    pub may_loop: bool,
}

#[derive(Clone, Copy)]
enum Hop {
    Member(u32),
    AnyOf(u32),
}

/// The caller adds the barrier.
pub(super) fn zero(b: &mut Builder<'_>, variable: Var, crew: Crew) {
    let ty = b.module.global_variables[variable].ty;
    descend(b, variable, ty, &mut Vec::new(), crew);
}

fn descend(b: &mut Builder<'_>, variable: Var, ty: Handle<Type>, path: &mut Vec<Hop>, crew: Crew) {
    let (hops, leaf) = match b.module.types[ty].inner {
        TypeInner::Array { base, size, .. } => {
            (vec![(Hop::AnyOf(array_length(b.module, size).unwrap_or(1)), base)], None)
        }
        TypeInner::Struct { ref members, .. } => {
            ((0..).zip(members).map(|(i, member)| (Hop::Member(i), member.ty)).collect(), None)
        }
        TypeInner::Atomic(scalar) => (Vec::new(), Some(b.scalar(scalar))),
        _ => (Vec::new(), Some(ty)),
    };
    for (hop, ty) in hops {
        path.push(hop);
        descend(b, variable, ty, path, crew);
        path.pop();
    }
    let Some(leaf) = leaf else { return };

    let total: u32 = path.iter().map(|hop| if let Hop::AnyOf(n) = hop { *n } else { 1 }).product();
    let rounds = total.div_ceil(crew.size);
    let (unrolled, stretch) = match crew.may_loop {
        true => (UNROLLED_STORES, 1),
        false => (Local::ZEROING_STRETCH, Local::ZEROING_STRETCH),
    };
    let store = |b: &mut Builder<'_>, round: Expr| {
        let mut index = b.scaled_sum(round, crew.size, crew.lane);
        let is_ragged = !total.is_multiple_of(crew.size);
        let inside = is_ragged.then(|| b.binary_u32(BinaryOperator::Less, index, total));
        b.open();
        let (mut pointer, mut span) = (b.pointer(variable), total);
        for hop in path.iter() {
            pointer = match *hop {
                Hop::Member(member) => b.member(pointer, member),
                Hop::AnyOf(length) => {
                    span /= length;
                    let element = b.binary_u32(BinaryOperator::Divide, index, span);
                    index = b.binary_u32(BinaryOperator::Modulo, index, span);
                    b.access(pointer, element)
                }
            };
        }
        let zero = b.expr(Expression::ZeroValue(leaf));
        b.store(pointer, zero);
        b.close_if(inside);
    };
    let looped = if rounds > unrolled { rounds / stretch } else { 0 };
    if looped > 0 {
        let iteration = b.open_loop(looped);
        for step in 0..stretch {
            let step = b.u32(step);
            let round = b.scaled_sum(iteration, stretch, step);
            store(b, round);
        }
        b.close_loop();
    }
    for round in looped * stretch..rounds {
        let round = b.u32(round);
        store(b, round);
    }
}
