//! What a job's runs report to the calls that wait for them.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Ticket;
use super::effects::Effects;
use crate::failure::{Failure, FailureSet, FailureTracker};
use crate::frame::Frame;
use crate::version::Version;
use crate::{Error, Result};

/// The state that a job shares with its waiters.
#[derive(Debug, Default)]
pub(super) struct Completion {
    pub ticket: Ticket,
    /// Written before the ticket counts a run as finished.
    history: Mutex<RunHistory>,
}

/// What has to outlive a run's frame, since the ticket keeps only that of the latest run.
#[derive(Debug, Default)]
struct RunHistory {
    /// Each with the index of the first run that depends on it.
    failures: Vec<(Arc<Failure>, u64)>,
    /// The port of each `While` that reached its iteration limit, and the last run in which it did.
    capped_loops: Vec<(usize, u64)>,
}

/// The result of one call's runs.
pub(crate) struct RunReport {
    /// The frame of the last run, if it has one.
    pub result: Result<Option<Arc<Frame>>>,
    /// The failures that the runs depend on, their own included.
    pub failures: Vec<Arc<Failure>>,
    /// The ports of the `While` nodes that reached their iteration limit in any of the runs.
    pub capped_loops: Vec<usize>,
}

impl Completion {
    /// For when `runs` have finished.
    pub fn get_report(&self, runs: &Range<u64>) -> RunReport {
        let result = self.ticket.result(runs);
        let history = self.history.lock();
        let failures = history.failures.iter().filter(|(_, first_run)| *first_run < runs.end);
        // A job with loops has one waiter at a time, for its last runs.
        let capped = history.capped_loops.iter().filter(|(_, last_run)| *last_run >= runs.start);
        RunReport {
            result,
            failures: failures.map(|(failure, _)| failure.clone()).collect(),
            capped_loops: capped.map(|&(port, _)| port).collect(),
        }
    }

    fn add_failures(&self, failures: &FailureSet, run: u64) {
        let known = &mut self.history.lock().failures;
        known.retain(|(failure, _)| !failure.is_observed());
        for failure in failures.iter() {
            if !known.iter().any(|(other, _)| Arc::ptr_eq(other, failure)) {
                known.push((failure.clone(), run));
            }
        }
    }

    fn add_capped_loop(&self, port: usize, run: u64) {
        command_graph_core::command::assign(&mut self.history.lock().capped_loops, port, run);
    }
}

/// The end of some runs, to be delivered once a submit has finished.
pub(super) struct CompletionEvent {
    pub completion: Arc<Completion>,
    pub runs: Range<u64>,
    /// The version that ran, and the failure epoch of its call. `None` for a host task's inputs.
    pub call: Option<(Arc<Version>, u64)>,
    pub is_end_of_job: bool,
    pub frame: Option<Arc<Frame>>,
    pub error: Option<Error>,
}

impl CompletionEvent {
    /// The event that tells a host task that the device has produced its inputs.
    pub fn for_task_inputs(completion: Arc<Completion>) -> Self {
        Self { completion, runs: 0..1, call: None, is_end_of_job: true, frame: None, error: None }
    }

    pub fn frame_bytes(&self) -> u64 {
        self.frame.as_ref().map_or(0, |frame| frame.bytes())
    }

    /// Called under the scheduler's lock, so that runs complete in order.
    pub fn deliver(mut self, tracker: &Arc<FailureTracker>, effects: &mut Effects) {
        if self.error.is_none() {
            self.error = self.read_device_status().err();
        }
        let run_count = self.runs.end - self.runs.start;
        if let Some((version, epoch)) = &self.call
            && (self.error.is_some() || tracker.has_unobserved_failures())
        {
            let failed = self.error.as_ref().map(|error| (error, run_count));
            let failures = tracker.record_completion(version.accesses(), *epoch, failed);
            self.completion.add_failures(&failures, self.runs.start);
        }
        // The frame of a run that failed stays in the event.
        let result = self.error.clone().map_or_else(|| Ok(self.frame.take()), Err);
        let (displaced, unawaited) =
            self.completion.ticket.finish(run_count, result, &mut effects.wakers);
        effects.unawaited_errors.extend(unawaited);
        effects.delivered.push((self, displaced));
    }

    fn read_device_status(&self) -> Result<()> {
        let Some(frame) = &self.frame else { return Ok(()) };
        frame.check_reports()?;
        // The waiter reads the last run's loop reports from its frame.
        if !self.is_end_of_job {
            for port in frame.find_capped_loops()? {
                self.completion.add_capped_loop(port, self.runs.start);
            }
        }
        Ok(())
    }
}
