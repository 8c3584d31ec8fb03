//! Turns waits that could never end into errors.
//!
//! Only a host task can stop a queued run indefinitely: by awaiting a run that is queued behind its
//! own, or by being async on a runtime that no thread is driving.

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};

use command_graph_backends::check_not_in_callback;
use command_graph_core::{error, refuse};
use parking_lot::MutexGuard;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::runtime::{self, Handle, RuntimeFlavor};
use tokio::task::JoinHandle;

use super::completion::Completion;
use super::lanes::LaneKey;
use super::{Scheduler, State};
use crate::Result;

/// How often a blocked thread checks the runtimes that it depends on.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// A current-thread runtime that polls no task for this long counts as not driven.
const RUNTIME_TIMEOUT: Duration = Duration::from_secs(5);

/// The first `end` runs of a job that was queued in `lane`.
#[derive(Debug)]
pub(super) struct QueuedRuns {
    pub lane: LaneKey,
    pub completion: Arc<Completion>,
    pub end: u64,
}

impl QueuedRuns {
    fn are_sent(&self) -> bool {
        self.completion.ticket.has_sent(self.end)
    }
}

/// A host task in `task_lane` is awaiting `runs`, for as long as its future holds them.
pub(super) struct TaskWait {
    task_lane: LaneKey,
    runs: Weak<QueuedRuns>,
}

/// The lanes, and the runs that their host tasks await.
struct WaitGraph<'a> {
    state: MutexGuard<'a, State>,
    /// After `state`, since dropping these may drop a user's closure.
    task_waits: Vec<(LaneKey, Arc<QueuedRuns>)>,
}

impl<'a> WaitGraph<'a> {
    fn lock(scheduler: &'a Scheduler) -> Self {
        let (mut state, mut task_waits) = (scheduler.state.lock(), Vec::new());
        state.task_waits.retain(|TaskWait { task_lane, runs }| {
            runs.upgrade().map(|runs| task_waits.push((*task_lane, runs))).is_some()
        });
        Self { state, task_waits }
    }

    /// Whether `runs` cannot be sent before the current job of the lane `blocker` ends.
    fn is_blocked_by(&self, runs: &QueuedRuns, blocker: LaneKey) -> bool {
        let mut visited = FxHashSet::from_iter([blocker]);
        let mut stack = vec![blocker];
        while let Some(lane) = stack.pop() {
            let task_waits = self.task_waits.iter();
            let task_waits = task_waits.filter(|(_, runs)| runs.lane == lane && !runs.are_sent());
            let followers = self.state.lanes.get_followers(lane).iter();
            let dependants = followers.chain(task_waits.map(|(task_lane, _)| task_lane));
            stack.extend(dependants.filter(|&&dependant| visited.insert(dependant)));
        }
        !runs.are_sent() && visited.contains(&runs.lane)
    }
}

/// Registers that a host task in `task_lane` awaits `runs`, unless those wait for the task.
pub(super) fn check_task_may_wait(
    scheduler: &Scheduler,
    task_lane: LaneKey,
    runs: &Arc<QueuedRuns>,
) -> Result<()> {
    let mut graph = WaitGraph::lock(scheduler);
    if graph.is_blocked_by(runs, task_lane) {
        refuse!(
            Deadlock,
            "a host task cannot wait for its own run, or for a call that waits for that run; \
             declare the buffer to the task instead"
        );
    }
    graph.state.task_waits.push(TaskWait { task_lane, runs: Arc::downgrade(runs) });
    Ok(())
}

/// Blocks a thread on runs that are queued behind a host task.
pub(crate) struct BlockingWait {
    scheduler: Arc<Scheduler>,
    runs: QueuedRuns,
    /// An empty task on each runtime, which finishes if a thread drives it, and when it was spawned.
    probes: FxHashMap<runtime::Id, (JoinHandle<()>, Instant)>,
}

struct ThreadWaker(Thread);

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl BlockingWait {
    /// `None` if no host task is ahead of `runs`.
    pub(super) fn new(scheduler: &Arc<Scheduler>, runs: QueuedRuns) -> Option<Self> {
        // A callback may run under the lock. Its poll fails at once.
        check_not_in_callback().ok()?;
        let can_stall = scheduler.state.lock().lanes.can_stall(runs.lane);
        can_stall.then(|| Self { scheduler: scheduler.clone(), runs, probes: FxHashMap::default() })
    }

    pub fn block_on<T>(mut self, future: impl Future<Output = Result<T>>) -> Result<T> {
        let own_runtime = runtime::worker_index().and_then(|_| Handle::try_current().ok());
        let own_runtime_id = own_runtime.as_ref().map(Handle::id);
        let poll_until_ready = || {
            let waker = Waker::from(Arc::new(ThreadWaker(std::thread::current())));
            let (mut future, mut next_check) = (pin!(future), Instant::now() + CHECK_INTERVAL);
            loop {
                if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(&waker))
                {
                    return result;
                }
                if Instant::now() >= next_check {
                    self.check_runtimes(own_runtime_id)?;
                    next_check = Instant::now() + CHECK_INTERVAL;
                }
                std::thread::park_timeout(CHECK_INTERVAL);
            }
        };
        match own_runtime.map(|runtime| runtime.runtime_flavor()) {
            // The host task may be in this worker's queue, which another thread then takes over.
            Some(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(poll_until_ready),
            _ => poll_until_ready(),
        }
    }

    /// Fails if the runs wait for an async task on a current-thread runtime that cannot poll it.
    fn check_runtimes(&mut self, own_runtime_id: Option<runtime::Id>) -> Result<()> {
        let graph = WaitGraph::lock(&self.scheduler);
        let tasks =
            Vec::from_iter(graph.state.lanes.iter_current_jobs().filter_map(|(lane, job)| {
                job.find_running_async_task().filter(|_| graph.is_blocked_by(&self.runs, lane))
            }));
        drop(graph);
        for (runtime, task_name) in tasks {
            let cause = match runtime.runtime_flavor() {
                RuntimeFlavor::CurrentThread if Some(runtime.id()) == own_runtime_id => {
                    "`wait` is blocking its only thread".to_owned()
                }
                RuntimeFlavor::CurrentThread if self.has_probe_timed_out(&runtime) => {
                    format!("no thread has driven it for {RUNTIME_TIMEOUT:?}")
                }
                _ => continue,
            };
            let error = error!(
                Deadlock,
                "this async host task needs its current-thread tokio runtime, but {cause}; use \
                 `.await` inside that runtime instead of `wait`. The call stays queued"
            );
            return Err(error.at(task_name));
        }
        Ok(())
    }

    fn has_probe_timed_out(&mut self, runtime: &Handle) -> bool {
        self.probes.retain(|_, (probe, _)| !probe.is_finished());
        let spawn_probe = || (runtime.spawn(async {}), Instant::now());
        self.probes.entry(runtime.id()).or_insert_with(spawn_probe).1.elapsed() > RUNTIME_TIMEOUT
    }
}
