// The rows that take long by design: `bandwidth`, `transfer` and `idle-wait`.
#include "bench.cuh"

using namespace bench;

namespace {

constexpr u32 LANES = 128;
constexpr u32 COLUMNS = 4096;

__global__ void sweep(uint4* data) {
    uint4& cell = data[blockIdx.y * COLUMNS + blockIdx.x * LANES + threadIdx.x];
    uint4 x = cell;
    cell = make_uint4(x.x * 3 + 1, x.y * 3 + 1, x.z * 3 + 1, x.w * 3 + 1);
}

struct Bandwidth : Case {
    Array<uint4> data{input<uint4>("input")};

    void record(Graph graph) override {
        graph.kernel({}, sweep, dim3(COLUMNS / LANES, data.len / COLUMNS), LANES, data);
    }
    Bytes output(cudaGraphExec_t) override { return read_all(data); }
};
BENCH_CASE("bandwidth", Bandwidth);

struct Transfer : Case {
    size_t bytes = input_size("input");
    Pinned<char> in{bytes}, out{bytes};
    Array<char> data{bytes};

    Transfer() { read_input("input", in, bytes); }
    void record(Graph graph) override {
        graph.copy({graph.copy({}, data, in, bytes)}, out, data, bytes);
    }
    Bytes output(cudaGraphExec_t) override { return out.contents(); }
};
BENCH_CASE("transfer", Transfer);

__global__ void churn(u32* data, u32 turns) {
    u32& cell = data[blockIdx.x * LANES + threadIdx.x];
    u32 x = cell;
    for (u32 turn = 0; turn < turns; turn++) x = (x ^ (x >> 15)) * 747796405 + 1;
    cell = x;
}

// Waits on a blocking event, CUDA's way to leave the CPU idle.
struct Idle : Case {
    Array<u32> data{input<u32>("input")};
    u32 groups = data.len / LANES;
    u32 checked_turns = value<u32>("checked_turns");
    u32 gauging_turns = value<u32>("gauging_turns");
    Nodes nodes = Nodes(value<u32>("nodes"));
    cudaEvent_t done;

    Idle() { CUDA(cudaEventCreateWithFlags(&done, cudaEventBlockingSync | cudaEventDisableTiming)); }
    ~Idle() override { cudaEventDestroy(done); }

    void record(Graph graph) override {
        Nodes last;
        for (Node& node : nodes) {
            node = graph.kernel(last, churn, groups, LANES, data, checked_turns);
            last = {node};
        }
    }
    void wait() override {
        CUDA(cudaEventRecord(done, stream));
        CUDA(cudaEventSynchronize(done));
    }
    Bytes output(cudaGraphExec_t) override { return read_all(data); }

    void adjust(cudaGraphExec_t exec) override {
        set_turns(exec, gauging_turns);
        double start = now_us();
        submit(exec);
        Case::wait();
        set_turns(exec, gauging_turns * 1e6 / (now_us() - start));
    }
    void set_turns(cudaGraphExec_t exec, u32 turns) {
        for (Node node : nodes) set_kernel(exec, node, churn, groups, LANES, data, turns);
        CUDA(cudaGraphUpload(exec, stream));
        Case::wait();
    }
};
BENCH_CASE("idle", Idle);

}  // namespace
