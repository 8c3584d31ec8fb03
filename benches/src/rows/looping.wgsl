@group(0) @binding(0) var<storage, read_write> passes: u32;
@group(0) @binding(1) var<storage, read_write> more: u32;
@group(0) @binding(2) var<uniform> limit: u32;

// The count wraps to zero on the last pass, ready for the next run.
@compute @workgroup_size(1)
fn test() {
    passes = select(passes + 1u, 0u, passes + 1u == limit);
    more = u32(passes != 0u);
}
