const GROUP = 256u;

@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@group(0) @binding(1) var<storage, read_write> totals: array<u32>;

var<workgroup> sums: array<u32, GROUP>;

// Replaces each element by the sum of those before it in its group, and notes each group's total.
@compute @workgroup_size(GROUP)
fn scan_groups(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let i = group.x * GROUP + lane;
    var own = 0u;
    if i < arrayLength(&data) {
        own = data[i];
    }
    var sum = own;
    for (var reach = 1u; reach < GROUP; reach *= 2u) {
        sums[lane] = sum;
        workgroupBarrier();
        if lane >= reach {
            sum += sums[lane - reach];
        }
        workgroupBarrier();
    }
    if i < arrayLength(&data) {
        data[i] = sum - own;
    }
    if lane == GROUP - 1u {
        totals[group.x] = sum;
    }
}

@compute @workgroup_size(GROUP)
fn add_totals(@builtin(global_invocation_id) id: vec3u) {
    data[id.x] += totals[id.x / GROUP];
}
