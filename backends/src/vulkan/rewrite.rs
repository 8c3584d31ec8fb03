//! Changes to naga's SPIR-V that naga has no option for.

use command_graph_core::Result;
use command_graph_core::spirv_words::{Writer, instructions};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Capability, Decoration, MemoryAccess, MemoryModel, MemorySemantics, Op, StorageClass};

/// WGSL's `storageBarrier` covers one group, but naga asks for the whole device, for which NVIDIA's
/// driver waits until every write has left the core. This sets each such barrier's memory scope to
/// its execution scope.
///
/// `OpMemoryBarrier` keeps its scope: it is how a kernel passes data between workgroups.
pub(super) fn narrow_barriers(words: &[u32]) -> Result<Vec<u32>> {
    let mut out = Writer::like(words);
    for instruction in instructions(words) {
        match instruction? {
            (op @ Op::ControlBarrier, &[scope, _, order]) => out.push(op, &[scope, scope, order]),
            (op, operands) => out.push(op, operands),
        }
    }
    Ok(out.finish())
}

/// Puts a module under Vulkan's memory model, with every barrier making all accesses to buffers and
/// local memory available and visible within its scope.
///
/// The older model passes data between groups only through `Coherent` variables, which no core
/// caches. Under this one a core's cache serves until the next meeting, as it does in a dispatch.
pub(super) fn for_relay(words: &[u32], is_aliased: impl Fn(u32) -> bool) -> Result<Vec<u32>> {
    const SHARED: [u32; 2] = [StorageClass::StorageBuffer as u32, StorageClass::Workgroup as u32];
    const NON_PRIVATE: u32 = MemoryAccess::NON_PRIVATE_POINTER.bits();
    const PUBLISH: u32 =
        MemorySemantics::MAKE_AVAILABLE.union(MemorySemantics::MAKE_VISIBLE).bits();

    let mut out = Writer::like(words);
    let instructions = instructions(words).collect::<Result<Vec<_>>>()?;
    // For each constant that gives a barrier's semantics, the one that takes its place.
    let mut orders = FxHashMap::default();
    for &instruction in &instructions {
        if let (Op::ControlBarrier | Op::MemoryBarrier, &[.., order]) = instruction {
            orders.entry(order).or_insert_with(|| out.new_id());
        }
    }
    // Pointers to shared memory, and their types.
    let mut shared = FxHashSet::default();
    for (op, operands) in instructions {
        match (op, operands) {
            (Op::MemoryModel, &[addressing, _]) => {
                out.push(op, &[addressing, MemoryModel::Vulkan as u32]);
            }
            (Op::Load, &[ty, id, pointer]) if shared.contains(&pointer) => {
                out.push(op, &[ty, id, pointer, NON_PRIVATE]);
            }
            (Op::Store, &[pointer, value]) if shared.contains(&pointer) => {
                out.push(op, &[pointer, value, NON_PRIVATE]);
            }
            (Op::ControlBarrier | Op::MemoryBarrier, [scopes @ .., order]) => {
                out.push(op, &[scopes, &[orders[order]]].concat());
            }
            _ => out.push(op, operands),
        }
        match (op, operands) {
            (Op::Capability, &[capability]) if capability == Capability::Shader as u32 => {
                out.push(op, &[Capability::VulkanMemoryModel as u32]);
                out.push(op, &[Capability::VulkanMemoryModelDeviceScope as u32]);
            }
            (Op::Decorate, &[variable, decoration, binding])
                if decoration == Decoration::Binding as u32 && is_aliased(binding) =>
            {
                out.push(op, &[variable, Decoration::Aliased as u32]);
            }
            (Op::Constant, &[ty, id, value]) if orders.contains_key(&id) => {
                out.push(op, &[ty, orders[&id], value | PUBLISH]);
            }
            (Op::TypePointer, &[id, class, _]) if SHARED.contains(&class) => _ = shared.insert(id),
            (Op::Variable | Op::AccessChain | Op::FunctionParameter, &[ty, id, ..])
                if shared.contains(&ty) =>
            {
                shared.insert(id);
            }
            _ => {}
        }
    }
    Ok(out.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrowing_keeps_the_scope_of_a_memory_barrier() -> Result<()> {
        let [workgroup, device, semantics] = [1, 2, 3];
        let mut module = Writer::like(&[spirv::MAGIC_NUMBER, 0x1_0000, 0, 4, 0]);
        module.push(Op::MemoryBarrier, &[device, semantics]);
        module.push(Op::ControlBarrier, &[workgroup, device, semantics]);
        let narrowed = narrow_barriers(&module.finish())?;
        let expected = [
            (Op::MemoryBarrier, &[device, semantics][..]),
            (Op::ControlBarrier, &[workgroup, workgroup, semantics]),
        ];
        assert_eq!(instructions(&narrowed).collect::<Result<Vec<_>>>()?, expected);
        Ok(())
    }
}
