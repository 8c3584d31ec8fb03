// scale.spv is `glslang -V scale.comp`. scale_stripped.spv is the same with `-g0`, and
// scale_debug.spv with `-gVS --target-env vulkan1.3`.
#version 450
layout(local_size_x = 64) in;

layout(set = 0, binding = 0) buffer Data { uint data[]; };
layout(set = 1, binding = 3) uniform Line { uint slope; uint offset; };
layout(push_constant) uniform Push { uint extra; } more;

shared uint tile[64];

void main() {
    uint index = gl_GlobalInvocationID.x;
    tile[gl_LocalInvocationIndex] = data[index];
    barrier();
    data[index] = tile[63 - gl_LocalInvocationIndex] * slope + offset + more.extra + data.length();
}
