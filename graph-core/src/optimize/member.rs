//! A call that the analysis understands, and the places that it touches in a given dispatch.

use std::sync::Arc;

use naga::BuiltIn;

use super::analysis::{Affine, Analyst, Axis, Lanes, Pattern, Span, Summary, Varies};
use crate::buffer::View;
use crate::call::Call;
use crate::compile::program::{Mapping, Part, has_bit};
use crate::compile::task::{Task, Work};
use crate::target::Target;

/// Each stage of a shader has its own variables, and drivers fail on a shader with too many.
const MAX_PRIVATE_BYTES: u64 = 256;

#[derive(Clone, Debug)]
pub(super) struct Member {
    /// The index of its task.
    pub task: usize,
    pub call: Arc<Call>,
    pub summary: Arc<Summary>,
    pub is_zeroing: bool,
    /// For an indirect launch that a direct one can stand in for, the groups of that.
    pub strided: Option<u32>,
}

/// Analyses each task, and hands lowering what that proves.
pub(super) fn survey(
    tasks: &mut [Task],
    analyst: &mut Analyst<'_>,
    target: &Target,
) -> Vec<Option<Member>> {
    let member = |(task, Task { work, .. }): (usize, &mut Task)| {
        let Work::Dispatch(program) = work else { return None };
        let [Part::Stage(stage)] = &mut *program.parts else { return None };
        let call = stage.calls[0].clone();
        let summary = analyst.summary(&call)?;
        stage.proofs = summary.proofs;
        stage.weight = super::cost::weight(&call, &summary);
        // The probe of the loop cap belongs to a dispatch of its own.
        program.loop_cap_status.is_none().then_some(())?;
        // Slices of a buffer that cannot be bound whole might have no descriptor in common.
        let is_bindable =
            call.accesses().all(|access| access.view.storage.size <= target.limits.binding_bytes);
        let is_one_piece = call.groups().is_none_or(|groups| target.limits.pieces(groups) == 1);
        let mut member =
            Member { task, call, summary, is_zeroing: program.is_zeroing, strided: None };
        member.strided =
            member.can_be_strided(target).then(|| super::cost::striding_groups(&member, target));
        let is_light = member.call.kernel.private_bytes <= MAX_PRIVATE_BYTES;
        // Workgroups that pass data to each other must stay the workgroups of one dispatch.
        let is_independent = !member.call.kernel.has_device_fence;
        (is_bindable && is_one_piece && is_light && is_independent).then_some(member)
    };
    tasks.iter_mut().enumerate().map(member).collect()
}

impl Member {
    /// The groups that it takes when it is spread over the device, if the host can say.
    pub fn groups(&self) -> Option<[u32; 3]> {
        self.call.groups().or(self.strided.map(|groups| [groups, 1, 1]))
    }

    /// An indirect dispatch stalls the device and can share with nothing. A fixed number of groups
    /// can loop over the work instead, which is as fast if that lies along x.
    fn can_be_strided(&self, target: &Target) -> bool {
        let patterns =
            self.summary.variables.iter().flat_map(|usage| usage.reads.iter().chain(&usage.writes));
        let is_along_x = patterns.clone().any(|pattern| pattern.at.group[0] != 0)
            && patterns.clone().all(|pattern| pattern.at.group[1..] == [0; 2]);
        let keeps_step =
            self.summary.barrier_control <= Varies::ByGroup && !self.summary.uses_subgroups;
        self.call.groups().is_none() && is_along_x && keeps_step && target.loop_cap.is_none()
    }

    /// Whether the kernel cannot tell how its invocations are grouped.
    pub fn is_loose(&self) -> bool {
        let kernel = &self.call.kernel;
        kernel.builtins.iter().all(|&builtin| builtin == BuiltIn::GlobalInvocationId)
            && kernel.locals.is_empty()
            && !kernel.has_barrier
            && !self.summary.uses_subgroups
    }

    /// Whether several of its groups can share the barriers of a larger one. Lanes that have no
    /// group then run on meaningless values, so no loop may hang on those.
    pub fn can_run_abreast(&self) -> bool {
        let keeps_step = self.summary.barrier_control == Varies::Never
            && self.summary.proofs.loops_end
            && !self.summary.has_unsteady_loop;
        !self.summary.uses_subgroups && (keeps_step || !self.call.kernel.has_barrier)
    }

    /// The memory model that a relay needs has no `coherent` or `volatile`.
    pub fn suits_memory_model(&self) -> bool {
        let mut globals = self.call.kernel.module.global_variables.iter();
        globals.all(|(_, global)| global.memory_decorations.is_empty())
    }

    /// Whether it reaches over the bus to the host's memory.
    pub fn uses_port(&self) -> bool {
        self.call.accesses().any(|access| access.view.is_port())
    }

    /// Whether the host knows how long it can take at most.
    pub fn is_bounded(&self) -> bool {
        self.summary.iterations.is_some() && self.call.groups().is_some()
    }

    /// The same, but running whatever the word `live` says.
    pub fn unguarded(&self, live: &View) -> Self {
        let call = match self.call.guard.as_ref() == Some(live) {
            true => Arc::new(Call { guard: None, ..Call::clone(&self.call) }),
            false => self.call.clone(),
        };
        Self { call, ..self.clone() }
    }

    /// Whether a lane may spin until one of another group has written.
    pub fn may_wait(&self) -> bool {
        let mut variables = self.call.kernel.variables.iter();
        self.summary.has_unsteady_loop && variables.any(|v| v.layout.has_atomics)
    }

    /// Whether any number of groups can run it at once, and all write the same.
    pub fn can_be_repeated(&self) -> bool {
        let usages = self.call.bindings().zip(&self.summary.variables);
        let mut written = usages.clone().filter(|(_, usage)| usage.writes.is_some());
        let is_plain = written.all(|((variable, argument), usage)| {
            let is_same = |other: &crate::command::Argument| {
                argument.view().zip(other.view()).is_some_and(|(a, b)| a.overlaps(b))
            };
            let mut others =
                usages.clone().filter(|((other, _), _)| other.handle != variable.handle);
            usage.is_written_once
                && usage.reads.is_none()
                && !others.any(|((_, other), _)| is_same(other))
        });
        let locals = self.call.kernel.locals.iter().enumerate();
        let is_defined = locals
            .clone()
            .all(|(i, local)| local.zeroed || has_bit(self.summary.proofs.written_first, i));
        is_plain
            && is_defined
            && !self.summary.has_atomics
            && !self.uses_port()
            && self.can_run_abreast()
    }

    /// The local memory that one of its groups really takes.
    pub fn local_bytes(&self) -> u64 {
        let locals = self.call.kernel.locals.iter().enumerate();
        locals
            .filter(|(i, _)| !has_bit(self.summary.proofs.lane_private, *i))
            .map(|(_, local)| local.bytes)
            .sum()
    }

    /// `pattern`, told by the ids of a dispatch with groups of `group`.
    pub fn seen_from(&self, pattern: &Pattern, mapping: Mapping, group: [u32; 3]) -> Pattern {
        let steps: Option<Vec<_>> = match mapping {
            Mapping::Direct if group == self.call.kernel.group => return *pattern,
            Mapping::Strided => {
                // One group runs a whole column, and the pattern is the same all down it.
                let mut lanes = pattern.lanes;
                (1..3).for_each(|axis| {
                    lanes.0[axis] = Axis::new(group[axis], Span::below(group[axis]))
                });
                return Pattern { lanes, ..*pattern };
            }
            Mapping::Serial { .. } | Mapping::Tiled { .. } => None,
            _ => (0..3).map(|axis| pattern.at.global_step(axis, &pattern.lanes)).collect(),
        };
        let (spans, steps) = match mapping {
            Mapping::Direct => (pattern.lanes.0.map(|axis| axis.global), steps),
            Mapping::Flattened(size) => {
                let pitches = [1, i64::from(size[0]), i64::from(size[0]) * i64::from(size[1])];
                (
                    size.map(Span::below),
                    steps.map(|steps| pitches.map(|pitch| steps[0].saturating_mul(pitch)).into()),
                )
            }
            _ => (group.map(Span::below), None),
        };
        let at = steps.map_or(pattern.range().into(), |steps| Affine {
            local: std::array::from_fn(|axis| steps[axis]),
            group: std::array::from_fn(|axis| steps[axis].saturating_mul(group[axis].into())),
            rest: pattern.at.rest,
        });
        Pattern { at, lanes: Lanes::of(group, spans) }
    }
}
