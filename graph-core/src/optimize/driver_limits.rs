//! What a generated shader takes of the driver's compile time, and of its cap on loop iterations.

use super::cost;
use super::member::Member;
use crate::compile::program::{DriverUsage, Mapping, Part, has_bit};
use crate::target::{CompileCosts, Target};

impl DriverUsage {
    /// That of one stage that runs `member`.
    pub(super) fn from_member(member: &Member, mapping: Mapping, target: &Target) -> Self {
        if target.costs.compile.is_none() && target.loop_cap.is_none() {
            return Self::default();
        }
        let kernel = Self {
            compile_ns: target.costs.compile.map_or(0, |costs| estimate_compile_ns(member, &costs)),
            loop_iterations: member.summary.max_counted_iterations().unwrap_or(u64::MAX),
        };
        match mapping {
            Mapping::Serial { .. } if member.call.groups().is_none() => {
                Self { loop_iterations: u64::MAX, ..kernel }
            }
            Mapping::Serial { abreast } => match cost::groups(member).div_ceil(abreast.into()) {
                1 => kernel,
                round_count => kernel.repeat_in_loop(round_count, target),
            },
            Mapping::Tiled { homes: Some(_) } => {
                let round_count = cost::lanes(member).div_ceil(super::tile::LANES.into());
                kernel.repeat_in_loop(round_count, target)
            }
            _ => kernel,
        }
    }

    pub(super) fn from_parts(parts: &[Part], target: &Target) -> Self {
        let get_usage = |part: &Part| match part {
            Part::Stage(stage) => stage.driver_usage,
            Part::Barrier | Part::Meeting => {
                let compile_ns = target.costs.compile.map_or(0, |c| c.instruction_ns.barrier);
                Self { compile_ns, loop_iterations: 0 }
            }
            Part::Repeat { count, live, parts } => {
                let body = Self::from_parts(parts, target);
                let looped = body.repeat_in_loop((*count).into(), target);
                // A loop with a second exit is not unrolled.
                if live.is_some() { Self { compile_ns: body.compile_ns, ..looped } } else { looped }
            }
            // The driver executes every case in each iteration, and masks all but one.
            Part::Choice { picks, arms } => {
                let cases = arms.iter().map(|arm| Self::from_parts(arm, target));
                let switch = cases.fold(Self { compile_ns: 0, loop_iterations: 1 }, Self::add);
                switch.repeat_in_loop(picks.len() as u64, target)
            }
            Part::Leg(leg) => Self::from_parts(&leg.program.parts, target),
        };
        parts.iter().map(get_usage).fold(Self::default(), Self::add)
    }

    pub(super) fn max(self, other: Self) -> Self {
        Self {
            compile_ns: self.compile_ns.max(other.compile_ns),
            loop_iterations: self.loop_iterations.max(other.loop_iterations),
        }
    }

    fn add(self, other: Self) -> Self {
        Self {
            compile_ns: self.compile_ns.saturating_add(other.compile_ns),
            loop_iterations: self.loop_iterations.saturating_add(other.loop_iterations),
        }
    }

    fn repeat_in_loop(self, trip_count: u64, target: &Target) -> Self {
        let is_unrolled =
            target.costs.compile.is_some_and(|c| trip_count <= c.max_unrolled_trip_count);
        Self {
            compile_ns: self.compile_ns.saturating_mul(if is_unrolled { trip_count } else { 1 }),
            // The iteration that only leaves the loop executes the body too, masked.
            loop_iterations: self.loop_iterations.saturating_add(1).saturating_mul(trip_count + 1),
        }
    }

    /// The largest trip count of a loop around this code that keeps within the driver's cap.
    pub(super) fn get_max_trip_count(self, target: &Target) -> u64 {
        let per_trip = self.loop_iterations.saturating_add(1);
        target.loop_cap.map_or(u64::MAX, |cap| (u64::from(cap) / per_trip).saturating_sub(2))
    }

    pub(super) fn is_within_limits(self, target: &Target) -> bool {
        target.costs.compile.is_none_or(|costs| self.compile_ns <= costs.max_shader_ns)
            && target.loop_cap.is_none_or(|cap| self.loop_iterations < cap.into())
    }
}

/// The driver may unroll a kernel's own loops, so its code counts as at least what it executes.
pub(super) fn estimate_compile_ns(member: &Member, costs: &CompileCosts) -> u64 {
    let (kernel, summary) = (&member.call.kernel, &member.summary);
    let max_unrolled = |count: u64| count.saturating_mul(costs.max_unrolled_trip_count);
    let unroll = |count: u64, executed: u64| executed.clamp(count, max_unrolled(count));
    let code = summary.code_size;
    let is_zeroed = |&(index, local): &(usize, &crate::shader::Local)| {
        local.zeroed && !has_bit(summary.proofs.written_first | summary.proofs.lane_private, index)
    };
    let zeroed_words = kernel.locals.iter().enumerate().filter(is_zeroed).map(|(_, l)| l.bytes / 4);
    let zeroing_stores = zeroed_words.sum::<u64>().div_ceil(kernel.group_invocations().into());
    let accesses = unroll(code.memory_accesses, summary.accesses + summary.local_accesses);
    let operations = unroll(code.operations, summary.operations);
    let each = costs.instruction_ns;
    [
        (operations, each.operation),
        (code.transcendentals * operations / code.operations.max(1), costs.transcendental_ns),
        (accesses, each.buffer_access),
        (zeroing_stores, each.local_access),
        (summary.barriers.min(max_unrolled(code.operations)), each.barrier),
    ]
    .into_iter()
    .fold(0, |total: u64, (count, ns)| total.saturating_add(count.saturating_mul(ns)))
}
