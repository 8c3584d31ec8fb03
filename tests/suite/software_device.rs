//! Plans for a CPU: its cap on loop iterations, and the size of the shaders that it has to compile.

use command_graph::{
    Buffer, CommandGraph, Device, ErrorKind, HostTask, Kernel, Repeat, Shader, While,
};
use command_graph_core::target::Costs;

use crate::harness::{TestResult, assert_each, graph_of, on_every_device, refused_at, run};
use crate::ops::words;

/// A kernel over all of `y`, whose `body` sees the invocation's index as `i`.
fn create_kernel(body: &str, y: &Buffer<u32>, x: &Buffer<u32>) -> TestResult<Kernel> {
    let shader = Shader::wgsl(&format!(
        "@group(0) @binding(0) var<storage, read_write> y: array<u32>;
         @group(0) @binding(1) var<storage> x: array<u32>;
         @compute @workgroup_size(64)
         fn main(@builtin(global_invocation_id) id: vec3u) {{ let i = id.x; {body} }}"
    ))?;
    Ok(shader.bind("y", y).bind("x", x).kernel("main")?.over(y.len() as u32))
}

/// A graph that is planned as for lavapipe, whatever the device.
fn create_cpu_graph(device: &Device) -> CommandGraph {
    CommandGraph::planned_for(device, |target| {
        (target.costs, target.lanes, target.meetings) = (Costs::CPU, 128, None);
        target.loop_cap = Some(65_535);
    })
}

const UNTAKEN_LOOP: &str = "if i > 1000000u { for (var n = 0u; n < x[0]; n++) { y[i] += n; } }";

#[test]
fn loops_in_untaken_branches_do_not_cut_a_generated_loop_short() {
    on_every_device(|device| {
        let (total, [zero, flag]) = (device.buffer::<u32>(64)?, words(device, [0, 1]));
        let kernel =
            create_kernel(&format!("y[i] += 1u; {}", UNTAKEN_LOOP.repeat(10)), &total, &zero)?;
        let (body, mut graph) = (graph_of(device, [kernel])?, CommandGraph::new(device));
        graph.add(Repeat::new(8000, &body))?;
        graph.add(While::new(&flag, 8000, &body))?;
        run(&graph, 1)?;
        assert_each(&total, |_| 16_000);
        Ok(())
    });
}

#[test]
fn the_cases_of_a_generated_switch_do_not_cut_its_loop_short() {
    on_every_device(|device| {
        let (total, [zero]) = (device.buffer::<u32>(64)?, words(device, [0]));
        let create_case = |amount| {
            create_kernel(&format!("y[i] += {amount}u; {}", UNTAKEN_LOOP.repeat(3)), &total, &zero)
        };
        let kernels = (0..8).map(create_case).collect::<TestResult<Vec<_>>>()?;
        let (mut graph, mut rng) = (CommandGraph::new(device), fastrand::Rng::with_seed(1));
        let amounts = Vec::from_iter((0..4000).map(|_| rng.usize(..kernels.len())));
        amounts.iter().try_for_each(|&amount| graph.add(kernels[amount].clone()).map(drop))?;
        run(&graph, 1)?;
        assert_each(&total, |_| amounts.iter().sum::<usize>() as u32);
        Ok(())
    });
}

#[test]
fn a_long_loop_gives_the_right_sum_or_an_error_that_names_the_cap() {
    const LOOPS: [&str; 4] = [
        "for (var n = 0u; n < 100000u; n++) { y[i] += x[1]; }",
        "var sum = 0u; for (var n = 0u; n < x[0]; n++) { sum += x[1]; } y[i] = sum;",
        "for (var a = 0u; a < 100u; a++) { for (var b = 0u; b < 1000u; b++) { y[i] += x[1]; } }",
        "loop { y[i] += x[1]; if y[i] == x[0] { return; } }",
    ];
    on_every_device(|device| {
        for body in LOOPS {
            let (sum, input) = (device.buffer::<u32>(1)?, device.buffer_from(&[100_000, 1])?);
            let mut graph =
                graph_of(device, [create_kernel(body, &sum, &input)?.label("long sum")])?;
            let (sender, receiver) = std::sync::mpsc::channel();
            graph.add(HostTask::blocking(sum.reading(), move |sum| Ok(sender.send(sum[0])?)))?;
            drop(graph.finalize()?.submit());
            match sum.read().wait() {
                Ok(values) => assert_eq!(values, [100_000], "{body}"),
                result => {
                    assert!(device.name().contains("llvmpipe"), "{result:?}");
                    assert_eq!(refused_at(result, "long sum", &["65535"]).kind(), ErrorKind::Limit);
                }
            }
            assert!(
                receiver.try_iter().all(|sum| sum == 100_000),
                "a host task saw a truncated sum"
            );
        }
        Ok(())
    });
}

#[test]
fn a_loop_of_unknown_length_that_stays_under_the_cap_succeeds() {
    on_every_device(|device| {
        let (sum, input) = (device.buffer::<u32>(3)?, device.buffer_from(&[65_000, 1])?);
        let mut graph = create_cpu_graph(device);
        graph.add(create_kernel(
            "for (var n = 0u; n < x[0]; n++) { y[i] += x[1]; }",
            &sum,
            &input,
        )?)?;
        run(&graph, 2)?;
        assert_each(&sum, |_| 130_000);
        Ok(())
    });
}

#[test]
fn a_cpu_plan_fuses_only_what_is_fast_and_quick_to_compile() {
    on_every_device(|device| {
        let count_dispatches = |length: usize, index: &str| -> TestResult<usize> {
            let buffers = [device.buffer::<u32>(length)?, device.buffer::<u32>(length)?];
            let mut graph = create_cpu_graph(device);
            for step in 0..18 {
                let body = format!("y[i] = x[{index}] + {step}u;");
                graph.add(create_kernel(&body, &buffers[step % 2], &buffers[1 - step % 2])?)?;
            }
            Ok(graph.plan()?.dispatches())
        };
        let (gather, fused_count) =
            ("(i * 7u) % arrayLength(&x)", if device.optimizes() { 1 } else { 18 });
        assert_eq!(count_dispatches(16_384, "i")?, fused_count);
        assert_eq!(count_dispatches(64, gather)?, fused_count);
        assert_eq!(count_dispatches(16_384, gather)?, 18);

        let shader = Shader::wgsl(
            "var<workgroup> tile: array<u32, 512>;
             @group(0) @binding(0) var<storage, read_write> data: array<u32, 512>;
             @compute @workgroup_size(1) fn main() { data = tile; }",
        )?;
        let copy = shader.kernel("main")?.over(2).bind("data", &device.buffer::<u32>(512)?);
        let mut graph = create_cpu_graph(device);
        (0..3).try_for_each(|_| graph.add(copy.clone()).map(drop))?;
        assert_eq!(graph.plan()?.dispatches(), 3);
        Ok(())
    });
}
