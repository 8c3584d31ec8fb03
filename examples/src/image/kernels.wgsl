// Pixels come and go as RGBA bytes, and are linear light in between (taking gamma as 2).
const TILE = 16;
const RADIUS = 4;
const BINS = 256u;

@group(0) @binding(0) var<uniform> size: vec2u;
@group(0) @binding(1) var<storage, read> source: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> result: array<vec4f>;

fn pixel_at(at: vec2i) -> vec4f {
    let inside = vec2u(clamp(at, vec2i(0), vec2i(size) - 1));
    return source[inside.y * size.x + inside.x];
}

fn luminance(pixel: vec4f) -> f32 {
    return dot(pixel.rgb, vec3f(0.2126, 0.7152, 0.0722));
}

// How bright a pixel looks, from 0 up to but never reaching 1.
fn brightness(pixel: vec4f) -> f32 {
    let light = luminance(pixel);
    return sqrt(light / (1.0 + light));
}

@group(0) @binding(3) var<uniform> gain: f32;
@group(0) @binding(4) var<storage, read> frame: array<u32>;

@compute @workgroup_size(256)
fn expose(@builtin(global_invocation_id) id: vec3u) {
    let pixel = unpack4x8unorm(frame[id.x]);
    result[id.x] = vec4f(gain * pixel.rgb * pixel.rgb, pixel.a);
}

// (1, 0) blurs rows and (0, 1) columns.
@group(0) @binding(5) var<uniform> axis: vec2i;

var<workgroup> strips: array<array<vec4f, TILE + 2 * RADIUS>, TILE>;

@compute @workgroup_size(TILE, TILE)
fn blur(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) lane: vec3u) {
    let at = vec2i(id.xy);
    let along = dot(vec2i(lane.xy), axis);
    let strip = dot(vec2i(lane.yx), axis);
    strips[strip][along + RADIUS] = pixel_at(at);
    if along < RADIUS {
        strips[strip][along] = pixel_at(at - RADIUS * axis);
        strips[strip][along + RADIUS + TILE] = pixel_at(at + TILE * axis);
    }
    workgroupBarrier();

    let weights = array(1.0, 8.0, 28.0, 56.0, 70.0, 56.0, 28.0, 8.0, 1.0);
    var sum = vec4f();
    for (var tap = 0; tap <= 2 * RADIUS; tap++) {
        sum += weights[tap] * strips[strip][along + tap];
    }
    if all(id.xy < size) {
        result[id.y * size.x + id.x] = sum / 256.0;
    }
}

@group(0) @binding(6) var<storage, read_write> edges: array<f32>;

// Sobel's gradient of the brightness.
@compute @workgroup_size(TILE, TILE)
fn find_edges(@builtin(global_invocation_id) id: vec3u) {
    var gradient = vec2f();
    for (var dy = -1; dy <= 1; dy++) {
        for (var dx = -1; dx <= 1; dx++) {
            let weight = vec2f(vec2i(dx * (2 - abs(dy)), dy * (2 - abs(dx))));
            gradient += weight * brightness(pixel_at(vec2i(id.xy) + vec2i(dx, dy)));
        }
    }
    edges[id.y * size.x + id.x] = length(gradient);
}

@group(0) @binding(7) var<storage, read_write> histogram: array<atomic<u32>, BINS>;

var<workgroup> tally: array<atomic<u32>, BINS>;

@compute @workgroup_size(BINS)
fn count_levels(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    if id.x < arrayLength(&source) {
        atomicAdd(&tally[u32(brightness(source[id.x]) * f32(BINS))], 1u);
    }
    workgroupBarrier();
    let count = atomicLoad(&tally[lane]);
    if count > 0u {
        atomicAdd(&histogram[lane], count);
    }
}

// curve[bin] is the share of pixels in lower bins.
@group(0) @binding(8) var<storage, read> counts: array<u32, BINS>;
@group(0) @binding(9) var<storage, read_write> curve: array<f32, BINS>;

@compute @workgroup_size(BINS)
fn build_curve(@builtin(local_invocation_index) bin: u32) {
    var darker = 0u;
    for (var lower = 0u; lower < bin; lower++) {
        darker += counts[lower];
    }
    curve[bin] = f32(darker) / f32(size.x * size.y);
}

@group(0) @binding(10) var<storage, read_write> picture: array<u32>;

// Goes halfway to an equalised histogram, and inks the edges.
@compute @workgroup_size(256)
fn tone_map(@builtin(global_invocation_id) id: vec3u) {
    let pixel = source[id.x];
    let level = brightness(pixel);
    let position = level * f32(BINS);
    let bin = min(u32(position), BINS - 2u);
    let equalised = mix(curve[bin], curve[bin + 1u], position - f32(bin));
    let tone = 0.5 * (level + equalised) * max(1.0 - 1.5 * edges[id.x], 0.0);
    let hue = sqrt(pixel.rgb / max(luminance(pixel), 1e-6));
    picture[id.x] = pack4x8unorm(vec4f(tone * hue, pixel.a));
}
