//! The elements that each invocation touches, found by analysing ever shorter pieces of a row
//! until all invocations of a piece behave alike.
//!
//! For a single invocation, an index is a plain number however it is computed. That is dear, so it
//! is kept for stencils, whose edges are too irregular for an affine form.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::lanes::{Digit, Id, Lanes, Pattern, Span};
use super::{Analyst, Question, analyze};
use crate::call::{Call, volume};
use crate::shader::{Kernel, isolated};

/// The most invocations that one plan may have traced.
const PLAN_LANES: u64 = 600_000;
/// The most accesses of one invocation, and the most work on one.
const LANE_TOUCHES: usize = 64;
const LANE_WORK: u64 = 2_000;
/// The invocations that one thread traces at a time.
const BATCH_LANES: u32 = 2048;
/// A piece shorter than this is not halved again, but taken an invocation at a time.
const SHORT_PIECE: usize = 16;
/// Streaks remembered for each kernel.
const CACHED_STREAKS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Touch {
    pub variable: u16,
    pub writes: bool,
    /// `None` if it depends on data.
    pub element: Option<u32>,
}

impl Touch {
    /// The touch of the invocation `lanes` further on.
    pub fn advanced(self, slope: i64, lanes: u32) -> Self {
        let advance = |element| (i64::from(element) + slope * i64::from(lanes)) as u32;
        Self { element: self.element.map(advance), ..self }
    }
}

/// An access, as the analysis met it.
#[derive(Clone, Debug)]
pub(super) struct Sighting {
    pub variable: usize,
    pub writes: bool,
    pub pattern: Pattern,
    pub is_certain: bool,
}

impl Sighting {
    /// The first lane's touch and its slope, if those tell the whole of it for all of `piece`.
    fn along(&self, piece: &Lanes, elements: Span) -> Option<(Touch, i64)> {
        let Pattern { at, lanes } = &self.pattern;
        let (digits, rest) = at.digits(lanes);
        let (first, slope) = match *digits {
            [] => (rest.lo, 0),
            [Digit { id: Id::Global, step, ids, .. }] => (rest.lo + step * ids.lo, step),
            _ => return None,
        };
        let is_exact = rest.width() == 0;
        let is_alike = self.is_certain && lanes == piece && elements.contains(self.pattern.range());
        let (variable, element) = (self.variable as u16, is_exact.then_some(first as u32));
        (is_exact && is_alike || piece.0[0].global.width() == 0)
            .then_some((Touch { variable, writes: self.writes, element }, slope))
    }
}

/// Consecutive invocations that make the same accesses, each at a steadily moving element.
#[derive(Debug)]
pub(crate) struct Streak {
    pub lanes: u32,
    /// The first invocation's touches, and how far each moves from one invocation to the next.
    pub touches: Box<[(Touch, i64)]>,
}

impl Streak {
    /// Takes in `next`, if that is one invocation which carries the streak on.
    fn extend(&mut self, next: &Self) -> bool {
        let touches = next.touches.iter().map(|&(touch, _)| touch);
        if self.lanes == 1 {
            for ((first, slope), second) in self.touches.iter_mut().zip(touches.clone()) {
                let elements = first.element.zip(second.element);
                *slope = elements.map_or(0, |(from, to)| i64::from(to) - i64::from(from));
            }
        }
        let due = self.touches.iter().map(|&(touch, slope)| touch.advanced(slope, self.lanes));
        let fits = next.lanes == 1 && due.eq(touches);
        self.lanes += u32::from(fits);
        fits
    }
}

/// All invocations of a launch, with x varying fastest.
pub(crate) type Trace = Arc<[Streak]>;

/// A kernel's memory of its traces.
#[derive(Debug, Default)]
pub(super) struct Traces {
    known: FxHashMap<Question, Option<Trace>>,
    streaks: usize,
}

impl Traces {
    fn remember(&mut self, question: Question, trace: Option<Trace>) {
        // An entry takes about as much memory as this many streaks.
        const OVERHEAD: usize = 8;
        let streaks = OVERHEAD + trace.as_ref().map_or(0, |trace| trace.len());
        if self.streaks + streaks > CACHED_STREAKS {
            *self = Self::default();
        }
        self.streaks += streaks;
        self.known.insert(question, trace);
    }
}

impl Analyst<'_> {
    pub fn trace(&mut self, call: &Call) -> Option<Trace> {
        let (kernel, size) = (&call.kernel, call.invocations()?);
        let key = (kernel.clone(), self.question(call, true));
        if let Some(trace) = self.traces.get(&key) {
            return trace.clone();
        }
        self.traced_lanes =
            Some(self.traced_lanes + volume(size)).filter(|&lanes| lanes <= PLAN_LANES)?;

        let cached = kernel.summaries.traces.lock().known.get(&key.1).cloned();
        let trace = cached.unwrap_or_else(|| {
            let trace = trace_launch(kernel, &key.1, size);
            kernel.summaries.traces.lock().remember(key.1.clone(), trace.clone());
            trace
        });
        self.traces.insert(key, trace.clone());
        trace
    }
}

fn trace_launch(kernel: &Kernel, question: &Question, size: [u32; 3]) -> Option<Trace> {
    let (tracer, count) = (Tracer { kernel, question, size }, volume(size) as u32);
    let batch = |first: u32| tracer.streaks(first..count.min(first + BATCH_LANES));
    if count == 1 && kernel.is_shallow() {
        return batch(0).map(Trace::from);
    }
    let firsts = (0..count).into_par_iter().step_by(BATCH_LANES as usize);
    let batches: Option<Vec<_>> = isolated(|| Ok(firsts.map(batch).collect())).ok()?;
    Some(batches?.into_iter().flatten().collect())
}

/// Numbers the invocations of a launch of `size`, with x varying fastest.
struct Tracer<'a> {
    kernel: &'a Kernel,
    question: &'a Question,
    size: [u32; 3],
}

impl Tracer<'_> {
    fn streaks(&self, lanes: Range<u32>) -> Option<Vec<Streak>> {
        let (mut streaks, mut pieces) = (Vec::<Streak>::new(), vec![lanes]);
        while let Some(piece @ Range { start, end }) = pieces.pop() {
            let row_end = (start + 1).next_multiple_of(self.size[0]);
            if row_end < end {
                pieces.extend([row_end..end, start..row_end]);
            } else if let Some(next) = self.streak(piece.clone()) {
                if !streaks.last_mut().is_some_and(|last| last.extend(&next)) {
                    streaks.push(next);
                }
            } else if piece.len() >= SHORT_PIECE {
                pieces.extend([start.midpoint(end)..end, start..start.midpoint(end)]);
            } else if piece.len() > 1 {
                pieces.extend(piece.rev().map(|lane| lane..lane + 1));
            } else {
                return None;
            }
        }
        Some(streaks)
    }

    /// `None` unless the invocations, which are in one row, behave alike and do little.
    fn streak(&self, lanes: Range<u32>) -> Option<Streak> {
        let ([width, height, _], count) = (self.size, lanes.len() as u32);
        let (x, row) = (i64::from(lanes.start % width), lanes.start / width);
        let along_row = Span::below(count).plus(Span::point(x));
        let ids =
            [along_row, Span::point((row % height).into()), Span::point((row / height).into())];
        let piece = Lanes::of(self.kernel.group, ids);
        let summary = analyze(self.kernel, self.question, Some(piece))
            .filter(|summary| summary.work <= LANE_WORK && summary.iterations.is_some())?;
        let mut touches = Vec::new();
        for sighting in summary.sightings.as_deref()? {
            let elements = Span::below(self.question.lens[sighting.variable] as i64);
            // An access that is out of range has no effect.
            if sighting.pattern.range().meet(elements).is_some() {
                touches.push(sighting.along(&piece, elements)?);
            }
        }
        (touches.len() <= LANE_TOUCHES).then(|| Streak { lanes: count, touches: touches.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::optimize::tests::call_of;
    use crate::target::Target;

    /// Checks a trace against the invocations taken one at a time, and counts its streaks.
    fn streaks_of(body: &str, size: [u32; 3]) -> usize {
        let (target, call) = (Target::typical(), call_of(body, size));
        let mut analyst = Analyst::new(&target);
        let question = analyst.question(&call, true);
        let tracer = Tracer { kernel: &call.kernel, question: &question, size };
        let touches = |streak: &Streak, lane| {
            Vec::from_iter(streak.touches.iter().map(|&(touch, slope)| touch.advanced(slope, lane)))
        };
        let trace = analyst.trace(&call).expect("the kernel is small");
        let found = trace.iter().flat_map(|s| (0..s.lanes).map(move |lane| touches(s, lane)));
        let due = (0..volume(size) as u32).map(|lane| tracer.streak(lane..lane + 1));
        let due = due.map(|alone| touches(&alone.expect("the kernel is small"), 0));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(due), "{body}");
        trace.len()
    }

    #[test]
    fn a_regular_stencil_has_few_streaks() {
        for body in [
            "y[i] = x[(i + 129u) & 4095u];",
            "y[i] = x[i - 1u] + x[i + 1u] + x[0];",
            "y[4095u - i] = x[min(2u * i, 4095u)];",
            "if i == 0u || i >= 3000u { return; } y[i] = x[i - 1u];",
        ] {
            assert!(streaks_of(body, [4096, 1, 1]) < 32, "{body}");
        }
    }

    #[test]
    fn irregular_accesses_are_traced_exactly() {
        for body in [
            "if (id.x + id.y) % 2u == 0u { y[id.y * 100u + i] = x[i]; }",
            "y[i] = x[x[i]] + x[i / 3u] + x[i * i] + x[i / 64u];",
            "if x[i] > 0u { y[i * 50u + id.y] = 1u; }",
            "for (var n = 0u; n < i % 3u; n++) { y[i] += x[i + n]; }",
        ] {
            streaks_of(body, [100, 30, 1]);
        }
    }
}
