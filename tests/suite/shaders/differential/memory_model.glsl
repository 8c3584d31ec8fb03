#extension GL_KHR_memory_scope_semantics : require
#pragma use_vulkan_memory_model
layout(local_size_x = 64) in;

layout(binding = 2) buffer Memory { uvec4 counters[256]; workgroupcoherent uint words[256]; devicecoherent uint flags[]; } memory;
shared uint tile[64];

void main() {
    tile[gl_LocalInvocationIndex] = u;
    memory.words[id] = v + id;
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer | gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
    CHECK(uvec2(tile[gl_LocalInvocationIndex ^ 21u], memory.words[id ^ 42u]));
    atomicStore(memory.flags[id], w, gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsRelease | gl_SemanticsMakeAvailable);
    CHECK(atomicLoad(memory.flags[id], gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquire | gl_SemanticsMakeVisible));
    CHECK(atomicAdd(memory.flags[id], 3u, gl_ScopeQueueFamily, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease));
    memoryBarrier(gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
    CHECK(atomicCompSwap(memory.flags[id], w + 3u, u, gl_ScopeDevice, 0, 0, 0, 0));
    CHECK(atomicMax(memory.counters[id][id % 4u], u, gl_ScopeWorkgroup, 0, 0));
}
