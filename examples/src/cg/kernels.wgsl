const GROUP = 256u;

// y = A x, with A in compressed sparse rows.
@group(0) @binding(0) var<storage, read> row_starts: array<u32>;
@group(0) @binding(1) var<storage, read> columns: array<u32>;
@group(0) @binding(2) var<storage, read> values: array<f32>;
@group(0) @binding(3) var<storage, read> x: array<f32>;
@group(0) @binding(4) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(GROUP)
fn multiply(@builtin(global_invocation_id) id: vec3u) {
    var row_sum = 0.0;
    let end = row_starts[id.x + 1u];
    for (var k = row_starts[id.x]; k < end; k++) {
        row_sum += values[k] * x[columns[k]];
    }
    y[id.x] = row_sum;
}

@group(0) @binding(5) var<storage, read> scale: f32;

@compute @workgroup_size(GROUP)
fn add_scaled(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] += scale * x[id.x];
}

@compute @workgroup_size(GROUP)
fn subtract_scaled(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] -= scale * x[id.x];
}

@compute @workgroup_size(GROUP)
fn scale_and_add(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = scale * y[id.x] + x[id.x];
}

// total = a · b in two steps: a partial sum for each group, then one group adds those up.
@group(0) @binding(6) var<storage, read> a: array<f32>;
@group(0) @binding(7) var<storage, read> b: array<f32>;
@group(0) @binding(8) var<storage, read_write> partials: array<f32>;
@group(0) @binding(9) var<storage, read_write> total: f32;

var<workgroup> sums: array<f32, GROUP>;

// Leaves the sum of every lane's value in sums[0].
fn sum_lanes(lane: u32, value: f32) {
    sums[lane] = value;
    for (var stride = GROUP / 2u; stride > 0u; stride /= 2u) {
        workgroupBarrier();
        if lane < stride {
            sums[lane] += sums[lane + stride];
        }
    }
}

@compute @workgroup_size(GROUP)
fn dot_groups(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let i = group.x * GROUP + lane;
    var product = 0.0;
    if i < arrayLength(&a) {
        product = a[i] * b[i];
    }
    sum_lanes(lane, product);
    if lane == 0u {
        partials[group.x] = sums[0];
    }
}

@compute @workgroup_size(GROUP)
fn sum_partials(@builtin(local_invocation_index) lane: u32) {
    var lane_sum = 0.0;
    for (var i = lane; i < arrayLength(&partials); i += GROUP) {
        lane_sum += partials[i];
    }
    sum_lanes(lane, lane_sum);
    if lane == 0u {
        total = sums[0];
    }
}

// The scalar steps. `rr` is r · r, and `pap` is p · A p.
@group(0) @binding(10) var<uniform> tolerance: f32;
@group(0) @binding(11) var<storage, read_write> rr: f32;
@group(0) @binding(12) var<storage, read> next_rr: f32;
@group(0) @binding(13) var<storage, read> pap: f32;
@group(0) @binding(14) var<storage, read_write> goal: f32;
@group(0) @binding(15) var<storage, read_write> alpha: f32;
@group(0) @binding(16) var<storage, read_write> beta: f32;
@group(0) @binding(17) var<storage, read_write> unsolved: u32;

@compute @workgroup_size(1)
fn set_goal() {
    goal = tolerance * tolerance * rr;
    unsolved = u32(rr > goal);
}

@compute @workgroup_size(1)
fn step_length() {
    alpha = rr / pap;
}

@compute @workgroup_size(1)
fn test_residual() {
    beta = next_rr / rr;
    rr = next_rr;
    unsolved = u32(rr > goal);
}
