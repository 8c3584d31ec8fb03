//! Gives descriptors to the places where a program's code sees memory.

use smallvec::SmallVec;

use crate::Result;
use crate::buffer::overlap;
use crate::compile::program::MAX_RELAY_BINDINGS;
use crate::plan::{Memory, Window, Windows};
use crate::shader::{Layout, window_start};
use crate::target::Target;

/// One variable of one stage, and the memory that it sees in each row.
pub(super) struct Site<'p> {
    pub rows: SmallVec<Window, 1>,
    hull: Window,
    signature: &'p str,
    /// `None` for a struct with a runtime-sized tail, which must start its descriptor.
    pub stride: Option<u64>,
    pub writes: bool,
    pub slot: usize,
}

pub(super) type Sites<'p> = SmallVec<Site<'p>, 4>;

pub(super) struct Slots<'p> {
    pub sites: Sites<'p>,
    /// What each descriptor sees, and whether it is writable.
    pub windows: Windows,
    pub writable: SmallVec<bool, 16>,
    /// In a relay, a bit for each that shares bytes with another, where either is written.
    pub aliased: u128,
}

impl<'p> Site<'p> {
    pub fn new(rows: SmallVec<Window, 1>, layout: &'p Layout, writes: bool) -> Self {
        // WGSL has no read-only atomics.
        let writes = writes || layout.has_atomics;
        Self { signature: &layout.signature, stride: layout.step(), writes, ..Self::of_words(rows) }
    }

    /// Words that only the library's own code reads.
    pub fn of_words(rows: SmallVec<Window, 1>) -> Self {
        let hull = rows.iter().fold(rows[0], |hull, &row| span(hull, row));
        Self { rows, hull, signature: "u32", stride: Some(4), writes: false, slot: 0 }
    }

    /// Sites can share a descriptor only if these are equal.
    fn class(&self) -> (Memory, &'p str, u64) {
        let offset = self.hull.offset;
        (self.hull.memory, self.signature, self.stride.map_or(offset, |stride| offset % stride))
    }
}

fn span(a: Window, b: Window) -> Window {
    let offset = a.offset.min(b.offset);
    Window { offset, size: a.bytes().end.max(b.bytes().end) - offset, ..a }
}

impl<'p> Slots<'p> {
    /// Gives each site a descriptor. Sites that overlap share one: a shader compiler takes distinct
    /// variables never to alias.
    pub fn assign(mut sites: Sites<'p>, target: &Target) -> Result<Self> {
        let mut order: SmallVec<usize, 8> = (0..sites.len()).collect();
        order.sort_by_key(|&index| (sites[index].class(), sites[index].hull.offset));
        // Each slot with the first of its sites, by which slots are numbered: addresses vary from
        // dispatch to dispatch, and shapes should not.
        let mut slots: SmallVec<(usize, Window), 4> = SmallVec::new();
        for &index in &order {
            let site = &sites[index];
            let is_table = matches!(site.hull.memory, Memory::Params | Memory::Constants);
            match slots.last_mut() {
                Some((first, hull))
                    if sites[*first].class() == site.class()
                        && (is_table || site.hull.offset < hull.bytes().end) =>
                {
                    (*first, *hull) = (index.min(*first), span(*hull, site.hull));
                }
                _ => slots.push((index, site.hull)),
            }
            sites[index].slot = slots.len() - 1;
        }
        let mut writable = SmallVec::from_iter(std::iter::repeat_n(false, slots.len()));
        for site in sites.iter_mut() {
            site.slot = slots.iter().filter(|slot| slot.0 < slots[site.slot].0).count();
            writable[site.slot] |= site.writes;
        }
        slots.sort_unstable_by_key(|slot| slot.0);

        let window = |(first, hull): (usize, Window)| descriptor(hull, sites[first].stride, target);
        let windows: Windows = slots.into_iter().map(window).collect::<Result<_>>()?;
        if !target.pools_memory {
            // wgpu tracks whole buffers, and refuses one that is both read-only and writable.
            for (index, window) in windows.iter().enumerate() {
                let mut others = windows.iter().zip(&writable);
                writable[index] =
                    others.any(|(other, &writes)| writes && other.memory == window.memory);
            }
        }
        Ok(Self { sites, windows, writable, aliased: 0 })
    }

    /// Makes these the slots of a relay, of which the last is the `word` that its groups meet at.
    ///
    /// A relay's levels may see the same bytes as different types. A driver takes what it is told
    /// is read-only never to change, so all such slots become writable.
    pub fn add_meeting(&mut self, word: Window) -> Result<()> {
        if self.windows.len() >= MAX_RELAY_BINDINGS as usize {
            refuse!(Limit, "a relay needs {} buffers", self.windows.len());
        }
        let slots = self.windows.iter().zip(&self.writable).enumerate();
        for (index, (window, writes)) in slots.clone() {
            for (other, (seen, is_written)) in slots.clone().take(index) {
                let overlaps =
                    window.memory == seen.memory && overlap(&window.bytes(), &seen.bytes());
                if overlaps && (*writes || *is_written) {
                    self.aliased |= 1 << index | 1 << other;
                }
            }
        }
        for (index, writes) in self.writable.iter_mut().enumerate() {
            *writes |= self.aliased >> index & 1 == 1;
        }
        self.windows.push(word);
        self.writable.push(true);
        Ok(())
    }
}

/// The window of a descriptor that reaches `hull` in whole strides.
fn descriptor(hull: Window, stride: Option<u64>, target: &Target) -> Result<Window> {
    let Some(offset) = window_start(hull.offset, stride, target.binding_alignment) else {
        refuse!(Internal, "no descriptor can reach {hull:?}");
    };
    let size =
        (hull.bytes().end - offset).next_multiple_of(stride.unwrap_or(1)).next_multiple_of(4);
    let limit = target.limits.binding_bytes;
    if size > limit {
        refuse!(
            Limit,
            "overlapping slices span {size} bytes, but the device binds at most {limit}"
        );
    }
    Ok(Window { offset, size, ..hull })
}
