#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_shader_atomic_int64 : require
layout(local_size_x = 64) in;

layout(binding = 2) buffer Memory { uint64_t total; int64_t lowest; dvec2 doubles[256]; uint64_t longs[]; } memory;
layout(binding = 3, std140) uniform Parameters { double weights[3]; int64_t offset; } parameters;

uvec4 split_words(uint64_t first, uint64_t second) { return uvec4(unpackUint2x32(first), unpackUint2x32(second)); }

void main() {
    uint64_t p = packUint2x32(uvec2(v, u)), q = packUint2x32(uvec2(w, v));
    int64_t r = int64_t(p), s = int64_t(q);
    CHECK(split_words(p + q, p * q));
    CHECK(split_words(p / max(q, 1ul), p % max(q, 1ul)));
    CHECK(split_words(uint64_t(r / max(s, 1l)), uint64_t(-r)));
    CHECK(split_words(p >> (j & 63), uint64_t(r >> (j & 63))));
    CHECK(split_words(p << (q & 63ul), ~p ^ 0x123456789abcdef0ul));
    CHECK(split_words(uint64_t(i), uint64_t(int64_t(u))));
    CHECK(split_words(uint64_t(min(r, s)), uint64_t(abs(r))));
    CHECK(ivec4(p < q, r < s, int(p), sign(r)));
    CHECK(uvec2(u << (q & 31ul), memory.longs.length()));
    CLOSE(vec2(float(p), float(r)));

    double d = double(a) + 1.0e-12lf, e = double(b);
    CHECK(uvec4(unpackDouble2x32(d + e), unpackDouble2x32(double(i))));
    CHECK(ivec4(d < e, d > double(a), int(d), isinf(double(x))));
    CHECK(bvec2(double(x) != double(y), d < 1.0lf / 0.0lf));
    CLOSE(vec4(floor(d), sqrt(abs(d)), d / 3.0lf, packDouble2x32(uvec2(u, 0x40000000u))));
    CLOSE(vec2(dmat2(d, e, 1.0, 2.0) * dvec2(e, 1.0)));
    CHECK(split_words(doubleBitsToUint64(parameters.weights[id % 3u]), uint64_t(parameters.offset)));
    memory.doubles[id].y = d;
    CHECK(split_words(atomicExchange(memory.longs[id], p), atomicCompSwap(memory.longs[id], p, q)));
    atomicAdd(memory.total, p);
    atomicMin(memory.lowest, s);
}
