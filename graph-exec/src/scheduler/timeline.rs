//! The submits that are with the driver, and what is to happen when each ends.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use command_graph_backends::{Backend, Fence, Handle};
use smallvec::SmallVec;

use super::MAX_IN_FLIGHT;
use super::completion::CompletionEvent;
use super::effects::Effects;
use crate::failure::FailureTracker;
use crate::version::Version;
use crate::{Error, ErrorKind, Result};

/// The most submits in one turn at the lock, so that no caller is kept long.
const SUBMITS_PER_TURN: usize = 4;

/// How long a driver may lack the memory to say whether a submit has finished.
const STARVED_PATIENCE: Duration = Duration::from_secs(2);

/// Numbers a submit. The first is 1, so 0 has always finished.
pub(super) type Serial = u64;

pub(super) struct Timeline {
    backend: Arc<dyn Backend>,
    in_flight: VecDeque<InFlight>,
    /// The last submit that has finished.
    pub retired: Serial,
    /// Set once waiting has failed. From then on nothing that the device did can be trusted.
    broken: Option<Error>,
    /// Since when waiting has found no memory.
    starved: Option<Instant>,
    pub failures: Arc<FailureTracker>,
    turn_left: usize,
    /// The host memory of the runs that have been sent and have not finished.
    pub frame_bytes: u64,
    /// The most submits in flight.
    pub slots: usize,
}

pub(super) struct InFlight {
    fence: Arc<dyn Fence>,
    events: SmallVec<CompletionEvent, 1>,
    /// Owns the buffers that the submit uses.
    version: Arc<Version>,
}

impl Timeline {
    pub fn new(backend: Arc<dyn Backend>, failures: Arc<FailureTracker>) -> Self {
        Self {
            backend,
            in_flight: VecDeque::new(),
            retired: 0,
            broken: None,
            starved: None,
            failures,
            turn_left: 0,
            frame_bytes: 0,
            slots: MAX_IN_FLIGHT,
        }
    }

    pub fn latest(&self) -> Serial {
        self.retired + self.in_flight.len() as u64
    }

    /// The last submit in flight of this executable or queue, or else 0.
    pub fn latest_of(&self, owner: u64) -> Serial {
        let last =
            self.in_flight.iter().rposition(|submit| submit.version.owner.stream.id == owner);
        last.map_or(0, |index| self.retired + 1 + index as u64)
    }

    pub fn oldest(&self) -> Option<Arc<dyn Fence>> {
        self.in_flight.front().map(|submit| submit.fence.clone())
    }

    pub fn has_room(&self) -> bool {
        self.in_flight.len() < self.slots
    }

    pub fn begin_turn(&mut self) {
        self.turn_left = SUBMITS_PER_TURN;
    }

    /// Counts one unit of work against the turn, and says whether there is room for a submit.
    pub fn take_step(&mut self) -> bool {
        let may = self.turn_left > 0 && self.has_room();
        self.turn_left -= usize::from(may);
        may
    }

    /// Whether the last turn ended with work that could have gone on.
    pub fn turn_ran_out(&self) -> bool {
        self.turn_left == 0 && self.has_room()
    }

    pub fn send(&mut self, batch: &[Handle], version: &Arc<Version>) -> Result<Serial> {
        self.broken.clone().map_or(Ok(()), Err)?;
        if !batch.is_empty() {
            let fence = self.backend.submit(batch).inspect_err(|_| version.forget_params())?;
            self.in_flight.push_back(InFlight {
                fence,
                events: SmallVec::new(),
                version: version.clone(),
            });
        }
        Ok(self.latest())
    }

    /// Delivers `event` once the submit `serial` has finished.
    pub fn notify(&mut self, serial: Serial, mut event: CompletionEvent, effects: &mut Effects) {
        match serial.checked_sub(self.retired + 1) {
            Some(index) => {
                self.frame_bytes += event.frame_bytes();
                self.in_flight[index as usize].events.push(event);
            }
            None => {
                event.error = event.error.or(self.broken.clone());
                event.deliver(&self.failures, effects);
            }
        }
    }

    pub fn retire(&mut self, effects: &mut Effects) {
        while let Some(mut submit) = self.in_flight.pop_front_if(|submit| {
            let status = submit.fence.wait(Duration::ZERO);
            let is_starved = status.as_ref().is_err_and(|e| e.kind() == ErrorKind::OutOfMemory);
            self.starved = is_starved.then(|| self.starved.unwrap_or_else(Instant::now));
            status.unwrap_or_else(|error| {
                if self.starved.is_none_or(|since| since.elapsed() > STARVED_PATIENCE) {
                    self.broken.get_or_insert(error);
                }
                self.broken.is_some()
            })
        }) {
            self.retired += 1;
            for event in submit.events.drain(..) {
                self.frame_bytes -= event.frame_bytes();
                self.notify(0, event, effects);
            }
            effects.retired.push(submit);
        }
    }
}
