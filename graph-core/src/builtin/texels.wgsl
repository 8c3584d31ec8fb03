// Copies between a texture and a buffer. Ahead of this text come the texel's `CHANNELS` and `BITS`,
// and `load` and `store`, which take the bits of each channel in a lane of its own.

// The first texel lies `start` bytes into the buffer.
struct Region { origin: vec3u, start: u32, width: u32, height: u32 }

@group(0) @binding(0) var<uniform> region: Region;
@group(0) @binding(1) var<storage> src_words: array<u32>;
@group(0) @binding(2) var<storage, read_write> dst_words: array<u32>;
@group(0) @binding(3) var<storage, read_write> dst_bytes: array<atomic<u32>>;

const BYTES = CHANNELS * BITS / 8u;
const MASK = 0xffffffffu >> (32u - BITS);

fn first_byte(id: vec3u) -> u32 {
    return region.start + ((id.z * region.height + id.y) * region.width + id.x) * BYTES;
}

fn packed(id: vec3u) -> vec4u {
    let channels = load(region.origin + id) & vec4(MASK);
    var words = vec4u();
    for (var channel = 0u; channel < CHANNELS; channel++) {
        words[channel * BITS / 32u] |= channels[channel] << (channel * BITS % 32u);
    }
    return words;
}

@compute @workgroup_size(16, 8)
fn texture_to_words(@builtin(global_invocation_id) id: vec3u) {
    let words = packed(id);
    for (var word = 0u; word < BYTES / 4u; word++) {
        dst_words[first_byte(id) / 4u + word] = words[word];
    }
}

// For texels that share a word with their neighbours.
@compute @workgroup_size(16, 8)
fn texture_to_bytes(@builtin(global_invocation_id) id: vec3u) {
    let word = first_byte(id) / 4u;
    let shift = first_byte(id) % 4u * 8u;
    atomicAnd(&dst_bytes[word], ~(select(0xffffu, 0xffu, BYTES == 1u) << shift));
    atomicOr(&dst_bytes[word], packed(id).x << shift);
}

@compute @workgroup_size(16, 8)
fn buffer_to_texture(@builtin(global_invocation_id) id: vec3u) {
    var channels = vec4u();
    for (var channel = 0u; channel < CHANNELS; channel++) {
        let byte = first_byte(id) + channel * BITS / 8u;
        channels[channel] = (src_words[byte / 4u] >> (byte % 4u * 8u)) & MASK;
    }
    store(region.origin + id, channels);
}

fn encode_uint(texel: vec4u) -> vec4u { return texel; }
fn decode_uint(bits: vec4u) -> vec4u { return bits; }

fn encode_sint(texel: vec4i) -> vec4u { return bitcast<vec4u>(texel); }
fn decode_sint(bits: vec4u) -> vec4i {
    return bitcast<vec4i>(bits << vec4(32u - BITS)) >> vec4(32u - BITS);
}

fn encode_unorm(texel: vec4f) -> vec4u { return vec4u(round(texel * f32(MASK))); }
fn decode_unorm(bits: vec4u) -> vec4f { return vec4f(bits) / f32(MASK); }

fn encode_snorm(texel: vec4f) -> vec4u { return encode_sint(vec4i(round(texel * f32(MASK / 2u)))); }
fn decode_snorm(bits: vec4u) -> vec4f { return vec4f(decode_sint(bits)) / f32(MASK / 2u); }

// No sRGB texture can be stored to, so this has no inverse.
fn encode_srgb(texel: vec4f) -> vec4u {
    let curve = 1.055 * pow(texel.rgb, vec3(1.0 / 2.4)) - 0.055;
    let color = select(curve, texel.rgb * 12.92, texel.rgb <= vec3(0.0031308));
    return encode_unorm(vec4(color, texel.a));
}

fn encode_half(texel: vec4f) -> vec4u {
    let pairs = vec2(pack2x16float(texel.xy), pack2x16float(texel.zw));
    return pairs.xxyy >> vec4u(0, 16, 0, 16);
}
fn decode_half(bits: vec4u) -> vec4f {
    let pairs = bits.xz | (bits.yw << vec2(16u));
    return vec4(unpack2x16float(pairs.x), unpack2x16float(pairs.y));
}

fn encode_float(texel: vec4f) -> vec4u { return bitcast<vec4u>(texel); }
fn decode_float(bits: vec4u) -> vec4f { return bitcast<vec4f>(bits); }
