@group(0) @binding(0) var src: texture_2d<f32>;
@group(0) @binding(1) var dst: texture_storage_2d<rgba8unorm, write>;
@group(0) @binding(2) var how: sampler;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;
@group(0) @binding(4) var<storage> points: array<vec2f>;
@group(0) @binding(5) var counts: texture_storage_2d<r32uint, read_write>;
@group(0) @binding(6) var sky: texture_cube<f32>;
@group(0) @binding(7) var depth: texture_depth_2d;

@compute @workgroup_size(8, 8)
fn brighten(@builtin(global_invocation_id) id: vec3u) {
    textureStore(dst, id.xy, textureLoad(src, id.xy, 0) + 1.0 / 255.0);
}

@compute @workgroup_size(8, 8)
fn halve(@builtin(global_invocation_id) id: vec3u) {
    let middle = (vec2f(id.xy) + 0.5) / vec2f(textureDimensions(dst));
    textureStore(dst, id.xy, textureSampleLevel(src, how, middle, 0.0));
}

fn red(image: texture_2d<f32>, by: sampler, at: vec2f) -> f32 {
    return textureSampleLevel(image, by, at, 0.0).r;
}

@compute @workgroup_size(1)
fn probe(@builtin(global_invocation_id) id: vec3u) {
    out[id.x] = red(src, how, points[id.x]);
}

@compute @workgroup_size(1)
fn survey() {
    out[0] = f32(textureNumLevels(src));
    out[1] = f32(textureDimensions(src, 1).x);
    out[2] = 255.0 * textureSampleLevel(src, how, vec2(0.5), 2.0).r;
    out[3] = 255.0 * textureSampleLevel(src, how, vec2(0.0), 0.0, vec2(2, 0)).r;
    out[4] = 255.0 * dot(textureGather(0, src, how, vec2(0.25)), vec4(1.0));
}

@compute @workgroup_size(8, 8)
fn count(@builtin(global_invocation_id) id: vec3u) {
    textureStore(counts, id.xy, textureLoad(counts, id.xy) + id.x);
}

@compute @workgroup_size(1)
fn look_down() {
    out[0] = 255.0 * textureSampleLevel(sky, how, vec3(0.0, -1.0, 0.0), 0.0).r;
}

@compute @workgroup_size(1)
fn fathom() {
    out[0] = textureLoad(depth, vec2(1, 1), 0);
}
