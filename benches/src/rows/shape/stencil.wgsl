@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@group(0) @binding(1) var<storage, read> source: array<u32>;

// The length is a power of two. One odd and one even weight make a step reversible.
@compute @workgroup_size(128)
fn stencil(@builtin(global_invocation_id) id: vec3u) {
    data[id.x] = source[id.x] * 3u + source[(id.x + 129u) & (arrayLength(&source) - 1u)] * 2u;
}
