//! The bytes that a cluster's seats touch, and what a newcomer's conflicts with them call for.

use std::ops::Range;

use super::analysis::{Affine, Band, Lanes, Pattern, Sharing, Span};
use super::member::Member;
use crate::buffer::{Home, View};
use crate::command::Name;
use crate::compile::program::Mapping;
use crate::plan::Unfused;
use crate::shader::Form;

/// The most that are kept of one buffer.
const MAX_FOOTPRINTS: usize = 96;

/// The bytes of a buffer that a seat reads, or writes, by the ids of the dispatch.
#[derive(Clone, Debug)]
pub(super) struct Footprint {
    view: View,
    /// Two footprints are seen through one shader variable if these are equal.
    through: (Name, u64),
    writes: bool,
    /// Whether every group does this for itself.
    is_repeated: bool,
    bytes: Pattern,
    /// How many barriers there were before its latest use.
    epoch: u32,
}

/// Those of all of a cluster's seats.
#[derive(Clone, Debug, Default)]
pub(super) struct Footprints {
    /// Sorted by buffer.
    known: Vec<Footprint>,
    barriers: u32,
}

/// The memory that a seat is the first in its cluster to use.
#[derive(Default)]
pub(super) struct Novelty {
    pub views: usize,
    pub transient_bytes: u64,
}

impl Footprints {
    fn of_same_buffer(&self, footprint: &Footprint) -> Range<usize> {
        let id = footprint.view.storage.id;
        let start = self.known.partition_point(|old| old.view.storage.id < id);
        start..start + self.known[start..].partition_point(|old| old.view.storage.id == id)
    }

    /// Whether a seat with these footprints has to follow a barrier, if it can join at all.
    pub fn need_barrier(&self, footprints: &[Footprint]) -> Result<bool, Unfused> {
        let mut needs_barrier = false;
        for new in footprints {
            let buffer = || new.view.storage.to_string();
            for old in &self.known[self.of_same_buffer(new)] {
                match old.sharing(new) {
                    Sharing::Nobody => {}
                    // A shader compiler takes two variables to be two pieces of memory. NVIDIA's
                    // then reads one ahead of a write to the other, barrier or not.
                    Sharing::SameLane | Sharing::SameGroup if old.through != new.through => {
                        return Err(Unfused::TwoTypes(buffer()));
                    }
                    Sharing::SameLane => {}
                    Sharing::SameGroup => needs_barrier |= old.epoch == self.barriers,
                    Sharing::Anybody => return Err(Unfused::CrossesGroups(buffer())),
                }
            }
        }
        Ok(needs_barrier)
    }

    pub fn novelty(&self, footprints: &[Footprint]) -> Novelty {
        let mut novelty = Novelty::default();
        for (index, new) in footprints.iter().enumerate() {
            let (known, storage) = (&self.known[self.of_same_buffer(new)], &new.view.storage);
            let is_bound = known.iter().chain(&footprints[..index]).any(|old| {
                (&old.view.storage, old.view.offset, &old.through)
                    == (storage, new.view.offset, &new.through)
            });
            novelty.views += usize::from(!is_bound);
            if known.is_empty() && matches!(storage.home, Home::Transient { .. }) {
                novelty.transient_bytes += storage.size;
            }
        }
        novelty
    }

    pub fn are_crowded(&self, footprints: &[Footprint]) -> bool {
        footprints.iter().any(|new| self.of_same_buffer(new).len() >= MAX_FOOTPRINTS)
    }

    pub fn note(&mut self, footprints: Vec<Footprint>, after_barrier: bool) {
        self.barriers += u32::from(after_barrier);
        for new in footprints {
            let (places, epoch) = (self.of_same_buffer(&new), self.barriers);
            match self.known[places.clone()].iter_mut().find(|old| old.can_absorb(&new)) {
                Some(old) => (old.bytes, old.epoch) = (old.bytes.hull(&new.bytes), epoch),
                None => self.known.insert(places.end, Footprint { epoch, ..new }),
            }
        }
    }
}

impl Footprint {
    /// Which invocations of a `later` footprint may conflict with one of this.
    fn sharing(&self, later: &Self) -> Sharing {
        if !(self.writes || later.writes) || !self.view.overlaps(&later.view) {
            Sharing::Nobody
        } else if self.is_repeated && !later.writes {
            // Whichever group's write a reader sees, it is the same value.
            Sharing::SameGroup
        } else if self.is_repeated || later.is_repeated {
            Sharing::Anybody
        } else {
            self.bytes.sharing(&later.bytes)
        }
    }

    /// Whether one hull can stand for both, with nothing finer lost.
    fn can_absorb(&self, other: &Self) -> bool {
        let is_vague = |bytes: &Pattern| bytes.at.has_steps_of(&Affine::constant(0));
        let (ours, theirs) = (&self.bytes, &other.bytes);
        (self.writes, self.is_repeated, &self.view, &self.through)
            == (other.writes, other.is_repeated, &other.view, &other.through)
            && (ours == theirs || is_vague(ours) && is_vague(theirs) && ours.lanes == theirs.lanes)
    }
}

/// Those of `member`, in a dispatch of `groups` groups of `group`.
pub(super) fn footprints(
    member: &Member,
    mapping: Mapping,
    group: [u32; 3],
    groups: [u32; 3],
) -> Vec<Footprint> {
    let is_repeated = matches!(mapping, Mapping::Serial { .. }) && groups != [1; 3];
    let mut all = Vec::with_capacity(member.call.arguments.len() + 1);
    let mut add = |view: &View, through, writes, bytes: Option<Pattern>| {
        let bytes = bytes.unwrap_or_else(|| anywhere(view, group, groups));
        all.push(Footprint { view: view.clone(), through, writes, is_repeated, bytes, epoch: 0 });
    };
    for ((variable, argument), usage) in member.call.bindings().zip(&member.summary.variables) {
        let Some(view) = argument.view() else { continue };
        let (layout, stride) = (&variable.layout, i64::from(variable.layout.stride));
        let phase = layout.step().map_or(view.offset, |step| view.offset % step);
        let through = || (layout.signature.clone(), phase);
        let in_bytes = |elements: &Pattern| {
            let Pattern { at, lanes } = member.seen_from(elements, mapping, group);
            let item = Span::below(stride).plus(Span::point(view.offset as i64));
            Pattern { at: at.times(stride).plus(&item.into()), lanes }
        };
        let has_elements = !matches!(layout.form, Form::Tail { .. });
        for Band { pattern, writes } in &usage.bands {
            add(view, through(), *writes, has_elements.then(|| in_bytes(pattern)));
        }
        // A variable that is never touched still takes a binding.
        if usage.bands.is_empty() {
            add(view, through(), false, None);
        }
    }
    for view in member.call.steering() {
        add(view, ("u32".into(), 0), false, None);
    }
    all
}

/// Any byte of `view`, by any lane of the dispatch.
fn anywhere(view: &View, group: [u32; 3], groups: [u32; 3]) -> Pattern {
    let ids = std::array::from_fn(|i| Span::below(i64::from(group[i]) * i64::from(groups[i])));
    let bytes = Span::below(view.size as i64).plus(Span::point(view.offset as i64));
    Pattern { at: bytes.into(), lanes: Lanes::of(group, ids) }
}
