// Radix sort. The scan is laid out in place, which is cheaper to launch than a child graph.
#include "pipeline.cuh"

using namespace bench;

namespace {

constexpr u32 GROUP = 256, ROUNDS = 4, WORDS = GROUP / 32;

__global__ void count_digits(u32 len, u32 shift, const u32* __restrict__ keys, u32* counts) {
    __shared__ u32 tally[GROUP];
    u32 lane = threadIdx.x;
    tally[lane] = 0;
    __syncthreads();
    for (u32 turn = 0; turn < ROUNDS; turn++) {
        u32 i = (blockIdx.x * ROUNDS + turn) * GROUP + lane;
        if (i < len) atomicAdd(&tally[keys[i] >> shift & 255], 1);
    }
    __syncthreads();
    counts[lane * gridDim.x + blockIdx.x] = tally[lane];
}

__global__ void scan_groups(u32 len, u32* data, u32* totals) {
    __shared__ u32 sums[GROUP];
    u32 lane = threadIdx.x, i = global_id();
    u32 own = i < len ? data[i] : 0, sum = own;
    for (u32 reach = 1; reach < GROUP; reach *= 2) {
        sums[lane] = sum;
        __syncthreads();
        if (lane >= reach) sum += sums[lane - reach];
        __syncthreads();
    }
    if (i < len) data[i] = sum - own;
    if (lane == GROUP - 1) totals[blockIdx.x] = sum;
}

__global__ void add_totals(u32 len, u32* data, const u32* totals) {
    if (u32 i = global_id(); i < len) data[i] += totals[blockIdx.x];
}

__global__ void scatter(u32 len, u32 shift, const u32* __restrict__ keys, const u32* __restrict__ values,
                        const u32* __restrict__ counts, u32* sorted_keys, u32* sorted_values) {
    __shared__ u32 holders[WORDS][GROUP], destination[GROUP];
    u32 lane = threadIdx.x, word = lane / 32, bit = 1u << lane % 32;
    for (u32 each = 0; each < WORDS; each++) holders[each][lane] = 0;
    __syncthreads();
    destination[lane] = counts[lane * gridDim.x + blockIdx.x];
    for (u32 turn = 0; turn < ROUNDS; turn++) {
        u32 i = (blockIdx.x * ROUNDS + turn) * GROUP + lane;
        u32 key = i < len ? keys[i] : 0, digit = key >> shift & 255;
        if (i < len) atomicOr(&holders[word][digit], bit);
        __syncthreads();
        if (i < len) {
            u32 slot = destination[digit] + __popc(holders[word][digit] & (bit - 1));
            for (u32 lower = 0; lower < word; lower++) slot += __popc(holders[lower][digit]);
            sorted_keys[slot] = key;
            sorted_values[slot] = values[i];
        }
        __syncthreads();
        for (u32 each = 0; each < WORDS; each++) {
            destination[lane] += __popc(holders[each][lane]);
            holders[each][lane] = 0;
        }
        __syncthreads();
    }
}

struct Pairs {
    Array<u32> keys, values;
};

struct RadixSort : Pipeline {
    Pairs unsorted{Array<u32>(input<u32>("keys")), Array<u32>(input<u32>("values"))};
    u32 len = unsorted.keys.len, tiles = covering(len, ROUNDS * GROUP);
    Pairs spare{Array<u32>(len), Array<u32>(len)}, sorted{Array<u32>(len), Array<u32>(len)};
    // The digit counts, then the totals of each level's groups, down to a single one.
    std::vector<Array<u32>> levels{Array<u32>(tiles * GROUP)};

    RadixSort() {
        while (levels.back().len > 1) levels.emplace_back(covering(levels.back().len, GROUP));
    }

    void scan(Recorder& graph, size_t level) {
        const Array<u32>&data = levels[level], &totals = levels[level + 1];
        graph.then(scan_groups, totals.len, GROUP, data.len, data, totals);
        if (totals.len == 1) return;
        scan(graph, level + 1);
        graph.then(add_totals, totals.len, GROUP, data.len, data, totals);
    }

    void steps(Recorder graph) override {
        const Pairs* from = &unsorted;
        for (u32 shift = 0; shift < 32; shift += 8) {
            const Pairs* to = from == &spare ? &sorted : &spare;
            graph.then(count_digits, tiles, GROUP, len, shift, from->keys, levels[0]);
            scan(graph, 0);
            graph.then(scatter, tiles, GROUP, len, shift, from->keys, from->values, levels[0], to->keys, to->values);
            from = to;
        }
    }

    Bytes output(cudaGraphExec_t) override { return read_all(sorted.keys, sorted.values); }
};

BENCH_CASE("sort", RadixSort);

}  // namespace
