//! How the end of a job reaches those who wait for it.
//!
//! Invariants: a sleeper is woken once its runs have finished; a waiter hears of a failure only if
//! that may be one of its own runs; and a failure that no waiter heard is handed out exactly once.
//! Nothing is dropped in here, since the caller may hold the queue's lock.
//!
//! This file takes its lock and atomics from its parent and needs nothing else, so that the tests
//! can compile it against loom.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::task::Waker;

use super::{AtomicU64, Mutex};

/// Counts the runs of a job. Calls that were coalesced into the job share it.
#[derive(Debug)]
pub(super) struct Ticket<T, E> {
    /// Runs that need nothing more from the host.
    pub sent: AtomicU64,
    /// Changes only while `state` is locked, so that no waker is left behind.
    finished: AtomicU64,
    state: Mutex<State<T, E>>,
}

#[derive(Debug)]
struct State<T, E> {
    waiters: usize,
    /// Each with the count that it waits for, of which there is one waiter at most.
    wakers: BTreeMap<u64, Waker>,
    /// The latest error, and the runs from the first that failed to the last.
    failure: Option<(Range<u64>, E)>,
    is_heard: bool,
    /// What the latest run gave.
    value: Option<T>,
}

impl<T, E: Clone> State<T, E> {
    fn take_unheard(&mut self) -> Option<E> {
        let (_, error) = self.failure.as_ref().filter(|_| self.waiters == 0)?;
        (!std::mem::replace(&mut self.is_heard, true)).then(|| error.clone())
    }
}

impl<T, E> Default for Ticket<T, E> {
    fn default() -> Self {
        let wakers = BTreeMap::new();
        let state = State { waiters: 0, wakers, failure: None, is_heard: false, value: None };
        Self { sent: AtomicU64::new(0), finished: AtomicU64::new(0), state: Mutex::new(state) }
    }
}

impl<T, E: Clone> Ticket<T, E> {
    pub fn add_waiter(&self) {
        self.state.lock().waiters += 1;
    }

    pub fn has_waiters(&self) -> bool {
        self.state.lock().waiters > 0
    }

    /// Returns the waiter's waker, and a failure that nobody is left to hear.
    pub fn remove_waiter(&self, end: u64) -> (Option<Waker>, Option<E>) {
        let mut state = self.state.lock();
        state.waiters -= 1;
        (state.wakers.remove(&end), state.take_unheard())
    }

    /// Ends the next `runs`, and adds those who are to be woken to `woken`. Returns what `result`
    /// displaced, and a failure that nobody is left to hear.
    pub fn finish(
        &self,
        runs: u64,
        result: Result<Option<T>, E>,
        woken: &mut Vec<Waker>,
    ) -> (Option<Result<T, E>>, Option<E>) {
        let mut state = self.state.lock();
        let start = self.finished.load(Ordering::Relaxed);
        let end = start + runs;
        let displaced = match result {
            Ok(value) => std::mem::replace(&mut state.value, value).map(Ok),
            Err(error) => {
                let first = state.failure.as_ref().map_or(start, |(failed, _)| failed.start);
                state.is_heard = false;
                state.failure.replace((first..end, error)).map(|(_, earlier)| Err(earlier))
            }
        };
        self.finished.store(end, Ordering::Release);
        woken.extend(state.wakers.extract_if(..=end, |_, _| true).map(|(_, waker)| waker));
        (displaced, state.take_unheard())
    }

    pub fn has_sent(&self, end: u64) -> bool {
        self.sent.load(Ordering::Acquire) >= end
    }

    pub fn has_finished(&self, end: u64) -> bool {
        self.finished.load(Ordering::Acquire) >= end
    }

    /// Has `waker` woken once `end` runs have finished, and returns the one that it replaces. If
    /// they have finished already, it is given back as the error.
    pub fn wake_at(&self, end: u64, waker: Waker) -> Result<Option<Waker>, Waker> {
        let mut state = self.state.lock();
        if self.has_finished(end) { Err(waker) } else { Ok(state.wakers.insert(end, waker)) }
    }

    /// For when `runs` have finished.
    pub fn result(&self, runs: &Range<u64>) -> Result<Option<T>, E> {
        let state = &mut *self.state.lock();
        match &state.failure {
            Some((failed, error)) if failed.start < runs.end && runs.start < failed.end => {
                state.is_heard = true;
                Err(error.clone())
            }
            _ => Ok(state.value.take()),
        }
    }
}
