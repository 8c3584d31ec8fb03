layout(local_size_x = 64) in;

struct Inner { bool flag; ivec2 pair; };
struct Outer { float weight; Inner inner[2]; uint grid[2][3]; };
const uint PRIMES[6] = uint[](2, 3, 5, 7, 11, 13);
const Inner TABLE[2] = Inner[](Inner(true, ivec2(1, 2)), Inner(false, ivec2(3, 4)));
const mat2 ROTATION = mat2(0.0, 1.0, -1.0, 0.0);
const float BOUNDS[3] = float[](-1.0 / 0.0, 0.0, 1.0 / 0.0);
Inner global_inner = Inner(true, ivec2(5, 6));
shared Outer shared_outer[64];

void main() {
    vec4 p = vec4(a, b, c, 1.0);
    CHECK(p.wzyx);
    CHECK(vec4(p.xy, p.zz).yzw.zx);
    p.zx = p.xz; CHECK(p);
    p[id % 4u] = 9.0; CHECK(p);
    CHECK(p[id / 4u % 4u]);
    CHECK((p * 2.0)[id % 4u]);
    ivec4 q = ivec4(i); q.yw += ivec2(j, k); q.zy[id % 2u] = 5; CHECK(q);
    CHECK(ivec4(bvec2(i, j), uvec2(vec3(3.5))));

    mat3 m = mat3(vec3(a, b, c) / 64.0, 1.0, 2.0, 3.0, vec3(0.5, -1.0, 4.0)) + mat3(40.0);
    mat2x3 n = mat2x3(m); mat4x2 wide = mat4x2(p, p.wzyx);
    CLOSE(m * p.xyz);
    CLOSE(p.xyz * n);
    CLOSE((n * wide)[id % 4u]);
    CLOSE((m * 2.0 - m / 4.0 + 1.0)[2]);
    CLOSE((-m)[1] + matrixCompMult(m, m)[0]);
    CLOSE(transpose(wide)[1]);
    CLOSE(outerProduct(p.xyz, p.zw)[id % 2u]);
    CLOSE(vec3(determinant(m), determinant(mat2(m)), determinant(mat4(m))));
    CLOSE(inverse(m)[id % 3u] * 100.0);
    CLOSE(inverse(mat2(m))[1] * 100.0 + inverse(mat4(m))[0].xy);
    m[id % 3u][id / 3u % 3u] = 7.0; m[1].xz = p.xy; CLOSE(m[id / 9u % 3u]);
    CHECK(bvec2(m == mat3(n), n != mat2x3(n)));
    CLOSE(ROTATION[id % 2u] * ROTATION);

    uint grid[2][3];
    for (uint index = 0u; index < 6u; index++) { grid[index / 3u][index % 3u] = index * u; }
    CHECK(uvec3(grid[id % 2u][id % 3u], grid.length(), grid[0].length()));
    uint row[3] = grid[1]; row[id % 3u] = 1u; grid[0] = row;
    CHECK(uvec4(grid[0][0], grid[0][1], grid[0] == row, grid[1] != row));
    CHECK(uvec2(PRIMES[id % 6u], PRIMES[id / 6u % 6u]));
    uint copy[6] = PRIMES; copy[id % 6u] = 0u;
    CHECK(uvec2(copy[id / 6u % 6u], PRIMES[id % 6u]));
    CHECK(ivec3(TABLE[id % 2u].pair, TABLE[id % 2u].flag));
    CHECK(a < BOUNDS[id % 3u]);
    CHECK(int[](i, j, k)[id % 3u]);

    Outer outer = Outer(a, Inner[](global_inner, Inner(i < j, ivec2(i, j))), grid);
    Outer other = { b, { { false, ivec2(0) }, TABLE[1] }, { { 1, 2, 3 }, { 4, 5, 6 } } };
    outer.inner[id % 2u].pair.y += k;
    CHECK(ivec3(outer.inner[id / 2u % 2u].pair, outer.inner[1].flag));
    CHECK(bvec2(outer == other, outer.inner[0] == global_inner));
    Outer chosen = i < k ? outer : other;
    CHECK(uvec2(chosen.grid[1][id % 3u], chosen.inner[0].flag));
    shared_outer[gl_LocalInvocationIndex] = chosen;
    barrier();
    chosen = shared_outer[63u - gl_LocalInvocationIndex];
    CHECK(ivec4(chosen.inner[1].pair, chosen.inner[1].flag, chosen.grid[0][2]));
    CHECK(uvec4(gl_WorkGroupID.x, gl_NumWorkGroups.x, gl_LocalInvocationID.x, gl_WorkGroupSize.x));
}
