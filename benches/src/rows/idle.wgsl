@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@group(0) @binding(1) var<uniform> turns: u32;

@compute @workgroup_size(128)
fn churn(@builtin(global_invocation_id) id: vec3u) {
    var x = data[id.x];
    for (var turn = 0u; turn < turns; turn++) {
        x = (x ^ (x >> 15u)) * 747796405u + 1u;
    }
    data[id.x] = x;
}
