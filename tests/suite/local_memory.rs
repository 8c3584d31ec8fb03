//! Local memory as a requirement of the node.

use std::fmt::Debug;

use command_graph::bytemuck::Pod;
use command_graph::{CommandGraph, Device, Feature, Kernel, Shader, Update, f16};

use crate::harness::{
    TestResult, assert_each, assert_holds, can_run, launch, on_every_device, refused_at, run,
};

fn kernel(entry: &str) -> TestResult<Kernel> {
    Ok(Shader::wgsl(include_str!("shaders/local_memory.wgsl"))?.kernel(entry)?)
}

fn scratch_kernel() -> TestResult<Kernel> {
    Ok(Shader::wgsl(include_str!("shaders/scratch.wgsl"))?.kernel("main")?)
}

#[test]
fn graph_local_memory() {
    on_every_device(|device| {
        let data = device.buffer_from(&Vec::from_iter(10..1034u32))?;
        let mut graph = CommandGraph::new(device);
        let add =
            graph.add(kernel("add")?.range(1024, 128).local("tile", 128).bind("data", &data))?;
        graph.add(
            kernel("scale")?
                .range(1024, 128)
                .for_overwrite("factors")
                .bind("data", &data)
                .after(add),
        )?;
        run(&graph, 5)?;
        assert_holds(&data.slice(0..3)?, &[10240, 42185, 130632]);
        assert_holds(&data.slice(1023..1024)?, &[1275528629]);
        assert_each(&data, |i| {
            (0..5).fold(10 + i, |x, _| x.wrapping_add(2 * i).wrapping_mul(i + 4)) as u32
        });
        Ok(())
    });
}

#[test]
fn scratch_memory() {
    on_every_device(|device| {
        let out = device.buffer_from(&[u32::MAX; 2048])?;
        let mut graph = CommandGraph::new(device);
        let node = graph
            .add(scratch_kernel()?.range(128, 32).scratch("scratch", 2048).bind("out", &out))?;
        assert_eq!(graph.local_memory(node)?, 2048);
        run(&graph, 1)?;
        assert_each(&out, |j| j as u32 % 32);
        Ok(())
    });
}

#[test]
fn scratch_memory_keeps_groups_apart() {
    on_every_device(|device| {
        let out = device.buffer_from(&[u32::MAX; 8192])?;
        let kernel = scratch_kernel()?
            .range(512, 128)
            .scratch("scratch", 8192)
            .constant("STORE_GLOBAL_INDEX", true);
        launch(device, kernel.bind("out", &out), 1)?;
        assert_each(&out, |j| j as u32);
        Ok(())
    });
}

#[test]
fn a_length_may_be_an_expression_of_an_override_declared_first() {
    on_every_device(|device| {
        let out = device.buffer_from(&[u32::MAX; 2048])?;
        launch(
            device,
            scratch_kernel()?.range(128, 32).constant("BYTES", 2048u32).bind("out", &out),
            1,
        )?;
        assert_each(&out, |j| j as u32 % 32);
        Ok(())
    });
}

fn local_accessor_of<T: Pod + PartialEq + Debug + Send + Sync>(
    device: &Device,
    prefix: &str,
    convert: fn(i32) -> T,
) -> TestResult {
    assert!(device.limits().local_memory as usize >= 256 * size_of::<T>());
    let shader = Shader::wgsl(&format!("{prefix}\n{}", include_str!("shaders/accessor.wgsl")))?;
    for (variable, len) in [("elements", 256), ("blocks", 64)] {
        let out = device.buffer_from(&[convert(-1); 512])?;
        launch(
            device,
            shader
                .kernel(&format!("by_{variable}"))?
                .range(32, 16)
                .local(variable, len)
                .bind("out", &out),
            1,
        )?;
        assert_each(&out, |j| convert(100 * (j / 16) + j % 16));
    }
    Ok(())
}

#[test]
fn local_accessor() {
    on_every_device(|device| {
        local_accessor_of(device, "alias T = i32;", |value| value)?;
        local_accessor_of(device, "alias T = f32;", |value| value as f32)?;
        if can_run(device, "f16", &[Feature::F16]) {
            local_accessor_of(device, "enable f16; alias T = f16;", |value| {
                f16::from_f32(value as f32)
            })?;
        }
        Ok(())
    });
}

#[test]
fn local_memory_starts_at_zero_in_every_group_on_every_replay() {
    on_every_device(|device| {
        for len in [1, 63, 1000, 3001] {
            let data = device.buffer::<u32>(16 * 512)?;
            // Opting one variable out must leave the others zeroed.
            let kernel = kernel("look_then_soil")?
                .range(16 * 512, 16)
                .local("tile", len)
                .for_overwrite("factors");
            launch(device, kernel.bind("data", &data), 5)?;
            assert_each(&data, |_| 5);
        }
        Ok(())
    });
}

/// Also warp#1701, where the refusal showed a figure under the limit.
#[test]
fn the_limit_applies_to_the_total_and_the_refusal_shows_every_part() {
    on_every_device(|device| {
        let limit = device.limits().local_memory;
        let data = device.buffer::<u32>(1)?;
        let two_arrays = kernel("two_arrays")?.range(1, 1).bind("data", &data).label("greedy");
        let sized = |tile: u32, other: u32| {
            two_arrays.clone().local("tile", tile / 4).local("other", other / 4)
        };

        let mut graph = CommandGraph::new(device);
        let figures = [limit - 4096, 8192, limit + 4096, limit].map(|bytes| bytes.to_string());
        let mentions = Vec::from_iter(figures.iter().map(String::as_str).chain(["tile", "other"]));
        refused_at(graph.add(sized(limit - 4096, 8192)), "greedy", &mentions);

        let exact = graph.add(sized(limit - 4096, 4096))?;
        assert_eq!(graph.local_memory(exact)?, limit);
        run(&graph, 1)?;
        assert_holds(&data, &[12]);
        Ok(())
    });
}

#[test]
fn a_node_counts_only_the_variables_that_its_entry_point_uses() {
    on_every_device(|device| {
        let data = device.buffer::<u32>(128)?;
        let mut graph = CommandGraph::new(device);
        let fixed = graph.add(kernel("scale")?.range(128, 128).bind("data", &data))?;
        let sized =
            graph.add(kernel("add")?.range(128, 128).local("tile", 256).bind("data", &data))?;
        assert_eq!((graph.local_memory(fixed)?, graph.local_memory(sized)?), (512, 1024));
        Ok(())
    });
}

#[test]
fn bad_local_sizes_name_the_variable() {
    on_every_device(|device| {
        let data = device.buffer::<u32>(128)?;
        let add = kernel("add")?.range(128, 128).bind("data", &data).label("culprit");
        let scale = kernel("scale")?.range(128, 128).bind("data", &data).label("culprit");
        let mut graph = CommandGraph::new(device);
        refused_at(graph.add(add.clone()), "culprit", &["TILE", "local"]);
        refused_at(graph.add(add.clone().local("tile", 0)), "culprit", &["tile"]);
        refused_at(graph.add(add.clone().local("tile", u32::MAX)), "culprit", &["tile"]);
        refused_at(graph.add(add.clone().scratch("tile", 0)), "culprit", &["tile"]);
        refused_at(
            graph.add(add.clone().local("tile", 128).local("tilt", 1)),
            "culprit",
            &["tilt"],
        );
        refused_at(graph.add(add.local("tile", 128).for_overwrite("tilt")), "culprit", &["tilt"]);
        refused_at(graph.add(scale.local("factors", 64)), "culprit", &["factors"]);
        Ok(())
    });
}

#[test]
fn local_size_update() {
    on_every_device(|device| {
        let data = device.buffer::<u32>(1024)?;
        let mut graph = CommandGraph::new(device);
        let node = graph.add(
            kernel("square_of_width")?.range(1024, 16).local("tile", 16).bind("data", &data),
        )?;
        let executable = graph.finalize()?;
        executable.submit().wait()?;
        assert_each(&data, |_| 256);

        drop(data.write(&[0; 1024]));
        executable.update(&Update::new().range(node, 1024, 32).local(node, "tile", 32))?;
        executable.submit().wait()?;
        assert_each(&data, |_| 1024);

        executable.update(&Update::new().range(node, 1024, 64).scratch(node, "tile", 256))?;
        executable.submit().wait()?;
        assert_each(&data, |_| 4096);
        Ok(())
    });
}

/// NVIDIA's driver reads such an array back as all false unless it is lowered to words.
#[test]
fn local_arrays_of_bool_hold_what_was_stored() {
    on_every_device(|device| {
        let shader = Shader::wgsl(
            "override W: u32;
             struct Marks { odd: bool, pair: vec2<bool> }
             var<workgroup> flags: array<bool, W>;
             var<workgroup> marks: array<Marks, W>;
             @group(0) @binding(0) var<storage, read_write> out: array<u32>;
             @compute @workgroup_size(W)
             fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
                 flags[lane] = lane % 3u != 0u;
                 marks[lane] = Marks(lane % 2u == 1u, vec2(true, false));
                 workgroupBarrier();
                 let mark = marks[W - 1u - lane];
                 out[id.x] = u32(flags[W - 1u - lane]) + 2u * u32(mark.odd) + 4u * u32(mark.pair.x) + 8u * u32(mark.pair.y);
             }",
        )?;
        let out = device.buffer_from(&[u32::MAX; 128])?;
        launch(device, shader.kernel("main")?.range(128, 32).bind("out", &out), 1)?;
        assert_each(&out, |j| {
            let mirror = 31 - j as u32 % 32;
            u32::from(!mirror.is_multiple_of(3)) + 2 * (mirror % 2) + 4
        });
        Ok(())
    });
}
