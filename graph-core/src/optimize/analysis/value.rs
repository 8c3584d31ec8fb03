//! What is known of a value without running the kernel, and arithmetic on that.

use std::rc::Rc;

use naga::{BinaryOperator as Op, Scalar};

use super::lanes::{Affine, Lanes, Span};

/// Among which invocations a value may differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Varies {
    #[default]
    Never,
    ByGroup,
    ByLane,
    /// It comes from memory that the kernel writes, so not even the ids decide it.
    ByMoment,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Value {
    pub kind: Kind,
    pub varies: Varies,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Kind {
    #[default]
    Unknown,
    /// A 32-bit integer, which equals this modulo 2³².
    Int(Affine),
    /// Where it is false, and where it is true.
    Bool(Rc<[Where; 2]>),
    Composite(Rc<[Value]>),
    Pointer(Rc<Pointer>),
}

/// A box that holds all the invocations of which something is true, if there may be any.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Where {
    pub lanes: Option<Lanes>,
    /// Whether it is true of all in the box.
    pub is_exact: bool,
}

impl Where {
    pub const NOWHERE: Self = Self { lanes: None, is_exact: true };

    pub fn and(&self, other: &Self) -> Self {
        let lanes = self.lanes.zip(other.lanes).and_then(|(a, b)| a.meet(&b));
        Self { lanes, is_exact: lanes.is_none() || self.is_exact && other.is_exact }
    }

    pub fn or(&self, other: &Self) -> Self {
        match (self.lanes, other.lanes) {
            (Some(a), Some(b)) => Self { lanes: Some(a.hull(&b)), is_exact: false },
            (Some(_), None) => *self,
            (None, _) => *other,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pointer {
    pub root: Root,
    pub path: Vec<Affine>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Root {
    /// A function's or a private variable, by its place in the state.
    Cell(usize),
    /// One of the kernel's storage or uniform variables.
    Variable(usize),
    /// One of its workgroup variables.
    Local(usize),
}

impl Value {
    pub fn unknown(varies: Varies) -> Self {
        Self { kind: Kind::Unknown, varies }
    }

    pub fn constant(value: i64) -> Self {
        Self { kind: Kind::Int(Affine::constant(value)), varies: Varies::Never }
    }

    pub fn composite(parts: impl IntoIterator<Item = Self>) -> Self {
        let parts: Rc<[_]> = parts.into_iter().collect();
        Self { varies: most_varied(parts.iter()), kind: Kind::Composite(parts) }
    }

    pub fn raised(mut self, varies: Varies) -> Self {
        self.varies = self.varies.max(varies);
        self
    }

    /// A component. That of a scalar is the scalar.
    pub fn part(&self, index: usize) -> Self {
        match &self.kind {
            Kind::Composite(parts) => {
                parts.get(index).cloned().unwrap_or_default().raised(self.varies)
            }
            _ => self.clone(),
        }
    }

    pub fn int(&self) -> Affine {
        match self.kind {
            Kind::Int(value) => value,
            _ => Span::U32.into(),
        }
    }

    pub fn sides(&self, launch: &Lanes) -> [Where; 2] {
        match &self.kind {
            Kind::Bool(sides) => **sides,
            _ => [Where { lanes: Some(*launch), is_exact: false }; 2],
        }
    }

    /// A value that is `self` in the lanes `ours`, and `other` in the lanes `theirs`.
    pub fn join(&self, ours: &Where, other: &Self, theirs: &Where) -> Self {
        let (Some(our_lanes), Some(their_lanes)) = (&ours.lanes, &theirs.lanes) else {
            return if ours.lanes.is_some() { self.clone() } else { other.clone() };
        };
        let kind = match (&self.kind, &other.kind) {
            (a, b) if a == b => a.clone(),
            (Kind::Int(a), Kind::Int(b)) if a.has_steps_of(b) => {
                Kind::Int(Affine { rest: a.rest.hull(b.rest), ..*a })
            }
            (Kind::Int(a), Kind::Int(b)) => {
                Kind::Int(wrapped(a.range(our_lanes).hull(b.range(their_lanes)).into()))
            }
            (Kind::Bool(a), Kind::Bool(b)) => {
                let side =
                    |i: usize| Where { is_exact: false, ..a[i].and(ours).or(&b[i].and(theirs)) };
                Kind::Bool(Rc::new([side(0), side(1)]))
            }
            (Kind::Composite(a), Kind::Composite(b)) if a.len() == b.len() => {
                Kind::Composite(a.iter().zip(&**b).map(|(a, b)| a.join(ours, b, theirs)).collect())
            }
            _ => Kind::Unknown,
        };
        Self { kind, varies: self.varies.max(other.varies) }
    }
}

pub(super) fn most_varied<'a>(values: impl IntoIterator<Item = &'a Value>) -> Varies {
    values.into_iter().map(|value| value.varies).max().unwrap_or_default()
}

const MODULUS: i64 = 1 << 32;

/// The same number modulo 2³², written with small coefficients; or any number, if it is too big.
pub(super) fn wrapped(value: Affine) -> Affine {
    let is_small = |step: &i64| (1 - MODULUS..MODULUS).contains(step);
    if !value.local.iter().chain(&value.group).all(is_small)
        || value.rest.width() >= MODULUS
        || value.rest.lo.abs() > 1 << 56
    {
        return Span::U32.into();
    }
    let lo = (value.rest.lo + MODULUS / 2).rem_euclid(MODULUS) - MODULUS / 2;
    Affine { rest: Span { lo, hi: lo + value.rest.width() }, ..value }
}

/// `value` as the very number that it is in `lanes`, as one of the numbers `all` of its type.
pub(super) fn settled(value: &Affine, lanes: &Lanes, all: Span) -> Affine {
    let range = value.range(lanes);
    let shift =
        [0, MODULUS, -MODULUS].into_iter().find(|&by| all.contains(range.plus(Span::point(by))));
    shift.map_or(all.into(), |by| value.plus(&Affine::constant(by)))
}

/// The numbers of a type that the analysis follows.
pub(super) fn numbers(scalar: Option<Scalar>) -> Option<Span> {
    match scalar? {
        Scalar::U32 => Some(Span::U32),
        Scalar::I32 => Some(Span::I32),
        _ => None,
    }
}

/// An operator on two integers among `all`, as seen in `lanes`.
pub(super) fn integer_op(op: Op, left: &Affine, right: &Affine, lanes: &Lanes, all: Span) -> Kind {
    match op {
        Op::Add => return Kind::Int(wrapped(left.plus(right))),
        Op::Subtract => return Kind::Int(wrapped(left.plus(&right.times(-1)))),
        _ => {}
    }
    let (a, b) = (settled(left, lanes, all), settled(right, lanes, all));
    let (a_range, b_range) = (a.range(lanes), b.range(lanes));
    let known = |range: Span| (range.width() == 0).then_some(range.lo);
    let is_natural = a_range.lo >= 0 && b_range.lo >= 0;
    let below = |hi: i64| Affine::from(Span { lo: 0, hi });
    let ones = |range: Span| (range.hi as u64 + 1).next_power_of_two() as i64 - 1;
    let result = match (op, known(a_range), known(b_range)) {
        (Op::Multiply, _, Some(factor)) => left.times(factor),
        (Op::Multiply, Some(factor), _) => right.times(factor),
        (Op::Multiply, ..) => a_range.times(b_range.lo).hull(a_range.times(b_range.hi)).into(),
        (Op::ShiftLeft, _, Some(bits @ 0..32)) => left.times(1 << bits),
        (Op::ShiftRight, _, Some(bits @ 0..32)) if is_natural => divided(&a, 1 << bits, lanes).0,
        (Op::ShiftRight, ..) if is_natural => below(a_range.hi),
        (Op::Divide, _, Some(by @ 1..)) if is_natural => divided(&a, by, lanes).0,
        (Op::Modulo, _, Some(by @ 1..)) if is_natural => divided(&a, by, lanes).1,
        (Op::Modulo, ..) if is_natural && b_range.lo > 0 => below(b_range.hi - 1),
        (Op::And, Some(a), Some(b)) => Affine::constant(a & b),
        (Op::InclusiveOr, Some(a), Some(b)) => Affine::constant(a | b),
        (Op::ExclusiveOr, Some(a), Some(b)) => Affine::constant(a ^ b),
        (Op::And, _, Some(mask)) if is_natural && mask == ones(b_range) => {
            divided(&a, mask + 1, lanes).1
        }
        (Op::And, ..) if is_natural => below(a_range.hi.min(b_range.hi)),
        (Op::ExclusiveOr, _, Some(_)) if is_natural => {
            // Only the low bits change, so the number stays in its aligned block.
            let block = ones(b_range) + 1;
            divided(&a, block, lanes).0.times(block).plus(&below(block - 1))
        }
        (Op::InclusiveOr | Op::ExclusiveOr, ..) if is_natural => below(ones(a_range.hull(b_range))),
        (
            Op::Equal | Op::NotEqual | Op::Less | Op::LessEqual | Op::Greater | Op::GreaterEqual,
            ..,
        ) => {
            return compare(op, &a.plus(&b.times(-1)), lanes);
        }
        _ => all.into(),
    };
    Kind::Int(wrapped(result))
}

/// The quotient and the remainder of a number that is not negative.
fn divided(value: &Affine, by: i64, lanes: &Lanes) -> (Affine, Affine) {
    let split = |steps: [i64; 3], whole: bool| {
        steps.map(|step| if (step % by == 0) == whole { step } else { 0 })
    };
    let odd = Affine {
        local: split(value.local, false),
        group: split(value.group, false),
        rest: value.rest,
    };
    let range = odd.range(lanes);
    let rest = Span { lo: range.lo.div_euclid(by), hi: range.hi.div_euclid(by) };
    let [local, group] =
        [value.local, value.group].map(|steps| split(steps, true).map(|step| step / by));
    let remainder = if rest.width() == 0 {
        odd.plus(&Affine::constant(-rest.lo * by))
    } else {
        Span::below(by).into()
    };
    (Affine { local, group, rest }, remainder)
}

/// Compares `difference` with zero.
fn compare(op: Op, difference: &Affine, lanes: &Lanes) -> Kind {
    const FAR: i64 = 1 << 40;
    let within = |lo, hi| {
        let (lanes, is_exact) = lanes.keeping(difference, Span { lo, hi });
        Where { lanes, is_exact }
    };
    let (low, high) = (|hi| within(-FAR, hi), |lo| within(lo, FAR));
    Kind::Bool(Rc::new(match op {
        Op::Less => [high(0), low(-1)],
        Op::LessEqual => [high(1), low(0)],
        Op::Greater => [low(0), high(1)],
        Op::GreaterEqual => [low(-1), high(0)],
        Op::Equal => [low(-1).or(&high(1)), within(0, 0)],
        _ => [within(0, 0), low(-1).or(&high(1))],
    }))
}

/// `min` or `max` of two integers among `all`.
pub(super) fn extreme(is_min: bool, a: &Affine, b: &Affine, lanes: &Lanes, all: Span) -> Affine {
    let (a, b) = (settled(a, lanes, all), settled(b, lanes, all));
    let (gap, pick) = (a.plus(&b.times(-1)).range(lanes), if is_min { i64::min } else { i64::max });
    if gap.hi <= 0 || gap.lo >= 0 {
        return wrapped(if (gap.hi <= 0) == is_min { a } else { b });
    }
    let (a, b) = (a.range(lanes), b.range(lanes));
    wrapped(Span { lo: pick(a.lo, b.lo), hi: pick(a.hi, b.hi) }.into())
}
