//! Control and memory barriers.
//!
//! naga's barriers have no scope. Its `ControlBarrier` promises only the workgroup, and back ends
//! narrow it to that. Its `MemoryBarrier` on storage has device scope, which back ends keep or
//! reject. So a barrier that orders buffers across workgroups always becomes a `MemoryBarrier`.

use naga::{Barrier, Statement};
use spirv::{MemorySemantics, Op, Scope};

use super::Translator;
use crate::Result;
use crate::shader::spirv::parse::{Instruction, decode_enumerant};
use crate::shader::spirv::{Id, SourceLanguage};

/// The memory that a barrier orders, and among which invocations.
#[derive(Clone, Copy)]
struct Fence {
    scope: Scope,
    memory: Barrier,
}

impl Fence {
    fn exceeds_workgroup(self) -> bool {
        !matches!(self.scope, Scope::Invocation | Scope::Subgroup | Scope::Workgroup)
    }
}

impl Translator<'_, '_> {
    /// Translates the barriers among `instructions`, which have no memory access between them.
    pub(super) fn translate_barriers(&mut self, instructions: &[Instruction]) -> Result<()> {
        let mut barriers = Vec::new();
        for instruction in instructions {
            barriers.push(match (instruction.op, &instruction.operands[..]) {
                (Op::MemoryBarrier, &[scope, semantics]) => {
                    (None, self.get_fence(scope, semantics)?)
                }
                (Op::ControlBarrier, &[execution, scope, semantics]) => {
                    (Some(self.get_scope(execution)?), self.get_fence(scope, semantics)?)
                }
                _ => continue,
            });
        }
        // A workgroup's control barrier absorbs its neighbours' fences, up to its own scope.
        let has_workgroup_barrier = barriers.iter().any(|it| it.0 == Some(Scope::Workgroup));
        let mut memory = barriers.iter().fold(Barrier::WORK_GROUP, |all, it| all | it.1.memory);
        if self.context.program.language == SourceLanguage::Glsl {
            // More than GLSL promises, but shaders written for release 0.1 may rely on it.
            memory |= Barrier::STORAGE | self.select_used_memory(Barrier::TEXTURE);
        }
        for (execution, fence) in barriers {
            let is_covered = match execution {
                _ if has_workgroup_barrier => !self.is_device_fence(fence),
                Some(Scope::Subgroup) => fence.scope == Scope::Subgroup,
                _ => false,
            };
            let fences = if is_covered { None } else { Some(fence) };
            fences.inspect(|&fence| self.emit_fence(fence));
            let flags = match execution {
                None => continue,
                Some(Scope::Workgroup) => memory,
                Some(Scope::Subgroup) => Barrier::SUB_GROUP | Barrier::WORK_GROUP | fence.memory,
                Some(other) => refuse!(
                    Unsupported,
                    "a control barrier with the execution scope `{other:?}` is not supported; \
                     split the kernel in two"
                ),
            };
            self.builder.push(Statement::ControlBarrier(flags));
            fences.inspect(|&fence| self.emit_fence(fence));
        }
        Ok(())
    }

    pub(super) fn emit_memory_barrier(&mut self, scope: Id, semantics: Id) -> Result<()> {
        let fence = self.get_fence(scope, semantics)?;
        self.emit_fence(fence);
        Ok(())
    }

    pub(super) fn get_scope(&self, id: Id) -> Result<Scope> {
        decode_enumerant(Scope::from_u32, self.get_constant_word(id)?)
    }

    fn get_fence(&mut self, scope: Id, semantics: Id) -> Result<Fence> {
        use MemorySemantics as S;
        let semantics = S::from_bits_retain(self.get_constant_word(semantics)?);
        let mut memory = Barrier::empty();
        memory.set(
            Barrier::STORAGE,
            semantics.intersects(S::UNIFORM_MEMORY | S::CROSS_WORKGROUP_MEMORY),
        );
        memory.set(Barrier::WORK_GROUP, semantics.contains(S::WORKGROUP_MEMORY));
        memory.set(Barrier::TEXTURE, semantics.contains(S::IMAGE_MEMORY));
        let fence =
            Fence { scope: self.get_scope(scope)?, memory: self.select_used_memory(memory) };
        self.context.found.has_device_buffer_fence |= self.is_device_fence(fence);
        self.context.found.has_device_image_fence |=
            fence.exceeds_workgroup() && fence.memory.contains(Barrier::TEXTURE);
        Ok(fence)
    }

    /// Removes from `memory` the kinds of resource that the entry point does not write.
    fn select_used_memory(&self, memory: Barrier) -> Barrier {
        let written = self.context.known.usages.iter().filter(|(_, usage)| usage.is_written);
        let used = written.fold(Barrier::WORK_GROUP, |used, (&resource, _)| match resource {
            _ if self.context.is_buffer(resource) => used | Barrier::STORAGE,
            _ if self.context.is_descriptor(resource) => used | Barrier::TEXTURE,
            _ => used,
        });
        memory & used
    }

    /// Whether `fence` can pass data between workgroups. Without a buffer that is coherent, or both
    /// read and written, no workgroup can see what another wrote.
    fn is_device_fence(&self, fence: Fence) -> bool {
        let mut usages = self.context.known.usages.iter();
        fence.exceeds_workgroup()
            && fence.memory.contains(Barrier::STORAGE)
            && usages.any(|(&resource, usage)| {
                self.context.is_buffer(resource)
                    && (usage.is_coherent || usage.is_volatile || usage.is_read && usage.is_written)
            })
    }

    fn emit_fence(&mut self, fence: Fence) {
        if fence.scope != Scope::Invocation && !fence.memory.is_empty() {
            let scope =
                if fence.scope == Scope::Subgroup { Barrier::SUB_GROUP } else { Barrier::empty() };
            self.builder.push(Statement::MemoryBarrier(fence.memory | scope));
        }
    }
}
