// The text is prefixed with an alias `T` for the element type.

@group(0) @binding(0) var<storage, read_write> out: array<T>;

override ELEMENTS: u32;
override BLOCKS: u32;
var<workgroup> elements: array<T, ELEMENTS>;
var<workgroup> blocks: array<vec4<T>, BLOCKS>;

@compute @workgroup_size(16)
fn by_elements(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    for (var i = 0u; i < 16u; i++) {
        elements[lane * 16u + i] = T(id.x * 100u + i);
    }
    workgroupBarrier();
    if lane == 0u {
        for (var i = 0u; i < 256u; i++) {
            out[id.x * 16u + i] = elements[i];
        }
    }
}

@compute @workgroup_size(16)
fn by_blocks(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    for (var i = 0u; i < 4u; i++) {
        blocks[lane * 4u + i] = vec4<T>(id.x * 100u + i * 4u + vec4u(0, 1, 2, 3));
    }
    workgroupBarrier();
    if lane == 0u {
        for (var i = 0u; i < 64u; i++) {
            let block = blocks[i];
            for (var part = 0u; part < 4u; part++) {
                out[id.x * 16u + i * 4u + part] = block[part];
            }
        }
    }
}
