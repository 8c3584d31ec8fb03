//! Takes one run through its steps, where it has host tasks or needs more than one submit.

use std::collections::VecDeque;
use std::sync::Arc;

use command_graph_core::plan::StepWork;
use rustc_hash::FxHashSet;

use super::Request;
use super::completion::{Completion, CompletionEvent};
use super::effects::Effects;
use super::host::Launch;
use super::lanes::LaneKey;
use super::sender::{Cursor, Sender};
use super::timeline::{Serial, Timeline};
use super::wait::Wait;
use crate::frame::Frame;
use crate::version::Version;
use crate::{Error, Result};

/// Where one run has got to.
pub(super) struct Progress {
    pub frame: Option<Arc<Frame>>,
    steps: Vec<StepState>,
    /// The steps that wait for no other, less host tasks that have been launched. The device runs
    /// submits in order, so those that a host task waits for are in the first queue.
    active: [VecDeque<Cursor>; 2],
    unfinished: usize,
    /// The steps of the host tasks that have been launched and have not ended.
    pub running_tasks: FxHashSet<usize>,
    pub failure: Option<Error>,
}

#[derive(Clone, Copy)]
struct StepState {
    blockers: usize,
    /// The last submit among those that the step follows or has made.
    serial: Serial,
    is_skipped: bool,
}

impl Progress {
    /// No host task starts before the submit `follows` has finished. Barriers see to the rest.
    pub fn new(version: &Version, frame: Option<Arc<Frame>>, follows: Serial) -> Self {
        let steps = &version.plan.steps;
        let mut progress = Self {
            frame,
            steps: steps
                .iter()
                .map(|step| StepState {
                    blockers: step.after.len(),
                    serial: follows,
                    is_skipped: false,
                })
                .collect(),
            active: Default::default(),
            unfinished: steps.len(),
            running_tasks: FxHashSet::default(),
            failure: None,
        };
        for step in (0..steps.len()).filter(|&step| steps[step].after.is_empty()) {
            progress.activate(version, Cursor::at(step));
        }
        progress
    }

    pub fn is_finished(&self) -> bool {
        self.unfinished == 0
    }

    fn activate(&mut self, version: &Version, cursor: Cursor) {
        self.active[usize::from(!version.script.steps[cursor.step].is_urgent)].push_back(cursor);
    }

    /// Ends a step. After an error, all that follows it is skipped.
    pub fn finish(&mut self, version: &Version, step: usize, result: Result<()>) {
        let StepState { serial, is_skipped, .. } = self.steps[step];
        for &follower in &version.script.steps[step].followers {
            let state = &mut self.steps[follower];
            state.blockers -= 1;
            state.serial = state.serial.max(serial);
            state.is_skipped |= is_skipped || result.is_err();
            if state.blockers == 0 {
                self.activate(version, Cursor::at(follower));
            }
        }
        self.running_tasks.remove(&step);
        self.unfinished -= 1;
        self.failure = self.failure.take().or(result.err());
    }

    pub fn advance(
        &mut self,
        request: &Request,
        lane: LaneKey,
        timeline: &mut Timeline,
        effects: &mut Effects,
    ) {
        let version = &request.version;
        let mut stuck = Vec::new();
        while let Some(mut cursor) = self.active.iter_mut().find_map(VecDeque::pop_front) {
            let (step, state) = (cursor.step, self.steps[cursor.step]);
            if state.is_skipped {
                self.finish(version, step, Ok(()));
            } else if let StepWork::Host(_) = version.plan.steps[step].work {
                // It starts now and waits for its inputs, so that waking a thread costs no time.
                let completion = Arc::<Completion>::default();
                let inputs = Wait::new(completion.clone(), 0..1, None);
                timeline.notify(
                    state.serial,
                    CompletionEvent::for_task_inputs(completion),
                    effects,
                );
                self.running_tasks.insert(step);
                let (version, frame, runtime) =
                    (version.clone(), self.frame.clone(), request.runtime.clone());
                let recorder = request.recorder.clone();
                effects.launches.push(Launch {
                    version,
                    frame,
                    step,
                    lane,
                    inputs,
                    runtime,
                    recorder,
                });
            } else {
                let sent = Sender::new(request, self.frame.as_ref(), timeline).run(&mut cursor);
                self.steps[step].serial = timeline.latest();
                match sent {
                    Ok(false) => {
                        stuck.push(cursor);
                        // The rest would be stuck too, and there may be thousands.
                        if timeline.turn_ran_out() || !timeline.has_room() {
                            break;
                        }
                    }
                    ended => self.finish(version, step, ended.map(drop)),
                }
            }
        }
        stuck.into_iter().for_each(|cursor| self.activate(version, cursor));
    }
}
