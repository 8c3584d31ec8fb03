//! Kernel nodes: ranges, bindings, arguments, parameters, overrides and indirect launches.

use command_graph::{Buffer, CommandGraph, Device, Download, Fill, Kernel, Param, Shader, Update};

use crate::harness::{
    TestResult, assert_each, assert_holds, graph_of, launch, on_every_device, refused, refused_at,
    run,
};
use crate::ops::{LEN, Number, add, add_param, add_scaled, assign, bare, onto, ramp, zeros};

pub fn launch_kernel(entry: &str) -> TestResult<Kernel> {
    Ok(Shader::wgsl(include_str!("shaders/launch.wgsl"))?.kernel(entry)?)
}

/// Launches `shape` within a box of 16 cells a side, where exactly `global` must be visited.
fn visit(device: &Device, global: [u32; 3], shape: impl Fn(Kernel) -> Kernel) -> TestResult {
    let out = device.buffer::<u32>(16 * 16 * 16)?;
    launch(
        device,
        shape(launch_kernel("coordinates")?).arg("extent", [16u32, 16]).bind("out", &out),
        1,
    )?;
    assert_each(&out, |cell| {
        let [x, y, z] = [cell % 16, cell / 16 % 16, cell / 256].map(|axis| axis as u32);
        if x < global[0] && y < global[1] && z < global[2] {
            1 + x + 100 * y + 10_000 * z
        } else {
            0
        }
    });
    Ok(())
}

#[test]
fn ranges_of_one_two_and_three_dimensions() {
    on_every_device(|device| {
        visit(device, [12, 1, 1], |kernel| kernel.range(12, 4))?;
        visit(device, [12, 6, 1], |kernel| kernel.range([12, 6], [4, 3]))?;
        visit(device, [12, 6, 10], |kernel| kernel.range([12, 6, 10], [4, 3, 2]))?;
        visit(device, [0, 0, 0], |kernel| kernel.range(0, 4))
    });
}

#[test]
fn tail_lanes_are_masked_in_every_dimension() {
    on_every_device(|device| {
        visit(device, [13, 1, 1], |kernel| kernel.over(13).group(4))?;
        visit(device, [13, 7, 1], |kernel| kernel.over([13, 7]).group([4, 3]))?;
        visit(device, [1, 7, 9], |kernel| kernel.over([1, 7, 9]).group([4, 3, 2]))?;
        visit(device, [0, 0, 0], |kernel| kernel.over(0).group(4))
    });
}

#[test]
fn cover_rounds_up_to_whole_groups() {
    on_every_device(|device| {
        visit(device, [12, 1, 1], |kernel| kernel.cover(12).group(4))?;
        visit(device, [4, 9, 10], |kernel| kernel.cover([1, 7, 9]).group([4, 3, 2]))?;
        visit(device, [0, 0, 0], |kernel| kernel.cover(0).group(4))?;

        let out = device.buffer::<u32>(32)?;
        let kernel = launch_kernel("with_barrier")?.bind("out", &out).label("wide");
        let mut graph = CommandGraph::new(device);
        refused_at(graph.add(kernel.clone().over(9)), "wide", &["`cover`"]);
        refused_at(graph.add(kernel.clone().cover(u32::MAX)), "wide", &["too large"]);
        let node = graph.add(kernel.cover(9))?;
        let executable = graph.finalize()?;
        drop(executable.submit());
        assert_each(&out, |i| u32::from(i < 16));
        executable.update(&Update::new().cover(node, 17))?;
        drop(executable.submit());
        assert_each(&out, |i| u32::from(i < 24));
        Ok(())
    });
}

#[test]
fn kernels_start_with_what_their_shader_was_given() {
    on_every_device(|device| {
        let ([y, other], x, k) = (zeros(device), ramp(device, 0)?, Param::new(1));
        let shader = i32::shader().clone().bind("y", &y).bind("x", &x).arg("k", 3);
        let over = |shader: &Shader, name| shader.kernel(name).map(|k| k.over(LEN as u32));
        let mut graph = CommandGraph::new(device);
        graph.add(over(&shader, "add_scaled")?)?;
        graph.add(over(&shader.clone().param("k", &k), "add")?)?;
        graph.add(over(&shader, "times")?)?;
        graph.add(over(&shader, "assign")?.bind("y", &other).arg("k", 7))?;
        let executable = graph.finalize()?;
        executable.set(&k, 2)?;
        drop(executable.submit());
        assert_each(&y, |i| (3 * i + 2) * 3);
        assert_each(&other, |_| 7);

        refused_at(graph.add(over(&shader.bind("why", &y), "add")?), "add", &["`why`"]);
        refused_at(graph.add(over(i32::shader(), "add")?), "add", &["not bound"]);
        Ok(())
    });
}

#[test]
fn a_parameter_set_on_a_run_is_that_runs_alone() {
    on_every_device(|device| {
        let ([y], k) = (zeros(device), Param::new(1));
        let executable = graph_of(device, [add_param(&y, &k)])?.finalize()?;
        let mut run = executable.run()?;
        refused(run.set(&Param::new(1), 5), &["no node"]);
        run.set(&k, 100)?;
        executable.set(&k, 10)?;
        drop((executable.submit(), run.submit(), executable.run()?.submit(), executable.submit()));
        assert_each(&y, |_| 130);
        Ok(())
    });
}

#[test]
fn threads_that_set_their_own_runs_each_get_their_own_value() {
    on_every_device(|device| {
        let ([y], k) = (zeros(device), Param::new(0));
        let mut graph = graph_of(device, [onto("assign", &y).param("k", &k)])?;
        let download = graph.add(Download::new(&y))?;
        let executable = graph.finalize()?;
        let check = |value: i32| -> TestResult {
            let mut run = executable.run()?;
            run.set(&k, value)?;
            assert_eq!(run.submit().wait()?.download::<i32>(download)?, [value; LEN]);
            Ok(())
        };
        std::thread::scope(|scope| {
            for first in [100, 200, 300] {
                scope.spawn(move || (first..first + 20).try_for_each(check).expect("runs succeed"));
            }
        });
        Ok(())
    });
}

/// tract#2820: a launch of over 65,535 groups failed.
#[test]
fn more_than_65535_groups_see_the_ids_that_they_expect() {
    on_every_device(|device| {
        // A prime, so that no folding into rows comes out even.
        const GROUPS: u32 = 131_101;
        for masked in [0, 1] {
            let len = 2 * GROUPS - masked;
            let (out, strays) = (device.buffer::<u32>(len as usize)?, device.buffer::<u32>(1)?);
            let kernel = launch_kernel("many_groups")?.bind("out", &out).bind("tally", &strays);
            launch(device, if masked == 0 { kernel.range(len, 2) } else { kernel.over(len) }, 1)?;
            assert_each(&out, |i| i as u32 / 2 + GROUPS);
            assert_holds(&strays, &[1]);
        }
        Ok(())
    });
}

#[test]
fn uniforms_come_from_buffers_or_values() {
    on_every_device(|device| {
        let shader = Shader::wgsl(
            "struct Line { slope: f32, offset: f32, pick: u32, sign: i32 }
             @group(0) @binding(0) var<uniform> line: Line;
             @group(1) @binding(7) var<storage, read> table: array<vec2f>;
             @group(3) @binding(2) var<storage, read_write> out: array<f32>;
             @compute @workgroup_size(4)
             fn main(@builtin(global_invocation_id) id: vec3u) {
                 out[id.x] = f32(line.sign) * (line.slope * f32(id.x) + line.offset) + table[line.pick].y;
             }",
        )?;
        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        struct Line {
            slope: f32,
            offset: f32,
            pick: u32,
            sign: i32,
        }
        let line = Line { slope: 2.0, offset: 0.5, pick: 1, sign: -1 };
        let table = [0f32, 0.0, 0.0, 100.0];
        let lines = device.buffer_from(&[Line { sign: 0, ..line }, line])?;
        let kernel = shader.kernel("main")?.range(4, 4);
        for kernel in [
            kernel.clone().arg("line", line).arg("table", table),
            kernel.bind("line", &lines.slice(1..2)?).bind("table", &device.buffer_from(&table)?),
        ] {
            let out = device.buffer::<f32>(4)?;
            launch(device, kernel.bind("out", &out), 1)?;
            assert_holds(&out, &[99.5, 97.5, 95.5, 93.5]);
        }
        Ok(())
    });
}

#[test]
fn a_uniform_may_be_the_output_of_an_earlier_node() {
    on_every_device(|device| {
        let [scalars, y] = zeros(device);
        let k = scalars.slice(3..4)?;
        run(&graph_of(device, [add(&k, 2), onto("add", &y).bind("k", &k)])?, 3)?;
        assert_each(&y, |_| 2 + 4 + 6);
        Ok(())
    });
}

#[test]
fn overrides_take_values_or_their_defaults() {
    on_every_device(|device| {
        let shader = Shader::wgsl(
            "override COUNT: u32; override SHIFT: i32 = -1; @id(7) override GAIN: f32 = 1.0; override NEGATE = false;
             override DERIVED = COUNT * 2u; override UNUSED: u32;
             @group(0) @binding(0) var<storage, read_write> out: f32;
             @compute @workgroup_size(1)
             fn main() { out = select(1.0, -1.0, NEGATE) * GAIN * f32(i32(DERIVED) + SHIFT); }",
        )?;
        let out = device.buffer::<f32>(2)?;
        let kernel = shader.kernel("main")?.range(1, 1).constant("COUNT", 5u32);
        let defaults = kernel.clone().bind("out", &out.slice(0..1)?);
        let all_set =
            kernel.constant("SHIFT", -4).constant("GAIN", 0.25f32).constant("NEGATE", true);
        run(&graph_of(device, [defaults, all_set.bind("out", &out.slice(1..2)?)])?, 1)?;
        assert_holds(&out, &[9.0, -1.5]);
        Ok(())
    });
}

#[test]
fn a_variable_that_the_entry_point_ignores_may_be_bound() {
    on_every_device(|device| {
        let [y, unused] = zeros(device);
        let mut graph = CommandGraph::strict(device);
        graph.add(assign(&y, 4).bind("x", &unused))?;
        graph.add(assign(&unused, 5))?;
        run(&graph, 1)?;
        assert_each(&y, |_| 4);
        Ok(())
    });
}

/// Also burn#5779, where a number meant to change each step stayed as captured.
#[test]
fn parameter_in_flight() {
    on_every_device(|device| {
        let ([x], step) = (zeros(device), Param::new(0));
        let executable = graph_of(device, [add_param(&x, &step)])?.finalize()?;
        for value in 1..=100 {
            executable.set(&step, value)?;
            drop(executable.submit());
        }
        assert_each(&x, |_| 5050);
        Ok(())
    });
}

#[test]
fn a_parameter_is_shared_among_nodes_but_not_among_executables() {
    on_every_device(|device| {
        let ([a, b], step) = (zeros(device), Param::new(1));
        let graph =
            graph_of(device, [add_param(&a, &step), add_param(&b, &step), add_param(&b, &step)])?;
        let (changed, untouched) = (graph.finalize()?, graph.finalize()?);
        changed.set(&step, 10)?;
        changed.submit_n(3).wait()?;
        untouched.submit().wait()?;
        assert_each(&a, |_| 31);
        assert_each(&b, |_| 62);
        Ok(())
    });
}

/// wgpu#8470: disjoint slices of one buffer, one read and one written, were refused.
#[test]
fn one_kernel_reads_one_slice_and_writes_another() {
    on_every_device(|device| {
        for split in [512, 501] {
            let x = ramp(device, 0)?;
            launch(device, add_scaled(&x.slice(0..split)?, 1, &x.slice(split..LEN)?), 1)?;
            assert_each(&x, |i| if i < split as i32 { 2 * i + split as i32 } else { i });
        }
        Ok(())
    });
}

#[test]
fn one_kernel_reads_and_writes_the_same_elements_through_two_variables() {
    on_every_device(|device| {
        let x = ramp(device, 0)?;
        launch(device, add_scaled(&x, 2, &x), 2)?;
        assert_each(&x, |i| 9 * i);
        Ok(())
    });
}

fn count_invocations(counts: &Buffer<u32>, tally: &Buffer<u32>) -> TestResult<Kernel> {
    Ok(launch_kernel("count")?.indirect(counts).bind("tally", tally))
}

#[test]
fn indirect_counts_of_one_two_and_three_dimensions() {
    on_every_device(|device| {
        let counts = device.buffer_from(&[0u32, 2, 3, 4])?;
        for (range, expected) in
            [(1..2, [16, 10_102]), (1..3, [48, 10_302]), (1..4, [192, 40_302]), (0..3, [0, 0])]
        {
            let tally = device.buffer::<u32>(2)?;
            launch(device, count_invocations(&counts.slice(range)?, &tally)?, 1)?;
            assert_holds(&tally, &expected);
        }
        Ok(())
    });
}

#[test]
fn indirect_counts_come_from_an_earlier_node_of_the_same_run() {
    on_every_device(|device| {
        let (count, [x]) = (device.buffer::<u32>(1)?, zeros(device));
        run(
            &graph_of(
                device,
                [add(&count, 1), bare::<i32>("add").indirect(&count).bind("y", &x).arg("k", 1)],
            )?,
            5,
        )?;
        assert_each(&x, |i| (5 - i / 64).max(0));
        Ok(())
    });
}

#[test]
fn an_indirect_count_over_the_limit_is_reported_and_the_next_run_is_sound() {
    on_every_device(|device| {
        let (counts, tally) = (device.buffer::<u32>(2)?, device.buffer::<u32>(2)?);
        let too_many = device.limits().groups[1] + 1;
        let mut graph = CommandGraph::new(device);
        graph.add(Fill::new(&counts.slice(0..1)?, 1))?;
        graph.add(count_invocations(&counts, &tally)?.label("runaway"))?;
        let executable = graph.finalize()?;

        drop(counts.write(&[0, too_many]));
        let bad = executable.submit();
        drop(counts.write(&[0, 2]));
        let good = executable.submit();
        refused_at(bad.wait(), "runaway", &[&(too_many - 1).to_string()]);
        good.wait()?;
        assert_holds(&tally, &[16, 10_201]);
        Ok(())
    });
}

#[test]
fn built_in_functions_may_return_structs() {
    on_every_device(|device| {
        let shader = Shader::wgsl(
            "@group(0) @binding(0) var<storage, read_write> v: vec4f;
             @compute @workgroup_size(1) fn main() {
                 v = vec4(modf(v.x).whole, modf(v.xy).fract.y, frexp(v.z).fract, f32(frexp(v).exp.w));
             }",
        )?;
        let v = device.buffer_from(&[2.5f32, 7.25, 12.0, 40.0])?;
        launch(device, shader.kernel("main")?.over(1).bind("v", &v), 1)?;
        assert_holds(&v, &[2.0, 0.25, 0.75, 6.0]);
        Ok(())
    });
}
