//! Barriers. They cover all memory, and textures keep one layout, so none names a resource.

use ash::vk;
use command_graph_core::plan::{Groups, Op};

/// # Safety
/// `commands` must be recording.
pub(super) unsafe fn barrier(
    device: &ash::Device,
    commands: vk::CommandBuffer,
    from: Scope,
    to: Scope,
) {
    let memory =
        [vk::MemoryBarrier::default().src_access_mask(from.writes).dst_access_mask(to.all)];
    let flags = vk::DependencyFlags::empty();
    // SAFETY: by the caller's promise, and each access belongs to one of the stages.
    unsafe {
        device.cmd_pipeline_barrier(commands, from.stages, to.stages, flags, &memory, &[], &[])
    };
}

/// One side of a barrier.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scope {
    stages: vk::PipelineStageFlags,
    writes: vk::AccessFlags,
    all: vk::AccessFlags,
}

impl Scope {
    const NONE: Self = Self::new(Stage::empty(), Access::empty(), Access::empty());
    pub const COMPUTE: Self =
        Self::new(Stage::COMPUTE_SHADER, Access::SHADER_READ, Access::SHADER_WRITE);
    pub const TRANSFER: Self =
        Self::new(Stage::TRANSFER, Access::TRANSFER_READ, Access::TRANSFER_WRITE);
    const INDIRECT: Self =
        Self::new(Stage::DRAW_INDIRECT, Access::INDIRECT_COMMAND_READ, Access::empty());
    pub const HOST: Self = Self::new(Stage::HOST, Access::HOST_READ, Access::HOST_WRITE);
    /// All that a segment can do.
    pub const DEVICE: Self = Self::COMPUTE.and(Self::TRANSFER).and(Self::INDIRECT);

    const fn new(stages: Stage, reads: Access, writes: Access) -> Self {
        Self { stages, writes, all: Access::from_raw(reads.as_raw() | writes.as_raw()) }
    }

    pub const fn and(self, other: Self) -> Self {
        Self {
            stages: Stage::from_raw(self.stages.as_raw() | other.stages.as_raw()),
            writes: Access::from_raw(self.writes.as_raw() | other.writes.as_raw()),
            all: Access::from_raw(self.all.as_raw() | other.all.as_raw()),
        }
    }

    pub fn of(ops: &[Op]) -> Self {
        ops.iter().fold(Self::NONE, |scope, op| {
            match op.work.dispatches().first().map(|d| d.groups) {
                Some(Groups::Direct(_)) => scope.and(Self::COMPUTE),
                Some(Groups::Indirect(_)) => scope.and(Self::COMPUTE).and(Self::INDIRECT),
                None => scope.and(Self::TRANSFER),
            }
        })
    }
}

type Stage = vk::PipelineStageFlags;
type Access = vk::AccessFlags;
