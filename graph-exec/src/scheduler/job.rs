//! The runs of one call, from when they join the queue until all have been sent.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use command_graph_backends::{Handle, Uses};
use command_graph_core::plan::SUBMIT_COST;
use smallvec::SmallVec;

use super::completion::{Completion, CompletionEvent};
use super::effects::Effects;
use super::lanes::LaneKey;
use super::progress::Progress;
use super::sender::{BATCH, encoded};
use super::timeline::Timeline;
use super::wait::Wait;
use super::{MAX_FRAME_BYTES, Request, host};
use crate::frame::Frame;
use crate::{Error, Result};

/// What a waiting job is taken to cost besides its parameters and uploads.
const JOB_BYTES: u64 = 1024;
/// The same for an eager command, a read or a write, which has a plan and a command buffer too.
const SINGLE_JOB_BYTES: u64 = 8 << 10;

/// The bytes that waiting jobs hold.
#[derive(Clone, Copy, Default)]
pub(super) struct HostMemory {
    /// Uploads and parameters.
    pub data_bytes: u64,
    pub overhead_bytes: u64,
}

/// One call's runs, and those of identical calls that came while it waited.
pub(super) struct Job {
    request: Request,
    completion: Arc<Completion>,
    /// The failure epoch in which the job was queued.
    pub epoch: u64,
    pub host_memory: HostMemory,
    /// A run that takes more than one submit, or has host tasks.
    pub progress: Option<Progress>,
}

impl Job {
    pub fn new(request: Request) -> Self {
        let Request { version, params, frame, .. } = &request;
        let (overhead_bytes, default_bytes) = match version.owner.uses {
            Uses::Once => (SINGLE_JOB_BYTES, version.default_upload_bytes()),
            Uses::Many => (JOB_BYTES, 0),
        };
        let param_bytes = params.as_ref().map_or(0, |snapshot| snapshot.len() as u64);
        let data_bytes =
            default_bytes + param_bytes + frame.as_ref().map_or(0, |frame| frame.bytes());
        let host_memory = HostMemory { data_bytes, overhead_bytes };
        Self { request, completion: Arc::default(), epoch: 0, host_memory, progress: None }
    }

    pub fn footprint(&self) -> &Arc<[u64]> {
        &self.request.version.footprint
    }

    pub fn has_host_tasks(&self) -> bool {
        self.request.version.script.has_host_tasks
    }

    /// The runtime and the node name of an async host task that is in progress.
    pub fn find_running_async_task(&self) -> Option<(tokio::runtime::Handle, String)> {
        let Request { version, runtime, .. } = &self.request;
        let mut steps = self.progress.as_ref()?.running_tasks.iter();
        let name = steps.find_map(|&step| host::get_async_task_name(&version.plan, step))?;
        Some((runtime.clone()?, name))
    }

    pub fn is_shared(&self) -> bool {
        self.request.version.is_shared
    }

    /// Whether the job is one submit, for which there is room.
    pub fn can_go_at_once(&self, timeline: &Timeline) -> bool {
        let Request { runs, version, recorder, .. } = &self.request;
        let is_one_submit = *runs == 1 && version.script.is_straight() && recorder.is_none();
        is_one_submit && timeline.has_room() && !self.lacks_memory(timeline)
    }

    fn needs_frame(&self) -> bool {
        self.request.frame.is_none() && !self.request.version.plan.ports.is_empty()
    }

    fn lacks_memory(&self, timeline: &Timeline) -> bool {
        self.needs_frame() && timeline.frame_bytes >= MAX_FRAME_BYTES
    }

    pub fn wait(&self, lane: Option<LaneKey>) -> Wait {
        Wait::new(self.completion.clone(), 0..self.request.runs, lane)
    }

    /// Takes on the runs of `later`, if nothing tells them from this job's.
    pub fn absorb(&mut self, later: &Self, lane: LaneKey) -> Option<Wait> {
        let (ours, theirs) = (&mut self.request, &later.request);
        let identity = |r: &Request| {
            (
                Arc::as_ptr(&r.version),
                r.params.as_ref().map(Arc::as_ptr),
                r.runtime.as_ref().map(|r| r.id()),
                r.recorder.as_ref().map(Arc::as_ptr),
            )
        };
        // A ticket keeps only the last run's results, so it can have one waiter for those.
        let has_results = !ours.version.plan.ports.is_empty() || !ours.version.script.is_straight();
        let is_awaited = has_results && self.completion.ticket.has_waiters();
        if identity(ours) != identity(theirs)
            || ours.frame.is_some()
            || theirs.frame.is_some()
            || is_awaited
            || self.epoch != later.epoch
        {
            return None;
        }
        let start = ours.runs;
        ours.runs = start.checked_add(theirs.runs)?;
        Some(Wait::new(self.completion.clone(), start..ours.runs, Some(lane)))
    }

    fn unsent(&self) -> u64 {
        self.request.runs - self.completion.ticket.sent.load(Ordering::Relaxed)
    }

    pub fn send_at_once(&mut self, timeline: &mut Timeline, effects: &mut Effects) -> Result<Wait> {
        let (runs, frame) = self.begin(timeline)?;
        let wait = self.wait(None);
        self.finish_sending(runs, frame, None, timeline, effects);
        Ok(wait)
    }

    /// Has the next `run_count` runs complete once all that has been submitted has finished.
    fn finish_sending(
        &self,
        run_count: u64,
        frame: Option<Arc<Frame>>,
        error: Option<Error>,
        timeline: &mut Timeline,
        effects: &mut Effects,
    ) {
        let first_run = self.completion.ticket.sent.fetch_add(run_count, Ordering::Release);
        let event = CompletionEvent {
            completion: self.completion.clone(),
            runs: first_run..first_run + run_count,
            call: Some((self.request.version.clone(), self.epoch)),
            is_end_of_job: self.unsent() == 0,
            frame,
            error,
        };
        timeline.notify(timeline.latest(), event, effects);
    }

    /// Sends what it can, and says whether the job needs nothing more from the host.
    pub fn advance(
        &mut self,
        lane: LaneKey,
        timeline: &mut Timeline,
        effects: &mut Effects,
    ) -> bool {
        while self.unsent() > 0 {
            let (runs, frame, failure) = if let Some(progress) = &mut self.progress {
                progress.advance(&self.request, lane, timeline, effects);
                let Some(done) = self.progress.take_if(|progress| progress.is_finished()) else {
                    return false;
                };
                (1, done.frame, done.failure)
            } else if self.lacks_memory(timeline) || !timeline.take_step() {
                return false;
            } else {
                match self.begin(timeline) {
                    Ok((0, _)) => continue,
                    Ok((runs, frame)) => (runs, frame, None),
                    Err(error) => (self.unsent(), None, Some(error)),
                }
            };
            self.finish_sending(runs, frame, failure, timeline, effects);
        }
        true
    }

    /// Sends as many whole runs as one submit takes, or else sets up the progress of one.
    fn begin(&mut self, timeline: &mut Timeline) -> Result<(u64, Option<Arc<Frame>>)> {
        let (unsent, needs_frame) = (self.unsent(), self.needs_frame());
        let Request { version, params, frame, recorder, .. } = &mut self.request;
        let mut frame = frame.take();
        if needs_frame {
            frame.insert(Frame::take(version)?).fill_defaults(|_| false)?;
        }
        let mut batch = SmallVec::<Handle, 4>::new();
        let load_params =
            || params.as_ref().map_or(Ok(None), |snapshot| version.load_params(snapshot));
        let (Some((segments, cost)), None) = (&version.script.straight, recorder) else {
            let follows = timeline.latest_of(version.owner.stream.id);
            timeline.send(load_params()?.as_slice(), version)?;
            self.progress = Some(Progress::new(version, frame, follows));
            return Ok((0, None));
        };
        let fitting =
            (BATCH / segments.len().max(1)).min((SUBMIT_COST / cost.max(&1)) as usize).max(1);
        let runs = match (&frame, segments.is_empty()) {
            (Some(_), _) => 1,
            (None, true) => unsent,
            (None, false) => unsent.min(fitting as u64),
        };
        for &segment in segments.iter().cycle().take(segments.len() * runs as usize) {
            batch.push(encoded(version, frame.as_ref(), segment)?);
        }
        if let Some(parameter_upload) = load_params()? {
            batch.insert(0, parameter_upload);
        }
        timeline.send(&batch, version)?;
        Ok((runs, frame))
    }
}
