//! Changing an executable between runs, with earlier runs still in flight.

use std::sync::Arc;

use command_graph::{
    BufferCopy, CommandGraph, Device, Empty, Executable, Fill, Kernel, NodeId, Repeat, Shader,
    Update,
};

use crate::harness::{
    TestResult, assert_each, assert_holds, graph_of, on_every_device, refused, refused_at,
};
use crate::ops::{LEN, add, add_index, add_scaled, append, assign, ramp, reverse, times, zeros};

fn single(device: &Device, kernel: Kernel) -> TestResult<(Executable, NodeId)> {
    let graph = graph_of(device, [kernel])?;
    Ok((graph.finalize()?, graph.nodes()[0]))
}

/// Submits once, then once after each update, and awaits nothing.
fn submit_around<const N: usize>(executable: &Executable, updates: [Update; N]) -> TestResult {
    drop(executable.submit());
    for update in updates {
        executable.update(&update)?;
        drop(executable.submit());
    }
    Ok(())
}

/// Also onnxruntime#32074, where buffers bound after capture were ignored.
#[test]
fn rebind_in_flight() {
    on_every_device(|device| {
        let [a, b] = zeros(device);
        let (executable, node) = single(device, add_index(&a, 4))?;
        (0..8).for_each(|_| drop(executable.submit()));
        executable.update(&Update::new().bind(node, "y", &b))?;
        (0..8).for_each(|_| drop(executable.submit()));
        assert_each(&a, |i| 32 * i);
        assert_each(&b, |i| 32 * i);
        Ok(())
    });
}

#[test]
fn a_node_in_a_body_is_changed_by_replacing_its_loop() {
    on_every_device(|device| {
        let [y] = zeros(device);
        let body = graph_of(device, [add(&y, 1)])?;
        let mut graph = CommandGraph::new(device);
        let repeat = graph.add(Repeat::new(3, &body))?;
        let executable = graph.finalize()?;
        let inside = Update::new().arg(body.nodes()[0], "k", 10);
        refused(executable.update(&inside), &["another graph", "`replace`"]);
        let other = Repeat::new(3, &graph_of(device, [add(&y, 10)])?);
        submit_around(&executable, [Update::new().replace(repeat, other)])?;
        assert_each(&y, |_| 33);
        Ok(())
    });
}

#[test]
fn two_executables() {
    on_every_device(|device| {
        let [a, b] = zeros(device);
        let graph = graph_of(device, [add_index(&a, 1)])?;
        let (first, second) = (graph.finalize()?, graph.finalize()?);
        drop((first.submit(), second.submit()));
        first.update(&Update::new().rebind(&a, &b))?;
        drop((first.submit(), second.submit()));
        assert_each(&a, |i| 3 * i);
        assert_each(&b, |i| i);
        Ok(())
    });
}

#[test]
fn range_update() {
    on_every_device(|device| {
        let [a] = zeros(device);
        let (executable, node) = single(device, add_index(&a, 1))?;
        submit_around(&executable, [Update::new().range(node, 512, 64)])?;
        assert_each(&a, |i| if i < 512 { 2 * i } else { i });

        executable.update(&Update::new().over(node, 77))?;
        drop((a.write(&[0; LEN]), executable.submit()));
        assert_each(&a, |i| if i < 77 { i } else { 0 });
        Ok(())
    });
}

#[test]
fn rebinding_works_conflicts_out_again() {
    on_every_device(|device| {
        let (source, [a, b, c]) = (ramp(device, 0)?, zeros(device));
        let graph = graph_of(device, [reverse(&a, &source), reverse(&c, &b)])?;
        let executable = graph.finalize()?;
        assert_eq!(executable.plan().barriers(), 0);
        executable.update(&Update::new().bind(graph.nodes()[1], "x", &a))?;
        assert!(device.optimizes() || executable.plan().barriers() == 1);
        executable.submit().wait()?;
        assert_each(&c, |i| i);
        Ok(())
    });
}

#[test]
fn swapping_back_and_forth_reuses_both_forms() {
    on_every_device(|device| {
        let (a, b) = (device.buffer_from(&[1; 4])?, device.buffer_from(&[0; 4])?);
        let (executable, _) = single(device, add_scaled(&b, 1, &a))?;
        let mut plans = Vec::new();
        for _ in 0..10 {
            drop(executable.submit());
            executable.update(&Update::new().swap(&a, &b))?;
            plans.push(executable.plan());
        }
        assert_holds(&a, &[89; 4]);
        assert_holds(&b, &[55; 4]);
        assert!(
            Arc::ptr_eq(&plans[2], &plans[8]) && Arc::ptr_eq(&plans[3], &plans[9]),
            "a swap planned again"
        );
        Ok(())
    });
}

#[test]
fn rebinding_a_buffer_moves_its_slices() {
    on_every_device(|device| {
        let [a, b] = zeros(device);
        let (executable, _) = single(device, add(&a.slice(5..9)?, 1))?;
        submit_around(&executable, [Update::new().rebind(&a, &b)])?;
        for buffer in [a, b] {
            assert_each(&buffer, |i| (5..9).contains(&i).into());
        }
        Ok(())
    });
}

#[test]
fn arguments_and_kernels_change_in_flight() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let (executable, node) = single(device, append(&x, 1))?;
        let replace = |kernel: Kernel| Update::new().replace(node, kernel);
        submit_around(
            &executable,
            [Update::new().arg(node, "k", 2), replace(times(&x, 2)), replace(append(&x, 5))],
        )?;
        assert_each(&x, |_| 245);
        Ok(())
    });
}

#[test]
fn overrides_change_in_flight() {
    on_every_device(|device| {
        let shader = Shader::wgsl(
            "override DIGIT: u32; @group(0) @binding(0) var<storage, read_write> out: u32;
             @compute @workgroup_size(1) fn main() { out = out * 10u + DIGIT; }",
        )?;
        let out = device.buffer::<u32>(1)?;
        let (executable, node) = single(
            device,
            shader.kernel("main")?.range(1, 1).constant("DIGIT", 1u32).bind("out", &out),
        )?;
        submit_around(
            &executable,
            [2u32, 1].map(|digit| Update::new().constant(node, "DIGIT", digit)),
        )?;
        assert_holds(&out, &[121]);
        Ok(())
    });
}

#[test]
fn a_disabled_node_does_nothing_but_passes_order_on() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let mut graph = CommandGraph::new(device);
        let last = graph.add(append(&x, 3))?;
        let first = graph.add(append(&x, 1))?;
        let middle = graph.add(append(&x, 2).after(first))?;
        graph.make_edge(middle, last)?;
        submit_around(
            &graph.finalize()?,
            [false, true].map(|on| Update::new().enable(middle, on)),
        )?;
        assert_each(&x, |_| 12_313_123);
        Ok(())
    });
}

#[test]
fn copies_and_fills_take_new_arguments() {
    on_every_device(|device| {
        let [staging, first, second] = zeros(device);
        let mut graph = CommandGraph::new(device);
        let fill = graph.add(Fill::new(&staging, 1))?;
        let copy = graph.add(BufferCopy::new(&staging, &first))?;
        let update = Update::new()
            .replace(fill, Fill::new(&staging.slice(0..10)?, 2))
            .replace(copy, BufferCopy::new(&staging.slice(5..15)?, &second.slice(0..10)?));
        submit_around(&graph.finalize()?, [update])?;
        assert_each(&first, |_| 1);
        assert_holds(&second.slice(0..11)?, &[2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 0]);
        Ok(())
    });
}

#[test]
fn a_refused_update_changes_nothing() {
    on_every_device(|device| {
        let [a, b] = zeros(device);
        let (executable, node) = single(device, add(&a, 1).label("target"))?;
        let valid = || Update::new().bind(node, "y", &b).arg(node, "k", 100);
        let foreign = CommandGraph::new(device).add(Empty::new())?;

        refused_at(executable.update(&valid().range(node, 100, 64)), "target", &["100", "64"]);
        refused_at(executable.update(&valid().arg(node, "kay", 1)), "target", &["kay"]);
        refused_at(executable.update(&valid().arg(node, "k", 1f32)), "target", &["f32", "i32"]);
        refused_at(
            executable.update(&valid().bind(node, "y", &device.buffer::<f32>(LEN)?)),
            "target",
            &["f32", "i32"],
        );
        refused(executable.update(&valid().enable(foreign, false)), &["graph"]);
        refused(executable.set(&command_graph::Param::new(1), 2), &["Param"]);

        executable.submit().wait()?;
        assert_each(&a, |_| 1);
        assert_each(&b, |_| 0);
        Ok(())
    });
}

#[test]
fn a_strict_executable_refuses_an_update_that_makes_a_conflict() {
    on_every_device(|device| {
        let [a, b] = zeros(device);
        let mut graph = CommandGraph::strict(device);
        graph.add(assign(&a, 1).label("left"))?;
        let right = graph.add(assign(&b, 2).label("right"))?;
        refused(graph.finalize()?.update(&Update::new().bind(right, "y", &a)), &["left", "right"]);
        Ok(())
    });
}

#[test]
fn updating_from_a_graph_of_the_same_shape() {
    on_every_device(|device| {
        let [a, b] = zeros(device);
        let original = graph_of(device, [append(&a, 1), append(&a, 2)])?;
        let executable = original.finalize()?;
        drop(executable.submit());
        executable.update_from(&graph_of(device, [append(&b, 3), times(&a, 2)])?)?;
        drop(executable.submit());
        assert_each(&a, |_| 24);
        assert_each(&b, |_| 3);
        Ok(())
    });
}

#[test]
fn a_graph_of_another_shape_is_refused_at_the_first_difference() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let executable =
            graph_of(device, [append(&x, 1), append(&x, 2).label("second"), append(&x, 3)])?
                .finalize()?;

        let mut other_kind = graph_of(device, [append(&x, 7)])?;
        other_kind.add(Fill::new(&x, 0).label("second"))?;
        other_kind.add(Empty::new())?;
        refused_at(executable.update_from(&other_kind), "second", &[]);

        let mut other_edges =
            graph_of(device, [append(&x, 7), append(&x, 8).label("second"), append(&x, 9)])?;
        let nodes = other_edges.nodes();
        other_edges.make_edge(nodes[0], nodes[1])?;
        refused_at(executable.update_from(&other_edges), "second", &[]);

        refused_at(executable.update_from(&graph_of(device, [append(&x, 7)])?), "second", &[]);

        executable.submit().wait()?;
        assert_each(&x, |_| 123);
        Ok(())
    });
}
