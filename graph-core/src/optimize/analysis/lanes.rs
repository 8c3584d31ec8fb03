//! Sets of invocations, and integers that are affine in an invocation's ids.

use smallvec::SmallVec;

/// The whole numbers from `lo` to `hi`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub lo: i64,
    pub hi: i64,
}

impl Span {
    pub const U32: Self = Self { lo: 0, hi: u32::MAX as i64 };
    pub const I32: Self = Self { lo: i32::MIN as i64, hi: i32::MAX as i64 };

    pub fn point(at: i64) -> Self {
        Self { lo: at, hi: at }
    }

    pub fn below(count: impl Into<i64>) -> Self {
        Self { lo: 0, hi: count.into() - 1 }
    }

    pub fn between(a: i64, b: i64) -> Self {
        Self { lo: a.min(b), hi: a.max(b) }
    }

    pub fn width(self) -> i64 {
        self.hi.saturating_sub(self.lo)
    }

    pub fn hull(self, other: Self) -> Self {
        Self { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi) }
    }

    pub fn meet(self, other: Self) -> Option<Self> {
        Some(Self { lo: self.lo.max(other.lo), hi: self.hi.min(other.hi) }).filter(|s| s.lo <= s.hi)
    }

    pub fn contains(self, other: Self) -> bool {
        self.lo <= other.lo && other.hi <= self.hi
    }

    /// Saturates far beyond any number that is taken for exact.
    pub fn plus(self, other: Self) -> Self {
        Self { lo: self.lo.saturating_add(other.lo), hi: self.hi.saturating_add(other.hi) }
    }

    pub fn times(self, factor: i64) -> Self {
        const FAR: i64 = 1 << 58;
        let scale = |end: i64| end.saturating_mul(factor).clamp(-FAR, FAR);
        Self::between(scale(self.lo), scale(self.hi))
    }
}

/// The ids that some invocations have along one axis. An invocation meets all three spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Axis {
    /// The group's size.
    pub size: i64,
    pub local: Span,
    pub group: Span,
    pub global: Span,
}

impl Axis {
    /// The invocations whose global id is in `global`.
    pub fn new(size: u32, global: Span) -> Self {
        let size = i64::from(size);
        let group = Span { lo: global.lo / size, hi: global.hi / size };
        let all = Self { size, local: Span::below(size), group, global };
        all.tightened().unwrap_or(all)
    }

    fn tightened(mut self) -> Option<Self> {
        let Self { size, global, .. } = self;
        self.group = self.group.meet(Span { lo: global.lo / size, hi: global.hi / size })?;
        if self.group.width() == 0 {
            self.local = self.local.meet(global.plus(Span::point(-self.group.lo * size)))?;
        }
        self.global = global.meet(self.group.times(size).plus(self.local))?;
        Some(self)
    }

    /// Whether every id in `global` is among these.
    fn is_unbroken(&self) -> bool {
        self.group.width() == 0 || self.local == Span::below(self.size)
    }

    /// Whether every pair of a local and a group id is among these.
    pub fn is_product(&self) -> bool {
        self.global == self.group.times(self.size).plus(self.local)
    }
}

/// A box of invocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lanes(pub [Axis; 3]);

impl Lanes {
    /// The invocations with these global ids, in groups of `group`.
    pub fn of(group: [u32; 3], ids: [Span; 3]) -> Self {
        Self(std::array::from_fn(|axis| Axis::new(group[axis], ids[axis])))
    }

    pub fn hull(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|i| {
            let (a, b) = (self.0[i], other.0[i]);
            let (local, group) = (a.local.hull(b.local), a.group.hull(b.group));
            Axis { size: a.size, local, group, global: a.global.hull(b.global) }
        }))
    }

    pub fn meet(&self, other: &Self) -> Option<Self> {
        let mut met = *self;
        for (a, b) in met.0.iter_mut().zip(&other.0) {
            let (local, group) = (a.local.meet(b.local)?, a.group.meet(b.group)?);
            *a = Axis { size: a.size, local, group, global: a.global.meet(b.global)? }
                .tightened()?;
        }
        Some(met)
    }

    /// These lanes, less some for which `value` is outside `allowed`; and whether all such are gone.
    pub fn keeping(&self, value: &Affine, allowed: Span) -> (Option<Self>, bool) {
        let range = value.range(self);
        if allowed.contains(range) || allowed.meet(range).is_none() {
            return (allowed.contains(range).then_some(*self), true);
        }
        let (digits, rest) = value.digits(self);
        let [Digit { axis, id, step, .. }] = *digits else { return (Some(*self), false) };
        // step × id must be within this.
        let Span { lo, hi } = allowed.plus(rest.times(-1)).times(step.signum());
        let step = step.abs();
        let ids = Span { lo: -(-lo).div_euclid(step), hi: hi.div_euclid(step) };
        let mut limit = *self;
        *match id {
            Id::Local => &mut limit.0[axis].local,
            Id::Group => &mut limit.0[axis].group,
            Id::Global => &mut limit.0[axis].global,
        } = ids;
        (self.meet(&limit), rest.width() == 0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Id {
    Local,
    Group,
    Global,
}

/// One id that a number depends on: each step of the id moves the number by `step`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Digit {
    pub axis: usize,
    pub id: Id,
    pub step: i64,
    pub ids: Span,
}

/// `local · local id + group · group id + some number in rest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Affine {
    pub local: [i64; 3],
    pub group: [i64; 3],
    pub rest: Span,
}

impl From<Span> for Affine {
    fn from(rest: Span) -> Self {
        Self { local: [0; 3], group: [0; 3], rest }
    }
}

impl Affine {
    pub fn constant(value: i64) -> Self {
        Span::point(value).into()
    }

    pub fn plus(&self, other: &Self) -> Self {
        let sum = |a: [i64; 3], b: [i64; 3]| std::array::from_fn(|i| a[i].saturating_add(b[i]));
        let (local, group) = (sum(self.local, other.local), sum(self.group, other.group));
        Self { local, group, rest: self.rest.plus(other.rest) }
    }

    pub fn times(&self, factor: i64) -> Self {
        let scale = |steps: [i64; 3]| steps.map(|step| step.saturating_mul(factor));
        Self { local: scale(self.local), group: scale(self.group), rest: self.rest.times(factor) }
    }

    pub fn has_steps_of(&self, other: &Self) -> bool {
        (self.local, self.group) == (other.local, other.group)
    }

    /// The step for each global id along an axis, if the number depends on nothing else there.
    pub fn global_step(&self, axis: usize, lanes: &Lanes) -> Option<i64> {
        let (local, group, along) = (self.local[axis], self.group[axis], &lanes.0[axis]);
        if along.size == 1 {
            return Some(group);
        }
        (along.group == Span::point(0) || local.checked_mul(along.size) == Some(group))
            .then_some(local)
    }

    /// The ids that vary among `lanes` and that the number depends on, and all the rest of it.
    pub fn digits(&self, lanes: &Lanes) -> (SmallVec<Digit, 6>, Span) {
        let (mut digits, mut rest) = (SmallVec::new(), self.rest);
        for (axis, along) in lanes.0.iter().enumerate() {
            let mut add = |id, step: i64, ids: Span| match (step, ids.width()) {
                (0, _) => {}
                (_, 0) => rest = rest.plus(ids.times(step)),
                _ => digits.push(Digit { axis, id, step, ids }),
            };
            if let Some(step) = self.global_step(axis, lanes) {
                add(Id::Global, step, along.global);
            } else {
                add(Id::Local, self.local[axis], along.local);
                add(Id::Group, self.group[axis], along.group);
            }
        }
        (digits, rest)
    }

    pub fn range(&self, lanes: &Lanes) -> Span {
        if (self.local, self.group) == ([0; 3], [0; 3]) {
            return self.rest;
        }
        let (digits, rest) = self.digits(lanes);
        digits.iter().fold(rest, |range, digit| range.plus(digit.ids.times(digit.step)))
    }

    /// Whether every number in `wanted` is sure to be taken by one of `lanes`.
    pub fn covers(&self, lanes: &Lanes, wanted: Span) -> bool {
        let (mut digits, rest) = self.digits(lanes);
        let is_whole = |(axis, along): (usize, &Axis)| match self.global_step(axis, lanes) {
            Some(step) => step == 0 && along.is_product() || along.is_unbroken(),
            None => along.is_product(),
        };
        digits.sort_unstable_by_key(|digit| digit.step.abs());
        let mut dense = 1i64;
        let leaves_no_gap = |digit: &Digit| {
            let fits = digit.step.abs() <= dense;
            dense = dense.saturating_add(digit.ids.times(digit.step).width());
            fits
        };
        rest.width() == 0
            && lanes.0.iter().enumerate().all(is_whole)
            && digits.iter().all(leaves_no_gap)
            && self.range(lanes).contains(wanted)
    }
}

/// The places that some invocations may touch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pattern {
    pub at: Affine,
    pub lanes: Lanes,
}

/// Who else may touch a place that one invocation touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sharing {
    Nobody,
    SameLane,
    SameGroup,
    Anybody,
}

impl Pattern {
    pub fn range(&self) -> Span {
        self.at.range(&self.lanes)
    }

    pub fn hull(&self, other: &Self) -> Self {
        let at = if self.at.has_steps_of(&other.at) {
            Affine { rest: self.at.rest.hull(other.at.rest), ..self.at }
        } else {
            self.range().hull(other.range()).into()
        };
        Self { at, lanes: self.lanes.hull(&other.lanes) }
    }

    /// Whether each invocation touches one place, which no other touches.
    pub fn is_own(&self) -> bool {
        self.at.rest.width() == 0 && self.sharing(self) == Sharing::SameLane
    }

    /// Which invocations of `other` may touch what an invocation of `self` does.
    pub fn sharing(&self, other: &Self) -> Sharing {
        if self.range().meet(other.range()).is_none() {
            return Sharing::Nobody;
        }
        let lanes = self.lanes.hull(&other.lanes);
        let ((ours, our_rest), (theirs, their_rest)) =
            (self.at.digits(&lanes), other.at.digits(&lanes));
        let key = |digit: &Digit| (digit.axis, digit.id, digit.step);
        let varies = |axis: usize, id| {
            let along = &lanes.0[axis];
            (if id == Id::Local { along.local } else { along.group }).width() > 0
        };
        let tells = |axis: usize, id: Id| {
            !varies(axis, id)
                || ours.iter().any(|d| d.axis == axis && (d.id == id || d.id == Id::Global))
        };
        if ours.iter().map(key).eq(theirs.iter().map(key))
            && (0..3).all(|axis| tells(axis, Id::Local) && tells(axis, Id::Group))
            && are_separate(
                ours.iter().map(|d| (d.step, d.ids, true)).collect(),
                our_rest.hull(their_rest),
            )
        {
            return Sharing::SameLane;
        }

        let (mut parts, mut rests) = (Parts::new(), [self.at.rest, other.at.rest]);
        for (axis, along) in lanes.0.iter().enumerate() {
            let steps = [self.at.group[axis], other.at.group[axis]];
            if !varies(axis, Id::Group) {
                rests = [0, 1].map(|i| rests[i].plus(along.group.times(steps[i])));
            } else if steps[0] == steps[1] && steps[0] != 0 {
                parts.push((steps[0], along.group, true));
            } else {
                return Sharing::Anybody;
            }
        }
        // Each group may keep to a block of its own, however its lanes move about in that.
        let [ours, theirs] = [(self, rests[0]), (other, rests[1])].map(|(pattern, rest)| {
            let axes = pattern.lanes.0.iter().zip(pattern.at.local);
            axes.fold(rest, |block, (along, step)| block.plus(along.local.times(step)))
        });
        if are_separate(parts.clone(), ours.hull(theirs)) {
            return Sharing::SameGroup;
        }
        // Local ids with equal steps become one part, counted from the smallest place.
        for (index, pattern) in [self, other].into_iter().enumerate() {
            let mut own = Parts::new();
            for (along, step) in pattern.lanes.0.iter().zip(pattern.at.local) {
                rests[index] = rests[index].plus(Span::point(along.local.times(step).lo));
                widen(&mut own, step.abs(), along.local.width(), i64::saturating_add);
            }
            own.iter().for_each(|&(step, ids, _)| widen(&mut parts, step, ids.width(), i64::max));
        }
        if are_separate(parts, rests[0].hull(rests[1])) {
            Sharing::SameGroup
        } else {
            Sharing::Anybody
        }
    }
}

/// Steps, the ids that they are taken for, and whether the id has to be told from the sum.
type Parts = SmallVec<(i64, Span, bool), 9>;

fn widen(parts: &mut Parts, step: i64, width: i64, combine: fn(i64, i64) -> i64) {
    match parts.iter_mut().find(|part| part.0 == step && !part.2) {
        Some(part) => part.1.hi = combine(part.1.hi, width),
        None if step != 0 && width != 0 => parts.push((step, Span { lo: 0, hi: width }, false)),
        None => {}
    }
}

/// Whether a sum gives away the marked ids, as a number gives away its digits.
fn are_separate(mut parts: Parts, rest: Span) -> bool {
    parts.sort_unstable_by_key(|&(step, _, marked)| (step.abs(), marked));
    let (mut below, mut matters) = (rest.width(), false);
    parts.iter().all(|&(step, ids, marked)| {
        matters |= marked;
        let is_clear = step.abs() > below;
        below = below.saturating_add(ids.times(step).width());
        is_clear || !matters
    })
}
