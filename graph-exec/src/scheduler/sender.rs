//! Gathers one step's segments into submits, and sends its loops for as long as they last.

use std::collections::VecDeque;
use std::sync::Arc;

use command_graph_backends::Handle;
use command_graph_core::error;
use command_graph_core::plan::{Probe, SUBMIT_COST};

use super::Request;
use super::script::Instruction;
use super::timeline::{Serial, Timeline};
use crate::Result;
use crate::frame::Frame;
use crate::profile::Recorder;
use crate::version::Version;

/// The most segments in one submit.
pub(super) const BATCH: usize = 32;
/// The most rounds of a loop between two probes. It starts at one, and grows as the loop lasts.
const ROUNDS_PER_PROBE: u64 = 8;

/// How far one step has been sent.
pub(super) struct Cursor {
    pub step: usize,
    next: usize,
    loops: Vec<LoopState>,
}

impl Cursor {
    pub fn at(step: usize) -> Self {
        Self { step, next: 0, loops: Vec::new() }
    }
}

#[derive(Default)]
struct LoopState {
    rounds: u64,
    next_probe: u64,
    probes_sent: usize,
    /// The submit and port of each probe whose answer has not been read.
    unread: VecDeque<(Serial, usize)>,
    /// Whether the current round has been counted.
    is_between_rounds: bool,
}

pub(super) struct Sender<'a> {
    version: &'a Arc<Version>,
    frame: Option<&'a Arc<Frame>>,
    recorder: Option<&'a Recorder>,
    timeline: &'a mut Timeline,
    batch: Vec<Handle>,
    cost: u64,
}

impl<'a> Sender<'a> {
    pub fn new(
        request: &'a Request,
        frame: Option<&'a Arc<Frame>>,
        timeline: &'a mut Timeline,
    ) -> Self {
        let (version, recorder) = (&request.version, request.recorder.as_deref());
        Self { version, frame, recorder, timeline, batch: Vec::new(), cost: 0 }
    }

    /// Says whether the step has been sent in full.
    pub fn run(&mut self, cursor: &mut Cursor) -> Result<bool> {
        let instructions = &self.version.script.steps[cursor.step].instructions;
        while let Some(&instruction) = instructions.get(cursor.next) {
            cursor.next = match instruction {
                Instruction::Enter => {
                    cursor.loops.push(LoopState::default());
                    cursor.next + 1
                }
                Instruction::Send(segment) if self.add(segment)? => cursor.next + 1,
                Instruction::Again { body, rounds, probes }
                    if let Some(state) = cursor.loops.last_mut() =>
                {
                    match self.goes_on(state, rounds, probes)? {
                        Some(true) => body,
                        Some(false) => {
                            cursor.loops.pop();
                            cursor.next + 1
                        }
                        None => break,
                    }
                }
                _ => break,
            };
        }
        self.flush()?;
        Ok(cursor.next == instructions.len())
    }

    /// Adds a segment to the batch, unless that needs a submit for which there is no room.
    fn add(&mut self, segment: usize) -> Result<bool> {
        let cost = self.version.plan.segments[segment].cost;
        if self.batch.len() >= BATCH || self.cost.saturating_add(cost) > SUBMIT_COST {
            self.flush()?;
        }
        if let Some(recorder) = self.recorder
            && !recorder.catch_up(self.timeline.retired)?
        {
            return Ok(false);
        }
        if self.batch.is_empty() && !self.timeline.take_step() {
            return Ok(false);
        }
        self.batch.push(match self.recorder {
            Some(recorder) => {
                recorder.encoded(self.version, self.frame.map(Arc::as_ref), segment)?
            }
            None => encoded(self.version, self.frame, segment)?,
        });
        self.cost = self.cost.saturating_add(cost);
        Ok(true)
    }

    fn flush(&mut self) -> Result<Serial> {
        self.cost = 0;
        let mut send = || self.timeline.send(&std::mem::take(&mut self.batch), self.version);
        match self.recorder {
            Some(recorder) => recorder.sending(send),
            None => send(),
        }
    }

    /// Whether to send another round, or `None` if that cannot be known yet.
    ///
    /// Two probes are kept in flight, so the device has rounds to run while the host reads one.
    fn goes_on(
        &mut self,
        state: &mut LoopState,
        rounds: u64,
        probes: Option<[Probe; 2]>,
    ) -> Result<Option<bool>> {
        state.rounds += u64::from(!std::mem::replace(&mut state.is_between_rounds, true));
        if state.rounds == rounds {
            return Ok(Some(false));
        }
        if let Some((probes, frame)) = probes.zip(self.frame) {
            if state.rounds >= state.next_probe {
                let probe = probes[state.probes_sent % 2];
                if !self.add(probe.segment)? {
                    return Ok(None);
                }
                state.unread.push_back((self.flush()?, probe.port));
                state.probes_sent += 1;
                state.next_probe = state.rounds + (state.rounds / 16).clamp(1, ROUNDS_PER_PROBE);
            }
            while let Some((_, port)) =
                state.unread.pop_front_if(|(serial, _)| *serial <= self.timeline.retired)
            {
                if frame.map(port)?.elements::<u32>() == [0] {
                    return Ok(Some(false));
                }
            }
            if state.unread.len() == probes.len() {
                return Ok(None);
            }
        }
        state.is_between_rounds = false;
        Ok(Some(true))
    }
}

/// The segment, as it is encoded for all runs or else for this one's frame.
pub(super) fn encoded(
    version: &Version,
    frame: Option<&Arc<Frame>>,
    segment: usize,
) -> Result<Handle> {
    match (&version.encoded[segment], frame) {
        (Some(shared), _) => Ok(shared.clone()),
        (None, Some(frame)) => frame.encoded(segment),
        (None, None) => Err(error!(Internal, "a run has no frame")),
    }
}
