// Matrices are stored row by row, and their sides are multiples of TILE.
const TILE = 16u;

// product = a b, where product is shape.x by shape.y and each element sums shape.z terms.
@group(0) @binding(0) var<uniform> shape: vec3u;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> product: array<f32>;

override TRANSPOSE_A = false;
override TRANSPOSE_B = false;

// The spare column spreads a transposing store over the memory banks.
var<workgroup> a_tile: array<array<f32, TILE + 1u>, TILE>;
var<workgroup> b_tile: array<array<f32, TILE + 1u>, TILE>;

@compute @workgroup_size(TILE, TILE)
fn matmul(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) lane: vec3u) {
    let top = group.y * TILE;
    let left = group.x * TILE;
    var sum = 0.0;
    for (var start = 0u; start < shape.z; start += TILE) {
        if TRANSPOSE_A {
            a_tile[lane.x][lane.y] = a[(start + lane.y) * shape.x + top + lane.x];
        } else {
            a_tile[lane.y][lane.x] = a[(top + lane.y) * shape.z + start + lane.x];
        }
        if TRANSPOSE_B {
            b_tile[lane.x][lane.y] = b[(left + lane.y) * shape.z + start + lane.x];
        } else {
            b_tile[lane.y][lane.x] = b[(start + lane.y) * shape.y + left + lane.x];
        }
        workgroupBarrier();
        for (var k = 0u; k < TILE; k++) {
            sum += a_tile[lane.y][k] * b_tile[k][lane.x];
        }
        workgroupBarrier();
    }
    product[(top + lane.y) * shape.y + left + lane.x] = sum;
}

// Activations and their gradients have a row for each sample.
@group(0) @binding(4) var<storage, read> bias: array<f32>;
@group(0) @binding(5) var<storage, read_write> activation: array<f32>;
@group(0) @binding(6) var<storage, read_write> delta: array<f32>;
@group(0) @binding(7) var<storage, read> targets: array<f32>;
@group(0) @binding(8) var<storage, read_write> sums: array<f32>;

@compute @workgroup_size(256)
fn add_bias(@builtin(global_invocation_id) id: vec3u) {
    activation[id.x] += bias[id.x % arrayLength(&bias)];
}

@compute @workgroup_size(256)
fn activate(@builtin(global_invocation_id) id: vec3u) {
    activation[id.x] = tanh(activation[id.x]);
}

// The loss is half the squared error, averaged over the batch.
@group(0) @binding(9) var<uniform> batch: u32;

@compute @workgroup_size(256)
fn loss_gradient(@builtin(global_invocation_id) id: vec3u) {
    delta[id.x] = (activation[id.x] - targets[id.x]) / f32(batch);
}

@compute @workgroup_size(256)
fn activate_backward(@builtin(global_invocation_id) id: vec3u) {
    delta[id.x] *= 1.0 - activation[id.x] * activation[id.x];
}

@compute @workgroup_size(64)
fn sum_columns(@builtin(global_invocation_id) id: vec3u) {
    var sum = 0.0;
    for (var sample = 0u; sample < batch; sample++) {
        sum += delta[sample * arrayLength(&sums) + id.x];
    }
    sums[id.x] = sum;
}

struct AdamStep {
    learning_rate: f32,
    // These undo the pull of the two running averages towards their start at zero.
    mean_correction: f32,
    square_correction: f32,
}

@group(0) @binding(10) var<uniform> schedule: AdamStep;
@group(0) @binding(11) var<storage, read> gradient: array<f32>;
@group(0) @binding(12) var<storage, read_write> moments: array<vec2f>;
@group(0) @binding(13) var<storage, read_write> parameters: array<f32>;

@compute @workgroup_size(256)
fn adam(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&parameters) {
        return;
    }
    let g = gradient[id.x];
    let moment = vec2f(0.9, 0.999) * moments[id.x] + vec2f(0.1 * g, 0.001 * g * g);
    moments[id.x] = moment;
    let spread = sqrt(moment.y * schedule.square_correction) + 1e-8;
    parameters[id.x] -= schedule.learning_rate * moment.x * schedule.mean_correction / spread;
}
