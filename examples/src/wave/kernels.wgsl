// A square grid, `side` cells wide. `field` holds the previous time step until the next replaces it.
@group(0) @binding(0) var<uniform> side: u32;
@group(0) @binding(1) var<storage, read> speed: array<f32>;
@group(0) @binding(2) var<storage, read> current: array<f32>;
@group(0) @binding(3) var<storage, read_write> field: array<f32>;

@compute @workgroup_size(32, 8)
fn propagate(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy == vec2u(0u)) || any(id.xy >= vec2u(side - 1u)) {
        return;
    }
    let i = id.y * side + id.x;
    let around = current[i - 1u] + current[i + 1u] + current[i - side] + current[i + side];
    field[i] = 2.0 * current[i] - field[i] + speed[i] * speed[i] * (around - 4.0 * current[i]);
}

// Mur's first-order condition. `id.y` picks the edge; no stencil reads the corners.
@compute @workgroup_size(64)
fn absorb(@builtin(global_invocation_id) id: vec3u) {
    if id.x == 0u || id.x >= side - 1u {
        return;
    }
    let far = (id.y & 1u) == 1u;
    let strides = select(vec2u(1u, side), vec2u(side, 1u), id.y >= 2u);
    let edge = id.x * strides.x + select(0u, side - 1u, far) * strides.y;
    let inner = select(edge + strides.y, edge - strides.y, far);
    let mur = (speed[edge] - 1.0) / (speed[edge] + 1.0);
    field[edge] = current[inner] + mur * (field[inner] - current[edge]);
}

@group(0) @binding(4) var<uniform> cell: u32;
@group(0) @binding(5) var<uniform> time: u32;
@group(0) @binding(6) var<storage, read> signal: array<f32>;
@group(0) @binding(7) var<storage, read_write> trace: array<f32>;

@compute @workgroup_size(1)
fn inject() {
    field[cell] += signal[time];
}

@compute @workgroup_size(1)
fn probe() {
    trace[time] = current[cell];
}
