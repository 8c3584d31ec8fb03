#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_vote : require
layout(local_size_x = 64) in;

shared uint tile[64];

void main() {
    uint lane = gl_SubgroupInvocationID, size = gl_SubgroupSize;
    bool s = i < j;
    CHECK(uvec4(lane, size, gl_SubgroupID, gl_NumSubgroups));
    CHECK(bvec4(subgroupElect(), subgroupAll(s), subgroupAny(s), subgroupAllEqual(s)));
    CHECK(bvec3(subgroupAllEqual(id / 64u), subgroupAllEqual(ivec2(1, j)), subgroupAllEqual(a)));
    CHECK(uvec4(gl_SubgroupEqMask.x, gl_SubgroupLtMask.x, gl_SubgroupLeMask.x, gl_SubgroupLeMask.w));
    CHECK(uvec4(gl_SubgroupGeMask.xw, gl_SubgroupGtMask.xw));
    uvec4 ballot = subgroupBallot(s || lane == 2u);
    CHECK(ballot);
    CHECK(uvec3(subgroupBallotBitCount(ballot), subgroupBallotInclusiveBitCount(ballot), subgroupBallotExclusiveBitCount(ballot)));
    CHECK(uvec4(subgroupBallotFindLSB(ballot), subgroupBallotFindMSB(ballot), subgroupInverseBallot(ballot), subgroupBallotBitExtract(ballot, v % size)));
    CHECK(ivec4(subgroupBroadcast(i, 3u), subgroupBroadcastFirst(k), subgroupBroadcast(bvec2(s, !s), 1u)));
    CHECK(subgroupShuffle(vec3(a, b, c), w % size));
    CHECK(ivec2(subgroupShuffleXor(i, 1u), subgroupShuffleXor(s, 3u)));
    ivec2 shifted = ivec2(subgroupShuffleUp(i, 2u), subgroupShuffleDown(i, 1u));
    CHECK(mix(ivec2(0), shifted, bvec2(lane >= 2u, lane + 1u < size)));
    CHECK(ivec4(subgroupQuadBroadcast(i, 2u), subgroupQuadSwapHorizontal(i), subgroupQuadSwapVertical(i), subgroupQuadSwapDiagonal(i)));
    CHECK(ivec4(subgroupAdd(i), subgroupMul(i | 1), subgroupMin(i), subgroupMax(i)));
    CHECK(uvec4(subgroupMin(u), subgroupMax(u), subgroupAdd(uvec2(u, w))));
    CHECK(uvec3(subgroupAnd(u | 0xf0u), subgroupOr(w & 0x1111u), subgroupXor(u)));
    CHECK(bvec3(subgroupAnd(s), subgroupOr(s), subgroupXor(s)));
    CLOSE(vec4(subgroupAdd(a), subgroupMin(a), subgroupMax(a), subgroupInclusiveAdd(b)));
    CHECK(ivec4(subgroupInclusiveAdd(i), subgroupExclusiveAdd(i), subgroupInclusiveMul(i | 1), subgroupExclusiveMul(i | 1)));
    CHECK(ivec4(subgroupInclusiveMin(k), subgroupExclusiveMin(k), subgroupInclusiveMax(k), subgroupExclusiveMax(k)));
    CHECK(uvec4(subgroupInclusiveMin(w), subgroupExclusiveMin(w), subgroupInclusiveMax(w), subgroupExclusiveMax(w)));
    CHECK(uvec4(subgroupInclusiveAnd(~w), subgroupExclusiveAnd(~w), subgroupExclusiveOr(w), subgroupInclusiveXor(w)));
    CLOSE(vec4(subgroupInclusiveMin(c), subgroupExclusiveMin(c), subgroupExclusiveMax(vec2(a, c))));
    if (id % 3u != 0u) {
        CHECK(ivec4(subgroupElect(), subgroupAdd(i), subgroupExclusiveMax(k), subgroupBroadcastFirst(id)));
        CHECK(subgroupBallot(true));
    }
    tile[gl_LocalInvocationIndex] = w;
    subgroupMemoryBarrierShared();
    subgroupBarrier();
    CHECK(tile[gl_LocalInvocationIndex ^ 1u]);
}
