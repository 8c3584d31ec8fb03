//! What the compiler must know of a device.

mod costs;

use std::ops::RangeInclusive;

pub use costs::{CompileCosts, Costs, InstructionCosts};
pub use naga::valid::Capabilities;

use crate::call::{divide, volume};

/// The limits of a device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes of local (workgroup) memory that one group may use.
    pub local_memory: u32,
    /// The largest group along each axis.
    pub group_size: [u32; 3],
    /// The most invocations in one group.
    pub group_invocations: u32,
    /// The most groups along each axis of an indirect launch. Other launches may be larger.
    pub groups: [u32; 3],
    /// The sizes that a subgroup may have, where the device has subgroup operations.
    pub subgroup_sizes: Option<RangeInclusive<u32>>,
    /// The largest buffer, in bytes.
    pub buffer_bytes: u64,
    /// The largest slice that one shader variable can be bound to, in bytes.
    pub binding_bytes: u64,
    /// The most buffers that one kernel can use.
    pub bindings: u32,
}

impl Limits {
    /// The dispatches that a launch of `groups` has to be split into.
    pub(crate) fn pieces(&self, groups: [u32; 3]) -> u64 {
        volume(divide(groups, self.groups))
    }
}

/// A device, as far as planning cares.
#[derive(Clone, Debug)]
pub struct Target {
    /// Tells this device's handles from those of others.
    pub id: u64,
    pub limits: Limits,
    pub capabilities: Capabilities,
    /// A descriptor starts at a multiple of this many bytes, and so does every buffer.
    pub binding_alignment: u64,
    /// Words of push constants.
    pub immediate_words: u32,
    /// Whether dispatches on disjoint parts of one allocation run side by side.
    pub pools_memory: bool,
    /// Whether a kernel can use the host memory that uploads and downloads pass through.
    pub binds_ports: bool,
    /// Loop iterations, in all, after which the driver silently ends an invocation's loops.
    pub loop_cap: Option<u32>,
    /// About how many invocations execute an instruction at once.
    pub lanes: u32,
    pub costs: Costs,
    /// The memory that transients may take beyond what running the nodes one at a time needs, so
    /// that independent work can overlap.
    pub transient_budget_bytes: u64,
    /// Present if the groups of one dispatch can pass data to each other.
    pub meetings: Option<Meetings>,
}

/// How the groups of a dispatch wait for each other. These decide its speed, never its results.
#[derive(Clone, Copy, Debug)]
pub struct Meetings {
    /// How many groups, of any size, are known to run at the same time.
    pub groups: u32,
    /// How often a group looks for the others before it gives up: at the first meeting, and later.
    pub patience: [u32; 2],
}

impl Meetings {
    /// A group that has not started within milliseconds is waiting for another to end. One that has
    /// started is given up only after longer than any watchdog allows.
    pub fn of(groups: u32) -> Self {
        Self { groups, patience: [1 << 14, 1 << 26] }
    }
}

impl Target {
    pub const TRANSIENT_BUDGET_BYTES: u64 = 16 << 20;

    /// A mid-sized GPU, for planning with no device at hand.
    pub fn typical() -> Self {
        Self {
            id: crate::unique_id(),
            limits: Limits {
                local_memory: 48 << 10,
                group_size: [1024, 1024, 64],
                group_invocations: 1024,
                groups: [65_535; 3],
                subgroup_sizes: Some(32..=32),
                buffer_bytes: 1 << 32,
                binding_bytes: 1 << 31,
                bindings: 64,
            },
            capabilities: Capabilities::all(),
            binding_alignment: 32,
            immediate_words: 32,
            pools_memory: true,
            binds_ports: true,
            loop_cap: None,
            lanes: 8192,
            costs: Costs::GPU,
            transient_budget_bytes: Self::TRANSIENT_BUDGET_BYTES,
            meetings: None,
        }
    }
}
