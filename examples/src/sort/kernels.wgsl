// A group sorts a tile of ROUNDS × GROUP keys by one byte, and has a lane for each digit.
const GROUP = 256u;
const ROUNDS = 4u;
const WORDS = GROUP / 32u;

@group(0) @binding(0) var<uniform> shift: u32;
@group(0) @binding(1) var<storage, read> keys: array<u32>;
@group(0) @binding(2) var<storage, read> values: array<u32>;
// Digit by digit, then tile by tile, so that a prefix scan turns counts into destinations.
@group(0) @binding(3) var<storage, read_write> counts: array<u32>;
@group(0) @binding(4) var<storage, read_write> sorted_keys: array<u32>;
@group(0) @binding(5) var<storage, read_write> sorted_values: array<u32>;

var<workgroup> tally: array<atomic<u32>, GROUP>;

@compute @workgroup_size(GROUP)
fn count_digits(
    @builtin(workgroup_id) tile: vec3u,
    @builtin(num_workgroups) tiles: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    for (var turn = 0u; turn < ROUNDS; turn++) {
        let i = (tile.x * ROUNDS + turn) * GROUP + lane;
        if i < arrayLength(&keys) {
            atomicAdd(&tally[(keys[i] >> shift) & 255u], 1u);
        }
    }
    workgroupBarrier();
    counts[lane * tiles.x + tile.x] = atomicLoad(&tally[lane]);
}

// For each digit, a bit for every lane that holds it, and where its next key goes.
var<workgroup> holders: array<array<atomic<u32>, GROUP>, WORDS>;
var<workgroup> destination: array<u32, GROUP>;

@compute @workgroup_size(GROUP)
fn scatter(
    @builtin(workgroup_id) tile: vec3u,
    @builtin(num_workgroups) tiles: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    destination[lane] = counts[lane * tiles.x + tile.x];
    let word = lane / 32u;
    let bit = 1u << (lane % 32u);
    for (var turn = 0u; turn < ROUNDS; turn++) {
        let i = (tile.x * ROUNDS + turn) * GROUP + lane;
        let present = i < arrayLength(&keys);
        var key = 0u;
        if present {
            key = keys[i];
            atomicOr(&holders[word][(key >> shift) & 255u], bit);
        }
        workgroupBarrier();
        if present {
            // Going after every lower lane with the same digit keeps the sort stable.
            let digit = (key >> shift) & 255u;
            var slot = destination[digit] + countOneBits(atomicLoad(&holders[word][digit]) & (bit - 1u));
            for (var lower = 0u; lower < word; lower++) {
                slot += countOneBits(atomicLoad(&holders[lower][digit]));
            }
            sorted_keys[slot] = key;
            sorted_values[slot] = values[i];
        }
        workgroupBarrier();
        for (var each = 0u; each < WORDS; each++) {
            destination[lane] += countOneBits(atomicLoad(&holders[each][lane]));
            atomicStore(&holders[each][lane], 0u);
        }
        workgroupBarrier();
    }
}
