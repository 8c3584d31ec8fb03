#version 450
// Expected: data[i] == p.strides[1].
layout(push_constant) uniform P { uint strides[2]; } p;
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint data[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    data[i] = p.strides[1];
}
