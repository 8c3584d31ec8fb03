// Particles live in the unit square, with y upwards.
const GROUP = 256u;
const TIME_STEP = 1.0 / 64.0;
const GRAVITY = 2.0;
const BOUNCE = 0.5;

struct Particle {
    position: vec2f,
    velocity: vec2f,
    id: u32,
    // Substeps left.
    life: u32,
}

@group(0) @binding(0) var<storage, read_write> particles: array<Particle>;
@group(0) @binding(1) var<storage, read_write> moved: array<Particle>;
// How many of `particles` came through the last substep, and how many are in this one.
@group(0) @binding(2) var<storage, read_write> survivors: u32;
@group(0) @binding(3) var<storage, read_write> population: u32;
@group(0) @binding(4) var<storage, read_write> next_id: u32;
@group(0) @binding(5) var<uniform> births: u32;
@group(0) @binding(6) var<storage, read_write> groups: array<u32, 3>;
@group(0) @binding(7) var<storage, read_write> kept: atomic<u32>;

fn hash(seed: u32) -> u32 {
    let mixed = (seed ^ (seed >> 16u)) * 0x9e3779b1u;
    return (mixed ^ (mixed >> 15u)) * 0x85ebca6bu;
}

fn fraction(seed: u32) -> f32 {
    return f32(hash(seed) >> 8u) / 16777216.0;
}

@compute @workgroup_size(32)
fn emit(@builtin(global_invocation_id) birth: vec3u) {
    let id = next_id + birth.x;
    let velocity = vec2f(0.25 + 0.5 * fraction(3u * id), 1.375 + 0.5 * fraction(3u * id + 1u));
    let life = 97u + (hash(3u * id + 2u) >> 27u);
    particles[survivors + birth.x] = Particle(vec2f(0.125, 0.0), velocity, id, life);
}

@compute @workgroup_size(1)
fn take_census() {
    population = survivors + births;
    groups = array((population + GROUP - 1u) / GROUP, 1u, 1u);
    next_id += births;
    survivors = 0u;
}

@compute @workgroup_size(GROUP)
fn integrate(@builtin(global_invocation_id) id: vec3u) {
    if id.x < population {
        var particle = particles[id.x];
        particle.velocity.y -= GRAVITY * TIME_STEP;
        particle.position += particle.velocity * TIME_STEP;
        particle.life -= 1u;
        moved[id.x] = particle;
    }
}

@compute @workgroup_size(GROUP)
fn collide(@builtin(global_invocation_id) id: vec3u) {
    if id.x < population {
        let position = moved[id.x].position;
        let wall = saturate(position);
        if any(wall != position) {
            moved[id.x].position = 2.0 * wall - position;
            moved[id.x].velocity *= select(vec2f(1.0), vec2f(-BOUNCE), wall != position);
        }
    }
}

@compute @workgroup_size(GROUP)
fn compact(@builtin(global_invocation_id) id: vec3u) {
    if id.x < population && moved[id.x].life > 0u {
        particles[atomicAdd(&kept, 1u)] = moved[id.x];
    }
}
