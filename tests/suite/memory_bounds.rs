//! An executable holds the device memory that its graph needs, plus a fixed budget.

use std::sync::{Arc, mpsc};

use command_graph::{
    Buffer, CommandGraph, Device, Download, Fill, HostTask, Repeat, Subgraph, Update, Upload, While,
};
use command_graph_backends::Info;
use tokio::sync::Semaphore;

use crate::harness::stand_in::{self, Controls, eventually};
use crate::harness::{PATIENCE, TestResult, assert_each, graph_of, on_every_device};
use crate::host_tasks::gated;
use crate::ops::{add, assign, onto, reverse, words};

const MIB: u64 = 1 << 20;
const BUDGET_BYTES: u64 = 16 * MIB;
/// The `i32` elements in one MiB.
const MIB_LENGTH: usize = 1 << 18;

/// Runs `case` on a device whose allocations are counted.
fn run_with_counted_memory(case: fn(&Device, &Controls) -> TestResult) {
    on_every_device(move |like| {
        let (device, controls) = stand_in::open(like, |_| ())?;
        case(&device, &controls)
    });
}

/// Adds 1 to `total`, through a zeroed transient of `length` elements and a gather from its end.
fn record_increment(graph: &mut CommandGraph, total: &Buffer<i32>, length: usize) -> TestResult {
    let (large, gathered) = (graph.transient::<i32>(length)?, graph.transient::<i32>(64)?);
    graph.add(add(&large.slice(length - 64..)?, 1))?;
    graph.add(reverse(&gathered, &large))?;
    graph.add(onto("add_scaled", total).arg("k", 1).bind("x", &gathered))?;
    Ok(())
}

fn create_increment(
    device: &Device,
    total: &Buffer<i32>,
    length: usize,
) -> TestResult<CommandGraph> {
    let mut graph = CommandGraph::new(device);
    record_increment(&mut graph, total, length)?;
    Ok(graph)
}

#[test]
fn iterations_subgraphs_loops_and_plain_transients_reuse_memory() {
    const COUNT: usize = 40;
    const LENGTH: usize = 4 * MIB_LENGTH;
    type Recorder = fn(&Device, &mut CommandGraph, &Buffer<i32>) -> TestResult;
    const RECORDERS: [Recorder; 4] = [
        |device, graph, total| {
            graph.add(Repeat::new(COUNT as u32, &create_increment(device, total, LENGTH)?))?;
            Ok(())
        },
        |device, graph, total| {
            let child = create_increment(device, total, LENGTH)?;
            (0..COUNT).try_for_each(|_| Ok(graph.add(Subgraph::new(&child)).map(drop)?))
        },
        |device, graph, total| {
            let ([flag], mut body) = (words(device, [0]), create_increment(device, total, LENGTH)?);
            body.add(Fill::new(&flag, 0))?;
            (0..COUNT).try_for_each(|_| {
                graph.add(Fill::new(&flag, 1))?;
                Ok(graph.add(While::new(&flag, 100, &body)).map(drop)?)
            })
        },
        |_, graph, total| {
            (0..COUNT)
                .try_for_each(|index| record_increment(graph, total, LENGTH - index * 7 % 11 * 64))
        },
    ];
    run_with_counted_memory(|device, controls| {
        for record in RECORDERS {
            let (total, mut graph) = (device.buffer::<i32>(64)?, CommandGraph::new(device));
            record(device, &mut graph, &total)?;
            let executable = graph.finalize()?;
            executable.submit().wait()?;
            assert_each(&total, |_| COUNT as i32);
            let (reported, max_bytes) = (executable.transient_bytes(), 5 * MIB + BUDGET_BYTES);
            assert!(reported <= max_bytes, "{reported} bytes");
            eventually("earlier executables are freed", || {
                controls.count_allocated_bytes() <= reported + MIB
            });
        }
        Ok(())
    });
}

#[test]
fn batches_of_runs_share_memory_and_report_it() {
    run_with_counted_memory(|device, controls| {
        let total = device.buffer::<i32>(64)?;
        let executable = create_increment(device, &total, MIB_LENGTH)?.finalize()?;
        let (single_bytes, mut run_count) = (executable.transient_bytes(), 16);
        executable.submit_n(16).wait()?;
        eventually("a batch has been built", || executable.transient_bytes() > single_bytes);
        for count in [16, 256] {
            executable.submit_n(count).wait()?;
            run_count += count as i32;
        }
        assert_each(&total, |_| run_count);
        let (allocated, reported) =
            (controls.count_allocated_bytes(), executable.transient_bytes());
        assert!(
            allocated <= reported + MIB && reported <= 2 * MIB + BUDGET_BYTES,
            "{allocated}, {reported}"
        );
        Ok(())
    });
}

#[test]
fn cached_variants_share_transients_and_staging_memory() {
    run_with_counted_memory(|device, controls| {
        let mut graph = CommandGraph::new(device);
        let transient = graph.transient::<i32>(20 * MIB_LENGTH)?;
        graph.add(Upload::new(&transient))?;
        let node = graph.add(add(&transient.slice(..64)?, 0))?;
        let download = graph.add(Download::new(&transient.slice(..64)?))?;
        let executable = graph.finalize()?;
        for amount in 1..10 {
            executable.update(&Update::new().arg(node, "k", amount))?;
            let mut run = executable.run()?;
            run.upload_mut::<i32>(graph.nodes()[0])?[..64].fill(100);
            assert_eq!(run.submit().wait()?.download::<i32>(download)?, [100 + amount; 64]);
        }
        assert_eq!(executable.transient_bytes(), 20 * MIB);
        // A second set of staging memory is made if the first is returned late.
        assert!(controls.count_allocated_bytes() < 61 * MIB);
        Ok(())
    });
}

#[test]
fn variants_of_growing_and_shrinking_sizes_do_not_accumulate() {
    run_with_counted_memory(|device, _| {
        let total = device.buffer::<i32>(64)?;
        let executable = create_increment(device, &total, MIB_LENGTH)?.finalize()?;
        for size in (20..28).chain([1; 17]) {
            executable.update_from(&create_increment(device, &total, size * MIB_LENGTH)?)?;
            assert!(executable.transient_bytes() <= 28 * MIB + BUDGET_BYTES);
        }
        assert!(executable.transient_bytes() < 2 * MIB);
        Ok(())
    });
}

#[test]
fn a_dropped_buffer_that_only_cached_variants_bind_is_freed_at_once() {
    run_with_counted_memory(|device, controls| {
        let kept = device.buffer::<i32>(64)?;
        let mut graph = CommandGraph::new(device);
        let node = graph.add(assign(&kept, 1))?;
        let executable = graph.finalize()?;
        let mut buffers = Vec::new();
        for _ in 0..6 {
            let buffer = buffers.push_mut(device.buffer::<i32>(2 * MIB_LENGTH)?);
            executable.update(&Update::new().bind(node, "y", buffer))?;
            executable.submit().wait()?;
        }
        drop(buffers);
        eventually("all but the bound buffer are freed", || {
            controls.count_allocated_bytes() < 3 * MIB
        });
        executable.update(&Update::new().bind(node, "y", &kept))?;
        eventually("the last buffer is freed", || controls.count_allocated_bytes() < MIB);
        executable.submit().wait()?;
        assert_each(&kept, |_| 1);
        Ok(())
    });
}

#[test]
fn queued_commands_share_their_transients() {
    run_with_counted_memory(|device, controls| {
        let (total, gate) = (device.buffer::<i32>(64)?, Arc::new(Semaphore::new(0)));
        let (child, mut queue) =
            (create_increment(device, &total, 2 * MIB_LENGTH)?, device.queue());
        queue.add(gated(&gate))?;
        (0..20).try_for_each(|_| queue.add(Subgraph::new(&child)).map(drop))?;
        let allocated = controls.count_allocated_bytes();
        gate.add_permits(1);
        queue.finish().wait()?;
        assert!(allocated < 3 * MIB, "{allocated} bytes");
        assert_each(&total, |_| 20);
        Ok(())
    });
}

#[test]
fn reuse_makes_no_branch_wait_for_another_branchs_host_task() {
    on_every_device(|device| {
        let (blocked, free) = (device.buffer::<i32>(64)?, device.buffer::<i32>(64)?);
        let (gate, (sender, receiver)) = (Arc::new(Semaphore::new(0)), mpsc::channel());
        let mut graph = graph_of(device, [])?;
        let task = graph.add(gated(&gate))?;
        let length = 20 * MIB_LENGTH;
        graph.add(Subgraph::new(&create_increment(device, &blocked, length)?).after(task))?;
        graph.add(Repeat::new(3, &create_increment(device, &free, length)?))?;
        graph.add(HostTask::blocking(free.reading(), move |values| Ok(sender.send(values[0])?)))?;
        let executable = graph.finalize()?;
        let run = executable.submit();
        let received = receiver.recv_timeout(PATIENCE / 2);
        gate.add_permits(1);
        run.wait()?;
        assert_eq!((received?, executable.transient_bytes() / MIB), (3, 40));
        assert_each(&blocked, |_| 1);
        Ok(())
    });
}

#[test]
fn random_graphs_are_right_when_every_transient_has_to_reuse_storage() {
    on_every_device(|like| {
        let remove_budget =
            |info: &mut Info| Arc::make_mut(&mut info.target).transient_budget_bytes = 0;
        crate::random::try_seeds(&stand_in::open(like, remove_budget)?.0, 40)
    });
}

#[test]
fn iterations_reuse_memory_behind_a_host_task() {
    on_every_device(|device| {
        let total = device.buffer::<i32>(64)?;
        let mut graph = CommandGraph::new(device);
        graph.add(crate::host_tasks::host_add(&total, 100))?;
        graph.add(Repeat::new(40, &create_increment(device, &total, 4 * MIB_LENGTH)?))?;
        let executable = graph.finalize()?;
        assert!(executable.transient_bytes() <= 5 * MIB + BUDGET_BYTES);
        executable.submit().wait()?;
        assert_each(&total, |_| 140);
        Ok(())
    });
}

#[test]
fn transients_of_mixed_sizes_and_lifetimes_pack_tightly() {
    on_every_device(|device| {
        let (total, mut graph) = (device.buffer::<i32>(64)?, CommandGraph::new(device));
        let add_to_total = |x: &Buffer<i32>| onto("add_scaled", &total).arg("k", 1).bind("x", x);
        // Each layer leaves a small result, which outlives every layer's large scratch space.
        let mut results = Vec::new();
        for _ in 0..24 {
            let scratch = graph.transient::<i32>(8 * MIB_LENGTH)?;
            graph.add(add(&scratch.slice(scratch.len() - 64..)?, 1))?;
            let result = results.push_mut(graph.transient::<i32>(MIB_LENGTH)?);
            graph.add(reverse(&result.slice(..64)?, &scratch))?;
        }
        results.iter().try_for_each(|result| graph.add(add_to_total(result)).map(drop))?;
        // These are alive together, and fit side by side in the memory of the one before them.
        record_increment(&mut graph, &total, 64 * MIB_LENGTH)?;
        let parts: Vec<_> =
            (0..4).map(|_| graph.transient(16 * MIB_LENGTH)).collect::<Result<_, _>>()?;
        (1..).zip(&parts).try_for_each(|(k, part)| {
            Ok::<_, command_graph::Error>(_ = graph.add(add(&part.slice(..64)?, k))?)
        })?;
        parts.iter().try_for_each(|part| graph.add(add_to_total(part)).map(drop))?;

        let executable = graph.finalize()?;
        let bytes = executable.transient_bytes();
        assert!(bytes <= 65 * MIB + BUDGET_BYTES, "{bytes} bytes");
        executable.submit_n(2).wait()?;
        assert_each(&total, |_| 2 * (24 + 1 + 10));
        Ok(())
    });
}

#[test]
fn a_large_block_is_freed_with_the_only_variant_that_needs_it() {
    on_every_device(|device| {
        let (old_total, new_total) = (device.buffer::<i32>(64)?, device.buffer::<i32>(64)?);
        let executable = create_increment(device, &old_total, 64 * MIB_LENGTH)?.finalize()?;
        executable.update_from(&create_increment(device, &new_total, MIB_LENGTH)?)?;
        drop(old_total);
        assert!(executable.transient_bytes() < 2 * MIB);
        Ok(())
    });
}
