// Copies and fills. `Item` is defined ahead of this text.

@group(0) @binding(0) var<storage> src: array<Item>;
@group(0) @binding(1) var<storage, read_write> dst: array<Item>;
@group(0) @binding(2) var<uniform> value: Item;

override GROUP: u32;

@compute @workgroup_size(GROUP)
fn copy(@builtin(global_invocation_id) id: vec3u) {
    dst[id.x] = src[id.x];
}

@compute @workgroup_size(GROUP)
fn fill(@builtin(global_invocation_id) id: vec3u) {
    dst[id.x] = value;
}

// In words for `move_words`, and in bytes for `move_bytes`. The source repeats after `period`.
struct Shape {
    src_start: u32, src_row: u32, src_plane: u32,
    dst_start: u32, dst_row: u32, dst_plane: u32,
    width: u32, period: u32,
}

@group(0) @binding(3) var<uniform> shape: Shape;
@group(0) @binding(4) var<storage> src_words: array<u32>;
@group(0) @binding(5) var<storage, read_write> dst_words: array<u32>;
@group(0) @binding(6) var<storage, read_write> dst_bytes: array<atomic<u32>>;

fn row_starts(id: vec3u) -> vec2u {
    return vec2(
        shape.src_start + id.y * shape.src_row + id.z * shape.src_plane,
        shape.dst_start + id.y * shape.dst_row + id.z * shape.dst_plane,
    );
}

@compute @workgroup_size(64)
fn move_words(@builtin(global_invocation_id) id: vec3u) {
    let starts = row_starts(id);
    dst_words[starts.y + id.x] = src_words[starts.x + id.x % shape.period];
}

// A lane serves one word of one row. Two rows may share a word, hence the atomics.
@compute @workgroup_size(64)
fn move_bytes(@builtin(global_invocation_id) id: vec3u) {
    let starts = row_starts(id);
    let word = starts.y / 4u + id.x;
    var bits = 0u;
    var mask = 0u;
    for (var byte = 0u; byte < 4u; byte++) {
        // Wraps to a huge number before the row's start.
        let column = word * 4u + byte - starts.y;
        if column < shape.width {
            let source = starts.x + column % shape.period;
            bits |= ((src_words[source / 4u] >> (source % 4u * 8u)) & 0xffu) << (byte * 8u);
            mask |= 0xffu << (byte * 8u);
        }
    }
    if mask == 0xffffffffu {
        atomicStore(&dst_bytes[word], bits);
    } else if mask != 0u {
        atomicAnd(&dst_bytes[word], ~mask);
        atomicOr(&dst_bytes[word], bits);
    }
}
