//! A failure whose future is dropped reaches the first awaited call that depends on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use command_graph::{
    Buffer, BufferCopy, CommandGraph, ErrorKind, Fill, HostTask, Param, Subgraph, Update, Upload,
    While,
};
use tokio::sync::Semaphore;

use crate::harness::{assert_each, graph_of, heap, on_every_device, refused, refused_at};
use crate::host_tasks::gated;
use crate::ops::{LEN, add, add_param, add_scaled, bare, words, zeros};
use crate::user::{ALL_USAGES, on_shared_devices};

/// A task that adds 1 to `buffer`, except in the run of index `failing_run`.
fn create_flaky_task(buffer: &Buffer<i32>, failing_run: u32) -> HostTask {
    let run_count = AtomicU32::new(0);
    let task = HostTask::blocking(buffer.writing(), move |mut values| {
        if run_count.fetch_add(1, SeqCst) == failing_run {
            return Err(std::io::Error::other("disk full").into());
        }
        values.iter_mut().for_each(|value| *value += 1);
        Ok(())
    });
    task.label("flaky")
}

#[test]
fn a_rejected_write_fails_the_next_read_once() {
    on_every_device(|device| {
        let buffer = device.buffer::<u32>(4)?;
        let earlier_read = buffer.read();
        drop(buffer.write(&[1, 2, 3]));
        assert_eq!(earlier_read.wait()?, [0; 4]);
        let error = refused(buffer.read().wait(), &["4 elements", "given 3", "took effect"]);
        assert_eq!((error.kind(), error.call_took_effect()), (ErrorKind::Range, true));
        assert_eq!(buffer.read().wait()?, [0; 4]);
        Ok(())
    });
}

#[test]
fn a_failure_follows_the_data_and_spares_other_slices() {
    on_every_device(|device| {
        let [source, target, unrelated] = zeros(device);
        let (stale, intact) = (source.slice(..64)?, source.slice(64..)?);
        drop(stale.write(&[1]));
        device.queue().add(BufferCopy::new(&stale, &target.slice(..64)?))?;
        for buffer in [&intact, &target.slice(64..)?, &unrelated] {
            assert_each(buffer, |_| 0);
        }
        refused(target.read().wait(), &["given 1"]);
        assert_each(&source, |_| 0);
        Ok(())
    });
}

#[test]
fn a_run_without_its_upload_fails_the_read_of_its_output() {
    on_every_device(|device| {
        let [input, output] = zeros(device);
        let mut graph = CommandGraph::new(device);
        graph.add(Upload::new(&input).label("frame"))?;
        graph.add(add_scaled(&output, 1, &input))?;
        drop(graph.finalize()?.submit());
        refused_at(output.read().wait(), "frame", &["no data to upload"]);
        assert_each(&output, |_| 0);
        Ok(())
    });
}

#[test]
fn the_last_of_ten_runs_reports_the_task_that_failed_in_the_fourth() {
    on_every_device(|device| {
        let [counter] = zeros(device);
        let mut graph = CommandGraph::new(device);
        graph.add(create_flaky_task(&counter, 3))?;
        let executable = graph.finalize()?;
        (0..9).for_each(|_| drop(executable.submit()));
        let error = refused_at(executable.submit().wait(), "flaky", &["disk full"]);
        assert_eq!((error.kind(), error.call_took_effect()), (ErrorKind::HostTask, true));
        let cause = std::error::Error::source(&error).ok_or("the cause is missing")?;
        assert!(cause.is::<std::io::Error>());
        assert_each(&counter, |_| 9);
        Ok(())
    });
}

#[test]
fn an_invalid_indirect_launch_fails_its_output_and_no_unrelated_write() {
    on_every_device(|device| {
        let [output, unrelated] = zeros(device);
        let [counts] = words(device, [device.limits().groups[0].saturating_add(1)]);
        let kernel = bare::<i32>("add").indirect(&counts).bind("y", &output).arg("k", 1);
        drop(graph_of(device, [kernel.label("oversized")])?.finalize()?.submit());
        unrelated.write(&[1; LEN]).wait()?;
        refused_at(output.read().wait(), "oversized", &["over the device's limit"]);
        Ok(())
    });
}

#[test]
fn a_call_that_fails_too_reports_both_errors() {
    on_every_device(|device| {
        let [buffer] = zeros(device);
        drop(buffer.write(&[1]));
        let error = refused(buffer.write(&[1, 2]).wait(), &["given 1", "given 2"]);
        assert!(!error.call_took_effect());
        assert_each(&buffer, |_| 0);
        Ok(())
    });
}

#[test]
fn a_rejected_call_does_not_affect_earlier_runs_that_are_still_queued() {
    on_every_device(|device| {
        let ([buffer], gate) = (zeros(device), Arc::new(Semaphore::new(0)));
        let mut graph = CommandGraph::new(device);
        let task = graph.add(gated(&gate))?;
        graph.add(add(&buffer, 1).after(task))?;
        let blocked = graph.finalize()?.submit();
        let executable = graph_of(device, [add(&buffer, 1)])?.finalize()?;
        let earlier = executable.submit();
        drop(buffer.write(&[1]));
        let later = executable.submit();
        gate.add_permits(1);
        blocked.wait()?;
        earlier.wait()?;
        refused(later.wait(), &["given 1"]);
        assert_each(&buffer, |_| 3);
        Ok(())
    });
}

#[test]
fn a_write_after_a_failed_task_that_reads_the_buffer_is_skipped() {
    on_every_device(|device| {
        let state = device.buffer_from(&[5; LEN])?;
        let mut graph = CommandGraph::new(device);
        graph
            .add(HostTask::blocking(state.reading(), |_| Err("disk full".into())).label("save"))?;
        graph.add(Fill::new(&state, 0))?;
        refused_at(graph.finalize()?.submit().wait(), "save", &["disk full"]);
        assert_each(&state, |_| 5);
        Ok(())
    });
}

#[test]
fn failures_that_are_never_observed_take_bounded_memory() {
    on_every_device(|device| {
        let [buffer] = zeros(device);
        let fail_writes = |count| (0..count).for_each(|_| drop(buffer.write(&[1])));
        fail_writes(100);
        let growth = heap::measure(|| Ok(()).map(|()| fail_writes(20_000)))?;
        assert!(growth.at_end < 100 << 10, "{growth:?}");
        refused(buffer.read().wait(), &["at least 65 calls"]);
        assert_each(&buffer, |_| 0);
        Ok(())
    });
}

#[test]
fn hit_cap_covers_every_run_of_one_call() {
    on_every_device(|device| {
        let [remaining] = words(device, [5]);
        let body = graph_of(device, [add(&remaining, u32::MAX)])?;
        let mut graph = CommandGraph::new(device);
        let node = graph.add(While::new(&remaining, 3, &body))?;
        let executable = graph.finalize()?;
        let passes = executable.submit_n(2).wait()?.passes(node)?;
        assert_eq!((passes.count, passes.hit_cap), (2, true));

        drop(remaining.write(&[5]));
        drop(executable.submit());
        assert!(!executable.submit_n(2).wait()?.passes(node)?.hit_cap);
        Ok(())
    });
}

#[test]
fn a_parameter_of_a_kernel_that_does_not_run_can_be_set() {
    on_every_device(|device| {
        let ([buffer], [dead, empty, replaced]) = (zeros(device), [0; 3].map(Param::new));
        let mut child = CommandGraph::new(device);
        let unread = child.transient::<i32>(LEN)?;
        child.add(add_param(&unread, &dead))?;
        child.add(add_param(&unread, &replaced))?;
        let mut graph = CommandGraph::new(device);
        graph.add(Subgraph::new(&child).arg(&replaced, 1))?;
        let node = graph.add(add_param(&buffer, &empty).over(0))?;
        let executable = graph.finalize()?;

        executable.run()?.set(&dead, 3)?;
        executable.set(&empty, 7)?;
        refused(executable.set(&replaced, 1), &["no node"]);
        executable.update(&Update::new().over(node, LEN as u32))?;
        executable.submit().wait()?;
        assert_each(&buffer, |_| 7);
        Ok(())
    });
}

#[test]
fn each_of_many_failed_slices_reports_its_own_failure() {
    on_every_device(|device| {
        let buffer = device.buffer::<u32>(70)?;
        let slices: Vec<_> = (0..70).map(|i| buffer.slice(i..=i)).collect::<Result<_, _>>()?;
        (2..).zip(&slices).for_each(|(length, slice)| drop(slice.write(&vec![1; length])));
        for (length, slice) in (2..).zip(&slices) {
            refused(slice.read().wait(), &[&format!("given {length} (")]);
        }
        Ok(())
    });
}

#[test]
fn a_failure_outlives_the_import_of_its_buffer() {
    on_shared_devices(|user, device| {
        let native = user.buffer(16, ALL_USAGES);
        drop(device.import_buffer::<u32>(&native)?.write(&[1]));
        refused(device.import_buffer::<u32>(&native)?.read().wait(), &["given 1"]);
        assert_each(&device.import_buffer::<u32>(&native)?, |_| 0);
        Ok(())
    });
}
