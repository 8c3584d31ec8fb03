//! Gathers the times of one run while the scheduler sends it.
//!
//! Each send of a segment needs queries of its own. Those of finished submits are read and used
//! again, so a long loop takes no more memory than a short one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use command_graph_backends::{Allocation, Handle, Usage};
use command_graph_core::graph::GraphId;
use command_graph_core::inspect::Place;
use command_graph_core::plan::Plan;
use command_graph_core::{error, refuse};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::frame::Frame;
use crate::version::Version;

/// No more segments are sent while this many operations have unread times.
const UNREAD_OPS: usize = 8192;
/// The most spans that a timeline keeps. Totals count them all.
const MAX_SPANS: usize = 250_000;

/// The ticks at which an operation started and ended.
type Ticks = [u64; 2];

#[derive(Debug)]
pub(crate) struct Recorder {
    pub plan: Arc<Plan>,
    /// The graph whose node ids stay valid, whatever graph an update has brought.
    pub first_graph: GraphId,
    began: Instant,
    state: Mutex<State>,
}

/// One execution of one place. Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub place: Place,
    pub start: u64,
    pub length: u64,
}

#[derive(Debug, Default)]
pub(super) struct Times {
    pub spans: Vec<Span>,
    /// For each place: its total time, and how often it ran.
    pub totals: FxHashMap<Place, (u64, u64)>,
    /// When the last span ended.
    pub end: u64,
}

#[derive(Debug, Default)]
struct State {
    clock: Clock,
    /// Those of the submit that is being put together.
    batch: Vec<Timed>,
    /// Each with its submit's serial, and the host's time just before that.
    unread: VecDeque<(u64, u64, Timed)>,
    unread_ops: usize,
    spare: FxHashMap<usize, Vec<Timed>>,
    /// By the device's clock.
    device: Times,
    /// By the host's clock.
    host: Vec<Span>,
    /// The least that the host's clock is ahead, given that no work starts before it is sent.
    lead: Option<i64>,
}

/// A segment that was encoded with timestamps.
#[derive(Debug)]
struct Timed {
    segment: usize,
    encoded: Handle,
    ticks: Arc<dyn Allocation>,
}

impl Recorder {
    pub fn new(version: &Version) -> Result<Arc<Self>> {
        let Some(tick) = version.backend.info().tick else {
            refuse!(
                Unsupported,
                "{} has no timestamp queries, so it cannot profile; time `submit` on the host, \
                 or give a shared device the feature `TIMESTAMP_QUERY`",
                version.backend.info().adapter.name
            );
        };
        let state = State { clock: Clock { tick, ..Clock::default() }, ..State::default() };
        let (plan, first_graph) = (version.plan.clone(), version.owner.first_graph);
        Ok(Arc::new(Self { plan, first_graph, began: Instant::now(), state: Mutex::new(state) }))
    }

    /// The host's clock.
    pub fn now(&self) -> u64 {
        self.began.elapsed().as_nanos() as u64
    }

    /// Reads the times of the submits up to `retired`, and says whether more may be sent.
    pub fn catch_up(&self, retired: u64) -> Result<bool> {
        let state = &mut *self.state.lock();
        while let Some((_, sent, timed)) = state.unread.pop_front_if(|(at, ..)| *at <= retired) {
            let ops = self.plan.segments[timed.segment].ops.len();
            state.unread_ops -= ops;
            state.read(&timed, ops, sent)?;
            state.spare.entry(timed.segment).or_default().push(timed);
        }
        Ok(state.unread_ops < UNREAD_OPS)
    }

    /// What to put in the next submit in place of the plain `segment`.
    pub fn encoded(
        &self,
        version: &Version,
        frame: Option<&Frame>,
        segment: usize,
    ) -> Result<Handle> {
        let (state, source) = (&mut *self.state.lock(), &self.plan.segments[segment]);
        let timed = match state.spare.get_mut(&segment).and_then(Vec::pop) {
            Some(timed) => timed,
            None => {
                let size = source.ops.len() * size_of::<Ticks>();
                let ticks = version.backend.allocate(size as u64, Usage::Staging)?;
                let encoded =
                    version.encode_timed(source, frame.map_or(&[], Frame::ports), &ticks)?;
                Timed { segment, encoded, ticks }
            }
        };
        state.unread_ops += source.ops.len();
        Ok(state.batch.push_mut(timed).encoded.clone())
    }

    /// Runs `send`, which submits all that was asked for since the last time and gives its serial.
    pub fn sending(&self, send: impl FnOnce() -> Result<u64>) -> Result<u64> {
        let (now, sent) = (self.now(), send());
        let State { batch, unread, unread_ops, .. } = &mut *self.state.lock();
        for timed in batch.drain(..) {
            match sent {
                Ok(serial) => unread.push_back((serial, now, timed)),
                Err(_) => *unread_ops -= self.plan.segments[timed.segment].ops.len(),
            }
        }
        sent
    }

    /// Notes that the host task of `step` ran from `start` until now.
    pub fn host_task_ended(&self, step: usize, start: u64) {
        let span = Span { place: Place::Host { step }, start, length: self.now() - start };
        self.state.lock().host.push(span);
    }

    /// For when the run has finished. All is put on one clock, which starts with the first span.
    pub(super) fn finish(&self) -> Result<Times> {
        self.catch_up(u64::MAX)?;
        let State { clock, device: mut times, host, lead, .. } =
            std::mem::take(&mut *self.state.lock());
        if lead.is_some() && clock.latest.is_none() {
            refuse!(Unsupported, "the driver gave zero for every timestamp, so it cannot profile");
        }
        let starts = host.iter().map(|span| span.start as i64);
        let origin = starts.chain(lead).min().unwrap_or(0);
        let shift = lead.map_or(0, |lead| lead.abs_diff(origin));
        times.spans.iter_mut().for_each(|span| span.start += shift);
        times.end += shift;
        for span in host {
            times.add(Span { start: (span.start as i64).abs_diff(origin), ..span });
        }
        Ok(times)
    }
}

impl State {
    fn read(&mut self, timed: &Timed, ops: usize, sent: u64) -> Result<()> {
        let memory = timed.ticks.clone().map()?;
        let ticks = bytemuck::try_cast_slice::<u8, Ticks>(&memory)
            .map_err(|why| error!(Internal, "timestamps could not be read: {why}"))?;
        for (op, ticks) in ticks.iter().take(ops).enumerate() {
            let [start, end] = ticks.map(|ticks| self.clock.advance(ticks));
            self.lead = self.lead.max(Some(sent as i64 - start as i64));
            let place = Place::Op { segment: timed.segment, op };
            self.device.add(Span { place, start, length: end - start });
        }
        Ok(())
    }
}

impl Times {
    fn add(&mut self, span: Span) {
        let (time, count) = self.totals.entry(span.place).or_default();
        (*time, *count) = (*time + span.length, *count + 1);
        self.end = self.end.max(span.start + span.length);
        if self.spans.len() < MAX_SPANS || matches!(span.place, Place::Host { .. }) {
            self.spans.push(span);
        }
    }
}

/// Turns the device's ticks, in the order they were taken, into nanoseconds since the first.
#[derive(Debug, Default)]
struct Clock {
    tick: f64,
    latest: Option<u64>,
    elapsed: u64,
}

impl Clock {
    /// Time never goes back. Some drivers give zero for an empty pass, and some counters wrap
    /// within an hour; either costs one interval and no more.
    fn advance(&mut self, ticks: u64) -> u64 {
        if ticks != 0 {
            self.elapsed += ticks.saturating_sub(self.latest.replace(ticks).unwrap_or(ticks));
        }
        (self.elapsed as f64 * self.tick) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::Clock;

    #[test]
    fn the_clock_rides_out_zeros_and_a_wrap() {
        let mut clock = Clock { tick: 2.5, ..Clock::default() };
        let times = [0, 1000, 1004, 0, 1010, 3, 7].map(|ticks| clock.advance(ticks));
        assert_eq!(times, [0, 0, 10, 10, 25, 25, 35]);
    }
}
