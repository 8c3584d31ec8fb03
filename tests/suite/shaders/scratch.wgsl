// The order of these declarations, with the length as an expression, makes naga alone panic.
override BYTES: u32;
var<workgroup> scratch: array<i32, BYTES / 4u>;
override W: u32;

override STORE_GLOBAL_INDEX: bool = false;
const ROWS = 16u;

@group(0) @binding(0) var<storage, read_write> out: array<u32>;

@compute @workgroup_size(W)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let base = group.x * W * ROWS;
    for (var row = 0u; row < ROWS; row++) {
        scratch[row * W + lane] = i32(select(lane, base + row * W + lane, STORE_GLOBAL_INDEX));
    }
    workgroupBarrier();
    for (var row = 0u; row < ROWS; row++) {
        let slot = row * W + (lane ^ 1u);
        out[base + slot] = bitcast<u32>(scratch[slot]);
    }
}
