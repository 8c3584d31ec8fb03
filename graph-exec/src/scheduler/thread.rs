//! The thread that keeps the queue moving when no future is polling.
//!
//! Waking a thread costs as much as a submit, so a submit does not wake this one. While work keeps
//! coming it looks in at intervals, and it blocks in the driver only for work that lasts.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use command_graph_backends::Backend;
use command_graph_core::error;

use super::Scheduler;
use super::effects::Effects;
use crate::Result;

const TICK: Duration = Duration::from_millis(1);
/// After this many ticks without a submit, the thread sleeps until it is woken.
const IDLE_TICKS: u32 = 100;
/// The longest wait in the driver, after which the thread looks at the queue again.
pub(super) const DRIVER_WAIT: Duration = Duration::from_millis(100);

thread_local! {
    static IS_SERVING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this is some device's thread.
pub(super) fn is_serving() -> bool {
    IS_SERVING.get()
}

/// A scheduler and its thread, which ends once this is dropped and all work is done.
pub(crate) struct DeviceThread {
    scheduler: Arc<Scheduler>,
    thread: Option<JoinHandle<()>>,
}

impl DeviceThread {
    pub fn start(backend: Arc<dyn Backend>) -> Result<Self> {
        let scheduler = Arc::new(Scheduler::new(backend));
        let shared = scheduler.clone();
        let thread = std::thread::Builder::new()
            .name("command-graph-device".to_owned())
            .spawn(move || serve(&shared))
            .map_err(|e| error!(Internal, "could not start the device's thread: {e}"))?;
        Ok(Self { scheduler, thread: Some(thread) })
    }
}

fn serve(scheduler: &Arc<Scheduler>) {
    IS_SERVING.set(true);
    // The latest submit as of the last look, and how many looks it has been the latest for.
    let (mut seen, mut idle) = (0, 0);
    // Submits up to this one may have a sleeping future.
    let mut watched = 0;
    loop {
        let mut effects = Effects::new(scheduler);
        let mut state = scheduler.state.lock();
        state.pump(&mut effects);
        if !effects.is_empty() || state.timeline.turn_ran_out() {
            parking_lot::MutexGuard::unlock_fair(state);
            continue;
        }
        let (latest, is_backed_up) = (state.timeline.latest(), !state.lanes.is_empty());
        if state.has_sleeper {
            // While jobs wait, a sleeper's own may be among them.
            (watched, state.has_sleeper) = (latest, is_backed_up);
        }
        let lasts = state.timeline.retired < seen.max(watched);
        idle = if latest == seen { idle + 1 } else { 0 };
        seen = latest;
        match state.timeline.oldest() {
            Some(fence) if lasts || is_backed_up || state.is_closed => {
                drop(state);
                // The next pump meets any error again.
                _ = fence.wait(DRIVER_WAIT);
            }
            None if state.is_closed && !is_backed_up => return,
            None if idle > IDLE_TICKS => {
                state.is_asleep = true;
                scheduler.alarm.wait(&mut state);
                (state.is_asleep, idle) = (false, 0);
            }
            _ => _ = scheduler.alarm.wait_for(&mut state, TICK),
        }
    }
}

impl Deref for DeviceThread {
    type Target = Arc<Scheduler>;

    fn deref(&self) -> &Arc<Scheduler> {
        &self.scheduler
    }
}

impl Drop for DeviceThread {
    fn drop(&mut self) {
        if command_graph_backends::check_not_in_callback().is_err() {
            // This thread may hold the lock, so another closes the queue.
            let moved = Self { scheduler: self.scheduler.clone(), thread: self.thread.take() };
            let moved = std::mem::ManuallyDrop::new(moved);
            let close = move || drop(std::mem::ManuallyDrop::into_inner(moved));
            _ = std::thread::Builder::new().spawn(close);
            return;
        }
        let mut state = self.scheduler.state.lock();
        state.is_closed = true;
        // A process that exits in the middle of a driver call may crash, so this waits. But a
        // host task may need the very thread that is dropping the device.
        let may_wait = !state.lanes.has_host_tasks();
        drop(state);
        self.scheduler.alarm.notify_one();
        if let Some(thread) = self
            .thread
            .take()
            .filter(|t| may_wait && t.thread().id() != std::thread::current().id())
        {
            _ = thread.join();
        }
    }
}
