//! Graphs that take the optimiser to the limits of a device, a driver or a thread's stack.

use command_graph::plan::Mapping;
use command_graph::{CommandGraph, Kernel, Shader, While};

use super::record::graph_for_large_gpu;
use crate::harness::{TestResult, assert_each, assert_holds, graph_of, on_every_device, run};

/// A kernel in groups of `group` that runs `body`, with `data`, `id` and `lane` at hand.
fn kernel(declarations: &str, group: u32, body: &str) -> TestResult<Kernel> {
    let shader = Shader::wgsl(&format!(
        "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
         {declarations}
         @compute @workgroup_size({group}) fn main(
             @builtin(global_invocation_id) id: vec3u,
             @builtin(local_invocation_index) lane: u32,
         ) {{ {body} }}"
    ))?;
    Ok(shader.kernel("main")?)
}

#[test]
fn a_kernel_with_few_expressions_may_still_nest_deeply() {
    on_every_device(|device| {
        let calls = String::from_iter((0..600).map(|i| format!("fn f{i}() {{ f{}(); }}", i + 1)));
        let branches = "if never {} else ".repeat(300);
        let data = device.buffer::<u32>(1)?;
        for kernel in [
            kernel(&(calls + "fn f600() { data[0]++; }"), 1, "f0();")?,
            kernel("", 1, &format!("let never = data[0] > 9u; {branches} {{ data[0]++; }}"))?,
        ] {
            run(&graph_of(device, [kernel.over(1).bind("data", &data)])?, 1)?;
        }
        assert_holds(&data, &[2]);
        Ok(())
    });
}

#[test]
fn zeroing_counts_against_the_cap_on_loop_iterations() {
    const PASSES: u32 = 4200;
    on_every_device(|device| {
        let count = kernel(
            "var<workgroup> ones: array<u32, 2048>;",
            1,
            "ones[data[0] % 2048u]++; data[1] += ones[data[0] % 2048u]; data[0]--;",
        )?;
        let data = device.buffer_from(&[PASSES, 0])?;
        let body = graph_of(device, [count.over(1).bind("data", &data)])?;
        let mut graph = CommandGraph::new(device);
        graph.add(While::new(&data.slice(0..1)?, PASSES, &body))?;
        run(&graph, 1)?;
        assert_holds(&data, &[0, PASSES]);
        Ok(())
    });
}

#[test]
fn local_memory_is_counted_for_each_use_of_a_kernel() {
    on_every_device(|device| {
        // Each array is of its own type, so none can be shared. With `flip` zero it is a register.
        let swap = |index: u32| {
            let len = device.limits().local_memory / 8 - index;
            let declarations = format!(
                "@group(0) @binding(1) var<uniform> flip: u32;
                 var<workgroup> tile: array<u32, {len}>;"
            );
            let body = "tile[lane] = data[id.x ^ flip]; workgroupBarrier();
                        data[id.x] = tile[lane ^ flip] + 1u;";
            kernel(&declarations, 64, body)
        };
        let (swaps, data) = ([swap(0)?, swap(1)?, swap(2)?], device.buffer::<u32>(128)?);
        let mut graph = CommandGraph::new(device);
        for flip in [0u32, 1] {
            for swap in &swaps {
                graph.add(swap.clone().over(128).arg("flip", flip).bind("data", &data))?;
            }
        }
        run(&graph, 1)?;
        assert_each(&data, |_| 6);
        Ok(())
    });
}

#[test]
fn groups_that_share_a_lock_do_not_share_a_subgroup() {
    on_every_device(|device| {
        let count = kernel(
            "@group(0) @binding(1) var<storage, read_write> locks: array<atomic<u32>>;
             @group(0) @binding(2) var<storage, read_write> counts: array<atomic<u32>>;",
            1,
            "let key = data[id.x];
             while atomicExchange(&locks[key], 1u) != 0u {}
             atomicAdd(&counts[key], 1u);
             atomicStore(&locks[key], 0u);",
        )?;
        let (locks, counts) = (device.buffer::<u32>(2)?, device.buffer::<u32>(2)?);
        let count = count.over(8).bind("data", &device.buffer_from(&[0u32, 1].repeat(4))?);
        let mut graph = graph_for_large_gpu(device);
        for _ in 0..8 {
            graph.add(count.clone().bind("locks", &locks).bind("counts", &counts))?;
        }
        // Only the plan is judged: no API promises that waiting groups get their turn.
        let plan = graph.plan()?;
        let mut seats = plan.segments.iter().flat_map(|s| &s.ops).flat_map(|op| &op.seats);
        let is_abreast = |mapping| matches!(mapping, Mapping::Serial { abreast: 2.. });
        assert!(!seats.any(|seat| is_abreast(seat.mapping)), "{plan}");
        Ok(())
    });
}

#[test]
fn joined_kernels_never_need_more_bindings_than_there_are() {
    on_every_device(|device| {
        // Each value of such a struct starts a descriptor of its own.
        let add = kernel(
            "struct Terms { first: u32, rest: array<u32> }
             @group(0) @binding(1) var<storage> terms: Terms;",
            64,
            "data[id.x] += terms.first * terms.rest[0];",
        )?;
        let data = device.buffer::<u32>(64)?;
        let mut graph = CommandGraph::planned_for(device, |target| target.limits.bindings = 8);
        for first in 1..=10u32 {
            graph.add(add.clone().over(64).bind("data", &data).arg("terms", [first, 2]))?;
        }
        run(&graph, 1)?;
        assert_each(&data, |_| 110);
        Ok(())
    });
}
