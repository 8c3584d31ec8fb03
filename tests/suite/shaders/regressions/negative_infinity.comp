#version 450
// Expected: data[i] == i.

layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint data[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    data[i] = uint(max(uintBitsToFloat(0xFF800000u), float(data[i])));
}
