@group(0) @binding(0) var<storage, read_write> data: array<vec4u>;

// The launch is in rows of 4,096, because plain wgpu stops at 65,535 groups a side.
@compute @workgroup_size(128)
fn sweep(@builtin(global_invocation_id) id: vec3u) {
    let cell = id.y * 4096u + id.x;
    data[cell] = data[cell] * 3u + 1u;
}
