@group(0) @binding(0) var<storage, read_write> data: array<u32>;

override TILE: u32;
var<workgroup> tile: array<u32, TILE>;
var<workgroup> factors: array<u32, 128>;

@compute @workgroup_size(128)
fn add(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    tile[lane] = id.x * 2u;
    data[id.x] += tile[lane];
}

@compute @workgroup_size(128)
fn scale(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    factors[lane] = id.x + 4u;
    data[id.x] *= factors[lane];
}
