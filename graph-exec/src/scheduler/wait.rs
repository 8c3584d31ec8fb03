//! One call's wait for its runs.

use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::completion::{Completion, RunReport};
use super::deadlock::{BlockingWait, QueuedRuns, check_task_may_wait};
use super::lanes::LaneKey;
use super::{Scheduler, host, thread};
use crate::{Error, Result};

/// How long one call of `poll` may spin before it yields to other tasks.
const SPIN_SLICE: Duration = Duration::from_micros(20);

pub(crate) fn log_unawaited_error(error: &Error) {
    tracing::warn!(%error, "a call failed, and its future was dropped");
}

#[derive(Debug)]
pub(crate) struct Wait {
    completion: Arc<Completion>,
    runs: Range<u64>,
    lane: Option<LaneKey>,
    first_poll: Option<Instant>,
    /// Present while a host task awaits this. Deadlock detection holds a weak reference.
    awaited_by_task: Option<Arc<QueuedRuns>>,
}

impl Wait {
    pub(super) fn new(
        completion: Arc<Completion>,
        runs: Range<u64>,
        lane: Option<LaneKey>,
    ) -> Self {
        completion.ticket.add_waiter();
        Self { completion, runs, lane, first_poll: None, awaited_by_task: None }
    }

    pub(super) fn lane(&self) -> Option<LaneKey> {
        self.lane
    }

    pub(super) fn is_sent(&self) -> bool {
        self.completion.ticket.has_sent(self.runs.end)
    }

    pub fn is_done(&self) -> bool {
        self.completion.ticket.has_finished(self.runs.end)
    }

    /// For when the wait is done.
    pub fn get_report(&self) -> RunReport {
        self.completion.get_report(&self.runs)
    }

    /// `None` if the runs went to the device without queueing.
    fn to_queued_runs(&self) -> Option<QueuedRuns> {
        Some(QueuedRuns {
            lane: self.lane?,
            completion: self.completion.clone(),
            end: self.runs.end,
        })
    }

    /// `None` if these runs wait for no host task, so that blocking on them cannot deadlock.
    pub fn create_blocking_wait(&self, scheduler: &Arc<Scheduler>) -> Option<BlockingWait> {
        BlockingWait::new(scheduler, self.to_queued_runs()?)
    }

    /// Fails only if the caller is a host task that these runs wait for, or a callback of wgpu's.
    pub fn poll(&mut self, scheduler: &Arc<Scheduler>, context: &Context<'_>) -> Poll<Result<()>> {
        command_graph_backends::check_not_in_callback()?;
        if let Some(task_lane) = host::get_current_task_lane(scheduler)
            && self.awaited_by_task.is_none()
            && let Some(runs) = self.to_queued_runs()
        {
            check_task_may_wait(scheduler, task_lane, self.awaited_by_task.insert(Arc::new(runs)))?;
        }
        let start = Instant::now();
        let spun = start - *self.first_poll.get_or_insert(start);
        while !self.is_done() {
            scheduler.pump();
            // A destructor that waits on the device's thread would have nobody to wake it.
            if spun >= scheduler.spin && !thread::is_serving() {
                return self.sleep(scheduler, context);
            }
            if start.elapsed() >= SPIN_SLICE && !self.is_done() {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            std::hint::spin_loop();
        }
        Poll::Ready(Ok(()))
    }

    fn sleep(&self, scheduler: &Scheduler, context: &Context<'_>) -> Poll<Result<()>> {
        if self.completion.ticket.wake_at(self.runs.end, context.waker().clone()).is_err() {
            return Poll::Ready(Ok(()));
        }
        scheduler.watch();
        Poll::Pending
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let (_, Some(error)) = self.completion.ticket.remove_waiter(self.runs.end) {
            log_unawaited_error(&error);
        }
    }
}
