// The rows that are built on a shape: src/rows/shape has the same kernels, one for one.
#include "bench.cuh"

using namespace bench;

namespace {

constexpr u32 LANES = 128;

__device__ u32 cell() { return blockIdx.x * LANES + threadIdx.x; }

// Passes `operand` through this lane's slot of local memory.
__device__ u32 staged(u32 operand) {
    __shared__ u32 tile[LANES];
    tile[threadIdx.x] = operand;
    return tile[threadIdx.x];
}

__global__ void add(u32* data, u32 value) { data[cell()] += staged(cell() * 2 + value); }

__global__ void scale(u32* data, u32 value) { data[cell()] *= staged((cell() + value) | 1); }

__global__ void flip(u32* data, u32 value) { data[cell()] ^= staged(cell() * value); }

__global__ void rotate(u32* data, u32 value) {
    u32 by = staged(((cell() + value) & 15) + 1);
    data[cell()] = (data[cell()] << by) | (data[cell()] >> (32 - by));
}

__global__ void subtract(u32* data, u32 value) {
    data[cell()] = staged(cell() ^ value) - data[cell()];
}

__global__ void fold(u32* data, u32 value) {
    data[cell()] ^= data[cell()] >> staged(((cell() ^ value) & 15) + 1);
}

__global__ void square(u32* data, u32 value) {
    data[cell()] += data[cell()] * data[cell()] * staged((cell() + value) * 2);
}

__global__ void mirror(u32* data, u32 value) {
    data[cell()] = __brev(data[cell()]) + staged(value - cell());
}

__global__ void stencil(u32* __restrict__ data, const u32* __restrict__ source, u32 cells) {
    data[cell()] = source[cell()] * 3 + source[(cell() + 129) & (cells - 1)] * 2;
}

__global__ void test(u32* passes, u32 limit, cudaGraphConditionalHandle more) {
    *passes = *passes + 1 == limit ? 0 : *passes + 1;
    cudaGraphSetConditional(more, *passes != 0);
}

// In the order of `Kernel` in src/rows/shape/kernel.rs, where the stencil comes next.
void (*const CHAIN[])(u32*, u32) = {add, scale, flip, rotate, subtract, fold, square, mirror};

struct Step {
    u32 kernel, value, source, target;
    int32_t after;
};

struct Shaped : Case {
    std::vector<Step> steps = input<Step>("nodes");
    std::vector<u32> words = input<u32>("input");
    u32 cells = value<u32>("cells");
    u32 groups = cells / LANES;
    Array<u32> data{words};

    // Adds the shape, with its roots after `before`, and with buffer `i` at `buffer(i)`.
    template <class Locate> Nodes add_shape(Graph graph, const Nodes& before, Locate buffer) {
        Nodes nodes;
        for (const Step& step : steps) {
            Nodes after = step.after < 0 ? before : Nodes{nodes[step.after]};
            u32* target = buffer(step.target);
            nodes.push_back(
                step.kernel < std::size(CHAIN)
                    ? graph.kernel(after, CHAIN[step.kernel], groups, LANES, target, step.value)
                    : graph.kernel(after, stencil, groups, LANES, target, buffer(step.source), cells));
        }
        return nodes;
    }

    Nodes add_shape(Graph graph, const Nodes& before = {}) {
        return add_shape(graph, before, [&](u32 index) { return data + index * cells; });
    }

    void record(Graph graph) override { add_shape(graph); }
    Bytes output(cudaGraphExec_t) override { return read_all(data); }
};

// A batch of replays of a chain is unrolled into one graph.
struct Replayed : Shaped {
    u32 replays = value<u32>("replays");

    void record(Graph graph) override {
        Nodes last;
        for (u32 i = 0; i < replays; i++) last = {add_shape(graph, last).back()};
    }
};
BENCH_CASE("shape", Replayed);

struct Valued : Shaped {
    Node first;

    void record(Graph graph) override { first = add_shape(graph).front(); }
    void submit(cudaGraphExec_t exec) override {
        set_kernel(exec, first, CHAIN[steps[0].kernel], groups, LANES, data, ++steps[0].value);
        Case::submit(exec);
    }
};
BENCH_CASE("param", Valued);

// Keeping a graph for each form is faster than updating every node of one.
struct Swapped : Shaped {
    std::shared_ptr<CUgraph_st> traded_graph = bench::record([&](Graph graph) {
        add_shape(graph, {}, [&](u32 index) { return data + (1 - index) * cells; });
    });
    Executable traded = instantiate(Graph{traded_graph.get()});
    bool is_traded = false;

    void submit(cudaGraphExec_t exec) override {
        is_traded = !is_traded;
        Case::submit(is_traded ? traded.get() : exec);
    }
};
BENCH_CASE("swap", Swapped);

struct Frame : Shaped {
    Pinned<u32> in{cells}, out{cells};

    void record(Graph graph) override {
        Node upload = graph.copy({}, data, in, in.bytes());
        graph.copy({add_shape(graph, {upload}).back()}, out, data, out.bytes());
    }
    void submit(cudaGraphExec_t exec) override {
        std::memcpy(in, words.data(), in.bytes());
        Case::submit(exec);
    }
    Bytes output(cudaGraphExec_t) override { return out.contents(); }
};
BENCH_CASE("frame", Frame);

struct Eager : Shaped {
    void submit(cudaGraphExec_t) override {
        CHAIN[steps[0].kernel]<<<groups, LANES, 0, stream>>>(data, steps[0].value);
    }
};
BENCH_CASE("eager", Eager);

// The kernels work on pinned memory, which spares a copy node on each side of the task.
struct HostStep : Shaped {
    Pinned<u32> shared{cells};

    HostStep() { std::memcpy(shared, words.data(), shared.bytes()); }
    void record(Graph graph) override {
        auto buffer = [&](u32) { return shared.get(); };
        auto task = [](void* data) { *static_cast<u32*>(data) *= 3; };
        add_shape(graph, {graph.host(add_shape(graph, {}, buffer), task, shared)}, buffer);
    }
    Bytes output(cudaGraphExec_t) override { return shared.contents(); }
};
BENCH_CASE("host-task", HostStep);

struct Loop : Shaped {
    u32 limit = value<u32>("passes");
    Array<u32> passes{1};

    void record(Graph graph) override {
        graph.loop({}, [&](Graph body, cudaGraphConditionalHandle more) {
            body.kernel({add_shape(body).back()}, test, 1, 1, passes, limit, more);
        });
    }
};
BENCH_CASE("loop", Loop);

// A round instantiates and uploads the graph.
struct Finalize : Shaped {
    Graph recorded;
    Executable latest;

    void record(Graph graph) override { add_shape(recorded = graph); }
    void reset() override { latest.reset(); }
    void submit(cudaGraphExec_t) override { latest = instantiate(recorded); }
    Bytes output(cudaGraphExec_t exec) override {
        Case::submit(exec);
        return read_all(data);
    }
};
BENCH_CASE("finalize", Finalize);

}  // namespace
