// The kernels of random graphs. `random/reference.rs` has the twin of each.

@group(0) @binding(0) var<storage, read_write> y: array<u32>;
@group(0) @binding(1) var<storage, read> x: array<u32>;
@group(0) @binding(2) var<uniform> k: u32;
@group(0) @binding(3) var<storage, read_write> bins: array<atomic<u32>>;

var<workgroup> tile: array<u32, 64>;

@compute @workgroup_size(64)
fn Count(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = k + id.x;
}

@compute @workgroup_size(64)
fn Step(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = y[id.x] * 3u + k;
}

@compute @workgroup_size(64)
fn Map(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = x[id.x] * 5u + k;
}

@compute @workgroup_size(32)
fn Mix(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = y[id.x] * 7u + (x[id.x] ^ k);
}

@compute @workgroup_size(64)
fn Gather(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] += x[(id.x * 7u + k) % arrayLength(&x)];
}

@compute @workgroup_size(64)
fn Stencil(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] += x[max(id.x, 1u) - 1u] + k * x[min(id.x + 1u, arrayLength(&x) - 1u)];
}

@compute @workgroup_size(64)
fn Scatter(@builtin(global_invocation_id) id: vec3u) {
    atomicAdd(&bins[id.x % min(arrayLength(&bins), 3u)], x[id.x] + k);
}

// Lanes past the end leave their slots as they found them, which must be zero.
@compute @workgroup_size(64)
fn Rotate(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let inside = id.x < arrayLength(&y);
    if inside {
        tile[lane] += x[id.x] + k;
    }
    workgroupBarrier();
    if inside {
        y[id.x] ^= tile[(lane + 1u) % 64u];
    }
}

// Makes a word small enough to serve as a flag, a selector or a count of groups.
@compute @workgroup_size(1)
fn Decide() {
    y[0] = (((x[0] + k) * 2654435761u) >> 20u) % 4u;
}
