#extension GL_EXT_scalar_block_layout : require
layout(local_size_x = 64) in;

struct Padded { float value; };
struct Vertex { vec3 position; vec3 normal; mat3x2 basis; };
layout(binding = 2, scalar) buffer Memory {
    uint count;
    Vertex vertices[256];
    layout(row_major) mat2x3 rows[256];
    layout(row_major) Vertex transposed[256];
    layout(offset = 32016) vec3 points[];
} memory;
layout(binding = 3, std140) uniform Parameters {
    float weights[4];
    mat2 basis;
    Padded padded;
    float after_struct;
    layout(row_major) mat4x3 rows;
    layout(row_major) mat2 nested[2][2];
    layout(align = 64) ivec2 pairs[3];
    bool flags[2];
} parameters;
layout(push_constant) uniform Push { layout(offset = 20) uint first; layout(offset = 48, row_major) mat3 rows; } push;

void main() {
    float weights[4] = parameters.weights;
    CHECK(vec4(weights[id % 4u], parameters.weights[id / 4u % 4u], parameters.padded.value, parameters.after_struct));
    mat2 basis = parameters.basis;
    CHECK(vec4(basis[id % 2u], parameters.basis[1]));
    mat4x3 rows = parameters.rows;
    CHECK(rows[id % 4u]);
    CHECK(vec4(parameters.rows[id % 4u], parameters.rows[id / 4u % 4u][id % 3u]));
    mat2 nested[2][2] = parameters.nested;
    CHECK(vec4(nested[id % 2u][1][0], parameters.nested[1][id % 2u][id / 2u % 2u]));
    CHECK(ivec3(parameters.pairs[id % 3u], parameters.flags[id % 2u]));
    CHECK(push.first);
    CHECK(push.rows[gl_WorkGroupID.x % 3u]);

    CHECK(uvec2(memory.count, memory.points.length()));
    Vertex vertex = memory.vertices[id], transposed = memory.transposed[id];
    CHECK(vec4(vertex.normal, vertex.position.z));
    CHECK(vec4(vertex.basis[id % 3u], transposed.basis[id % 3u]));
    CHECK(memory.rows[id][1]);
    memory.vertices[id] = transposed;
    memory.transposed[id] = vertex;
    memory.rows[id] = mat2x3(rows);
    memory.rows[id][id % 2u] = vec3(a, b, c);
    memory.rows[id][1][id % 3u] = 5.0;
    memory.points[id].y = memory.points[256u + id].z;
}
