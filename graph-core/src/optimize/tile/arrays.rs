//! Finds the buffers that a stretch of kernels has to keep in tiles.

use super::{LANES, MAX_ARRAYS, MAX_CELLS};
use crate::buffer::View;
use crate::optimize::analysis::Span;
use crate::optimize::member::Member;
use crate::shader::{Form, Layout, VariableOf};
use crate::target::Target;

/// An array that the stretch changes and reads again.
pub(super) struct Array {
    pub view: View,
    pub variable: VariableOf,
}

impl Array {
    pub fn layout(&self) -> &Layout {
        let (kernel, index) = &self.variable;
        &kernel.variables[*index].layout
    }

    pub fn cells(&self) -> u64 {
        self.layout().count(self.view.size)
    }
}

/// All uses of one buffer.
struct Uses {
    array: Array,
    /// Whether all see the same bytes, as an array of the same type.
    is_alike: bool,
    is_read: bool,
    written: Vec<Span>,
}

impl Uses {
    /// Groups do not keep step, so a buffer that is written can stay in memory only if nothing
    /// reads it and each step writes another part.
    fn needs_tile(&mut self) -> bool {
        self.written.sort_unstable_by_key(|span| span.lo);
        let is_rewritten = self.written.windows(2).any(|pair| pair[0].hi >= pair[1].lo);
        !self.written.is_empty() && (self.is_read || is_rewritten || !self.is_alike)
    }

    fn allows_tile(&self) -> bool {
        let layout = self.array.layout();
        self.is_alike && layout.is_dense() && !layout.has_atomics
    }
}

/// The arrays that have to be tiled, if there are some and all can be. They are equally long.
pub(super) fn find<'m>(
    members: impl Iterator<Item = &'m Member>,
    target: &Target,
) -> Option<Vec<Array>> {
    let mut buffers = survey(members, target)?;
    buffers.retain_mut(Uses::needs_tile);
    let cells = buffers.first()?.array.cells();
    let cell_bytes: u64 = buffers.iter().map(|uses| u64::from(uses.array.layout().stride)).sum();
    let fits = buffers.len() <= MAX_ARRAYS
        && cells <= MAX_CELLS
        && cell_bytes * u64::from(LANES) <= target.limits.local_memory.into();
    (fits && buffers.iter().all(|uses| uses.allows_tile() && uses.array.cells() == cells))
        .then(|| buffers.into_iter().map(|uses| uses.array).collect())
}

/// `None` if there are more buffers than one dispatch could bind.
fn survey<'m>(members: impl Iterator<Item = &'m Member>, target: &Target) -> Option<Vec<Uses>> {
    let mut buffers: Vec<Uses> = Vec::new();
    for Member { call, summary, .. } in members {
        let usages = call.bindings().zip(&summary.variables);
        for (index, ((variable, argument), usage)) in usages.enumerate() {
            let Some(view) = argument.view() else { continue };
            let known = buffers.iter().position(|uses| uses.array.view.storage == view.storage);
            let uses = match known {
                Some(at) => &mut buffers[at],
                None => buffers.push_mut(Uses {
                    array: Array { view: view.clone(), variable: (call.kernel.clone(), index) },
                    is_alike: true,
                    is_read: false,
                    written: Vec::new(),
                }),
            };
            uses.is_alike &= uses.array.view.bytes() == view.bytes()
                && uses.array.layout().signature == variable.layout.signature
                && matches!(variable.layout.form, Form::Array { .. });
            uses.is_read |= usage.reads.is_some();
            uses.written.extend(usage.writes.map(|pattern| pattern.range()));
        }
        if buffers.len() + MAX_ARRAYS * 2 > target.limits.bindings.min(64) as usize {
            return None;
        }
    }
    Some(buffers)
}
