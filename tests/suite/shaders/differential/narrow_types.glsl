#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 64) in;

struct Quantized { float16_t scale; uint8_t codes[12]; i8vec2 pair; int16_t bias; };
layout(binding = 2) buffer Memory { uint8_t bytes[1024]; f16vec4 halves[256]; u16vec2 shorts[256]; Quantized blocks[1024]; int8_t tail[]; } memory;
layout(binding = 3) uniform Parameters { f16vec2 scale; uint16_t count; int16_t offset; } parameters;
shared int8_t tile[64];

int8_t negate_byte(int8_t value) { return -value; }

void main() {
    int8_t p = int8_t(i), q = int8_t(j), divisor = q == int8_t(0) || q == int8_t(-1) ? int8_t(3) : q;
    uint8_t r = uint8_t(u), s = uint8_t(v);
    CHECK(ivec4(p + q, p - q, p * q, p / divisor));
    CHECK(uvec4(r + s, r - s, r * s, r / max(s, uint8_t(1))));
    CHECK(ivec4(p >> (j & 7), p << (j & 7), r >> (j & 7), r << (j & 7)));
    CHECK(ivec4(~p, ~r, negate_byte(p), abs(p)));
    CHECK(ivec4(p & q, r | s, p ^ q, r % max(s, uint8_t(1))));
    CHECK(bvec4(p < q, r < s, p == q, r >= s));
    CHECK(ivec4(min(p, q), max(r, s), sign(p), clamp(p, int8_t(-5), int8_t(100))));
    CHECK(ivec4(uint8_t(p), int8_t(r), uint16_t(p), int16_t(r)));
    CLOSE(vec4(p, r, int8_t(clamp(a, -100.0, 100.0)), uint8_t(min(abs(a), 200.0))));
    CHECK(ivec4(unpack8(i)));
    CHECK(uvec4(unpack8(u) + u8vec4(200)));
    CHECK(ivec3(pack32(i8vec4(p, q, -1, 2)), pack16(u8vec2(r, s)), unpack8(int16_t(i)).y));

    int16_t m = int16_t(i), n = int16_t(j);
    uint16_t o = uint16_t(u);
    CHECK(ivec4(m + n, m * n, m >> (j & 15), o >> (j & 15)));
    CHECK(ivec4(m / int16_t(7), o / uint16_t(7), o % uint16_t(10), -m));
    CHECK(ivec4(min(m, n), abs(m), m < n, o < uint16_t(v)));
    CHECK(ivec4(uint(m), int(o), int8_t(m), uint8_t(o)));
    CHECK(uvec3(unpack16(u), pack32(u16vec2(o, 1))));
    float16_t f = float16_t(min(a, 8.0)), g = float16_t(clamp(b, -8.0, 8.0));
    CLOSE(vec4(f + g, f * g, abs(f), floor(f)));
    CHECK(uvec4(packFloat2x16(f16vec2(f, g)), float16BitsToUint16(f), int(f), f < g));
    CLOSE(vec2(unpackFloat2x16(u & 0xbfffbfffu | 0x04000400u)));
    CHECK(f > uint16BitsToFloat16(uint16_t(0xfc00)));

    CHECK(uvec4(packFloat2x16(parameters.scale), parameters.count, parameters.offset, memory.tail.length()));
    Quantized block = memory.blocks[id];
    CHECK(ivec4(block.codes[id % 12u], block.pair, block.bias));
    CHECK(vec4(block.scale, memory.halves[id].yzw));
    CHECK(ivec4(memory.bytes[id], memory.tail[id], memory.shorts[id]));
    memory.bytes[id] += r;
    memory.tail[id] = p;
    memory.halves[id].y = f;
    memory.shorts[id].x = o;
    memory.blocks[256u + id] = block;
    tile[gl_LocalInvocationIndex] = p;
    barrier();
    CHECK(int(tile[63u - gl_LocalInvocationIndex]));
}
