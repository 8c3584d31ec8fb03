//! The stated limits: what is past them is refused, and what is within them works.

use std::fmt::Write;

use command_graph::{
    CommandGraph, Device, Empty, ErrorKind, HostTask, NodeId, Repeat, Result, Shader, Subgraph,
};

use crate::harness::heap::measure;
use crate::harness::{assert_holds, graph_of, launch, on_every_device, refused, run, stand_in};
use crate::ops::{add, words};

#[track_caller]
fn over_limit<T>(result: Result<T>, mentions: &[&str]) {
    assert_eq!(refused(result, mentions).kind(), ErrorKind::Limit);
}

fn empties(graph: &mut CommandGraph, count: usize) -> Result<Vec<NodeId>> {
    (0..count).map(|_| graph.add(Empty::new())).collect()
}

/// Has each new graph use the last `uses` times, until that is refused.
fn nest(device: &Device, mut graph: CommandGraph, uses: usize) -> (CommandGraph, Result<()>) {
    loop {
        let mut outer = CommandGraph::new(device);
        match (0..uses).try_for_each(|_| outer.add(Subgraph::new(&graph)).map(drop)) {
            Ok(()) => graph = outer,
            refusal => return (graph, refusal),
        }
    }
}

#[test]
fn graphs_nest_sixty_four_deep() {
    on_every_device(|device| {
        let [x] = words(device, [0]);
        let (deepest, refusal) = nest(device, graph_of(device, [add(&x, 1)])?, 1);
        over_limit(refusal, &["65 deep"]);
        run(&deepest, 1)?;
        assert_holds(&x, &[1]);
        Ok(())
    });
}

#[test]
fn what_would_explode_when_inlined_is_refused_as_it_is_recorded() {
    on_every_device(|device| {
        let [x] = words(device, [0]);
        let mut dense = CommandGraph::new(device);
        let nodes = empties(&mut dense, 100)?;
        for (index, &to) in nodes.iter().enumerate() {
            nodes[..index].iter().try_for_each(|&from| dense.make_edge(from, to))?;
        }
        let split = add(&x, 1).over([64, device.limits().groups[1].saturating_mul(1000), 1]);
        let growth = measure(|| {
            over_limit(nest(device, graph_of(device, [add(&x, 1)])?, 2).1, &["nodes", "4194304"]);
            over_limit(nest(device, dense, 2).1, &["edges", "33554432"]);
            let (split, mut many) = (graph_of(device, [split])?, CommandGraph::new(device));
            if split.finalize()?.plan().dispatches() == 1000 {
                let each = (0..5000).try_for_each(|_| many.add(Subgraph::new(&split)).map(drop));
                over_limit(each, &["nodes"]);
            }
            Ok(())
        })?;
        assert!(growth.at_peak < 64 << 20, "{growth:?}");
        Ok(())
    });
}

#[test]
fn nested_repeats_take_no_memory_for_their_counts() {
    on_every_device(|device| {
        let [x] = words(device, [0]);
        let mut graph = graph_of(device, [add(&x, 1)])?;
        for _ in 0..8 {
            let body = std::mem::replace(&mut graph, CommandGraph::new(device));
            graph.add(Repeat::new(u32::MAX, &body))?;
        }
        assert!(graph.finalize()?.plan().dispatches() < 16 << 10);
        Ok(())
    });
}

#[test]
fn a_subgraph_with_many_roots_after_many_nodes_costs_their_sum() {
    on_every_device(|device| {
        let (mut inner, mut graph) = (CommandGraph::new(device), CommandGraph::new(device));
        empties(&mut inner, 4000)?;
        let before = empties(&mut graph, 4000)?;
        graph.add(before.into_iter().fold(Subgraph::new(&inner), Subgraph::after))?;
        // Their product would be 64 MB.
        let growth = measure(|| run(&graph, 1))?;
        assert!(growth.at_peak < 16 << 20, "{growth:?}");
        Ok(())
    });
}

#[test]
fn an_edge_is_refused_just_when_it_would_close_a_cycle() {
    on_every_device(|device| {
        for seed in 0..50 {
            let (mut rng, mut graph) = (fastrand::Rng::with_seed(seed), CommandGraph::new(device));
            let nodes = empties(&mut graph, 32)?;
            let mut reaches: [u32; 32] = std::array::from_fn(|node| 1 << node);
            for _ in 0..100 {
                let (from, to) = (rng.usize(..32), rng.usize(..32));
                let is_made = graph.make_edge(nodes[from], nodes[to]).is_ok();
                assert_eq!(is_made, reaches[to] >> from & 1 == 0, "seed {seed}");
                let gained = if is_made { reaches[to] } else { 0 };
                reaches.iter_mut().filter(|r| **r >> from & 1 == 1).for_each(|r| *r |= gained);
            }
        }
        Ok(())
    });
}

#[test]
fn a_long_chain_against_recording_order_needs_no_stack_and_no_search() {
    on_every_device(|device| {
        let mut graph = CommandGraph::new(device);
        let nodes = empties(&mut graph, 50_000)?;
        for step in [2, 3] {
            nodes.windows(step).try_for_each(|ends| graph.make_edge(ends[step - 1], ends[0]))?;
        }
        let cycle = refused(graph.make_edge(nodes[0], nodes[49_999]), &["more"]);
        assert!(cycle.to_string().len() < 2000);
        run(&graph, 1)
    });
}

#[test]
fn host_tasks_and_the_parts_between_them_are_limited() {
    on_every_device(|device| {
        let (idle, mut graph) = (HostTask::blocking((), |()| Ok(())), CommandGraph::new(device));
        let tasks = Vec::from_iter((0..300).flat_map(|_| graph.add(idle.clone())));
        run(&graph, 1)?;
        for (index, &a) in tasks.iter().enumerate() {
            for &b in &tasks[..index] {
                graph.add(Empty::new().after(a).after(b))?;
            }
        }
        over_limit(graph.finalize(), &["40000 parts"]);
        (300..=10_000).try_for_each(|_| graph.add(idle.clone()).map(drop))?;
        over_limit(graph.finalize(), &["10001 host tasks"]);
        Ok(())
    });
}

#[test]
fn calls_that_wait_are_refused_past_a_gigabyte_and_one_error_counts_the_lost_writes() {
    on_every_device(|like| {
        // Once is enough for so much memory.
        if like.optimizes() {
            return Ok(());
        }
        let (device, controls) = stand_in::open(like, |_| ())?;
        let (large, [small]) = (device.buffer::<u8>(100 << 20)?, words(&device, [0]));
        controls.dials().holds = true;
        (0..70).for_each(|_| drop(small.write(&[1])));
        let mut graph = CommandGraph::new(&device);
        graph.add(command_graph::Upload::new(&large).data(&vec![0u8; 100 << 20]))?;
        let executable = graph.finalize()?;
        (0..11).try_for_each(|_| executable.run().map(|run| drop(run.submit())))?;
        let refusal = small.write(&[2]).wait();
        over_limit(refusal, &["1073741824"]);
        (0..4).for_each(|_| drop(small.write(&[3])));
        // A read holds no data, so it is admitted.
        let [first, second] = [small.read(), small.read()];
        controls.dials().holds = false;
        over_limit(first.wait(), &["1073741824", "4 calls or runs failed"]);
        assert_eq!(second.wait()?, [1]);
        Ok(())
    });
}

/// A shader whose entry point `main` runs `body`.
fn shader(declarations: &str, body: &str) -> String {
    format!(
        "@group(0) @binding(0) var<storage, read_write> y: array<u32>;\n{declarations}
         @compute @workgroup_size(1) fn main() {{ let a0 = y[0]; {body} }}"
    )
}

/// `line(1, 0)`, `line(2, 1)` and so on.
fn chain(count: usize, line: impl Fn(usize, usize) -> String) -> String {
    (1..=count).fold(String::new(), |mut text, i| {
        writeln!(text, "{}", line(i, i - 1)).expect("a string takes any text");
        text
    })
}

fn sum(terms: usize) -> String {
    shader("", &format!("y[0] = a0{};", "+a0".repeat(terms - 1)))
}

fn else_ifs(count: usize) -> String {
    shader("", &(chain(count, |i, _| format!("if a0=={i} {{y[0]=7;}} else")) + "{}"))
}

fn calls(count: usize, call: &str) -> String {
    let function =
        |i, j| format!("fn f{i}(x:u32)->u32{{return {};}}", call.replace('#', &format!("f{j}")));
    shader(
        &("fn f0(x:u32)->u32{return x+1;}".to_owned() + &chain(count, function)),
        &format!("y[0]=f{count}(a0);"),
    )
}

#[test]
fn shaders_of_hostile_size_are_refused() {
    let structs = |count, members: &str| {
        let line = |i, j| format!("struct S{i}{{{}}}", members.replace('#', &format!("S{j}")));
        shader(&("struct S0{a:u32}".to_owned() + &chain(count, line)), "")
    };
    let cases = [
        (" ".repeat(5 << 20), "4194304 bytes"),
        (sum(1_000_000), "10000 deep"),
        (shader("", &format!("y[0] = a0{};", "+a0/*;*/+a0//;\n".repeat(100_000))), "10000 deep"),
        (shader("", &format!("y[0] = vec2(a0){}.x;", ".xy".repeat(1_000_000))), "10000 deep"),
        (else_ifs(100_000), "10000 deep"),
        (else_ifs(3000), "1000 deep"),
        (calls(60, "#(#(x))"), "inlined"),
        (structs(28, "a:#,b:#"), "65536"),
        (structs(300, "a:#"), "255"),
        (structs(50_000, "a:#"), "16384"),
        (shader("", &"y[0]=1;".repeat(200_000)), "131072"),
        (shader("", "let large = array<u32, 20000000>(); y[0] = large[a0];"), "8192"),
        (shader("", "var large: array<u32, 100000000>; y[0] = large[a0];"), "8192"),
        (shader("var<private> large: array<u32, 100000000>;", "y[0] = large[a0];"), "8192"),
    ];
    // The lock of the harness keeps this from disturbing those that measure the heap.
    on_every_device(move |device| {
        for (text, mention) in cases.iter().filter(|_| device.optimizes()) {
            over_limit(Shader::wgsl(text), &[mention]);
        }
        over_limit(Shader::glsl(&"(".repeat(1_000_000)), &["10000 deep"]);
        Ok(())
    });
}

fn gives(text: String, expected: u32) {
    on_every_device(move |device| {
        let [y] = words(device, [1]);
        launch(device, Shader::wgsl(&text)?.kernel("main")?.over(1).bind("y", &y), 1)?;
        assert_holds(&y, &[expected]);
        Ok(())
    });
}

#[test]
fn a_deep_sum_runs() {
    gives(sum(9900), 9900);
}

#[test]
fn a_deep_chain_of_lets_runs() {
    let lets = chain(10_000, |i, j| format!("let a{i}=a{j}+a0;"));
    gives(shader("", &format!("{lets} y[a10000-10001]=a10000;")), 10_001);
}

#[test]
fn a_deep_chain_of_constants_runs() {
    let constants = chain(10_000, |i, j| format!("const c{j}=c{i}+1;")) + "const c10000=0u;";
    gives(shader(&constants, "y[0]=c0;"), 10_000);
}

#[test]
fn a_deep_chain_of_branches_runs() {
    gives(else_ifs(60), 7);
    Shader::wgsl(&shader("", &"if a0 == 1 { y[0] = 1; } // and\n".repeat(4000)))
        .expect("they do not nest");
}

#[test]
fn a_deep_chain_of_calls_runs() {
    gives(calls(100, "#(x)"), 2);
}

#[test]
fn a_large_constant_table_runs() {
    let table = format!("const TABLE = array({});", "2.5-1.0-0.5,".repeat(2047));
    gives(shader(&table, "y[0]=u32(TABLE[17])+1;"), 2);
}

#[test]
fn a_large_private_array_runs() {
    gives(shader("", "var large: array<u32, 2040>; large[a0]=5; y[0]=large[y[0]];"), 5);
}
