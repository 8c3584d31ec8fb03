//! What a cluster takes of the device and of the driver's time, and how much it may.

use super::cost;
use super::footprint::Novelty;
use super::member::Member;
use crate::call::volume;
use crate::compile::program::{DriverUsage, Mapping};
use crate::plan::{SUBMIT_COST, Unfused};
use crate::target::Target;

const MAX_BINDINGS: usize = 64;
/// In naga expressions, summed over the distinct kernels. It bounds the time to compile.
const MAX_CODE: usize = 4000;
/// More local memory than this, in a launch that fills the device, would leave cores part empty.
const ROOMY_LOCAL_BYTES: u64 = 16 << 10;
/// All of a dispatch's transients are alive at once, so joining calls can cost memory.
const MAX_TRANSIENT_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Budget {
    local_bytes: u64,
    largest_local: u64,
    code: usize,
    bindings: usize,
    transient_bytes: u64,
    /// The most loop iterations of an invocation, where the driver caps them.
    iterations: u64,
    /// As [`SUBMIT_COST`] counts it.
    pub cost: u64,
}

impl Budget {
    /// Adds one run of `member` in a dispatch of `groups`.
    pub fn with_work(
        mut self,
        member: &Member,
        mapping: Mapping,
        is_new_code: bool,
        groups: [u32; 3],
        target: &Target,
    ) -> Result<Self, Unfused> {
        let Member { call, summary, .. } = member;
        let (copies, lanes) = match mapping {
            Mapping::Serial { abreast } => (abreast, 128),
            _ => (1, target.lanes),
        };
        if is_new_code {
            self.local_bytes += member.local_bytes() * u64::from(copies);
            self.largest_local = self.largest_local.max(member.local_bytes());
            self.code += call.kernel.size;
            // Each type of parameter or constant may take a binding.
            self.bindings += call.arguments.iter().filter(|given| given.view().is_none()).count();
        }
        let waves = cost::lanes(member).div_ceil(lanes.into());
        self.cost = self.cost.saturating_add(waves.saturating_mul(cost::weight(call, summary)));
        if let Some(cap) = target.loop_cap {
            let usage = DriverUsage::from_member(member, mapping, target);
            // One more for the loop that the stage may be rolled into.
            self.iterations =
                self.iterations.saturating_add(usage.loop_iterations).saturating_add(1);
            if self.iterations > u64::from(cap) / 2 {
                return Err(Unfused::LoopCap);
            }
        }
        let fills_device = volume(groups) > u64::from(target.lanes) / 64;
        let room = if fills_device { ROOMY_LOCAL_BYTES.max(self.largest_local) } else { u64::MAX };
        if self.local_bytes > room.min(target.limits.local_memory.into()) {
            return Err(Unfused::LocalMemory);
        }
        if self.code > MAX_CODE || self.cost > SUBMIT_COST {
            return Err(Unfused::TooLarge);
        }
        Ok(self)
    }

    pub fn with_memory(mut self, novelty: Novelty, target: &Target) -> Result<Self, Unfused> {
        let adds_up = self.transient_bytes > 0 && novelty.transient_bytes > 0;
        self.bindings += novelty.views;
        self.transient_bytes += novelty.transient_bytes;
        // Two are kept back, for the table and for a loop's state.
        let is_full = self.bindings + 2 > MAX_BINDINGS.min(target.limits.bindings as usize);
        if is_full || adds_up && self.transient_bytes > MAX_TRANSIENT_BYTES {
            return Err(Unfused::TooLarge);
        }
        Ok(self)
    }
}
