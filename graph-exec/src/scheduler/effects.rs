//! What has to wait until the queue's lock is released, because it may run the user's code.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::task::Waker;

use smallvec::SmallVec;

use super::completion::CompletionEvent;
use super::host::Launch;
use super::timeline::InFlight;
use super::{Scheduler, log_unawaited_error};
use crate::frame::Frame;
use crate::{Error, Result};

/// A delivered event, and the result that it displaced from its ticket.
type Delivered = (CompletionEvent, Option<Result<Arc<Frame>>>);

/// They happen when this is dropped.
pub(super) struct Effects {
    scheduler: Weak<Scheduler>,
    pub wakers: Vec<Waker>,
    pub delivered: SmallVec<Delivered, 1>,
    pub unawaited_errors: Vec<Error>,
    pub launches: Vec<Launch>,
    pub retired: SmallVec<InFlight, 1>,
    /// Whatever may own a user's closure.
    pub garbage: Vec<Box<dyn Any + Send>>,
}

impl Effects {
    pub fn new(scheduler: &Arc<Scheduler>) -> Self {
        let (wakers, delivered, unawaited_errors, launches, retired, garbage) = Default::default();
        Self {
            scheduler: Arc::downgrade(scheduler),
            wakers,
            delivered,
            unawaited_errors,
            launches,
            retired,
            garbage,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.delivered.is_empty()
            && self.launches.is_empty()
            && self.retired.is_empty()
            && self.garbage.is_empty()
    }
}

impl Drop for Effects {
    fn drop(&mut self) {
        each_contained(self.wakers.drain(..), Waker::wake);
        if let Some(scheduler) =
            (!self.launches.is_empty()).then(|| self.scheduler.upgrade()).flatten()
        {
            each_contained(self.launches.drain(..), |launch| launch.spawn(&scheduler));
        }
        each_contained(self.unawaited_errors.drain(..), |error| log_unawaited_error(&error));
        each_contained(self.delivered.drain(..), drop);
        each_contained(self.retired.drain(..), drop);
        each_contained(self.garbage.drain(..), drop);
    }
}

/// Wakers and destructors are the user's code, run here on behalf of some other call or of none.
/// A panic in one, which the panic hook has reported, must not take the queue down with it.
fn each_contained<T>(items: impl Iterator<Item = T>, act: impl Fn(T)) {
    items.for_each(|item| _ = catch_unwind(AssertUnwindSafe(|| act(item))));
}
