// Element-wise steps. The text is prefixed with an alias `T` for the element type.

@group(0) @binding(0) var<storage, read_write> y: array<T>;
@group(0) @binding(1) var<storage, read> x: array<T>;
@group(0) @binding(2) var<storage, read> z: array<T>;
@group(0) @binding(3) var<uniform> k: T;

@compute @workgroup_size(64)
fn assign(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = k;
}

@compute @workgroup_size(64)
fn add(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] += k;
}

@compute @workgroup_size(64)
fn times(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] *= k;
}

@compute @workgroup_size(64)
fn add_index(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] += k * T(id.x);
}

@compute @workgroup_size(64)
fn add_scaled(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] += k * x[id.x];
}

@compute @workgroup_size(64)
fn sum(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = x[id.x] + z[id.x];
}

@compute @workgroup_size(64)
fn add_sum(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] += x[id.x] + z[id.x];
}

// Appends a decimal digit, so that a result spells out which steps ran and in what order.
@compute @workgroup_size(64)
fn append(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = y[id.x] * T(10) + k;
}

// Reads across groups, so no optimiser can do without a barrier before it.
@compute @workgroup_size(64)
fn reverse(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = x[arrayLength(&x) - 1u - id.x];
}
