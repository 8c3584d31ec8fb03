//! Every drop at every moment, and user code that misbehaves on the library's threads.

use std::cell::RefCell;
use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use command_graph::{CommandGraph, Device, Download, ErrorKind, HostTask, Outcome, Param, Update};
use rayon::prelude::*;
use tokio::runtime::Builder;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::harness::stand_in::{self, eventually};
use crate::harness::{Config, on_every_device, without_runtime};
use crate::harness::{PATIENCE, RUNTIME, TestResult, assert_each, graph_of, refused_at};
use crate::host_tasks::gated;
use crate::ops::{LEN, add, add_param, add_scaled, ramp, zeros};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    Queued,
    InHostTask,
    InRead,
    Finished,
}

type Handles = Vec<Box<dyn Send>>;

/// Drops the run's future, the executable, the graph, an input, the output and the device: those
/// in `mask` at `moment`, and the rest at the end.
fn drop_at(like: &Device, moment: Moment, mask: u32) -> TestResult {
    let (device, controls) = stand_in::open(like, |_| ())?;
    let (input, [out]) = (ramp(&device, 1)?, zeros(&device));
    let (gate, (entered, has_entered)) = (Arc::new(Semaphore::new(0)), mpsc::channel());
    let mut graph = graph_of(&device, [add(&out, 5)])?;
    let announcer = graph.add(HostTask::blocking(out.reading(), move |_| Ok(entered.send(())?)))?;
    let held = graph.add(gated(&gate).after(announcer))?;
    graph.add(add_scaled(&out, 2, &input).after(held))?;
    let executable = graph.finalize()?;

    controls.dials().holds = true;
    let (run, read) = (executable.submit(), out.read());
    let mut handles: Handles = vec![
        Box::new(run),
        Box::new(executable),
        Box::new(graph),
        Box::new(input),
        Box::new(out),
        Box::new(device),
    ];
    let mut reach = |now: Moment| {
        let mut bits = (0..).map(|bit| now == moment && mask >> bit & 1 == 1);
        handles.retain(|_| bits.next() == Some(false));
    };
    reach(Moment::Queued);
    controls.dials().holds = false;
    has_entered.recv_timeout(PATIENCE)?;
    reach(Moment::InHostTask);
    controls.dials().holds = true;
    gate.add_permits(1);
    let mut read = read;
    assert!(RUNTIME.block_on(timeout(Duration::from_millis(3), &mut read)).is_err());
    reach(Moment::InRead);
    controls.dials().holds = false;
    assert_eq!(read.wait()?, Vec::from_iter((1..=LEN as i32).map(|i| 5 + 2 * i)));
    reach(Moment::Finished);
    drop(handles);
    controls.assert_all_freed();
    Ok(())
}

#[test]
fn any_handle_may_go_at_any_moment() {
    on_every_device(|like| {
        // The optimiser has no part in this, and each case takes a device.
        let masks = if like.optimizes() { [1, 4, 16, 63] } else { [2, 8, 32, 62] };
        for moment in [Moment::Queued, Moment::InHostTask, Moment::InRead, Moment::Finished] {
            masks.into_iter().try_for_each(|mask| drop_at(like, moment, mask))?;
        }
        Ok(())
    });
}

#[test]
fn a_runtime_may_go_before_during_or_after_a_task() {
    without_runtime(|device| {
        for stage in 0..3 {
            let runtime = Builder::new_multi_thread().worker_threads(1).build()?;
            let (gate, (entered, has_entered)) = (Arc::new(Semaphore::new(0)), mpsc::channel());
            let ([x], mut graph) = (zeros(device), CommandGraph::new(device));
            let first = HostTask::blocking((), move |()| Ok(entered.send(())?));
            let first = graph.add(first.label("task"))?;
            let held = graph.add(gated(&gate).after(first).label("task"))?;
            graph.add(add(&x, 1).after(held))?;
            let executable = runtime.block_on(async { graph.finalize() })?;
            let runtime = (stage > 0).then_some(runtime);
            let runs = executable.submit_n(3);
            if stage > 0 {
                has_entered.recv_timeout(PATIENCE)?;
            }
            if stage == 2 {
                gate.add_permits(3);
                assert_each(&x, |_| 3);
            }
            drop(runtime);
            match stage {
                2 => drop(runs.wait()?),
                _ => assert_eq!(refused_at(runs.wait(), "task", &[]).kind(), ErrorKind::HostTask),
            }
            assert_each(&x, |_| if stage == 2 { 3 } else { 0 });
        }
        Ok(())
    });
}

/// Runs a closure when it is dropped.
struct Bomb<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Drop for Bomb<F> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|act| act());
    }
}

/// Leaves the device's thread with the last hold on a task, whose drop calls `act`.
fn drop_on_device_thread(
    like: &Device,
    act: impl FnOnce(Device, stand_in::Controls) + Send + Sync + 'static,
) -> TestResult<(Device, stand_in::Controls)> {
    let (device, controls) = stand_in::open(like, |_| ())?;
    let (held, [x]) = ((device.clone(), controls.clone()), zeros(&device));
    let (bomb, (ran, has_run)) = (Bomb(Some(move || act(held.0, held.1))), mpsc::channel());
    let mut graph = CommandGraph::new(&device);
    let task =
        graph.add(HostTask::blocking((), move |()| Ok(ran.send(()).map(|()| _ = &bomb)?)))?;
    graph.add(add(&x, 1).after(task))?;
    controls.dials().holds = true;
    drop((graph.finalize()?.submit(), graph));
    has_run.recv_timeout(PATIENCE)?;
    // Long enough for the task's own thread to let go, though the cases hold either way.
    std::thread::sleep(Duration::from_millis(50));
    Ok((device, controls))
}

#[test]
fn a_destructor_may_wait_for_the_device_or_drop_it_from_its_own_thread() {
    on_every_device(|like| {
        let (sender, receiver) = mpsc::channel();
        let (device, controls) = drop_on_device_thread(like, move |device, controls| {
            // The read has to outlast the time for which a future polls.
            controls.dials().holds = true;
            std::thread::spawn(move || {
                std::thread::sleep(Duration::from_millis(50));
                controls.dials().holds = false;
            });
            let read = || device.buffer_from(&[7u32; 1 << 16])?.read().wait();
            sender.send(read()).expect("the test waits");
        })?;
        drop(device);
        controls.dials().holds = false;
        assert_eq!(receiver.recv_timeout(PATIENCE)??, [7; 1 << 16]);
        controls.assert_all_freed();
        Ok(())
    });
}

#[test]
fn an_outcome_may_go_with_its_thread() {
    thread_local! {
        static KEPT: RefCell<Vec<Outcome>> = const { RefCell::new(Vec::new()) };
    }
    on_every_device(|device| {
        let (x, mut graph) = (ramp(device, 0)?, CommandGraph::new(device));
        let download = graph.add(Download::new(&x))?;
        let executable = graph.finalize()?;
        let inner = executable.clone();
        // This is the thread's first local, so all that the library uses are destroyed before it.
        let keep = move || KEPT.with_borrow_mut(|kept| inner.submit().wait().map(|o| kept.push(o)));
        std::thread::spawn(keep).join().expect("no panic")?;
        assert_eq!(executable.submit().wait()?.download::<i32>(download)?[7], 7);
        Ok(())
    });
}

#[derive(Default)]
struct Faulty(AtomicUsize);

impl Wake for Faulty {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
        assert_ne!(std::thread::current().name(), Some("command-graph-device"), "on purpose");
    }
}

/// Polls until the future has gone to sleep on `waker`.
fn put_to_sleep(future: &mut (impl Future + Unpin), waker: &Arc<Faulty>) {
    eventually("the future sleeps", || {
        let (wakes, handle) = (waker.0.load(SeqCst), Waker::from(waker.clone()));
        assert!(Pin::new(&mut *future).poll(&mut Context::from_waker(&handle)).is_pending());
        waker.0.load(SeqCst) == wakes
    });
}

#[test]
fn a_panic_in_a_destructor_or_a_waker_leaves_the_queue_running() {
    on_every_device(|like| {
        let (device, controls) = drop_on_device_thread(like, |_, _| panic!("on purpose"))?;
        let ([x], waker) = (zeros(&device), Arc::new(Faulty::default()));
        let mut read = x.read();
        put_to_sleep(&mut read, &waker);
        let wakes = waker.0.load(SeqCst);
        controls.dials().holds = false;
        eventually("the sleeper is woken", || waker.0.load(SeqCst) > wakes);
        (0..100).for_each(|_| drop(device.queue().add(add(&x, 1))));
        assert_each(&x, |_| 100);
        Ok(())
    });
}

#[test]
fn a_panic_in_a_destructor_leaves_the_compiler_running() {
    on_every_device(|like| {
        let (turn, (dropping, is_dropping)) = (Arc::new(Barrier::new(2)), mpsc::channel());
        let planning = turn.clone();
        let builder = Config::of(like).builder().plan_hook(move |_| _ = planning.wait());
        let mut graph = CommandGraph::new(&builder.build_blocking()?);
        let bomb = Bomb(Some(move || panic!("on purpose: {:?}", dropping.send(()))));
        graph.add(HostTask::blocking((), move |()| Ok(()).map(|()| _ = &bomb)))?;
        // This leaves a compiler thread with an executable that nobody wants.
        drop((graph.finalize_async(), graph));
        turn.wait();
        is_dropping.recv_timeout(PATIENCE)?;
        RUNTIME.block_on(CommandGraph::new(like).finalize_async())?;
        Ok(())
    });
}

#[test]
fn a_future_that_lost_a_race_keeps_no_waker() {
    on_every_device(|like| {
        let (device, controls) = stand_in::open(like, |_| ())?;
        let ([x], waker) = (zeros(&device), Arc::new(Faulty::default()));
        let executable = graph_of(&device, [add(&x, 1)])?.finalize()?;
        controls.dials().holds = true;
        (0..100).for_each(|_| put_to_sleep(&mut executable.submit(), &waker));
        let holders = Arc::strong_count(&waker);
        controls.dials().holds = false;
        assert_eq!(holders, 1);
        assert_each(&x, |_| 100);
        Ok(())
    });
}

#[test]
fn sixty_four_tasks_submit_and_update_at_once() {
    without_runtime(|device| {
        let ([runs, a, b], amount) = (zeros(device), Param::new(1));
        let mut graph = graph_of(device, [add(&runs, 1), add_param(&a, &amount)])?;
        let either = graph.add(add(&b, 1))?;
        let executable = graph.finalize()?;
        let tasks = Vec::from_iter((0..64).map(|task| {
            let (executable, amount) = (executable.clone(), amount.clone());
            let update = Update::new().bind(either, "y", [&a, &b][task % 2]);
            RUNTIME.spawn(async move {
                for _ in 0..4 {
                    executable.update(&update)?;
                    executable.set(&amount, 1)?;
                    // One is dropped, one times out, and one loses a race as in a `select!`.
                    drop(executable.submit_n(17));
                    _ = timeout(Duration::ZERO, executable.submit()).await;
                    let mut both = [executable.submit(), executable.submit()];
                    let first = poll_fn(|context| {
                        let mut polls = both.iter_mut().map(|run| Pin::new(run).poll(context));
                        polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
                    });
                    first.await?;
                }
                TestResult::Ok(())
            })
        }));
        tasks.into_iter().try_for_each(|task| RUNTIME.block_on(task)?)?;
        assert_each(&runs, |_| 64 * 4 * 20);
        assert_eq!(a.read().wait()?[0] + b.read().wait()?[0], 2 * 64 * 4 * 20);
        Ok(())
    });
}

#[test]
fn updates_that_compile_may_come_from_a_rayon_pool() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let graph = graph_of(device, [add(&x, 1)])?;
        let (executable, node) = (graph.finalize()?, graph.nodes()[0]);
        let mut updates = Vec::new();
        for _ in 0..16 {
            let shader = command_graph::Shader::wgsl("@compute @workgroup_size(1) fn idle() {}")?;
            updates.push(Update::new().replace(node, shader.kernel("idle")?.over(1)));
        }
        // While it waits for the compiler, the one worker must not start on the next update.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
        pool.install(|| updates.par_iter().with_max_len(1).try_for_each(|u| executable.update(u)))?;
        executable.submit().wait()?;
        assert_each(&x, |_| 0);
        Ok(())
    });
}
