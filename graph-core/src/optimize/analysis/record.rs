//! Collects a kernel's accesses, as the interpreter meets them, into a summary.

use naga::TypeInner;

use super::lanes::{Affine, Axis, Lanes, Pattern, Span};
use super::trace::Sighting;
use super::value::{Varies, settled};
use super::{Summary, Usage};
use crate::compile::program::{Proofs, has_bit};
use crate::shader::{Form, Kernel, array_length, has_atomics};

/// One load, store or atomic.
pub(super) struct Event<'a> {
    pub path: &'a [Affine],
    pub lanes: Lanes,
    pub reads: bool,
    pub writes: bool,
    /// Whether every one of `lanes` is sure to get here.
    pub is_certain: bool,
    /// Whether this stands for any number of iterations.
    pub is_repeated: bool,
}

pub(super) struct Recorder<'k> {
    kernel: &'k Kernel,
    launch: Lanes,
    lens: &'k [u64],
    pub summary: Summary,
    locals: Vec<LocalUse>,
}

/// The use of a workgroup variable, seen as a flat array of what its nested arrays hold.
struct LocalUse {
    dimensions: Vec<u32>,
    /// The one pattern of all accesses, while there is one.
    pattern: Result<Option<Pattern>, ()>,
    /// For each element, the number of barriers that had passed at its first certain write.
    written_at: Vec<u64>,
    /// False once an element may have been read first.
    is_written_first: bool,
}

impl<'k> Recorder<'k> {
    pub fn new(kernel: &'k Kernel, launch: Lanes, lens: &'k [u64]) -> Self {
        let module = &kernel.module;
        let local = |local: &crate::shader::Local| {
            let (mut ty, mut dimensions) = (module.global_variables[local.handle].ty, Vec::new());
            while let TypeInner::Array { base, size, .. } = module.types[ty].inner {
                dimensions.push(array_length(module, size).unwrap_or(1));
                ty = base;
            }
            let written_at = vec![u64::MAX; dimensions.iter().map(|&n| n as usize).product()];
            LocalUse { dimensions, pattern: Ok(None), written_at, is_written_first: true }
        };
        let summary = Summary {
            variables: vec![Usage::default(); kernel.variables.len()],
            proofs: Proofs { in_range: u64::MAX, loops_end: true, ..Default::default() },
            iterations: Some(0),
            ..Default::default()
        };
        Self { kernel, launch, lens, summary, locals: kernel.locals.iter().map(local).collect() }
    }

    pub fn variable(&mut self, index: usize, event: Event<'_>) {
        let (form, all) =
            (self.kernel.variables[index].layout.form, Span::below(self.lens[index] as i64));
        let (at, depth) = match (form, event.path.first()) {
            (Form::Whole, _) => (Affine::constant(0), 0),
            // An index that is negative, or beyond the end, touches nothing.
            (Form::Array { .. }, Some(at))
                if Span::I32.hull(Span::U32).contains(at.range(&event.lanes)) =>
            {
                (*at, 1)
            }
            _ => (Span::U32.into(), usize::MAX),
        };
        let pattern = Pattern { at, lanes: event.lanes };
        if !all.contains(pattern.range()) && index < 64 {
            self.summary.proofs.in_range &= !(1 << index);
        }
        if let Some(sightings) = &mut self.summary.sightings {
            let Event { writes, is_certain, .. } = event;
            sightings.push(Sighting { variable: index, writes, pattern, is_certain });
        }
        let usage = &mut self.summary.variables[index];
        if event.writes {
            usage.is_written_once =
                usage.writes.is_none() && !event.is_repeated && pattern.is_own();
            usage.is_covered |=
                event.is_certain && event.path.len() == depth && at.covers(&event.lanes, all);
            usage.add(pattern, true);
        }
        if event.reads {
            usage.add(pattern, false);
        }
    }

    /// Returns the work that this took.
    pub fn local(&mut self, index: usize, event: Event<'_>) -> u64 {
        let (local, barriers) = (&mut self.locals[index], self.summary.barriers);
        let (mut at, mut is_in_range) = (Affine::constant(0), true);
        for (level, &length) in local.dimensions.iter().enumerate() {
            let index = event.path.get(level).map(|index| settled(index, &event.lanes, Span::U32));
            let index =
                index.filter(|index| Span::below(length).contains(index.range(&event.lanes)));
            is_in_range &= index.is_some();
            at = at.times(length.into()).plus(&index.unwrap_or(Span::below(length).into()));
        }
        let lanes = Lanes(event.lanes.0.map(|axis| Axis {
            group: Span::point(0),
            global: axis.local,
            ..axis
        }));
        let by_lane = at.group == [0; 3];
        let at = if by_lane { at } else { at.range(&event.lanes).into() };

        // Only the first index is taken away when the array becomes a register.
        let first =
            event.path.first().filter(|_| is_in_range && by_lane && !(event.reads && event.writes));
        local.pattern = match (local.pattern, first.map(|&at| Pattern { at, lanes })) {
            (Ok(known), Some(new)) if new.at.group == [0; 3] => {
                Ok(Some(known.map_or(new, |known| known.hull(&new))))
            }
            _ => Err(()),
        };

        if !local.is_written_first {
            return 0;
        }
        let in_every_group = event
            .lanes
            .0
            .iter()
            .zip(&self.launch.0)
            .all(|(a, b)| a.group == b.group && a.is_product());
        let is_sure = event.is_certain && in_every_group && at.rest.width() == 0;
        let is_full_write = is_sure && event.path.len() == local.dimensions.len();
        if !event.reads && !is_full_write {
            return 0;
        }
        let mut work = 0;
        for_each_lane(&at, &lanes, |places| {
            let last = local.written_at.len() as i64 - 1;
            let places = &mut local.written_at
                [places.lo.clamp(0, last) as usize..=places.hi.clamp(0, last) as usize];
            work += 1 + places.len() as u64 / 8;
            if event.reads {
                local.is_written_first &= places.iter().all(|&written| written < barriers);
            } else {
                places[0] = places[0].min(barriers);
            }
        });
        work / 16
    }

    pub fn barrier(&mut self, control: Varies, orders_local_memory: bool) {
        self.summary.barrier_control = self.summary.barrier_control.max(control);
        self.summary.barriers += u64::from(orders_local_memory);
    }

    pub fn finish(mut self) -> Summary {
        let module = &self.kernel.module;
        for (index, (local, declared)) in
            self.locals.iter().zip(&self.kernel.locals).enumerate().take(64)
        {
            let is_own =
                local.pattern.is_ok_and(|pattern| pattern.is_some_and(|pattern| pattern.is_own()));
            let has_atomics = has_atomics(module, module.global_variables[declared.handle].ty);
            let is_small =
                declared.bytes <= 64 * u64::from(local.dimensions.first().copied().unwrap_or(0));
            self.summary.proofs.lane_private |=
                u64::from(is_own && is_small && !has_atomics) << index;
            self.summary.proofs.written_first |= u64::from(local.is_written_first) << index;
        }
        let Proofs { written_first, lane_private, .. } = self.summary.proofs;
        for (index, local) in self.kernel.locals.iter().enumerate() {
            if local.zeroed && !has_bit(written_first | lane_private, index) {
                let iterations = local.zeroing_iterations(self.kernel.group_invocations());
                self.summary.count_iterations(Some(iterations));
            }
        }
        self.summary
    }
}

/// Visits the places of each lane that `at` tells apart.
fn for_each_lane(at: &Affine, lanes: &Lanes, mut visit: impl FnMut(Span)) {
    let offsets = |axis: usize| {
        let (Span { lo, hi }, step) = (lanes.0[axis].local, at.local[axis]);
        (lo..=if step == 0 { lo } else { hi }).map(move |id| id * step)
    };
    for z in offsets(2) {
        for y in offsets(1) {
            offsets(0).for_each(|x| visit(at.rest.plus(Span::point(x + y + z))));
        }
    }
}
