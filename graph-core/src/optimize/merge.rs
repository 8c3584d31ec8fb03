//! Tells which seats, and which whole clusters, can share their code.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cluster::{Cluster, Seat};
use super::cost;
use super::registers::Registers;
use crate::Shared;
use crate::buffer::View;
use crate::call::volume;
use crate::command::Argument;
use crate::compile::memory::{ARENA_ALIGNMENT, Transients};
use crate::compile::program::{Mapping, Proofs, Register};
use crate::plan::SUBMIT_COST;
use crate::shader::Kernel;
use crate::target::Target;

/// Fewer clusters than this gain nothing by merging, and nor do larger ones than this.
pub(super) const MIN_MERGED: usize = 4;
const MAX_MERGED_LANES: u64 = 64 << 10;

/// Seats with equal forms can be rows of one stage.
#[derive(PartialEq, Eq, Hash)]
struct Form {
    kernel: Shared<Kernel>,
    mapping: Mapping,
    barrier_before: bool,
    proofs: Proofs,
    /// Where the code has the launch built in.
    invocations: Option<Option<[u32; 3]>>,
    sources: SmallVec<Source, 4>,
    registers: Vec<(usize, usize)>,
}

#[derive(PartialEq, Eq, Hash)]
enum Source {
    Value,
    Param,
    /// An allocation, or one buffer in it, and the offset as far as a table cannot make up for it.
    Memory(u64, u64),
    Unguarded,
}

/// Numbers the forms of seats.
#[derive(Default)]
pub(super) struct Forms(FxHashMap<Form, u32>);

impl Forms {
    /// With `by_buffer`, seats on different buffers differ, even if one descriptor could see both.
    pub fn of(
        &mut self,
        seat: &Seat,
        registers: &Registers,
        transients: &Transients,
        by_buffer: bool,
    ) -> u32 {
        let call = &seat.member.call;
        let memory = |view: &View, step: Option<u64>| match step {
            Some(step) if !by_buffer && ARENA_ALIGNMENT.is_multiple_of(step) => {
                Source::Memory(transients.allocation(&view.storage), view.offset % step)
            }
            _ => {
                Source::Memory(view.storage.id, step.map_or(view.offset, |step| view.offset % step))
            }
        };
        let mut sources: SmallVec<_, _> = (call.bindings())
            .map(|(variable, argument)| match (argument, variable.layout.step()) {
                (Argument::Buffer(view), step) => memory(view, step),
                (Argument::Value(_), Some(_)) => Source::Value,
                (Argument::Param(_), Some(_)) => Source::Param,
                // It must start a descriptor of its own.
                (_, None) => Source::Memory(u64::MAX, seat.member.task as u64),
            })
            .collect();
        sources.extend(call.guard.is_none().then_some(Source::Unguarded));
        sources.extend(call.steering().map(|view| memory(view, Some(4))));
        let form = Form {
            kernel: call.kernel.clone(),
            mapping: seat.mapping,
            barrier_before: seat.barrier_before,
            proofs: seat.member.summary.proofs,
            invocations: (seat.mapping != Mapping::Direct).then(|| call.invocations()),
            sources,
            registers: registers.of(seat),
        };
        let next = self.0.len() as u32;
        *self.0.entry(form).or_insert(next)
    }
}

/// Independent clusters with equal outlines can be instances of one dispatch.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Outline {
    pub group: [u32; 3],
    pub groups: [u32; 3],
    pub forms: SmallVec<u32, 4>,
    pub registers: Vec<Register>,
}

impl Outline {
    /// One with no seats.
    pub fn bare(group: [u32; 3], groups: [u32; 3]) -> Self {
        Self { group, groups, forms: SmallVec::new(), registers: Vec::new() }
    }
}

/// How many clusters like this one, which has `groups`, one dispatch may run.
pub(super) fn most_instances(cluster: &Cluster, groups: [u32; 3], target: &Target) -> usize {
    let (first, lanes) = (&cluster.seats[0].member, volume(groups) * volume(cluster.group));
    // Instances lie along z, and are told apart by a table, which takes a binding.
    let has_table = first.call.arguments.len() + 1 < target.limits.bindings as usize;
    if !has_table || groups[2] > 1 || lanes > MAX_MERGED_LANES {
        return 1;
    }
    let cost = cluster.budget().cost.max(cost::weight(&first.call, &first.summary));
    let side_by_side = (u64::from(target.lanes) / lanes).max(1);
    u64::from(target.limits.groups[2]).min(SUBMIT_COST / cost.max(1) * side_by_side) as usize
}
