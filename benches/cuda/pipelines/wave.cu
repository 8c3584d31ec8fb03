// The wave equation, with every time step laid out in the graph.
#include "pipeline.cuh"

using namespace bench;

namespace {

__global__ void propagate(u32 side, const float* __restrict__ speed, const float* __restrict__ current,
                          float* __restrict__ field) {
    u32 x = global_id(), y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x == 0 || y == 0 || x >= side - 1 || y >= side - 1) return;
    u32 i = y * side + x;
    float around = current[i - 1] + current[i + 1] + current[i - side] + current[i + side];
    field[i] = 2 * current[i] - field[i] + speed[i] * speed[i] * (around - 4 * current[i]);
}

__global__ void absorb(u32 side, const float* speed, const float* current, float* field) {
    u32 along = global_id();
    if (along == 0 || along >= side - 1) return;
    bool far = blockIdx.y & 1, upright = blockIdx.y >= 2;
    u32 inward = upright ? 1 : side;
    u32 edge = along * (upright ? side : 1) + (far ? side - 1 : 0) * inward;
    u32 inner = far ? edge - inward : edge + inward;
    float mur = (speed[edge] - 1) / (speed[edge] + 1);
    field[edge] = current[inner] + mur * (field[inner] - current[edge]);
}

__global__ void inject(u32 cell, u32 time, const float* signal, float* field) { field[cell] += signal[time]; }

__global__ void probe(u32 cell, u32 time, const float* current, float* trace) { trace[time] = current[cell]; }

struct Wave : Pipeline {
    u32 side = value<u32>("side"), source_cell = value<u32>("source"), probe_cell = value<u32>("probe");
    Array<float> speed{input<float>("speed")}, initial{input<float>("initial")}, signal{input<float>("signal")};
    Array<float> even{initial.len}, odd{initial.len}, trace{signal.len};

    void steps(Recorder graph) override {
        float *current = even, *field = odd;
        dim3 tiles(covering(side, 32), covering(side, 8));
        Nodes ready{graph.copy({}, current, initial, initial.bytes()),
                    graph.copy({}, field, initial, initial.bytes())};
        Nodes probed;
        for (u32 time = 0; time < signal.len; time++) {
            graph.kernel(ready, propagate, tiles, dim3(32, 8), side, speed, current, field);
            graph.then(absorb, dim3(covering(side, 64), 4), 64, side, speed, current, field);
            // The previous step's probe reads the grid that the next step overwrites.
            ready = probed;
            ready.push_back(graph.then(inject, 1, 1, source_cell, time, signal, field));
            std::swap(current, field);
            probed = {graph.then(probe, 1, 1, probe_cell, time, current, trace)};
        }
    }

    Bytes output(cudaGraphExec_t) override { return read_all(signal.len % 2 ? odd : even, trace); }
};

BENCH_CASE("wave", Wave);

}  // namespace
