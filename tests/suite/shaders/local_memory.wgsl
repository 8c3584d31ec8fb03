@group(0) @binding(0) var<storage, read_write> data: array<u32>;

override TILE: u32;
override OTHER: u32;
override W: u32;
var<workgroup> tile: array<u32, TILE>;
var<workgroup> other: array<u32, OTHER>;
var<workgroup> factors: array<u32, 128>;
var<workgroup> visits: atomic<u32>;

// Adding to the tile, where storing would do, shows any value left in it.
@compute @workgroup_size(128)
fn add(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    tile[lane] += id.x * 2u;
    data[id.x] += tile[lane];
}

@compute @workgroup_size(128)
fn scale(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    factors[lane] = id.x + 4u;
    data[id.x] *= factors[lane];
}

// Adds one and whatever local memory started with, then leaves it dirty for the next group.
@compute @workgroup_size(16)
fn look_then_soil(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    var seen = atomicLoad(&visits);
    for (var i = lane; i < TILE; i += 16u) {
        seen |= tile[i];
    }
    workgroupBarrier();
    for (var i = lane; i < TILE; i += 16u) {
        tile[i] = 0xBAD0u;
    }
    factors[lane] = 1u;
    atomicAdd(&visits, 1u);
    workgroupBarrier();
    data[id.x] += seen + factors[15u - lane] + (tile[(lane + 1u) % TILE] ^ 0xBAD0u);
}

@compute @workgroup_size(1)
fn two_arrays() {
    tile[TILE - 1u] = 3u;
    other[OTHER - 1u] = 4u;
    workgroupBarrier();
    data[0] = tile[TILE - 1u] * other[OTHER - 1u] + tile[0] + other[0];
}

@compute @workgroup_size(W)
fn square_of_width(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    tile[lane] = W;
    workgroupBarrier();
    var total = 0u;
    for (var i = 0u; i < W; i++) {
        total += tile[i];
    }
    data[id.x] = total;
}
