// Each kernel passes an operand through local memory and applies it to its own cell.
// All can be undone, so no chain of them forgets its input.

@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@group(0) @binding(1) var<uniform> value: u32;

var<workgroup> tile: array<u32, 128>;

@compute @workgroup_size(128)
fn add(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    tile[lane] = id.x * 2u + value;
    data[id.x] += tile[lane];
}

@compute @workgroup_size(128)
fn scale(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    tile[lane] = (id.x + value) | 1u;
    data[id.x] *= tile[lane];
}

@compute @workgroup_size(128)
fn flip(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    tile[lane] = id.x * value;
    data[id.x] ^= tile[lane];
}

@compute @workgroup_size(128)
fn rotate(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    tile[lane] = ((id.x + value) & 15u) + 1u;
    data[id.x] = (data[id.x] << tile[lane]) | (data[id.x] >> (32u - tile[lane]));
}

@compute @workgroup_size(128)
fn subtract(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    tile[lane] = id.x ^ value;
    data[id.x] = tile[lane] - data[id.x];
}

@compute @workgroup_size(128)
fn fold(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    tile[lane] = ((id.x ^ value) & 15u) + 1u;
    data[id.x] ^= data[id.x] >> tile[lane];
}

@compute @workgroup_size(128)
fn square(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    tile[lane] = (id.x + value) * 2u;
    data[id.x] += data[id.x] * data[id.x] * tile[lane];
}

@compute @workgroup_size(128)
fn mirror(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    tile[lane] = value - id.x;
    data[id.x] = reverseBits(data[id.x]) + tile[lane];
}
