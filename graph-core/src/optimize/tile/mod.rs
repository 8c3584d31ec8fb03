//! Runs several steps of a stencil in one dispatch, on overlapping tiles in local memory.
//!
//! Each group loads its own tile of the arrays that change, with a halo around it, and runs every
//! step on that copy. A cell near the rim is computed from cells that the group does not have, so
//! each step spoils a margin as wide as its reach. The dispatch ends before that margin has eaten
//! the halo, and stores the tile. It stores to a second set of arrays, since its neighbours may
//! not have loaded their halos yet; the next dispatch goes back.
//!
//! Cells are numbered as in the arrays, and wrap around: the cell after the end of a row starts
//! the next, and the one after the last is the first. So any fixed offset is a near neighbour.

mod arrays;
mod margins;
mod step;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::analysis::Analyst;
use super::cluster::Seat;
use super::emit::Emitter;
use super::level::{Item, Level, clusters, members};
use super::member::Member;
use super::relay::seating::most_groups;
use super::{collapse, cost, relay};
use crate::Shared;
use crate::buffer::{Home, View};
use crate::call::volume;
use crate::compile::program::{Mapping, Tile, TileGrid, Tiling};
use crate::compile::task::Task;
use crate::target::Target;
use arrays::Array;
use margins::{Reach, Reaches, divide};
use step::Step;

/// Fewer levels than this cannot repay the analysis.
const MIN_LEVELS: usize = 8;
/// Larger launches fill the device on their own, so barriers are no longer what they wait for.
const MAX_CELLS: u64 = 256 << 10;
const MAX_ARRAYS: usize = 8;
/// The lanes of a group, which hold one cell each, and the side of a square of them.
pub(super) const LANES: u32 = 1024;
const SIDE: u32 = 32;
/// The launches by which grids are compared.
const SAMPLE: usize = 240;

/// Tiles each stretch of levels that gains by it.
pub(super) fn tile(
    mut levels: Vec<Level>,
    tasks: &[Task],
    analyst: &mut Analyst<'_>,
    emitter: &mut Emitter<'_>,
    target: &Target,
) -> Vec<Level> {
    if levels.len() < MIN_LEVELS || collapse::group_size(target) < LANES {
        return levels;
    }
    let can_tile =
        |level: &Level| clusters(level).all(|c| c.is_some_and(|c| c.members().all(is_plain)));
    let mut tiled = Vec::with_capacity(levels.len());
    let marks: Vec<_> = levels.iter().map(can_tile).collect();
    let mut rest = &mut levels[..];
    for run in marks.chunk_by(|a, b| a == b) {
        let stretch = rest.split_off_mut(..run.len()).unwrap_or_default();
        let attempt = || {
            let (stencil, grid) = plan(stretch, analyst, target)?;
            emitter.tiled(&stencil.dispatches(grid)?, stencil.can_relay(grid, target), tasks)
        };
        match (run[0] && run.len() >= MIN_LEVELS).then(attempt).flatten() {
            Some(tasks) => {
                tiled.extend(tasks.into_iter().map(|task| vec![Item::Ready(Box::new(task))]));
            }
            None => tiled.extend(stretch.iter_mut().map(std::mem::take)),
        }
    }
    tiled
}

fn is_plain(member: &Member) -> bool {
    let Member { call, summary, .. } = member;
    let is_small = call.invocations().is_some_and(|size| size[2] == 1 && volume(size) <= MAX_CELLS);
    let is_bounded = summary.iterations.is_some_and(|count| count <= 256);
    !member.uses_port()
        && member.is_loose()
        && is_small
        && is_bounded
        && call.guard.is_none()
        && !summary.has_atomics
}

/// The levels as a stencil, and the grid for it, if that is clearly faster.
fn plan<'l>(
    levels: &'l [Level],
    analyst: &mut Analyst<'_>,
    target: &Target,
) -> Option<(Stencil<'l>, TileGrid)> {
    let (untiled, least_tiled) =
        (time_without(levels, target), levels.len() as u64 * target.costs.dispatch_ns / 6);
    // Tiling issues every instruction at least once, so this skips an analysis that cannot pay.
    let issue_ns = members(levels).map(|member| cost::estimate_issue_ns(member, target));
    let issue_ns = issue_ns.fold(0, u64::saturating_add);
    if untiled < least_tiled || untiled / 5 * 4 < issue_ns {
        return None;
    }
    let stencil = Stencil::new(levels, analyst, target)?;
    let (time, grid) = stencil.best_grid(target)?;
    (time <= untiled / 5 * 4).then_some((stencil, grid))
}

/// The time that the levels take as they are or collapsed, whichever is less.
fn time_without(levels: &[Level], target: &Target) -> u64 {
    let time = |level: &Level| {
        let spread = clusters(level).flatten().map(|c| cost::spread(c.members(), target)).max();
        let time = target.costs.dispatch_ns + spread.unwrap_or(0);
        time.saturating_sub(collapse::gain(level, target).unwrap_or(0).max(0) as u64)
    };
    levels.iter().map(time).sum()
}

struct Stencil<'l> {
    arrays: Vec<Array>,
    cells: u32,
    steps: Vec<Step>,
    /// Each launch in order, with the index of its step.
    launches: Vec<(&'l Member, usize)>,
}

impl<'l> Stencil<'l> {
    fn new(levels: &'l [Level], analyst: &mut Analyst<'_>, target: &Target) -> Option<Self> {
        let arrays = arrays::find(members(levels), target)?;
        let cells = arrays[0].cells() as u32;
        let (mut steps, mut launches, mut known) = (Vec::new(), Vec::new(), FxHashMap::default());
        for member in members(levels) {
            let array =
                |view: &View| arrays.iter().position(|array| array.view.storage == view.storage);
            let bound: SmallVec<_, 8> =
                member.call.arguments.iter().map(|argument| array(argument.view()?)).collect();
            let trace = analyst.trace(&member.call)?;
            let step = *known.entry((Shared(trace.clone()), bound.clone())).or_insert(steps.len());
            if step == steps.len() {
                steps.push(Step::new(&trace, &bound, cells)?);
            }
            launches.push((member, step));
        }
        Some(Self { arrays, cells, steps, launches })
    }

    /// The lengths that a row may have. With one as long as the arrays, there is only one row.
    fn pitches(&self) -> Vec<u32> {
        let sizes = self.launches.iter().filter_map(|(member, _)| member.call.invocations());
        let widths = sizes.filter(|size| size[1] > 1).map(|size| size[0]).take(64);
        let offsets = self.launches.iter().take(64).flat_map(|&(_, at)| &self.steps[at].offsets);
        let offsets = offsets.map(|offset| offset.cells.unsigned_abs() as u32);
        let mut pitches: Vec<_> = widths.chain(offsets).collect();
        pitches.retain(|&pitch| pitch >= SIDE && pitch <= self.cells / SIDE);
        pitches.extend((self.cells >= LANES).then_some(self.cells));
        pitches.sort_unstable();
        pitches.dedup();
        pitches.split_off(pitches.len().saturating_sub(8))
    }

    /// Those of each step.
    fn reaches(&self, pitch: u32) -> Vec<Vec<Reaches>> {
        self.steps.iter().map(|step| step.reaches(self.arrays.len(), pitch)).collect()
    }

    /// The first launch of each dispatch, among the first `count`.
    fn starts(&self, reaches: &[Vec<Reaches>], count: usize, halo: [u32; 2]) -> Option<Vec<usize>> {
        let each = self.launches[..count].iter().map(|&(_, step)| &*reaches[step]);
        divide(&Vec::from_iter(each), Reach(halo))
    }

    /// The grid that is expected to be fastest, after its time.
    fn best_grid(&self, target: &Target) -> Option<(u64, TileGrid)> {
        let sample = self.launches.len().min(SAMPLE);
        let work = |&(member, step): &(&Member, usize)| {
            cost::tiled(member, self.steps[step].homes.is_some(), LANES, target)
        };
        let work: u64 = self.launches[..sample].iter().map(work).sum();
        let mut options = Vec::new();
        for pitch in self.pitches() {
            let reaches = self.reaches(pitch);
            let all = reaches.iter().flatten().flat_map(|array| [array.reads, array.writes]);
            let Reach(moves) = all.flatten().fold(Reach::default(), Reach::farther);
            let region = if pitch == self.cells { [LANES, 1] } else { [SIDE, SIDE] };
            for sixteenths in 1..=6 {
                let halo = [0, 1]
                    .map(|axis| if moves[axis] > 0 { region[axis] * sixteenths / 16 } else { 0 });
                let grid = TileGrid { cells: self.cells, pitch, region, halo };
                if let Some(starts) = self.starts(&reaches, sample, halo) {
                    let groups = volume(grid.groups());
                    options.push((cost::tiles(groups, starts.len() as u64, work, target), grid));
                }
            }
        }
        let (time, grid) = options.into_iter().min_by_key(|&(time, _)| time)?;
        Some((time * self.launches.len() as u64 / sample as u64, grid))
    }

    /// Whether the dispatches could be the levels of a relay.
    fn can_relay(&self, grid: TileGrid, target: &Target) -> bool {
        let cell_bytes: u32 = self.arrays.iter().map(|array| array.layout().stride).sum();
        most_groups(target).is_some_and(|most| volume(grid.groups()) <= most.into())
            && cell_bytes * LANES + relay::OWN_LOCAL_BYTES <= target.limits.local_memory
            && self.launches.iter().all(|(member, _)| member.suits_memory_model())
    }

    fn dispatches(&self, grid: TileGrid) -> Option<Vec<(Vec<Seat>, Tiling)>> {
        let starts = self.starts(&self.reaches(grid.pitch), self.launches.len(), grid.halo)?;
        let ends = starts.iter().skip(1).copied().chain([self.launches.len()]);
        let first_tile = |Array { view, variable }: &Array| Tile {
            buffer: view.storage.id,
            src: view.clone(),
            dst: View::new(Home::Internal, view.size, view.element).labeled("tiles"),
            variable: variable.clone(),
        };
        let mut tiles: Vec<_> = self.arrays.iter().map(first_tile).collect();
        let dispatch = |(&start, end)| {
            let mut tiling = Tiling { grid, tiles: tiles.clone(), homes: Vec::new() };
            tiles.iter_mut().for_each(|tile| std::mem::swap(&mut tile.src, &mut tile.dst));
            (self.seats(&self.launches[start..end], &mut tiling), tiling)
        };
        Some(starts.iter().zip(ends).map(dispatch).collect())
    }

    /// Also adds to `tiling` the lists of homes that the seats need.
    fn seats(&self, launches: &[(&Member, usize)], tiling: &mut Tiling) -> Vec<Seat> {
        // A bit for each array that was used since the last barrier. Loading writes them all.
        let (mut were_read, mut were_written) = (0, u32::MAX);
        let seat = |&(member, step): &(&Member, usize)| {
            let Step { homes, offsets } = &self.steps[step];
            let [reads, writes] = [false, true].map(|writes| {
                let alike = offsets.iter().filter(|offset| offset.writes == writes);
                alike.fold(0, |arrays, offset| arrays | 1 << offset.array)
            });
            let barrier_before = (reads | writes) & were_written | writes & were_read != 0;
            if barrier_before {
                (were_read, were_written) = (0, 0);
            }
            (were_read, were_written) = (were_read | reads, were_written | writes);
            let homes = homes.as_ref().map(|homes| {
                let known = tiling.homes.iter().position(|other| other == homes);
                tiling.homes.extend(known.is_none().then(|| homes.clone()));
                known.unwrap_or(tiling.homes.len() - 1) as u32
            });
            Seat { member: member.clone(), mapping: Mapping::Tiled { homes }, barrier_before }
        };
        launches.iter().map(seat).collect()
    }
}
