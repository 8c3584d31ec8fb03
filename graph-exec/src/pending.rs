//! The future of work that is already queued.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::failure::{AccessSet, FailureSet};
use crate::profile::Recorder;
use crate::scheduler::{RunReport, Wait, log_unawaited_error};
use crate::version::Version;
use crate::{Device, Error, Outcome, Result};

/// The future of a run.
pub type Submission = Pending<Outcome>;

/// Work that was queued when this was made, and completes whether or not this is awaited.
///
/// It works on any executor. It polls the device for up to three milliseconds, yielding to other
/// tasks all the while, and then sleeps until it is woken. Dropping it cancels nothing.
///
/// A failure is never lost. Until some future has returned it, it stays with the executable or
/// queue and with the bytes that the call would have written, and spreads to whatever later calls
/// compute from those. The first of those calls to be awaited returns it, and
/// [`Error::call_took_effect`] tells whether that call itself completed.
#[derive(Debug)]
pub struct Pending<T> {
    outcome: Outcome,
    finish: fn(Outcome) -> Result<T>,
    /// Last, since dropping the last handle stops the device.
    work: Work,
}

#[derive(Debug, Default)]
struct Work {
    waits: VecDeque<Wait>,
    /// The first error of the call itself. Once the future is ready, its result.
    error: Option<Error>,
    /// The failures that the call depends on, its own included.
    failures: FailureSet,
    is_awaited: bool,
    device: Option<Device>,
}

impl Drop for Work {
    fn drop(&mut self) {
        self.error.as_ref().filter(|_| !self.is_awaited).map(log_unawaited_error);
    }
}

impl Submission {
    pub(crate) fn done() -> Self {
        Self { outcome: Outcome::default(), finish: Ok, work: Work::default() }
    }

    /// The future of a call with these `accesses` that was rejected with `error`.
    pub(crate) fn from_rejection(device: &Device, error: Error, accesses: &AccessSet) -> Self {
        let mut rejected = Self::done();
        rejected.work.failures = device.0.scheduler.failures.record_rejection(accesses, &error);
        (rejected.work.error, rejected.work.device) = (Some(error), Some(device.clone()));
        rejected
    }

    /// Also waits for `later`.
    pub(crate) fn join(&mut self, device: &Device, later: impl IntoIterator<Item = Wait>) {
        // Taking in what has finished keeps a long-lived queue's memory flat.
        while let Some(wait) = self.work.waits.pop_front_if(|wait| wait.is_done()) {
            self.add_report(wait.get_report());
        }
        self.work.waits.extend(later);
        self.work.device.get_or_insert_with(|| device.clone());
    }

    pub(crate) fn for_runs(version: &Arc<Version>, recorder: Option<Arc<Recorder>>) -> Self {
        let mut submission = Self::done();
        submission.outcome.version = Arc::downgrade(version);
        submission.outcome.recorder = recorder;
        submission
    }

    pub(crate) fn then<T>(self, finish: fn(Outcome) -> Result<T>) -> Pending<T> {
        Pending { outcome: self.outcome, finish, work: self.work }
    }
}

impl<T> Pending<T> {
    /// Blocks this thread until the work is done. It needs no runtime.
    ///
    /// If the work needs an async host task whose current-thread runtime cannot run, because this
    /// thread is blocking it or no thread drives it, the result is a `Deadlock` error. The work
    /// stays queued.
    pub fn wait(self) -> Result<T> {
        let last_wait = self.work.waits.back().zip(self.work.device.as_ref());
        match last_wait.and_then(|(wait, device)| wait.create_blocking_wait(&device.0.scheduler)) {
            Some(blocking_wait) => blocking_wait.block_on(self),
            None => futures_lite::future::block_on(self),
        }
    }

    fn add_report(&mut self, RunReport { result, failures, capped_loops }: RunReport) {
        self.work.failures.extend(failures);
        let add_frame = |frame| self.outcome.add(frame, capped_loops);
        if let Err(error) = result.and_then(|frame| frame.map_or(Ok(()), add_frame)) {
            self.work.error.get_or_insert(error);
        }
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let this = self.get_mut();
        while let (Some(wait), Some(device)) = (this.work.waits.front_mut(), &this.work.device) {
            match ready!(wait.poll(&device.0.scheduler, context)).map(|()| wait.get_report()) {
                Ok(report) => this.add_report(report),
                Err(deadlock) => _ = this.work.error.get_or_insert(deadlock),
            }
            this.work.waits.pop_front();
        }
        let Work { error, failures, is_awaited, .. } = &mut this.work;
        *error = failures.observe(error.take()).err();
        *is_awaited = true;
        Poll::Ready(match error.clone() {
            Some(error) => Err(error),
            None => (this.finish)(std::mem::take(&mut this.outcome)),
        })
    }
}
