//! The in-order queue, eager and capturing.

use command_graph::{BufferCopy, CommandGraph, Download, Fill, Kernel, Queue, Upload};

use crate::harness::{TestResult, assert_each, graph_of, on_every_device, refused_at, run};
use crate::ops::{LEN, abc, add, append, assign, bare, times, zeros};
use crate::ordering::{assert_five_diamonds, diamond};

fn enqueue(queue: &mut Queue<'_>, kernels: impl IntoIterator<Item = Kernel>) -> TestResult {
    for kernel in kernels {
        queue.add(kernel)?;
    }
    queue.finish().wait()?;
    Ok(())
}

#[test]
fn diamond_captured_from_a_queue() {
    on_every_device(|device| {
        let buffers = abc(device)?;
        let mut graph = CommandGraph::strict(device);
        enqueue(&mut graph.capture(), diamond(&buffers))?;
        assert_each(&buffers[0], |i| i + 1);
        run(&graph, 5)?;
        assert_five_diamonds(&buffers);
        Ok(())
    });
}

#[test]
fn diamond_run_eagerly() {
    on_every_device(|device| {
        let buffers = abc(device)?;
        let mut queue = device.queue();
        (0..5).try_for_each(|_| enqueue(&mut queue, diamond(&buffers)))?;
        assert_five_diamonds(&buffers);
        Ok(())
    });
}

#[test]
fn beside_eager_work() {
    on_every_device(|device| {
        let x = device.buffer::<f32>(LEN)?;
        let mut queue = device.queue();
        queue.add(assign(&x, 0.5))?;
        let graph = graph_of(device, [add(&x, 0.25)])?;
        queue.add(add(&x, 1.0))?;
        let executable = graph.finalize()?;
        for _ in 0..2 {
            queue.add(times(&x, 2.0))?;
            drop(executable.submit());
        }
        assert_each(&x, |_| 6.75);
        Ok(())
    });
}

#[test]
fn captured_and_explicit_nodes_mix() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let mut graph = CommandGraph::strict(device);
        let last = graph.add(append(&x, 4))?;
        let first = graph.add(append(&x, 1))?;
        let captured = {
            let mut queue = graph.capture();
            queue.add(append(&x, 2).after(first))?;
            queue.add(append(&x, 3))?
        };
        graph.make_edge(captured, last)?;
        run(&graph, 1)?;
        assert_each(&x, |_| 1234);
        Ok(())
    });
}

#[test]
fn an_eager_queue_moves_data_and_returns_its_downloads() {
    on_every_device(|device| {
        let [a, b] = [device.buffer::<i32>(3)?, device.buffer(3)?];
        let mut queue = device.queue();
        queue.add(Upload::new(&a).data(&[1, 2, 3]))?;
        queue.add(BufferCopy::new(&a, &b))?;
        let before = queue.add(Download::new(&b))?;
        queue.add(Fill::new(&b.slice(1..3)?, 9))?;
        let after = queue.add(Download::new(&b))?;
        let outcome = queue.finish().wait()?;
        assert_eq!(outcome.download::<i32>(before)?, [1, 2, 3]);
        assert_eq!(outcome.download::<i32>(after)?, [1, 9, 9]);
        Ok(())
    });
}

/// wgpu#5969: after a refused submit, a wait never returned.
#[test]
fn work_completes_after_a_refused_command() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let mut queue = device.queue();
        queue.add(append(&x, 1))?;
        refused_at(
            queue.add(bare::<i32>("add").range(64, 64).arg("k", 1).label("unbound")),
            "unbound",
            &["`y`"],
        );
        enqueue(&mut queue, [append(&x, 2)])?;
        assert_each(&x, |_| 12);
        Ok(())
    });
}
