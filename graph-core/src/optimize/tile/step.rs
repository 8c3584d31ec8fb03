//! What one launch does to the tiled arrays, told from each lane's home: the first cell that the
//! lane writes or, failing that, reads.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::LANES;
use super::margins::{Reach, Reaches};
use crate::buffer::{Element, Value};
use crate::optimize::analysis::Streak;

const MAX_OFFSETS: usize = 256;
/// Every group goes through all the lanes of a launch whose homes are listed.
const MAX_LISTED_HOMES: u32 = 8 * LANES;

pub(super) struct Step {
    /// The home of each lane, unless that is the lane's own number.
    pub homes: Option<Value>,
    pub offsets: FxHashSet<Offset>,
}

/// An access to an array, so many cells on from a lane's home.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Offset {
    pub array: usize,
    pub writes: bool,
    pub cells: i64,
}

/// The homes of the lanes of one streak, before they wrap around.
struct Homes {
    lanes: Range<u32>,
    first: i64,
    slope: i64,
}

impl Step {
    /// `arrays` says which array each of the kernel's variables is, if any. Each has `cells` cells.
    pub fn new(trace: &[Streak], arrays: &[Option<usize>], cells: u32) -> Option<Self> {
        let (mut all_homes, mut offsets, mut count) = (Vec::new(), FxHashSet::default(), 0);
        for streak in trace {
            let touches = streak.touches.iter().filter_map(|&(touch, slope)| {
                Some((arrays[usize::from(touch.variable)]?, touch, slope))
            });
            let (first, slope) = match touches.clone().min_by_key(|(_, touch, _)| !touch.writes) {
                Some((_, touch, slope)) => (touch.element?, slope),
                None => (count, 1),
            };
            let homes = Homes { lanes: count..count + streak.lanes, first: first.into(), slope };
            for (array, touch, slope) in touches {
                // A touch that moves with the home has one offset all through the streak.
                for lane in 0..if slope == homes.slope { 1 } else { streak.lanes } {
                    let element = i64::from(touch.advanced(slope, lane).element?);
                    let cells = shortest(element - homes.of(lane), cells);
                    offsets.insert(Offset { array, writes: touch.writes, cells });
                    if offsets.len() > MAX_OFFSETS {
                        return None;
                    }
                }
            }
            count = homes.lanes.end;
            all_homes.push(homes);
        }
        if (2..=cells).contains(&count) && all_homes.iter().all(Homes::are_own_numbers) {
            return Some(Self { homes: None, offsets });
        }
        (count <= MAX_LISTED_HOMES).then(|| Self { homes: Some(list(&all_homes, cells)), offsets })
    }

    /// How far the step reads and writes in each of `arrays` arrays, whose rows are `pitch` long.
    pub fn reaches(&self, arrays: usize, pitch: u32) -> Vec<Reaches> {
        let mut all = vec![Reaches::default(); arrays];
        for &Offset { array, writes, cells } in &self.offsets {
            let along_row = shortest(cells, pitch);
            let rows = (cells - along_row) / i64::from(pitch);
            let reach = Reach([along_row, rows].map(|distance| distance.unsigned_abs() as u32));
            let known = if writes { &mut all[array].writes } else { &mut all[array].reads };
            *known = Some(known.unwrap_or_default().farther(reach));
        }
        all
    }
}

impl Homes {
    fn of(&self, lane: u32) -> i64 {
        self.first + self.slope * i64::from(lane)
    }

    fn are_own_numbers(&self) -> bool {
        self.first == self.lanes.start.into() && (self.slope == 1 || self.lanes.len() == 1)
    }
}

fn list(all: &[Homes], cells: u32) -> Value {
    let each =
        all.iter().flat_map(|homes| (0..homes.lanes.len() as u32).map(|lane| homes.of(lane)));
    let bytes = each.flat_map(|home| (home as u32 % cells).to_le_bytes()).collect();
    Value { bytes, element: Element::of::<u32>() }
}

/// The distance nearest to zero that equals `distance` on a ring of `length` cells.
fn shortest(distance: i64, length: u32) -> i64 {
    let length = i64::from(length);
    (distance + length / 2).rem_euclid(length) - length / 2
}
