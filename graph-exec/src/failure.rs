//! Failures that no caller has observed, and the resources that they have left stale.
//!
//! A failed call marks its executable or queue, and the bytes that it would have written. A later
//! call that accesses marked bytes depends on the failure, and marks its own outputs in turn. The
//! first such call that is awaited returns the failure, which makes every mark of it void.
//!
//! Invariants:
//! - Runs that share a resource complete in call order, so marks propagate in call order.
//! - A rejected call fails while earlier calls are still in flight. It therefore starts a new
//!   epoch, and a failure applies only to calls of its own epoch or a later one.
//! - Nothing here takes the scheduler's lock or drops a user's error, since callers may hold it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use command_graph_core::buffer::{Home, View};
use command_graph_core::plan::Plan;
use command_graph_core::unique_id;
use parking_lot::Mutex;
use rangemap::RangeSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::lease::Lease;
use crate::{Error, Result};

/// The failures that are tracked individually for one set of bytes, and that one error quotes.
/// Further ones share a summary, so a program that never awaits does not grow.
const MAX_TRACKED_FAILURES: usize = 64;

/// The failure state that all calls on one device share.
#[derive(Debug, Default)]
pub(crate) struct FailureTracker {
    epoch: AtomicU64,
    /// While this is zero, no mark is valid and a completed run skips propagation.
    unobserved_count: AtomicUsize,
}

impl FailureTracker {
    pub fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    pub fn has_unobserved_failures(&self) -> bool {
        self.unobserved_count.load(SeqCst) > 0
    }

    /// Records a call that was rejected with `error`. Returns the failures that it depends on,
    /// its own included.
    pub fn record_rejection(self: &Arc<Self>, accesses: &AccessSet, error: &Error) -> FailureSet {
        let epoch = self.epoch.fetch_add(1, SeqCst) + 1;
        accesses.mark_outputs(&Failure::new(self, error.clone(), Some(1), epoch));
        accesses.collect_failures(epoch)
    }

    /// Records the completion of runs that were queued in `epoch`. If they failed, `failed` has the
    /// error and their count. Returns the failures that they depend on, their own included.
    pub fn record_completion(
        self: &Arc<Self>,
        accesses: &AccessSet,
        epoch: u64,
        failed: Option<(&Error, u64)>,
    ) -> FailureSet {
        if let Some((error, run_count)) = failed {
            accesses.mark_outputs(&Failure::new(self, error.clone(), Some(run_count), epoch));
        }
        let failures = accesses.collect_failures(epoch);
        failures.iter().for_each(|failure| accesses.mark_outputs(failure));
        failures
    }
}

#[derive(Debug)]
pub(crate) struct Failure {
    /// Increases with the time of creation.
    id: u64,
    epoch: u64,
    /// The calls or runs that failed. `None` for a summary of any number of other failures.
    call_count: Option<u64>,
    /// `None` once a caller has observed it.
    error: Mutex<Option<Error>>,
    tracker: Arc<FailureTracker>,
}

impl Failure {
    fn new(
        tracker: &Arc<FailureTracker>,
        error: Error,
        call_count: Option<u64>,
        epoch: u64,
    ) -> Arc<Self> {
        tracker.unobserved_count.fetch_add(1, SeqCst);
        let (error, tracker) = (Mutex::new(Some(error)), tracker.clone());
        Arc::new(Self { id: unique_id(), epoch, call_count, error, tracker })
    }

    pub fn is_observed(&self) -> bool {
        self.error.lock().is_none()
    }

    /// Returns the error to exactly one caller.
    fn take_error(&self) -> Option<Error> {
        let error = self.error.lock().take()?;
        self.tracker.unobserved_count.fetch_sub(1, SeqCst);
        Some(error)
    }
}

impl Drop for Failure {
    fn drop(&mut self) {
        self.take_error();
    }
}

/// Distinct failures, the oldest first.
#[derive(Debug, Default)]
pub(crate) struct FailureSet(Vec<Arc<Failure>>);

impl FailureSet {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Failure>> {
        self.0.iter()
    }

    /// Observes every failure, and returns the result of the call that depends on them. `own_error`
    /// is present if that call failed itself.
    pub fn observe(&mut self, own_error: Option<Error>) -> Result<()> {
        let observed = self.0.drain(..).filter_map(|f| Some((f.take_error()?, f.call_count)));
        let (errors, call_counts): (Vec<_>, Vec<_>) = observed.unzip();
        let is_own = |error: &Error| own_error.as_ref().is_some_and(|own| own.is_clone_of(error));
        let [first, later @ ..] = &*errors else { return own_error.map_or(Ok(()), Err) };

        let mut notes = Vec::new();
        if !is_own(first) {
            notes.push(
                "this is the error of an earlier call or run, whose future was dropped or has \
                 not been awaited"
                    .to_owned(),
            );
        }
        let total = call_counts.iter().flatten().fold(0, |total, &n| u64::saturating_add(total, n));
        if call_counts.contains(&None) {
            notes.push(format!("at least {} calls or runs failed", total.saturating_add(1)));
        } else if total > 1 {
            notes.push(format!("{total} calls or runs failed"));
        }
        let mut quoted = FxHashSet::from_iter([first.to_string()]);
        let others = later.iter().filter(|error| !is_own(error)).map(Error::to_string);
        let others = others.filter(|text| quoted.insert(text.clone())).take(MAX_TRACKED_FAILURES);
        notes.extend(others.map(|text| format!("another failed with \"{text}\"")));
        match &own_error {
            None => notes.push("this call itself took effect".to_owned()),
            Some(_) if is_own(first) => {}
            Some(own) => notes.push(format!("this call itself failed with \"{own}\"")),
        }
        Err(first.clone().with_notes(&notes, own_error.is_none()))
    }
}

impl Extend<Arc<Failure>> for FailureSet {
    fn extend<I: IntoIterator<Item = Arc<Failure>>>(&mut self, failures: I) {
        self.0.extend(failures);
        self.0.retain(|failure| !failure.is_observed());
        self.0.sort_unstable_by_key(|failure| failure.id);
        self.0.dedup_by_key(|failure| failure.id);
    }
}

/// The stale bytes of one buffer, texture, executable or queue. The resource owns its marks, so
/// they are freed with it.
#[derive(Debug, Default)]
pub(crate) struct FailureMarks(Mutex<Vec<Mark>>);

#[derive(Debug)]
struct Mark {
    failure: Arc<Failure>,
    bytes: RangeSet<u64>,
}

impl FailureMarks {
    pub fn is_empty(&self) -> bool {
        self.0.lock().iter().all(|mark| mark.failure.is_observed())
    }

    fn insert(&self, failure: &Arc<Failure>, bytes: &RangeSet<u64>) {
        let mut marks = self.0.lock();
        marks.retain(|mark| !mark.failure.is_observed());
        let is_full =
            marks.iter().filter(|mark| mark.bytes == *bytes).count() >= MAX_TRACKED_FAILURES;
        let represents_failure = |Mark { failure: marked, bytes: marked_bytes }: &&mut Mark| {
            let is_summary = marked.call_count.is_none()
                && marked.epoch <= failure.epoch
                && marked_bytes == bytes;
            marked.id == failure.id || is_full && is_summary
        };
        if let Some(mark) = marks.iter_mut().find(represents_failure) {
            return mark.bytes.extend(bytes.iter().cloned());
        }
        let failure = match &*failure.error.lock() {
            None => return,
            Some(error) if is_full => {
                Failure::new(&failure.tracker, error.clone(), None, failure.epoch)
            }
            Some(_) => failure.clone(),
        };
        marks.push(Mark { failure, bytes: bytes.clone() });
    }
}

/// The resources that a call accesses.
#[derive(Debug)]
pub(crate) struct AccessSet(Vec<ResourceAccess>);

#[derive(Debug)]
struct ResourceAccess {
    marks: Arc<FailureMarks>,
    /// The bytes that are read or written.
    accessed: RangeSet<u64>,
    written: RangeSet<u64>,
}

impl ResourceAccess {
    fn new(marks: &Arc<FailureMarks>) -> Self {
        Self { marks: marks.clone(), accessed: RangeSet::new(), written: RangeSet::new() }
    }

    fn add_range(&mut self, offset: u64, size: u64, is_written: bool) {
        if size > 0 {
            self.accessed.insert(offset..offset + size);
            self.written.extend(is_written.then_some(offset..offset + size));
        }
    }

    /// An executable or a queue counts as one byte that each of its calls reads and writes.
    fn from_owner(marks: &Arc<FailureMarks>) -> Self {
        let mut access = Self::new(marks);
        access.add_range(0, 1, true);
        access
    }
}

impl AccessSet {
    /// The accesses of a run of `plan`, which belongs to the executable or queue of `owner_marks`.
    pub fn from_plan(plan: &Plan, owner_marks: &Arc<FailureMarks>) -> Self {
        let mut by_buffer = FxHashMap::from_iter(plan.buffers.iter().filter_map(|buffer| {
            let Home::Device { offset, .. } = buffer.home else { return None };
            Some((buffer.id, (offset, ResourceAccess::new(&Lease::of(buffer)?.failure_marks))))
        }));
        let ops = plan.segments.iter().flat_map(|segment| &segment.ops);
        for touch in ops.flat_map(|op| &op.touches) {
            if let Some((base, access)) = by_buffer.get_mut(&touch.buffer) {
                access.add_range(touch.window.offset - *base, touch.window.size, touch.writes);
            }
        }
        let buffers = by_buffer.into_values().map(|(_, access)| access);
        Self(buffers.chain([ResourceAccess::from_owner(owner_marks)]).collect())
    }

    /// The access of one read or write of `view`.
    pub fn from_view(view: &View, is_written: bool) -> Self {
        Self(Vec::from_iter(Lease::of(&view.storage).map(|lease| {
            let mut access = ResourceAccess::new(&lease.failure_marks);
            access.add_range(view.offset, view.size, is_written);
            access
        })))
    }

    fn mark_outputs(&self, failure: &Arc<Failure>) {
        for access in self.0.iter().filter(|access| !access.written.is_empty()) {
            access.marks.insert(failure, &access.written);
        }
    }

    /// The unobserved failures that a call of `epoch` with these accesses depends on.
    fn collect_failures(&self, epoch: u64) -> FailureSet {
        let mut failures = Vec::new();
        for ResourceAccess { marks, accessed, .. } in &self.0 {
            let applies = |Mark { failure, bytes }: &&Mark| {
                failure.epoch <= epoch && bytes.intersection(accessed).next().is_some()
            };
            failures.extend(marks.0.lock().iter().filter(applies).map(|m| m.failure.clone()));
        }
        let mut set = FailureSet::default();
        set.extend(failures);
        set
    }
}
