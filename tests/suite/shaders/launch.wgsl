@group(0) @binding(0) var<storage, read_write> out: array<u32>;
@group(0) @binding(1) var<uniform> extent: vec2u;
@group(0) @binding(2) var<storage, read_write> tally: array<atomic<u32>>;

override X: u32;
override Y: u32;
override Z: u32;

// Each invocation adds its coordinates to its own cell, so one that runs twice or never shows.
@compute @workgroup_size(X, Y, Z)
fn coordinates(@builtin(global_invocation_id) id: vec3u) {
    out[(id.z * extent.y + id.y) * extent.x + id.x] += 1u + id.x + 100u * id.y + 10000u * id.z;
}

@compute @workgroup_size(2)
fn many_groups(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
) {
    let flat = id.y + id.z + group.y + group.z == 0u && all(groups.yz == vec2(1u));
    out[id.x] += select(0xBADu, group.x + groups.x, flat);
    if id.x == 0u || id.x >= arrayLength(&out) {
        atomicAdd(&tally[0], 1u);
    }
}

@compute @workgroup_size(8)
fn count(@builtin(num_workgroups) groups: vec3u) {
    atomicAdd(&tally[0], 1u);
    atomicMax(&tally[1], groups.x + 100u * groups.y + 10000u * groups.z);
}

@compute @workgroup_size(8)
fn with_barrier(@builtin(global_invocation_id) id: vec3u) {
    out[id.x] = 1u;
    storageBarrier();
}
