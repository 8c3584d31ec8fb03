//! The optimiser treats a GLSL kernel as it treats the same kernel in WGSL.

use command_graph::{CommandGraph, Device, Shader};

use crate::harness::spirv::load_in_each_language;
use crate::harness::{TestResult, on_every_device};

/// Runs three launches from `source` to `result`, through two transients. Returns the results, and
/// the plan's dispatches, barriers and transient bytes.
fn run_chain(device: &Device, shader: &Shader, size: [u32; 2]) -> TestResult<(Vec<f32>, [u64; 3])> {
    let count = (size[0] * size[1]) as usize;
    let data = device.buffer_from(&Vec::from_iter((0..count).map(|index| (index % 97) as f32)))?;
    let mut graph = CommandGraph::new(device);
    let buffers = [data, graph.transient(count)?, graph.transient(count)?, device.buffer(count)?];
    for [source, result] in buffers.array_windows() {
        graph
            .add(shader.kernel("main")?.over(size).bind("source", source).bind("result", result))?;
    }
    let executable = graph.finalize()?;
    executable.submit().wait()?;
    let plan = executable.plan();
    let counts = [plan.dispatches() as u64, plan.barriers() as u64, executable.transient_bytes()];
    Ok((buffers[3].read().wait()?, counts))
}

/// Each source is its declarations and `main`. Both must fuse into at most `dispatch_count`.
fn assert_same_plans(glsl: &str, wgsl: &str, size: [u32; 2], dispatch_count: u64) {
    let glsl = format!(
        "#version 450
        layout(binding = 0) readonly buffer Source {{ float source[]; }};
        layout(binding = 1) writeonly buffer Result {{ float result[]; }};
        {glsl}"
    );
    let wgsl = format!(
        "@group(0) @binding(0) var<storage> source: array<f32>;
        @group(0) @binding(1) var<storage, read_write> result: array<f32>;
        {wgsl}"
    );
    let (shaders, reference) = (
        load_in_each_language(&glsl).expect("it loads"),
        Shader::wgsl(&wgsl).expect("it is valid"),
    );
    on_every_device(move |device| {
        let (expected, expected_counts) = run_chain(device, &reference, size)?;
        assert!(!device.optimizes() || expected_counts[0] <= dispatch_count, "{expected_counts:?}");
        for shader in &shaders {
            let (actual, counts) = run_chain(device, shader, size)?;
            assert_eq!(counts, expected_counts);
            assert!(actual == expected, "the results differ");
        }
        Ok(())
    });
}

#[test]
fn a_guarded_elementwise_kernel_with_a_helper_and_a_loop_fuses() {
    assert_same_plans(
        "layout(local_size_x = 64) in;
        float add_steps(float value) { for (uint turn = 0; turn < 4; turn++) { value += 0.5; } return value; }
        void main() {
            int i = int(gl_GlobalInvocationID.x);
            if (i >= source.length() || i >= result.length()) { return; }
            result[i] = add_steps(source[i]);
        }",
        "@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            if (id.x >= arrayLength(&source)) | (id.x >= arrayLength(&result)) { return; }
            result[id.x] = source[id.x] + 2.0;
        }",
        [100_000, 1],
        1,
    );
}

#[test]
fn a_two_dimensional_kernel_with_signed_indices_fuses() {
    assert_same_plans(
        "layout(local_size_x = 8, local_size_y = 8) in;
        void main() {
            ivec2 at = ivec2(gl_GlobalInvocationID.xy);
            if (at.x < 256 && at.y < result.length() / 256) {
                int i = at.y * 256 + at.x % 256;
                result[i] = source[i] * 2.0;
            }
        }",
        "@compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {
            let at = vec2i(id.xy);
            if (at.x < 256) & (at.y < i32(arrayLength(&result)) / 256) {
                let i = at.y * 256 + at.x % 256;
                result[i] = source[i] * 2.0;
            }
        }",
        [256, 256],
        1,
    );
}

#[test]
fn a_kernel_with_shared_memory_and_barriers_fuses() {
    assert_same_plans(
        "layout(local_size_x = 64) in;
        shared float tile[64];
        void main() {
            uint local = gl_LocalInvocationID.x;
            tile[local] = source[gl_GlobalInvocationID.x];
            for (uint width = 32; width > 0; width >>= 1) {
                memoryBarrier();
                barrier();
                if (local < width) { tile[local] = max(tile[local], tile[local + width]); }
            }
            barrier();
            result[gl_GlobalInvocationID.x] = tile[0] - source[gl_GlobalInvocationID.x];
        }",
        "var<workgroup> tile: array<f32, 64>;
        @compute @workgroup_size(64)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) local: vec3u) {
            tile[local.x] = source[id.x];
            for (var width = 32u; width > 0; width >>= 1) {
                workgroupBarrier();
                if local.x < width { tile[local.x] = max(tile[local.x], tile[local.x + width]); }
            }
            workgroupBarrier();
            result[id.x] = tile[0] - source[id.x];
        }",
        [65_536, 1],
        1,
    );
}
