// The graph's kernels, and the program's own render pass.

@group(0) @binding(0) var<storage, read_write> corners: array<vec2f>;
@group(0) @binding(1) var canvas: texture_storage_2d<rgba8unorm, write>;
@group(0) @binding(2) var<uniform> frame: u32;

// A square that covers half of each axis, and moves right by 1/256 of the picture each frame.
@compute @workgroup_size(4)
fn place(@builtin(global_invocation_id) id: vec3u) {
    corners[id.x] = vec2f(vec2(id.x % 2u, id.x / 2u)) + vec2(f32(frame) / 128.0 - 1.0, -0.5);
}

@compute @workgroup_size(8, 8)
fn paint(@builtin(global_invocation_id) id: vec3u) {
    let color = vec4(2u * id.xy, ((id.x ^ id.y) + frame) % 256u, 255u);
    textureStore(canvas, id.xy, vec4f(color) / 255.0);
}

@group(0) @binding(0) var painted: texture_2d<f32>;

struct Corner { @builtin(position) position: vec4f, @location(0) texel: vec2f }

@vertex
fn vertex(@location(0) corner: vec2f, @builtin(vertex_index) index: u32) -> Corner {
    return Corner(vec4(corner, 0.0, 1.0), vec2f(vec2(index % 2u, 1u - index / 2u)) * 128.0);
}

@fragment
fn fragment(corner: Corner) -> @location(0) vec4f {
    return textureLoad(painted, vec2u(corner.texel), 0);
}
