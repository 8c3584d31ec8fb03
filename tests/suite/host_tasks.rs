//! Host tasks: their data, their threads, and how they fail.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use command_graph::{Buffer, CommandGraph, Executable, HostTask};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Barrier, Semaphore};

use crate::harness::stand_in;
use crate::harness::{
    PATIENCE, TestResult, assert_each, assert_holds, graph_of, on_every_device, refused_at, run,
    without_runtime,
};
use crate::ops::{abc, add, append, onto, zeros};

pub fn host_add(buffer: &Buffer<i32>, amount: i32) -> HostTask {
    HostTask::blocking(buffer.writing(), move |mut values| {
        values.iter_mut().for_each(|value| *value += amount);
        Ok(())
    })
}

/// A task that holds its run up until `gate` gets a permit.
pub fn gated(gate: &Arc<Semaphore>) -> HostTask {
    let gate = gate.clone();
    HostTask::future((), move |()| {
        let gate = gate.clone();
        async move {
            gate.acquire().await?.forget();
            Ok(())
        }
    })
}

#[test]
fn two_chains_through_the_host() {
    on_every_device(|device| {
        let mut graph = CommandGraph::new(device);
        let chains = [abc(device)?, abc(device)?];
        for (index, [a, b, c]) in chains.iter().enumerate() {
            graph.add(onto("add_sum", c).bind("x", a).bind("z", b))?;
            graph.add(match index {
                0 => host_add(c, 7),
                _ => HostTask::future(c.writing(), |mut c| async move {
                    tokio::task::yield_now().await;
                    c.iter_mut().for_each(|value| *value += 7);
                    Ok(())
                }),
            })?;
            graph.add(add(c, 1))?;
        }
        run(&graph, 5)?;
        chains.iter().for_each(|[_, _, c]| assert_each(c, |i| 11 * i + 1095));
        Ok(())
    });
}

#[test]
fn a_task_receives_just_the_slices_that_it_declared() {
    on_every_device(|device| {
        let (bytes, total) =
            (device.buffer_from(&[1u8, 2, 3, 4, 5, 6, 7])?, device.buffer_from(&[100u64])?);
        let mut graph = CommandGraph::new(device);
        let declared =
            (bytes.slice(1..3)?.reading(), bytes.slice(3..6)?.writing(), total.writing());
        graph.add(HostTask::blocking(declared, |(read, mut written, mut total)| {
            total[0] += read.iter().map(|&byte| u64::from(byte)).sum::<u64>();
            written.reverse();
            Ok(())
        }))?;
        graph.add(HostTask::blocking(
            vec![bytes.slice(0..1)?.writing(), bytes.slice(6..7)?.writing()],
            |mut ends| {
                ends.iter_mut().for_each(|end| end[0] *= 10);
                Ok(())
            },
        ))?;
        run(&graph, 1)?;
        assert_holds(&bytes, &[10, 2, 3, 6, 5, 4, 70]);
        assert_holds(&total, &[105]);
        Ok(())
    });
}

#[test]
fn independent_tasks_run_side_by_side_on_tokio() {
    on_every_device(|device| {
        // None of the three can pass unless all are running.
        let meeting = Arc::new(Barrier::new(3));
        let buffers = zeros::<3>(device);
        let mut graph = CommandGraph::new(device);
        for buffer in &buffers[..2] {
            let meeting = meeting.clone();
            graph.add(add(buffer, 1))?;
            graph.add(HostTask::blocking(buffer.writing(), move |mut values| {
                Handle::try_current()?.block_on(meeting.wait());
                values.fill(2);
                Ok(())
            }))?;
        }
        graph.add(HostTask::future(buffers[2].writing(), move |mut values| {
            let meeting = meeting.clone();
            async move {
                meeting.wait().await;
                values.fill(2);
                Ok(())
            }
        }))?;
        run(&graph, 3)?;
        buffers.iter().for_each(|buffer| assert_each(buffer, |_| 2));
        Ok(())
    });
}

#[test]
fn other_branches_go_on_while_a_task_waits_and_the_run_waits_for_all() {
    on_every_device(|device| {
        let ([x], gate) = (zeros(device), Arc::new(Semaphore::new(0)));
        let (report, reports) = mpsc::channel();
        let mut graph = CommandGraph::new(device);
        graph.add(gated(&gate))?;
        graph.add(append(&x, 1))?;
        graph.add(host_add(&x, 1))?;
        graph.add(append(&x, 3))?;
        graph.add(HostTask::blocking(x.reading(), move |x| Ok(report.send(x[0])?)))?;

        let mut submission = Box::pin(graph.finalize()?.submit());
        assert_eq!(reports.recv_timeout(PATIENCE / 2)?, 23);
        Handle::current().block_on(async {
            assert!(
                tokio::time::timeout(Duration::from_millis(20), &mut submission).await.is_err(),
                "it ended early"
            );
            gate.add_permits(1);
            submission.await
        })?;
        Ok(())
    });
}

#[test]
fn an_executable_never_overlaps_itself() {
    on_every_device(|device| {
        let (inside, runs) = (AtomicBool::new(false), Arc::new(AtomicU32::new(0)));
        let counted = runs.clone();
        let mut graph = CommandGraph::new(device);
        graph.add(HostTask::blocking((), move |()| {
            assert!(!inside.swap(true, SeqCst), "two runs at once");
            std::thread::sleep(Duration::from_millis(1));
            counted.fetch_add(1, SeqCst);
            inside.store(false, SeqCst);
            Ok(())
        }))?;
        run(&graph, 10)?;
        graph.finalize()?.submit_n(10).wait()?;
        assert_eq!(runs.load(SeqCst), 20);
        Ok(())
    });
}

#[test]
fn a_task_with_no_buffers_follows_earlier_work_of_its_executable_or_queue() {
    on_every_device(|like| {
        let (device, controls) = stand_in::open(like, |_| ())?;
        let ([x], (started, starts)) = (zeros(&device), mpsc::channel());
        let task = HostTask::blocking((), move |()| Ok(started.send(())?));
        let mut graph = CommandGraph::new(&device);
        let first = graph.add(task.clone())?;
        graph.add(add(&x, 1).after(first))?;
        let (executable, mut queue) = (graph.finalize()?, device.queue());

        controls.dials().holds = true;
        queue.add(add(&x, 1))?;
        queue.add(task)?;
        let runs = executable.submit_n(2);
        // The first run's task follows nothing. The other two follow a kernel that has not ended.
        starts.recv_timeout(PATIENCE)?;
        let early = starts.recv_timeout(Duration::from_millis(50));
        controls.dials().holds = false;
        assert!(early.is_err(), "a task started early");
        runs.wait()?;
        queue.finish().wait()?;
        assert_eq!(starts.try_iter().count(), 2);
        Ok(())
    });
}

/// Builds a task with `make`, which must fail while the flag that it is given is set.
fn a_failure_skips_only_dependants(make: fn(&Buffer<i32>, Arc<AtomicBool>) -> HostTask) {
    on_every_device(move |device| {
        let ([by_data, by_edge, apart], failing) = (zeros(device), Arc::new(AtomicBool::new(true)));
        let mut graph = graph_of(device, [append(&by_data, 1)])?;
        let task = graph.add(make(&by_data, failing.clone()).label("flaky"))?;
        graph.add(append(&by_data, 2))?;
        graph.add(append(&by_edge, 3).after(task))?;
        graph.add(host_add(&by_edge, 1))?;
        graph.add(host_add(&apart, 1))?;
        graph.add(append(&apart, 5))?;
        let executable = graph.finalize()?;

        refused_at(executable.submit().wait(), "flaky", &["out of luck"]);
        for (buffer, expected) in [(&by_data, 1), (&by_edge, 0), (&apart, 15)] {
            assert_each(buffer, |_| expected);
        }
        failing.store(false, SeqCst);
        executable.submit().wait()?;
        for (buffer, expected) in [(&by_data, 112), (&by_edge, 4), (&apart, 165)] {
            assert_each(buffer, |_| expected);
        }
        Ok(())
    });
}

#[test]
fn an_error_skips_dependants_and_leaves_the_executable_usable() {
    a_failure_skips_only_dependants(|buffer, failing| {
        HostTask::blocking(buffer.writing(), move |_| {
            if failing.load(SeqCst) { Err("out of luck".into()) } else { Ok(()) }
        })
    });
}

#[test]
fn a_panic_does_the_same() {
    a_failure_skips_only_dependants(|buffer, failing| {
        HostTask::blocking(buffer.writing(), move |_| {
            assert!(!failing.load(SeqCst), "out of luck");
            Ok(())
        })
    });
}

#[test]
fn a_panic_in_a_future_does_the_same() {
    a_failure_skips_only_dependants(|buffer, failing| {
        HostTask::future(buffer.writing(), move |_| {
            let failing = failing.load(SeqCst);
            async move {
                tokio::task::yield_now().await;
                assert!(!failing, "out of luck");
                Ok(())
            }
        })
    });
}

#[test]
fn a_task_whose_runtime_has_gone_fails_its_run_by_name() {
    without_runtime(|device| {
        let ([x], gate) = (zeros(device), Arc::new(Semaphore::new(0)));
        let mut graph = CommandGraph::new(device);
        let task = graph.add(gated(&gate).label("orphan"))?;
        graph.add(add(&x, 1).after(task))?;
        let executable = graph.finalize()?;

        let runtime = Builder::new_multi_thread().worker_threads(1).build()?;
        let stranded = runtime.block_on(async { [executable.submit(), executable.submit()] });
        drop(runtime);
        for run in stranded {
            refused_at(run.wait(), "orphan", &["runtime"]);
        }
        assert_each(&x, |_| 0);

        gate.add_permits(1);
        Builder::new_current_thread().build()?.block_on(async { executable.submit().await })?;
        assert_each(&x, |_| 1);
        Ok(())
    });
}

/// Filled in once the graph that holds the task has been finalized.
type OwnExecutable = Arc<Mutex<Option<Executable>>>;

/// Runs a task, made by `make`, that waits for work which must come after its own run.
fn waiting_on_oneself_is_refused(make: fn(Buffer<i32>, OwnExecutable) -> HostTask) {
    on_every_device(move |device| -> TestResult {
        let ([x], own) = (zeros(device), Arc::default());
        let mut graph = CommandGraph::new(device);
        let task = graph.add(make(x.clone(), Arc::clone(&own)).label("ouroboros"))?;
        graph.add(add(&x, 1).after(task))?;
        let executable = graph.finalize()?;
        *own.lock() = Some(executable.clone());
        refused_at(executable.submit().wait(), "ouroboros", &["own run"]);
        own.lock().take();
        // The call that the task could not wait for stays queued, and may fail in turn.
        _ = x.read().wait();
        assert_each(&x, |_| 0);
        Ok(())
    });
}

#[test]
fn a_task_that_waits_on_its_own_executable_is_refused() {
    waiting_on_oneself_is_refused(|_, own| {
        HostTask::blocking((), move |()| {
            let own = own.lock().take().ok_or("the refused run was started")?;
            own.submit().wait()?;
            Ok(())
        })
    });
}

#[test]
fn a_task_that_awaits_a_read_behind_its_own_run_is_refused() {
    waiting_on_oneself_is_refused(|x, _| {
        HostTask::future((), move |()| {
            let x = x.clone();
            async move {
                x.read().await?;
                Ok(())
            }
        })
    });
}
