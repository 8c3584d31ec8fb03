layout(local_size_x = 64) in;

struct Cell { uint plain; uint counter; int level; float weight; };
layout(binding = 2) buffer Memory { uint total; int lowest; uint highest; uint lock_free; Cell cells[256]; uint words[]; } memory;
shared uint histogram[4];
shared ivec2 extremes;
shared Cell cells[64];

void main() {
    uint local = gl_LocalInvocationIndex;
    memory.words[id] = u;
    CHECK(atomicAdd(memory.words[id], v));
    CHECK(atomicMin(memory.words[id], w));
    CHECK(atomicMax(memory.words[id], v));
    CHECK(atomicAnd(memory.words[id], u));
    CHECK(atomicOr(memory.words[id], w));
    CHECK(atomicXor(memory.words[id], v));
    CHECK(atomicExchange(memory.words[id], u));
    CHECK(atomicCompSwap(memory.words[id], v, w));
    CHECK(memory.words[id]);
    memory.cells[id] = Cell(1u, u, i, a);
    CHECK(ivec3(atomicMin(memory.cells[id].level, j), atomicMax(memory.cells[id].level, k), atomicAdd(memory.cells[id].counter, 1u)));
    Cell cell = memory.cells[id];
    CHECK(uvec4(cell.plain, cell.counter, cell.level, floatBitsToUint(cell.weight)));
    atomicAdd(memory.total, id);
    atomicMin(memory.lowest, i);
    atomicMax(memory.highest, v);
    uint expected = 0u, found;
    while ((found = atomicCompSwap(memory.lock_free, expected, expected + id)) != expected) { expected = found; }

    if (local < 4u) { histogram[local] = 0u; extremes = ivec2(0); }
    cells[local] = cell;
    groupMemoryBarrier();
    barrier();
    atomicAdd(histogram[u % 4u], 1u);
    atomicMin(extremes.x, j);
    atomicMax(extremes[1], j);
    CHECK(atomicCompSwap(cells[local].level, cell.level, k));
    CHECK(atomicExchange(cells[local].counter, w));
    memoryBarrier();
    barrier();
    CHECK(ivec3(extremes, histogram[id % 4u]));
    cell = cells[63u - local];
    CHECK(uvec3(cell.plain, cell.counter, cell.level));
}
