layout(local_size_x = 64) in;

struct Item { vec3 position; uint tag; mat2 basis; bool flag; uint values[3]; mat3 frame; };
layout(binding = 2, std430) buffer Memory { uvec2 header; Item first; vec3 points[]; } memory;
layout(binding = 3, std140) uniform Parameters { mat4 transform; vec4 colors[3]; vec3 direction; int count; bool is_enabled; } parameters;
layout(push_constant) uniform Push { uint strides[3]; vec2 scale; mat2 basis; } push;

void main() {
    CHECK(parameters.transform[id % 4u]);
    CHECK(parameters.colors[id % 3u]);
    CHECK(ivec3(floatBitsToInt(parameters.direction[id % 3u]), parameters.count, parameters.is_enabled));
    CHECK(uvec2(push.strides[gl_WorkGroupID.x % 3u], push.strides[1]));
    CHECK(vec4(push.scale, push.basis[gl_WorkGroupID.x % 2u]));
    Item item = memory.first;
    CHECK(uvec4(item.tag, item.flag, item.values[id % 3u], memory.header.y));
    CHECK(item.frame[id % 3u]);
    CHECK(vec4(item.basis[1], memory.first.basis[id % 2u]));
    CHECK(memory.points.length());
    CHECK(memory.points[id]);
    memory.points[id].zx = vec2(a, b);
    memory.points[256u + id] = item.position;
    memory.points[512u + id][id % 3u] = c;
}
