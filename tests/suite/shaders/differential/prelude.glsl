// Precedes each source in this directory.
layout(binding = 0) writeonly buffer Results { uvec4 results[]; };
layout(binding = 1) readonly buffer Edges { int integers[16]; float floats[16]; } edges;

uint id = gl_GlobalInvocationID.x;
int i = edges.integers[id % 16u], j = edges.integers[id / 16u], k = edges.integers[(id * 7u + 3u) % 16u];
uint u = uint(i), v = uint(j), w = uint(k);
// `x` and `y` include the infinities and NaN, and `a`, `b` and `c` are finite.
float x = edges.floats[id % 16u], y = edges.floats[id / 16u];
float a = edges.floats[id % 13u], b = edges.floats[id / 13u % 13u], c = edges.floats[(id * 5u + 2u) % 13u];

#define DEFINE_TO_BITS(SCALAR, VEC2, VEC3, VEC4, CONVERT) \
    uvec4 to_bits(SCALAR value) { return uvec4(CONVERT(VEC4(value))); } \
    uvec4 to_bits(VEC2 value) { return uvec4(CONVERT(value.xyxy)); } \
    uvec4 to_bits(VEC3 value) { return uvec4(CONVERT(value.xyzx)); } \
    uvec4 to_bits(VEC4 value) { return uvec4(CONVERT(value)); }
DEFINE_TO_BITS(bool, bvec2, bvec3, bvec4, uvec4)
DEFINE_TO_BITS(int, ivec2, ivec3, ivec4, uvec4)
DEFINE_TO_BITS(uint, uvec2, uvec3, uvec4, uvec4)
DEFINE_TO_BITS(float, vec2, vec3, vec4, floatBitsToUint)

#define CHECK(value) results[__LINE__ * 256 + id] = to_bits(value)
#define CLOSE(value) results[__LINE__ * 256 + id] = to_bits(value)
