//! A wait that depends on a host task completes or returns a `Deadlock` error.

use std::sync::Arc;
use std::time::Duration;

use command_graph::{Buffer, CommandGraph, Device, ErrorKind, Executable, HostTask};
use tokio::runtime::Builder;
use tokio::sync::Barrier;

use crate::harness::{
    TestResult, assert_each, on_every_device, refused, refused_at, without_runtime,
};
use crate::ops::{add, zeros};

/// An executable whose async task needs its runtime's timer, and then adds 1 to `buffer`.
fn create_async_increment(device: &Device, buffer: &Buffer<i32>) -> TestResult<Executable> {
    let task = HostTask::future(buffer.writing(), |mut values| async move {
        tokio::time::sleep(Duration::from_millis(1)).await;
        values.iter_mut().for_each(|value| *value += 1);
        Ok(())
    });
    let mut graph = CommandGraph::new(device);
    graph.add(task.label("increment"))?;
    Ok(graph.finalize()?)
}

#[test]
fn blocking_the_only_thread_of_a_runtime_is_an_error_and_the_run_stays_queued() {
    without_runtime(|device| {
        let [buffer] = zeros(device);
        Builder::new_current_thread().enable_time().build()?.block_on(async {
            let run = create_async_increment(device, &buffer)?.submit();
            for result in [run.wait().map(drop), buffer.read().wait().map(drop)] {
                let error = refused_at(result, "increment", &["only thread"]);
                assert_eq!(error.kind(), ErrorKind::Deadlock);
            }
            assert_eq!(buffer.read().await?[0], 1);
            Ok(())
        })
    });
}

#[test]
fn waiting_for_a_runtime_that_no_thread_drives_is_an_error() {
    without_runtime(|device| {
        // The timeout takes seconds, and does not depend on the optimiser.
        if device.optimizes() {
            return Ok(());
        }
        let ([buffer], runtime) =
            (zeros(device), Builder::new_current_thread().enable_time().build()?);
        let executable = runtime.block_on(async { create_async_increment(device, &buffer) })?;
        refused_at(executable.submit().wait(), "increment", &["no thread has driven"]);
        assert_eq!(runtime.block_on(buffer.read())?[0], 1);
        Ok(())
    });
}

#[test]
fn blocking_the_only_worker_of_a_multi_thread_runtime_completes() {
    without_runtime(|device| {
        let [buffer] = zeros(device);
        let executable = create_async_increment(device, &buffer)?;
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_time().build()?;
        runtime.block_on(runtime.spawn(async move { executable.submit().wait().map(drop) }))??;
        assert_each(&buffer, |_| 1);
        Ok(())
    });
}

#[test]
fn of_two_tasks_that_wait_for_each_others_runs_one_fails() {
    on_every_device(|device| {
        let ([first, second], both_queued) = (zeros(device), Arc::new(Barrier::new(2)));
        let mut runs = Vec::new();
        for (output, other_output) in [(&first, second.clone()), (&second, first.clone())] {
            let both_queued = both_queued.clone();
            let mut graph = CommandGraph::new(device);
            let task = graph.add(HostTask::future((), move |()| {
                let (both_queued, other_output) = (both_queued.clone(), other_output.clone());
                async move {
                    both_queued.wait().await;
                    other_output.read().await?;
                    Ok(())
                }
            }))?;
            graph.add(add(output, 1).after(task))?;
            runs.push(graph.finalize()?.submit());
        }
        let results = Vec::from_iter(runs.into_iter().map(|run| run.wait()));
        let failure = results.into_iter().find(Result::is_err).ok_or("neither run failed")?;
        refused(failure, &["cannot wait"]);
        Ok(())
    });
}
