// The fountain, with its substeps unrolled. CUDA has no indirect launch, so kernels cover the whole
// capacity and the spare groups, about one in eight, leave at once.
#include "pipeline.cuh"

using namespace bench;

namespace {

constexpr u32 GROUP = 256;
constexpr float TIME_STEP = 1.0f / 64, GRAVITY = 2, BOUNCE = 0.5f;

struct alignas(8) Particle {
    float2 position, velocity;
    u32 id, life;
};

__device__ u32 hash(u32 seed) {
    u32 mixed = (seed ^ seed >> 16) * 0x9e3779b1u;
    return (mixed ^ mixed >> 15) * 0x85ebca6bu;
}

__device__ float fraction(u32 seed) { return float(hash(seed) >> 8) / 16777216; }

__global__ void emit(u32 births, const u32* next_id, const u32* survivors, Particle* particles) {
    u32 birth = global_id(), id = *next_id + birth;
    if (birth >= births) return;
    float2 velocity{0.25f + 0.5f * fraction(3 * id), 1.375f + 0.5f * fraction(3 * id + 1)};
    particles[*survivors + birth] = {{0.125f, 0}, velocity, id, 97 + (hash(3 * id + 2) >> 27)};
}

__global__ void take_census(u32 births, u32* next_id, u32* survivors, u32* population) {
    *population = *survivors + births;
    *next_id += births;
    *survivors = 0;
}

__global__ void integrate(const u32* population, const Particle* __restrict__ particles, Particle* moved) {
    u32 i = global_id();
    if (i >= *population) return;
    Particle particle = particles[i];
    particle.velocity.y -= GRAVITY * TIME_STEP;
    particle.position.x += particle.velocity.x * TIME_STEP;
    particle.position.y += particle.velocity.y * TIME_STEP;
    particle.life--;
    moved[i] = particle;
}

__global__ void collide(const u32* population, Particle* moved) {
    u32 i = global_id();
    if (i >= *population) return;
    float2 at = moved[i].position, wall{__saturatef(at.x), __saturatef(at.y)};
    if (wall.x == at.x && wall.y == at.y) return;
    float2 velocity = moved[i].velocity;
    moved[i].position = {2 * wall.x - at.x, 2 * wall.y - at.y};
    moved[i].velocity = {velocity.x * (wall.x == at.x ? 1 : -BOUNCE), velocity.y * (wall.y == at.y ? 1 : -BOUNCE)};
}

__global__ void compact(const u32* population, const Particle* __restrict__ moved, Particle* particles, u32* kept) {
    u32 i = global_id();
    if (i < *population && moved[i].life > 0) particles[atomicAdd(kept, 1)] = moved[i];
}

struct Fountain : Pipeline {
    u32 alive = value<u32>("alive"), births = value<u32>("births"), substeps = value<u32>("substeps");
    Array<Particle> particles{input<Particle>("slots")}, moved{particles.len};
    Array<u32> survivors{&alive, 1}, next_id{&alive, 1}, population{1};

    void steps(Recorder graph) override {
        u32 groups = covering(particles.len, GROUP);
        for (u32 substep = 0; substep < substeps; substep++) {
            graph.then(emit, covering(births, 32), 32, births, next_id, survivors, particles);
            graph.then(take_census, 1, 1, births, next_id, survivors, population);
            graph.then(integrate, groups, GROUP, population, particles, moved);
            graph.then(collide, groups, GROUP, population, moved);
            graph.then(compact, groups, GROUP, population, moved, particles, survivors);
        }
    }

    Bytes output(cudaGraphExec_t) override { return read_all(survivors, particles); }
};

BENCH_CASE("particles", Fountain);

}  // namespace
