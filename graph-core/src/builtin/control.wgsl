// The kernels that steer branches, loops and indirect launches. They run even inside an untaken
// branch, where `enabled` is zero, so that nothing they steer acts on stale words.

@group(0) @binding(0) var<storage> enabled: u32;
@group(0) @binding(1) var<storage> selector: u32;
@group(0) @binding(2) var<storage, read_write> words: array<u32>;
@group(0) @binding(3) var<storage, read_write> report: array<u32>;
@group(0) @binding(4) var<uniform> cap: u32;

// A word for each arm: one if it runs.
@compute @workgroup_size(32)
fn choose_arm(@builtin(global_invocation_id) id: vec3u) {
    let chosen = min(selector, arrayLength(&words) - 1u);
    words[id.x] = u32(enabled != 0u && id.x == chosen);
}

const LIVE = 0;
const PASS = 1;
const TOTAL = 0;
const HIT_CAP = 1;

fn decide(wanted: bool, done: u32) {
    words[LIVE] = u32(wanted && done < cap);
    words[PASS] = done;
    if wanted && done == cap {
        report[HIT_CAP] = 1u;
    }
}

@compute @workgroup_size(1)
fn enter_while() {
    decide(enabled != 0u && selector != 0u, 0u);
}

@compute @workgroup_size(1)
fn end_pass() {
    if words[LIVE] != 0u {
        report[TOTAL] += 1u;
        decide(selector != 0u, words[PASS] + 1u);
    }
}

// A word for each unrolled pass of a long `repeat`: its number.
@compute @workgroup_size(32)
fn number_passes(@builtin(global_invocation_id) id: vec3u) {
    words[id.x] = id.x;
}

@compute @workgroup_size(32)
fn advance_passes(@builtin(global_invocation_id) id: vec3u) {
    words[id.x] += arrayLength(&words);
}

@group(0) @binding(5) var<storage> counts: array<u32>;
@group(0) @binding(6) var<uniform> limit: vec3u;

fn count(axis: u32) -> u32 {
    return select(1u, counts[axis], axis < arrayLength(&counts));
}

// Passes group counts on if the device can take them, and reports them if not.
@compute @workgroup_size(1)
fn check_counts() {
    var groups = vec3(count(0u), count(1u), count(2u)) * u32(enabled != 0u);
    if any(groups > limit) {
        report[0] = groups.x;
        report[1] = groups.y;
        report[2] = groups.z;
        groups = vec3(0u);
    }
    words[0] = groups.x;
    words[1] = groups.y;
    words[2] = groups.z;
}
