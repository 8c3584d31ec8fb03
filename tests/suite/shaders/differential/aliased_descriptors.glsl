layout(local_size_x = 64) in;

layout(binding = 2) buffer Scalars { uint words[]; } memory;
layout(binding = 2) buffer Vectors { vec4 vectors[]; } memory_alias;

// A driver may assume that two blocks do not overlap, so each accesses other bytes.
void main() {
    CHECK(memory_alias.vectors[id]);
    CHECK(uvec2(memory.words.length(), memory_alias.vectors.length()));
    memory_alias.vectors[256u + id] = vec4(a, b, c, 1.0);
    CHECK(atomicAdd(memory.words[4096u + id], u));
}
