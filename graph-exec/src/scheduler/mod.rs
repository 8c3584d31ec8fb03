//! The queue that a device owns.
//!
//! A call joins the queue at once and, if nothing stands in its way, goes to the driver on the
//! caller's thread. All else is done by [`Scheduler::pump`], which never blocks. A future that is
//! polling calls it, and so does the device's thread.
//!
//! Invariants:
//! - Jobs whose footprints meet are sent in call order, each whole before the next begins. Every
//!   segment starts with a barrier, so they also run in that order. A host task has none, and waits
//!   for the earlier submits of its executable or queue.
//! - At most [`MAX_IN_FLIGHT`] submits are with the driver, or [`MAX_FLUSHED`] after a flush.
//! - A job that the user's own wgpu code can observe is flushed: its call returns only once it has
//!   been sent, unless that waits for a host task.
//! - No user code runs under the lock. Wakes, spawns and drops are put off as [`Effects`]. The
//!   exception is callbacks that a shared wgpu device runs, whose calls into this library fail.

mod completion;
mod deadlock;
mod effects;
mod host;
mod job;
mod lanes;
mod progress;
mod script;
mod sender;
mod thread;
mod ticket;
mod timeline;
mod wait;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use command_graph_backends::Backend;
use command_graph_core::refuse;
use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;

pub(crate) use completion::RunReport;
pub(crate) use script::Script;
pub(crate) use thread::DeviceThread;
pub(crate) use wait::{Wait, log_unawaited_error};

use crate::Result;
use crate::failure::FailureTracker;
use crate::frame::Frame;
use crate::profile::Recorder;
use crate::version::{Snapshot, Version};
use deadlock::TaskWait;
use effects::Effects;
use job::{HostMemory, Job};
use lanes::Lanes;
use timeline::Timeline;

/// One for each request of a call.
type Waits = SmallVec<Wait, 1>;
type Ticket = ticket::Ticket<Arc<Frame>, crate::Error>;

const MAX_IN_FLIGHT: usize = 64;
/// With this many in flight a flush blocks, which is all that bounds the driver's memory.
const MAX_FLUSHED: usize = 1024;

/// The most host memory that calls may hold while they wait for their turn.
const MAX_WAITING_BYTES: u64 = 1 << 30;
/// While the frames in flight take this much, a run that has yet to get one waits.
const MAX_FRAME_BYTES: u64 = 1 << 30;

/// Runs to be queued.
pub(crate) struct Request {
    pub version: Arc<Version>,
    pub params: Option<Snapshot>,
    /// The frame that holds the caller's uploads, for a single run.
    pub frame: Option<Arc<Frame>>,
    pub runs: u64,
    pub runtime: Option<tokio::runtime::Handle>,
    /// Takes the times of a single run.
    pub recorder: Option<Arc<Recorder>>,
}

pub(crate) struct Scheduler {
    state: Mutex<State>,
    /// Wakes the device's thread.
    alarm: Condvar,
    /// How long a future polls before it sleeps.
    spin: Duration,
    pub failures: Arc<FailureTracker>,
}

struct State {
    timeline: Timeline,
    lanes: Lanes,
    /// The queued runs that host tasks are waiting for.
    task_waits: Vec<TaskWait>,
    /// Whether the thread waits for the alarm with no timeout.
    is_asleep: bool,
    /// Whether a future has gone to sleep since the thread last looked.
    has_sleeper: bool,
    is_closed: bool,
}

impl Scheduler {
    fn new(backend: Arc<dyn Backend>) -> Self {
        // Blocking in the driver and waking a task can take 150 µs, a twentieth of this. But a
        // software device needs the core more than we do.
        let spin =
            if backend.info().is_software() { Duration::ZERO } else { Duration::from_millis(3) };
        let failures = Arc::<FailureTracker>::default();
        let (timeline, lanes) = (Timeline::new(backend, failures.clone()), Lanes::default());
        let state = State {
            timeline,
            lanes,
            task_waits: Vec::new(),
            is_asleep: false,
            has_sleeper: false,
            is_closed: false,
        };
        Self { state: Mutex::new(state), alarm: Condvar::new(), spin, failures }
    }

    /// Queues the `requests` of one call, with nothing between them. `turn` is what keeps the call
    /// in order with others, and is dropped before this blocks or runs any of the user's code.
    pub fn enqueue(
        self: &Arc<Self>,
        requests: impl IntoIterator<Item = Request>,
        turn: impl Sized,
    ) -> Result<Waits> {
        let mut jobs = SmallVec::<Job, 1>::from_iter(requests.into_iter().map(Job::new));
        let is_shared = jobs.iter().any(Job::is_shared);
        let mut effects = Effects::new(self);
        let mut state = self.state.lock();
        if std::mem::take(&mut state.is_asleep) {
            self.alarm.notify_one();
        }
        let waits = state.admit(&mut jobs, &mut effects);
        let last = waits.iter().flatten().last().filter(|_| is_shared);
        let flushed =
            last.filter(|wait| wait.lane().is_some_and(|lane| !state.lanes.can_stall(lane)));
        drop((state, turn, effects));
        flushed.inspect(|wait| self.flush(wait));
        waits
    }

    /// Sends all that `wait` is for, so that it is on wgpu's queue before the caller's next submit.
    fn flush(self: &Arc<Self>, wait: &Wait) {
        while !wait.is_sent() {
            let mut effects = Effects::new(self);
            let mut state = self.state.lock();
            let before = state.timeline.latest();
            state.timeline.slots = MAX_FLUSHED;
            state.pump(&mut effects);
            let is_stuck = state.timeline.latest() == before && !state.timeline.turn_ran_out();
            let oldest = state.timeline.oldest().filter(|_| is_stuck && !wait.is_sent());
            state.timeline.slots = MAX_IN_FLIGHT;
            drop((state, effects));
            // The next pump meets any error again.
            _ = oldest.map(|fence| fence.wait(thread::DRIVER_WAIT));
        }
    }

    /// Retires what has finished and sends what can go, unless another thread is at it.
    fn pump(self: &Arc<Self>) {
        let mut effects = Effects::new(self);
        if let Some(mut state) = self.state.try_lock() {
            state.pump(&mut effects);
        }
    }

    /// Has the device's thread watch the driver, since a future no longer does.
    fn watch(&self) {
        self.state.lock().has_sleeper = true;
        self.alarm.notify_one();
    }
}

impl State {
    /// Takes those of `jobs` that have to wait. The rest are left, to be dropped outside the lock.
    fn admit(&mut self, jobs: &mut SmallVec<Job, 1>, effects: &mut Effects) -> Result<Waits> {
        // Read under the lock, so that epochs never decrease along the queue.
        let epoch = self.timeline.failures.epoch();
        jobs.iter_mut().for_each(|job| job.epoch = epoch);
        self.timeline.retire(effects);
        if let [job] = &mut **jobs
            && self.lanes.is_empty()
            && job.can_go_at_once(&self.timeline)
        {
            return Ok([job.send_at_once(&mut self.timeline, effects)?].into());
        }
        // A call without data, such as a read, is not rejected for the data of other calls.
        let HostMemory { data_bytes, overhead_bytes } = self.lanes.host_memory;
        let has_data = jobs.iter().any(|job| job.host_memory.data_bytes > 0);
        let waiting = overhead_bytes + if has_data { data_bytes } else { 0 };
        if waiting > MAX_WAITING_BYTES {
            refuse!(
                Limit,
                "earlier calls hold {waiting} bytes while they wait for the device, and the limit is \
                 {MAX_WAITING_BYTES}; await one of them first"
            );
        }
        let push = |job| {
            let wait = self.lanes.push(job, effects);
            self.advance(effects);
            wait
        };
        Ok(jobs.drain(..).map(push).collect())
    }

    fn pump(&mut self, effects: &mut Effects) {
        self.timeline.retire(effects);
        self.advance(effects);
    }

    fn advance(&mut self, effects: &mut Effects) {
        self.timeline.begin_turn();
        self.lanes.advance(&mut self.timeline, effects);
    }
}
