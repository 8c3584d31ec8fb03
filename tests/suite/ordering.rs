//! Edges, inferred order, strict mode, the shape of the plan, and inspection.

use std::collections::HashSet;

use command_graph::{
    Buffer, BufferCopy, CommandGraph, Download, Empty, Fill, Kernel, NodeKind, Upload,
};

use crate::harness::{assert_each, graph_of, on_every_device, refused, run};
use crate::ops::{LEN, abc, add, add_scaled, append, assign, ramp, reverse, times, zeros};

pub fn diamond([a, b, c]: &[Buffer<i32>; 3]) -> [Kernel; 5] {
    [add(a, 1), add_scaled(b, 1, a), add_scaled(c, -1, a), add(b, -1), add(c, -1)]
}

#[track_caller]
pub fn assert_five_diamonds([a, b, c]: &[Buffer<i32>; 3]) {
    assert_each(a, |i| i + 6);
    assert_each(b, |i| 6 * i + 25);
    assert_each(c, |i| 975 - 4 * i);
}

#[test]
fn diamond_with_explicit_edges() {
    on_every_device(|device| {
        let buffers = abc(device)?;
        let [top, left, right, last_b, last_c] = diamond(&buffers);
        let mut graph = CommandGraph::strict(device);
        let top = graph.add(top)?;
        let (left, right) = (graph.add(left.after(top))?, graph.add(right.after(top))?);
        graph.add(last_b.after(left).after(right))?;
        graph.add(last_c.after(left).after(right))?;
        run(&graph, 5)?;
        assert_five_diamonds(&buffers);
        Ok(())
    });
}

#[test]
fn diamond_with_no_edges() {
    on_every_device(|device| {
        let buffers = abc(device)?;
        run(&graph_of(device, diamond(&buffers))?, 5)?;
        assert_five_diamonds(&buffers);
        Ok(())
    });
}

#[test]
fn edges_beat_recording_order() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let mut graph = CommandGraph::new(device);
        let (set, plus, triple) =
            (graph.add(assign(&x, 2))?, graph.add(add(&x, 2))?, graph.add(times(&x, 3))?);
        graph.make_edge(set, triple)?;
        graph.make_edge(triple, plus)?;
        run(&graph, 1)?;
        assert_each(&x, |_| 8);
        Ok(())
    });
}

#[test]
fn a_predecessor_is_brought_ahead_and_its_successor_is_not_put_back() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let mut graph = CommandGraph::new(device);
        let first = graph.add(append(&x, 1))?;
        graph.add(append(&x, 2))?;
        let third = graph.add(append(&x, 3))?;
        graph.make_edge(third, first)?;
        run(&graph, 1)?;
        assert_each(&x, |_| 312);
        Ok(())
    });
}

/// Also taskflow#561, where a cycle hung.
#[test]
fn cycles_are_refused_and_the_graph_still_runs() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let mut graph = CommandGraph::new(device);
        let head = graph.add(append(&x, 1).label("head"))?;
        let middle = graph.add(append(&x, 2).label("middle").after(head))?;
        let tail = graph.add(append(&x, 3).label("tail").after(middle))?;
        let foreign = CommandGraph::new(device).add(Empty::new())?;

        refused(graph.make_edge(tail, head), &["cycle", "head", "middle", "tail"]);
        refused(graph.make_edge(middle, middle), &["middle"]);
        refused(graph.make_edge(foreign, tail), &["graph"]);
        refused(graph.make_edge(tail, foreign), &["graph"]);

        assert_eq!(graph.roots(), [head]);
        run(&graph, 1)?;
        assert_each(&x, |_| 123);
        Ok(())
    });
}

#[test]
fn empty_nodes_pass_order_on() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let mut graph = CommandGraph::new(device);
        let second = graph.add(append(&x, 2))?;
        let first = graph.add(append(&x, 1))?;
        let gap = graph.add(Empty::new().after(first))?;
        let gap = graph.add(Empty::new().after(gap))?;
        graph.make_edge(gap, second)?;
        run(&graph, 2)?;
        assert_each(&x, |_| 1212);
        Ok(())
    });
}

/// Also taskflow#107, where an empty graph hung.
#[test]
fn graphs_with_no_work_complete() {
    on_every_device(|device| {
        let mut graph = CommandGraph::new(device);
        run(&graph, 5)?;
        graph.add(Empty::new())?;
        run(&graph, 5)?;
        assert_eq!(graph.finalize()?.plan().dispatches(), 0);
        Ok(())
    });
}

#[test]
fn a_copy_of_no_bytes_before_a_kernel() {
    on_every_device(|device| {
        let [a, b, _] = abc(device)?;
        let mut graph = CommandGraph::new(device);
        let copy = graph.add(BufferCopy::new(&b.slice(0..0)?, &a.slice(7..7)?))?;
        graph.add(add(&a, 1).after(copy))?;
        run(&graph, 5)?;
        assert_each(&a, |i| i + 6);
        Ok(())
    });
}

#[test]
fn strict_mode_refuses_a_conflict_until_a_path_orders_it() {
    on_every_device(|device| {
        let [x, y] = zeros(device);
        let mut graph = CommandGraph::strict(device);
        let writer = graph.add(assign(&x, 3).label("writer"))?;
        let reader = graph.add(add_scaled(&y, 2, &x).label("reader"))?;
        refused(graph.finalize(), &["writer", "reader"]);

        let between = graph.add(Empty::new().after(writer))?;
        graph.make_edge(between, reader)?;
        run(&graph, 1)?;
        assert_each(&y, |_| 6);
        Ok(())
    });
}

#[test]
fn strict_mode_allows_shared_reads_and_disjoint_writes() {
    on_every_device(|device| {
        let (x, [y]) = (ramp(device, 0)?, zeros(device));
        let mut graph = CommandGraph::strict(device);
        graph.add(add_scaled(&y.slice(0..501)?, 1, &x))?;
        graph.add(add_scaled(&y.slice(501..LEN)?, 1, &x))?;
        run(&graph, 1)?;
        assert_each(&y, |i| if i < 501 { i } else { i - 501 });
        Ok(())
    });
}

#[test]
fn independent_chains_share_their_barriers() {
    on_every_device(|device| {
        let mut graph = CommandGraph::new(device);
        let mut ends = Vec::new();
        for chain in 0..8 {
            let (x, [y]) = (ramp(device, chain)?, zeros(device));
            for (to, from) in [(&y, &x), (&x, &y), (&y, &x)] {
                graph.add(reverse(to, from))?;
            }
            ends.push(y);
        }
        let plan = graph.finalize()?.plan();
        if device.optimizes() {
            assert!(plan.dispatches() <= 24 && plan.barriers() <= 2, "{plan:?}");
        } else {
            assert_eq!((plan.dispatches(), plan.barriers()), (24, 2));
        }
        run(&graph, 1)?;
        for (chain, end) in (0..).zip(&ends) {
            assert_each(end, |i| chain + 1023 - i);
        }
        Ok(())
    });
}

#[test]
fn a_writable_variable_that_is_only_read_is_no_conflict() {
    on_every_device(|device| {
        let shader = command_graph::Shader::wgsl(
            "@group(0) @binding(0) var<storage, read_write> shared_input: array<i32>;
             @group(0) @binding(1) var<storage, read_write> out: array<i32>;
             @compute @workgroup_size(64)
             fn main(@builtin(global_invocation_id) id: vec3u) { out[id.x] = shared_input[id.x]; }",
        )?;
        let (input, outs) = (ramp(device, 5)?, zeros::<2>(device));
        let mut graph = CommandGraph::strict(device);
        for out in &outs {
            graph.add(
                shader
                    .kernel("main")?
                    .range(1024, 64)
                    .bind("shared_input", &input)
                    .bind("out", out),
            )?;
        }
        assert_eq!(graph.finalize()?.plan().barriers(), 0);
        run(&graph, 1)?;
        outs.iter().for_each(|out| assert_each(out, |i| i + 5));
        Ok(())
    });
}

#[test]
fn finalize_leaves_the_graph_usable_and_the_executable_apart() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let mut graph = graph_of(device, [append(&x, 1)])?;
        let short = graph.finalize()?;
        graph.add(append(&x, 2))?;
        graph.finalize()?.submit().wait()?;
        short.submit().wait()?;
        assert_each(&x, |_| 121);
        Ok(())
    });
}

#[test]
fn a_graph_describes_itself() {
    on_every_device(|device| {
        let [a, b] = zeros(device);
        let mut graph = CommandGraph::new(device);
        let upload = graph.add(Upload::new(&a).label("in"))?;
        let fill = graph.add(Fill::new(&b, 1))?;
        let kernel = graph
            .add(add_scaled(&b, 1, &a).after(upload).after(fill).label("a \"quoted\"\nlabel"))?;
        let copy = graph.add(BufferCopy::new(&b, &a).after(kernel))?;
        let download = graph.add(Download::new(&b).after(kernel))?;
        let empty = graph.add(Empty::new())?;
        graph.make_edge(copy, empty)?;
        graph.make_edge(copy, empty)?;

        let nodes = [upload, fill, kernel, copy, download, empty];
        assert_eq!(graph.nodes(), nodes);
        assert_eq!(nodes.map(|node| node.index()), [0, 1, 2, 3, 4, 5]);
        assert_eq!(graph.roots(), [upload, fill]);
        assert_eq!(HashSet::from_iter(graph.predecessors(kernel)?), HashSet::from([upload, fill]));
        assert_eq!(HashSet::from_iter(graph.successors(kernel)?), HashSet::from([copy, download]));
        assert_eq!(graph.predecessors(empty)?, [copy], "an edge made twice is one edge");
        assert_eq!(graph.label(kernel)?, Some("a \"quoted\"\nlabel"));
        assert_eq!(graph.label(fill)?, None);
        let kinds = [
            NodeKind::Upload,
            NodeKind::Fill,
            NodeKind::Kernel,
            NodeKind::Copy,
            NodeKind::Download,
            NodeKind::Empty,
        ];
        for (node, kind) in nodes.into_iter().zip(kinds) {
            assert_eq!(graph.kind(node)?, kind);
        }
        refused(CommandGraph::new(device).kind(upload), &["graph"]);
        Ok(())
    });
}
