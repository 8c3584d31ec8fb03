// Conjugate gradient, looping in a WHILE node.
#include "pipeline.cuh"

using namespace bench;

namespace {

constexpr u32 GROUP = 256;

struct Scalars {
    float rr, next_rr, pap, goal, alpha, beta;
};

__global__ void multiply(u32 n, const u32* __restrict__ row_starts, const u32* __restrict__ columns,
                         const float* __restrict__ values, const float* __restrict__ x, float* y) {
    u32 row = global_id();
    if (row >= n) return;
    float sum = 0;
    for (u32 k = row_starts[row], end = row_starts[row + 1]; k < end; k++) sum += values[k] * x[columns[k]];
    y[row] = sum;
}

__global__ void add_scaled(u32 n, float* y, const float* scale, const float* x) {
    if (u32 i = global_id(); i < n) y[i] += *scale * x[i];
}

__global__ void subtract_scaled(u32 n, float* y, const float* scale, const float* x) {
    if (u32 i = global_id(); i < n) y[i] -= *scale * x[i];
}

__global__ void scale_and_add(u32 n, float* y, const float* scale, const float* x) {
    if (u32 i = global_id(); i < n) y[i] = *scale * y[i] + x[i];
}

__device__ void sum_lanes(float value, float* total) {
    __shared__ float sums[GROUP];
    u32 lane = threadIdx.x;
    sums[lane] = value;
    for (u32 stride = GROUP / 2; stride > 0; stride /= 2) {
        __syncthreads();
        if (lane < stride) sums[lane] += sums[lane + stride];
    }
    if (lane == 0) *total = sums[0];
}

__global__ void dot_groups(u32 n, const float* a, const float* b, float* partials) {
    u32 i = global_id();
    sum_lanes(i < n ? a[i] * b[i] : 0, partials + blockIdx.x);
}

__global__ void sum_partials(u32 count, const float* partials, float* total) {
    float sum = 0;
    for (u32 i = threadIdx.x; i < count; i += GROUP) sum += partials[i];
    sum_lanes(sum, total);
}

__global__ void set_goal(float tolerance, Scalars* s, u32* passes) {
    s->goal = tolerance * tolerance * s->rr;
    *passes = 0;
}

__global__ void step_length(Scalars* s) { s->alpha = s->rr / s->pap; }

__global__ void test_residual(Scalars* s, u32* passes, u32 cap, cudaGraphConditionalHandle unsolved) {
    s->beta = s->next_rr / s->rr;
    s->rr = s->next_rr;
    // The handle keeps its value, so only the last pass pays for setting it.
    if (++*passes >= cap || !(s->rr > s->goal)) cudaGraphSetConditional(unsolved, 0);
}

struct ConjugateGradient : Pipeline {
    Array<u32> row_starts{input<u32>("row_starts")}, columns{input<u32>("columns")}, passes{1};
    Array<float> values{input<float>("values")}, b{input<float>("b")};
    float tolerance = value<float>("tolerance");
    u32 cap = value<u32>("max_passes"), n = b.len, groups = covering(n, GROUP);
    Array<float> x{n}, r{n}, p{n}, ap{n}, partials{groups};
    Array<Scalars> scalars{1};
    Scalars* s = scalars;

    void dot(Recorder& graph, const float* left, const float* right, float* total) {
        graph.then(dot_groups, groups, GROUP, n, left, right, partials);
        graph.then(sum_partials, 1, GROUP, groups, partials, total);
    }

    void steps(Recorder graph) override {
        Node cleared = graph.clear({}, x, n);
        Node aimed = graph.copy({}, p, b, b.bytes());
        graph.copy({}, r, b, b.bytes());
        dot(graph, r, r, &s->rr);
        Node ready = graph.then(set_goal, 1, 1, tolerance, s, passes);
        Nodes before = graph.serial ? Nodes{ready} : Nodes{cleared, aimed, ready};
        graph.graph.loop(before, [&](Graph body, cudaGraphConditionalHandle unsolved) {
            Recorder pass{body, graph.serial};
            pass.then(multiply, groups, GROUP, n, row_starts, columns, values, p, ap);
            dot(pass, p, ap, &s->pap);
            Node alpha = pass.then(step_length, 1, 1, s);
            Node moved = pass.then(add_scaled, groups, GROUP, n, x, &s->alpha, p);
            pass.kernel({alpha}, subtract_scaled, groups, GROUP, n, r, &s->alpha, ap);
            dot(pass, r, r, &s->next_rr);
            Node beta = pass.then(test_residual, 1, 1, s, passes, cap, unsolved);
            pass.kernel({moved, beta}, scale_and_add, groups, GROUP, n, p, &s->beta, r);
        });
    }

    Bytes output(cudaGraphExec_t) override { return read_all(x, passes); }
};

BENCH_CASE("cg", ConjugateGradient);

}  // namespace
