// One Adam step of the perceptron. The learning rate comes in through pinned memory, so no kernel
// node needs updating between runs.
#include <cmath>

#include "pipeline.cuh"

using namespace bench;

namespace {

constexpr u32 TILE = 16, GROUP = 256;

template <bool TRANSPOSE_A, bool TRANSPOSE_B>
__global__ void matmul(uint3 shape, const float* __restrict__ a, const float* __restrict__ b, float* product) {
    __shared__ float a_tile[TILE][TILE + 1], b_tile[TILE][TILE + 1];
    u32 x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    float sum = 0;
    for (u32 start = 0; start < shape.z; start += TILE) {
        if (TRANSPOSE_A) a_tile[x][y] = a[(start + y) * shape.x + top + x];
        else a_tile[y][x] = a[(top + y) * shape.z + start + x];
        if (TRANSPOSE_B) b_tile[x][y] = b[(left + y) * shape.z + start + x];
        else b_tile[y][x] = b[(start + y) * shape.y + left + x];
        __syncthreads();
        for (u32 k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    product[(top + y) * shape.y + left + x] = sum;
}

__global__ void add_bias(u32 width, const float* bias, float* activation) {
    activation[global_id()] += bias[global_id() % width];
}

__global__ void activate(float* activation) { activation[global_id()] = tanhf(activation[global_id()]); }

__global__ void loss_gradient(u32 batch, const float* activation, const float* targets, float* delta) {
    u32 i = global_id();
    delta[i] = (activation[i] - targets[i]) / batch;
}

__global__ void activate_backward(const float* activation, float* delta) {
    u32 i = global_id();
    delta[i] *= 1 - activation[i] * activation[i];
}

__global__ void sum_columns(u32 width, u32 batch, const float* __restrict__ delta, float* sums) {
    float sum = 0;
    for (u32 sample = 0; sample < batch; sample++) sum += delta[sample * width + global_id()];
    sums[global_id()] = sum;
}

struct AdamStep {
    float learning_rate, mean_correction, square_correction;
};

__global__ void adam(u32 len, const AdamStep* schedule, const float* gradient, float2* moments, float* parameters) {
    u32 i = global_id();
    if (i >= len) return;
    AdamStep step = *schedule;
    float g = gradient[i];
    float2 moment{0.9f * moments[i].x + 0.1f * g, 0.999f * moments[i].y + 0.001f * g * g};
    moments[i] = moment;
    float spread = sqrtf(moment.y * step.square_correction) + 1e-8f;
    parameters[i] -= step.learning_rate * moment.x * step.mean_correction / spread;
}

struct Tensor {
    Array<float> values, gradient{values.len};
    Array<float2> moments{values.len};
};

struct Layer {
    Tensor weights, bias;
    Array<float> activation, delta{activation.len};
};

struct Trainer : Pipeline {
    u32 width = value<u32>("width"), batch = value<u32>("batch");
    Array<float> inputs{input<float>("inputs")}, targets{input<float>("targets")};
    std::vector<Layer> layers;
    Pinned<AdamStep> next_step{1};
    Array<AdamStep> schedule{1};

    Trainer() {
        auto parameters = input<float>("parameters");
        size_t square = width * width;
        for (size_t at = 0; at < parameters.size(); at += square + width) {
            layers.push_back({{Array<float>(&parameters[at], square)},
                              {Array<float>(&parameters[at + square], width)},
                              Array<float>(inputs.len)});
        }
    }

    void supply(u32 run) override {
        double time = run + 1.0;
        *next_step.get() = {float(1e-3 / std::sqrt(time)), float(1 / (1 - std::pow(0.9, time))),
                            float(1 / (1 - std::pow(0.999, time)))};
    }

    void steps(Recorder graph) override {
        u32 units = inputs.len / GROUP;
        dim3 tile(TILE, TILE), tall(width / TILE, batch / TILE), square(width / TILE, width / TILE);
        uint3 by_weights{batch, width, width}, over_batch{width, width, batch};
        auto input_of = [&](size_t i) { return i ? layers[i - 1].activation.get() : inputs.get(); };

        Node scheduled = graph.copy({}, schedule, next_step, sizeof(AdamStep));
        auto update = [&](Nodes after, const Tensor& t) {
            after.push_back(scheduled);
            u32 len = t.values.len;
            graph.kernel(after, adam, covering(len, GROUP), GROUP, len, schedule, t.gradient, t.moments, t.values);
        };

        Nodes ready;
        for (size_t i = 0; i < layers.size(); i++) {
            const Layer& layer = layers[i];
            graph.kernel(ready, matmul<false, false>, tall, tile, by_weights, input_of(i), layer.weights.values,
                         layer.activation);
            graph.then(add_bias, units, GROUP, width, layer.bias.values, layer.activation);
            if (i + 1 < layers.size()) graph.then(activate, units, GROUP, layer.activation);
            ready = graph.last;
        }
        ready = {graph.then(loss_gradient, units, GROUP, batch, layers.back().activation, targets, layers.back().delta)};
        for (size_t i = layers.size(); i--;) {
            const Layer& layer = layers[i];
            Nodes delta = ready, weights_read;
            if (i > 0) {
                const Layer& below = layers[i - 1];
                weights_read = {graph.kernel(delta, matmul<false, true>, tall, tile, by_weights, layer.delta,
                                             layer.weights.values, below.delta)};
                ready = {graph.then(activate_backward, units, GROUP, below.activation, below.delta)};
            }
            weights_read.push_back(graph.kernel(delta, matmul<true, false>, square, tile, over_batch, input_of(i),
                                                layer.delta, layer.weights.gradient));
            update(weights_read, layer.weights);
            update({graph.kernel(delta, sum_columns, width / 64, 64, width, batch, layer.delta, layer.bias.gradient)},
                   layer.bias);
        }
    }

    Bytes output(cudaGraphExec_t) override {
        Bytes bytes;
        for (const Layer& layer : layers) {
            layer.weights.values.append_to(bytes);
            layer.bias.values.append_to(bytes);
        }
        layers.back().activation.append_to(bytes);
        return bytes;
    }
};

BENCH_CASE("train", Trainer);

}  // namespace
