layout(local_size_x_id = 0) in;

layout(constant_id = 1) const int SIGNED = 12;
layout(constant_id = 2) const uint UNSIGNED = 5u;
layout(constant_id = 3) const bool FLAG = true;
layout(constant_id = 4) const float SCALE = 2.5;
layout(constant_id = 5) const int LENGTH = 3;
const ivec3 VECTOR = ivec3(SIGNED, LENGTH, 7);
const uint WIDTH = gl_WorkGroupSize.x;
shared uint tile[WIDTH * 2u][LENGTH];
int counts[LENGTH + 1];

void main() {
    CHECK(ivec4(SIGNED + LENGTH, SIGNED - LENGTH, SIGNED * LENGTH, SIGNED / LENGTH));
    CHECK(uvec4(UNSIGNED + 0x20000000u, UNSIGNED / 3u, UNSIGNED % 7u, LENGTH % 4));
    CHECK(ivec4(-SIGNED, ~SIGNED, SIGNED >> 2, SIGNED << LENGTH));
    CHECK(uvec4(UNSIGNED >> 2, UNSIGNED & 0xffu, UNSIGNED | 6u, UNSIGNED ^ uint(SIGNED)));
    CHECK(bvec4(SIGNED < LENGTH, SIGNED <= 12, SIGNED > 0, SIGNED >= LENGTH));
    CHECK(bvec4(UNSIGNED < 6u, UNSIGNED <= 4u, UNSIGNED > 5u, UNSIGNED >= 5u));
    CHECK(bvec4(SIGNED == 12, UNSIGNED != 5u, FLAG == (SIGNED > 0), FLAG != true));
    CHECK(bvec4(!FLAG, FLAG && SIGNED > 0, FLAG || LENGTH > 10, bool(SIGNED)));
    CHECK(ivec3(FLAG ? SIGNED : LENGTH, int(FLAG), int(UNSIGNED)));
    CHECK(VECTOR.zxy + VECTOR * 2);
    CHECK(ivec2(VECTOR.y, VECTOR[id % 3u]));
    CLOSE(vec2(SCALE * a, float(SIGNED)));
    CHECK(uvec4(gl_WorkGroupSize, gl_WorkGroupID.x));

    uint total = 0u, values[LENGTH];
    for (int index = 0; index < values.length(); index++) {
        values[index] = u + index;
        counts[index + 1] = index * j;
        tile[WIDTH + gl_LocalInvocationIndex][index] = id * index;
    }
    barrier();
    CHECK(uvec3(values[id % LENGTH], counts[LENGTH], tile[2u * WIDTH - 1u - gl_LocalInvocationIndex][LENGTH - 1]));
    if (FLAG) { total = 1u; } else { total = u / uint(LENGTH - 3); }
    if (id < 1000u && LENGTH > 8) { total += values[LENGTH - 1]; }
    switch (LENGTH) { case 3: total += 10u; case 4: total += 100u; break; default: total += 1000u; }
    CHECK(total);
}
