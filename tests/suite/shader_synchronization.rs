//! Barriers, atomics and subgroup operations that not every driver can serve as the reference for.

use command_graph::naga::{Barrier, MemoryDecorations, Statement};
use command_graph::{CommandGraph, Feature, Shader, naga};
use command_graph_core::target::Target;

use crate::harness::spirv::{create_glsl, load_in_each_language};
use crate::harness::{assert_each, assert_holds, can_run, launch, on_every_device};

/// The workgroup that finishes last adds up the partial sums of all the others.
const LAST_BLOCK_REDUCTION: &str = "#version 450
    layout(local_size_x = 64) in;
    layout(binding = 0) readonly buffer Terms { uint terms[]; };
    layout(binding = 1) coherent buffer Partials { uint partials[]; };
    layout(binding = 2) buffer State { uint finished_count; uint total; } state;
    shared uint sum;
    shared bool is_last;
    void main() {
        uint local = gl_LocalInvocationIndex;
        atomicAdd(sum, terms[gl_GlobalInvocationID.x]);
        barrier();
        if (local == 0u) {
            partials[gl_WorkGroupID.x] = sum;
            memoryBarrierBuffer();
            is_last = atomicAdd(state.finished_count, 1u) == gl_NumWorkGroups.x - 1u;
        }
        barrier();
        if (!is_last) { return; }
        memoryBarrierBuffer();
        for (uint group = local; group < gl_NumWorkGroups.x; group += 64u) {
            atomicAdd(state.total, partials[group]);
        }
        if (local == 0u) { atomicExchange(state.finished_count, 0u); }
    }";

fn count_device_fences(module: &naga::Module) -> usize {
    let mut count = 0;
    for (_, function) in module.functions.iter() {
        naga::proc::any_statement(&function.body, &mut |statement| {
            count += usize::from(
                matches!(statement, Statement::MemoryBarrier(it) if it.contains(Barrier::STORAGE)),
            );
            false
        });
    }
    count
}

#[test]
fn a_device_scope_barrier_passes_data_between_workgroups() {
    const COUNT: u32 = 64 * 1024;
    let shaders = load_in_each_language(LAST_BLOCK_REDUCTION).expect("it loads");
    let increment = Shader::glsl(&create_glsl("layout(local_size_x = 64) in;", "data[i]++;"))
        .expect("it compiles");
    on_every_device(move |device| {
        for shader in &shaders {
            let (terms, state) = (device.buffer::<u32>(COUNT as usize)?, device.buffer::<u32>(2)?);
            let mut graph = CommandGraph::new(device);
            graph.add(increment.kernel("main")?.over(COUNT).bind("data", &terms))?;
            let kernel =
                shader.kernel("main")?.over(COUNT).bind("terms", &terms).bind("state", &state);
            graph.add(kernel.bind("partials", &device.buffer::<u32>(1024)?))?;
            let executable = graph.finalize()?;
            // Each run's partial sums differ from the last run's, so a stale one shows.
            executable.submit_n(10).wait()?;
            assert_holds(&state, &[0, 55 * COUNT]);

            // lavapipe has no caches, so the code itself is checked too.
            let plan = executable.plan();
            let modules =
                plan.shapes.iter().map(|shape| Ok(shape.lower(&Target::typical())?.module));
            let modules = modules.collect::<command_graph::Result<Vec<_>>>()?;
            let [reduction] =
                Vec::from_iter(modules.iter().filter(|it| count_device_fences(it) == 2))[..]
            else {
                panic!("the reduction has lost a fence:\n{plan}");
            };
            let globals = reduction.global_variables.iter();
            assert_eq!(
                globals
                    .filter(|(_, it)| it.memory_decorations == MemoryDecorations::COHERENT)
                    .count(),
                2
            );
            assert_eq!(plan.dispatches(), 2, "{plan}");
        }
        Ok(())
    });
}

#[test]
fn float_atomics_work_in_buffers_and_in_shared_memory() {
    let declarations = "#extension GL_EXT_shader_atomic_float : require
        #extension GL_EXT_shader_atomic_float2 : require
        layout(local_size_x = 64) in;
        layout(binding = 1) buffer Sums { float sums[]; };
        layout(binding = 2) buffer Bounds { vec2 bounds; };
        shared float sum;";
    let body = "float value = float(i) - 20.0;
        atomicAdd(sum, value); atomicAdd(sums[0], value); atomicMin(bounds.x, value); atomicMax(bounds.y, value);
        barrier();
        if (gl_LocalInvocationIndex == 0u) { sums[1u + gl_WorkGroupID.x] = atomicExchange(sum, 0.0); }";
    let shader = Shader::glsl(&create_glsl(declarations, body)).expect("it compiles");
    on_every_device(move |device| {
        let (sums, bounds) = (device.buffer::<f32>(3)?, device.buffer::<f32>(2)?);
        launch(
            device,
            shader.kernel("main")?.over(128).bind("sums", &sums).bind("bounds", &bounds),
            1,
        )?;
        assert_holds(&sums, &[5568.0, 736.0, 4832.0]);
        assert_holds(&bounds, &[-20.0, 107.0]);
        Ok(())
    });
}

/// Each expression is compared with what the shader computes from `lane` alone.
#[test]
fn clustered_rotating_and_64_bit_subgroup_operations_work_in_a_2d_workgroup() {
    let cases = [
        ("subgroupClusteredAdd(lane, 4)", "lane / 4u * 16u + 6u"),
        ("subgroupClusteredMax(-int(lane), 2)", "-int(lane & ~1u)"),
        ("subgroupClusteredOr(lane == 1u, 2)", "lane < 2u"),
        ("subgroupRotate(lane, 3u)", "(lane + 3u) % gl_SubgroupSize"),
        ("subgroupClusteredRotate(lane, 1u, 4)", "(lane & ~3u | (lane + 1u) % 4u)"),
        ("subgroupInclusiveAdd(0x1ffffffffl)", "0x1ffffffffl * (lane + 1u)"),
        ("subgroupShuffleXor(uint64_t(lane) << 40, 1u)", "uint64_t(lane ^ 1u) << 40"),
        ("subgroupElect()", "lane == 0u"),
        ("gl_LocalInvocationIndex", "gl_LocalInvocationID.y * 16u + gl_LocalInvocationID.x"),
    ];
    let extensions = ["arithmetic", "clustered", "rotate", "shuffle"]
        .map(|it| format!("GL_KHR_shader_subgroup_{it}"));
    let extensions = extensions.into_iter().chain(
        ["GL_EXT_shader_subgroup_extended_types_int64", "GL_ARB_gpu_shader_int64"]
            .map(String::from),
    );
    let declarations =
        String::from_iter(extensions.map(|it| format!("#extension {it} : require\n")))
            + "layout(local_size_x = 16, local_size_y = 8) in;";
    let checks = (0..).zip(cases).map(|(bit, (actual, expected))| {
        format!("passed |= uint(({actual}) == ({expected})) << {bit};")
    });
    let body = format!(
        "uint lane = gl_SubgroupInvocationID, passed = 0u; {} data[gl_GlobalInvocationID.y * 32u + i] = passed;",
        String::from_iter(checks)
    );
    let shader = Shader::glsl(&create_glsl(&declarations, &body)).expect("it compiles");
    on_every_device(move |device| {
        if can_run(device, "the kernel", &[Feature::Subgroups, Feature::I64]) {
            let data = device.buffer::<u32>(32 * 16)?;
            launch(device, shader.kernel("main")?.over([32, 16]).bind("data", &data), 1)?;
            assert_each(&data, |_| (1 << cases.len()) - 1);
        }
        Ok(())
    });
}
