// The picture filter, with its upload and download as copy nodes on pinned memory.
#include "pipeline.cuh"

using namespace bench;

namespace {

constexpr int TILE = 16, RADIUS = 4;
constexpr u32 BINS = 256, GROUP = 256;

__device__ float4 pixel_at(const float4* source, int2 size, int x, int y) {
    return source[min(max(y, 0), size.y - 1) * size.x + min(max(x, 0), size.x - 1)];
}

// A Vulkan driver divides and takes roots to within a few units in the last place; so do these.
__device__ float quotient(float a, float b) { return __fdividef(a, b); }

__device__ float root(float x) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ float luminance(float4 pixel) { return 0.2126f * pixel.x + 0.7152f * pixel.y + 0.0722f * pixel.z; }

__device__ float brightness(float4 pixel) {
    float light = luminance(pixel);
    return root(quotient(light, 1 + light));
}

__global__ void expose(u32 pixels, float gain, const uchar4* frame, float4* result) {
    u32 i = global_id();
    if (i >= pixels) return;
    constexpr float UNIT = 1.0f / 255;
    uchar4 bytes = frame[i];
    float r = bytes.x * UNIT, g = bytes.y * UNIT, b = bytes.z * UNIT;
    result[i] = {gain * r * r, gain * g * g, gain * b * b, bytes.w * UNIT};
}

__global__ void blur(int2 size, int2 axis, const float4* __restrict__ source, float4* result) {
    __shared__ float4 strips[TILE][TILE + 2 * RADIUS];
    int x = global_id(), y = blockIdx.y * TILE + threadIdx.y;
    int along = threadIdx.x * axis.x + threadIdx.y * axis.y;
    float4* strip = strips[threadIdx.y * axis.x + threadIdx.x * axis.y];
    strip[along + RADIUS] = pixel_at(source, size, x, y);
    if (along < RADIUS) {
        strip[along] = pixel_at(source, size, x - RADIUS * axis.x, y - RADIUS * axis.y);
        strip[along + RADIUS + TILE] = pixel_at(source, size, x + TILE * axis.x, y + TILE * axis.y);
    }
    __syncthreads();

    const float weights[] = {1, 8, 28, 56, 70, 56, 28, 8, 1};
    float4 sum{};
    for (int tap = 0; tap <= 2 * RADIUS; tap++) {
        float4 pixel = strip[along + tap];
        float weight = weights[tap] / 256;
        sum = {sum.x + weight * pixel.x, sum.y + weight * pixel.y, sum.z + weight * pixel.z,
               sum.w + weight * pixel.w};
    }
    if (x < size.x && y < size.y) result[y * size.x + x] = sum;
}

__global__ void find_edges(int2 size, const float4* __restrict__ source, float* edges) {
    int x = global_id(), y = blockIdx.y * TILE + threadIdx.y;
    if (x >= size.x || y >= size.y) return;
    float across = 0, down = 0;
    for (int dy = -1; dy <= 1; dy++) {
        for (int dx = -1; dx <= 1; dx++) {
            float level = brightness(pixel_at(source, size, x + dx, y + dy));
            across += dx * (2 - abs(dy)) * level;
            down += dy * (2 - abs(dx)) * level;
        }
    }
    edges[y * size.x + x] = root(across * across + down * down);
}

__global__ void count_levels(u32 pixels, const float4* source, u32* histogram) {
    __shared__ u32 tally[BINS];
    tally[threadIdx.x] = 0;
    __syncthreads();
    if (u32 i = global_id(); i < pixels) atomicAdd(&tally[u32(brightness(source[i]) * BINS)], 1);
    __syncthreads();
    if (u32 count = tally[threadIdx.x]) atomicAdd(&histogram[threadIdx.x], count);
}

__global__ void build_curve(u32 pixels, const u32* __restrict__ counts, float* curve) {
    u32 darker = 0;
    for (u32 lower = 0; lower < threadIdx.x; lower++) darker += counts[lower];
    curve[threadIdx.x] = quotient(darker, pixels);
}

__device__ unsigned char to_byte(float value) { return __saturatef(value) * 255 + 0.5f; }

__global__ void tone_map(u32 pixels, const float4* source, const float* edges, const float* curve,
                         uchar4* picture) {
    u32 i = global_id();
    if (i >= pixels) return;
    float4 pixel = source[i];
    float level = brightness(pixel), position = level * BINS;
    u32 bin = min(u32(position), BINS - 2);
    float equalised = curve[bin] + (curve[bin + 1] - curve[bin]) * (position - bin);
    float tone = 0.5f * (level + equalised) * fmaxf(1 - 1.5f * edges[i], 0);
    float dimming = quotient(1, fmaxf(luminance(pixel), 1e-6f));
    picture[i] = {to_byte(tone * root(pixel.x * dimming)), to_byte(tone * root(pixel.y * dimming)),
                  to_byte(tone * root(pixel.z * dimming)), to_byte(pixel.w)};
}

struct Filter : Pipeline {
    int2 size = value<int2>("size");
    float gain = value<float>("gain");
    std::vector<uchar4> frames = input<uchar4>("frames");
    u32 pixels = size.x * size.y;
    Pinned<uchar4> incoming{pixels}, outgoing{pixels};
    Array<uchar4> frame{pixels}, picture{pixels};
    Array<float4> light{pixels}, half_blurred{pixels};
    Array<float> edges{pixels}, curve{BINS};
    Array<u32> histogram{BINS};

    void supply(u32 run) override {
        std::memcpy(incoming, &frames[size_t(run) * pixels % frames.size()], incoming.bytes());
    }

    void steps(Recorder graph) override {
        u32 lines = covering(pixels, GROUP);
        dim3 tiles(covering(size.x, TILE), covering(size.y, TILE)), tile(TILE, TILE);
        Node cleared = graph.clear({}, histogram, BINS);
        graph.copy({}, frame, incoming, frame.bytes());
        graph.then(expose, lines, GROUP, pixels, gain, frame, light);
        graph.then(blur, tiles, tile, size, int2{1, 0}, light, half_blurred);
        Node blurred = graph.then(blur, tiles, tile, size, int2{0, 1}, half_blurred, light);
        Node edged = graph.then(find_edges, tiles, tile, size, light, edges);
        graph.kernel({blurred, cleared}, count_levels, lines, BINS, pixels, light, histogram);
        Node curved = graph.then(build_curve, 1, BINS, pixels, histogram, curve);
        Node toned = graph.kernel({edged, curved}, tone_map, lines, GROUP, pixels, light, edges, curve, picture);
        graph.copy({toned}, outgoing, picture, picture.bytes());
    }

    Bytes output(cudaGraphExec_t) override { return outgoing.contents(); }
};

BENCH_CASE("image", Filter);

}  // namespace
