//! Awaiting on either flavour of tokio, and waiting with no runtime.

use std::sync::Arc;

use command_graph::{CommandGraph, Device, Param, wgpu};
use command_graph_backends::Info;
use tokio::runtime::Builder;
use tokio::sync::Semaphore;

use crate::harness::{RUNTIME, TestResult, assert_each, graph_of, stand_in, without_runtime};
use crate::host_tasks::{gated, host_add};
use crate::ops::{LEN, add, add_param, zeros};

async fn await_everything(device: &Device) -> TestResult {
    let [x] = zeros(device);
    let mut graph = graph_of(device, [add(&x, 1)])?;
    let device_only = graph.finalize_async().await?;
    graph.add(host_add(&x, 10))?;
    let with_host = graph.finalize_async().await?;

    x.write(&[1000; LEN]).await?;
    device_only.submit().await?;
    // `spawn` takes only what is `Send + 'static`.
    tokio::spawn(device_only.submit_n(3)).await??;
    with_host.submit().await?;
    let mut queue = device.queue();
    queue.add(add(&x, 100))?;
    queue.finish().await?;
    assert_eq!(x.read().await?, [1115; LEN]);
    Ok(())
}

#[test]
fn on_a_current_thread_runtime() {
    without_runtime(|device| {
        Builder::new_current_thread().build()?.block_on(await_everything(device))
    });
}

#[test]
fn on_a_multi_thread_runtime() {
    without_runtime(|device| RUNTIME.block_on(await_everything(device)));
}

/// On a software device a future sleeps at once, so this one claims to be a GPU.
#[test]
fn with_futures_that_poll_before_they_sleep() {
    without_runtime(|like| {
        let claim = |info: &mut Info| info.adapter.device_type = wgpu::DeviceType::DiscreteGpu;
        let (device, controls) = stand_in::open(like, claim)?;
        let tasks = [(); 8].map(|()| {
            let device = device.clone();
            RUNTIME.spawn(async move { await_everything(&device).await })
        });
        tasks.into_iter().try_for_each(|task| RUNTIME.block_on(task)?)?;
        drop(device);
        controls.assert_all_freed();
        Ok(())
    });
}

#[test]
fn awaiting_leaves_the_only_worker_free() {
    without_runtime(|device| {
        let gate = Arc::new(Semaphore::new(0));
        let mut graph = CommandGraph::new(device);
        graph.add(gated(&gate))?;
        let executable = graph.finalize()?;
        Builder::new_current_thread().build()?.block_on(async {
            // The run can end only if this task gets the thread while the run is being awaited.
            let opener = tokio::spawn(async move {
                for _ in 0..100 {
                    tokio::task::yield_now().await;
                }
                gate.add_permits(1);
            });
            executable.submit().await?;
            assert!(opener.is_finished());
            Ok(())
        })
    });
}

#[test]
fn a_blocking_wait_needs_no_runtime() {
    without_runtime(|device| {
        let [x] = zeros(device);
        let executable = graph_of(device, [add(&x, 1)])?.finalize()?;
        x.write(&[5; LEN]).wait()?;
        executable.submit().wait()?;
        assert_eq!(x.read().wait()?, [6; LEN]);
        Ok(())
    });
}

#[test]
fn submit_n_runs_exactly_n_times() {
    without_runtime(|device| {
        let (x, step) = (device.buffer::<i32>(64)?, Param::new(1));
        let executable = graph_of(device, [add_param(&x, &step)])?.finalize()?;
        let mut expected = 0;
        for (value, times) in (1..).zip([0, 1, 2, 31, 32, 33, 1000]) {
            executable.set(&step, value)?;
            drop(executable.submit_n(times));
            expected += value * times as i32;
        }
        executable.submit_n(0).wait()?;
        assert_each(&x, |_| expected);
        Ok(())
    });
}

#[test]
fn runs_from_many_tasks_each_count_once() {
    without_runtime(|device| {
        let [x] = zeros(device);
        let executable = graph_of(device, [add(&x, 1)])?.finalize()?;
        let tasks = Vec::from_iter((0..16).map(|_| {
            let executable = executable.clone();
            RUNTIME.spawn(async move {
                for _ in 0..10 {
                    drop(executable.submit());
                    executable.submit().await?;
                }
                TestResult::Ok(())
            })
        }));
        for task in tasks {
            RUNTIME.block_on(task)??;
        }
        assert_each(&x, |_| 320);
        Ok(())
    });
}
