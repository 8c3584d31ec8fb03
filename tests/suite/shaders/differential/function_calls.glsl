layout(local_size_x = 64) in;
layout(binding = 2) buffer Memory { uint words[]; } memory;

struct Pair { uint values[2]; };
uint counter = id;
shared uint tile[64];

uint take_next() { return counter++; }
uint add_values(uint values[2]) { values[0] += values[1]; return values[0]; }
void swap_values(inout uint first, inout uint second) { uint old = first; first = second; second = old; }
void split_value(const in uint value, out uint low, out Pair pair) { low = value & 255u; pair = Pair(uint[](value >> 8, value >> 16)); }
void add_counter(inout uint value) { value += 1u; counter += 100u; value += 1u; }
void reverse_array(inout uint values[3]) { swap_values(values[0], values[2]); }
uint[3] create_array(uint first) { return uint[](first, first + 1u, first + 2u); }
uint choose_overload(uint value) { return 1u; }
uint choose_overload(float value) { return 2u; }
uint choose_overload(ivec2 value) { return 3u; }
void write_integer(out int value) { value = -3; }
uint count_from_zero() { uint calls = 0u; return ++calls; }
uint declare_first(uint value);

uint exchange_through_tile(uint value) {
    tile[gl_LocalInvocationIndex] = value;
    memoryBarrierShared();
    barrier();
    value = tile[gl_LocalInvocationIndex ^ 37u];
    barrier();
    return value;
}

void main() {
    CHECK(uvec3(take_next(), take_next(), take_next()));
    Pair pair = Pair(uint[](u, v));
    CHECK(uvec2(add_values(pair.values), pair.values[0]));
    uvec3 vector = uvec3(u, v, w);
    swap_values(vector.x, vector[1u + id % 2u]); CHECK(vector);
    split_value(u, vector.z, pair); CHECK(uvec3(vector.z, pair.values[0], pair.values[1]));
    add_counter(counter); CHECK(counter);
    uint values[3] = create_array(v), index = 0u;
    reverse_array(values); CHECK(values[id % 3u]);
    swap_values(values[index++], values[index++]); CHECK(uvec3(values[0], values[1], index));
    CHECK(create_array(w)[id % 3u]);
    CHECK(uvec3(choose_overload(u), choose_overload(a), choose_overload(ivec2(i))));
    float converted; write_integer(converted); CHECK(converted);
    CHECK(count_from_zero() + count_from_zero());
    CHECK(declare_first(u));
    swap_values(memory.words[2u * id], memory.words[2u * id + 1u]); CHECK(memory.words[2u * id]);
    CHECK(exchange_through_tile(exchange_through_tile(id) + u));
}

uint declare_first(uint value) { return value ^ take_next(); }
