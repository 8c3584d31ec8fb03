#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 64) in;

uint trace = 0u;
bool record_call(uint digit, bool result) { trace = trace * 10u + digit; return result; }

uint return_from_switch(uint n) {
    for (uint step = 0u; step < 4u; step++) {
        switch ((n + step) % 5u) {
            case 0u: return step;
            case 1u: continue;
            case 2u: if (n > 100u) { break; } n += 3u;
            default: n++;
        }
        n *= 3u;
    }
    return n;
}

uint return_from_loops(uint n) {
    for (uint outer = 0u; outer < 5u; outer++) {
        uint inner = 0u;
        do { if (outer * inner == n % 17u + 1u) { return outer * 10u + inner; } } while (++inner < 5u);
    }
    if (n % 2u == 0u) { return 98u; } else { return 99u; }
}

void main() {
    uint n = id % 8u, total = 0u;
    bool s = i < j, t = j < k;
    CHECK(uvec2(record_call(1u, s) && record_call(2u, t), trace));
    CHECK(uvec2(record_call(3u, s) || record_call(4u, t) && record_call(5u, !s), trace));
    trace = 0u;
    CHECK(uvec2(s ? record_call(6u, t) : record_call(7u, s), trace));
    CHECK(uvec2(record_call(8u, s) ^^ record_call(9u, t), trace));
    if (n < 2u) { total = 1u; } else if (n < 4u) { total = 2u; } else if (s) { total = 3u; }
    CHECK(total);

    for (uint x = 0u; x < n; x++) { if (x == 2u) { continue; } if (x == 5u) { break; } total = total * 3u + x; }
    CHECK(total);
    for (int x = int(n), y = 0; x > y && record_call(1u, true); x--, y += t ? 1 : 2) { total += uint(x * y); }
    CHECK(uvec2(total, trace));
    uint count = n;
    while (count-- > 0u) { total ^= count << 4; }
    CHECK(uvec2(total, count));
    count = 0u;
    do { if (count % 2u == 0u) { continue; } total += count; } while (++count < n);
    CHECK(uvec2(total, count));
    do { if (s) { break; } total += 1000u; } while (false);
    CHECK(total);
    for (;;) { if (++count > 9u) { break; } uint fresh = 1u; fresh += count; total += fresh; }
    CHECK(total);
    while (bool is_small = count < 14u) { count += 1u + uint(is_small); }
    CHECK(count);
    [[unroll]] for (uint x = 0u; x < 3u; x++) { [[dont_unroll]] for (uint y = x; y < n; y++) { [[flatten]] if (y == 6u) { break; } total += x * y; } }
    CHECK(total);

    total = 0u;
    switch (n) { case 0u: total += 1u; case 1u: total += 10u; break; case 5u: case 3u: total += 100u; default: total += 1000u; }
    CHECK(total);
    switch (n) { default: total += 2u; case 1u: total *= 3u; break; case 2u: total += 5u; }
    CHECK(total);
    switch (n) { case 4u: total += 7u; default: case 6u: total *= 2u; case 7u: total += 1u; break; case 0u: break; }
    CHECK(total);
    switch (i) { case -1: total = 11u; break; case -2147483647 - 1: total = 12u; break; case 0x12345678: total = 13u; }
    CHECK(total);
    switch (n / 2u) { case 0u: switch (n) { case 0u: total = 20u; break; default: total = 21u; } total++; break; case 1u: for (;;) { if (++total % 4u == 0u) { break; } } case 2u: total *= 2u; }
    CHECK(total);
    switch (n) { default: total += 9u; }
    CHECK(total);
    switch (2) { case 1: total += 1u; case 2: total += 20u; case 3: total += 300u; break; default: total = 0u; }
    CHECK(total);
    CHECK(return_from_switch(id));
    CHECK(return_from_loops(id));
    if (n == 3u) { return; }
    CHECK(n);
}
