//! The library's own ticket, under every interleaving that loom can find.

#[allow(dead_code, reason = "the models leave out what only the queue's lock guards")]
#[path = "../../graph-exec/src/scheduler/ticket.rs"]
mod ticket;

use std::ops::Range;
use std::sync::Arc;
use std::task::{Wake, Waker};

use loom::sync::Notify;
use loom::sync::atomic::AtomicU64;
use loom::thread::{JoinHandle, spawn};

type Ticket = ticket::Ticket<u32, &'static str>;
type Ended = Result<Option<u32>, &'static str>;

/// loom's lock, with the signatures of the one that the library uses.
#[derive(Debug)]
struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
        self.0.lock().expect("no thread panics")
    }
}

struct Sleeper(Notify);

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

/// Awaits `runs`, with a new waker for each poll. If a wake-up is lost, loom reports a deadlock.
fn waiter(ticket: &Arc<Ticket>, runs: Range<u64>) -> JoinHandle<(Ended, Option<&'static str>)> {
    let ticket = ticket.clone();
    ticket.add_waiter();
    spawn(move || {
        let sleeper = Arc::new(Sleeper(Notify::new()));
        while !ticket.has_finished(runs.end) {
            if ticket.wake_at(runs.end, sleeper.clone().into()).is_ok() {
                sleeper.0.wait();
            }
        }
        (ticket.result(&runs), ticket.remove_waiter(runs.end).1)
    })
}

/// Ends one run, and returns a failure that nobody heard.
fn finish(ticket: &Ticket, result: Ended) -> Option<&'static str> {
    let mut woken = Vec::new();
    let (_, unheard) = ticket.finish(1, result, &mut woken);
    woken.into_iter().for_each(Waker::wake);
    unheard
}

fn model(case: fn(Arc<Ticket>)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(move || case(Arc::default()));
}

#[test]
fn a_sleeper_is_woken_and_gets_the_value() {
    model(|ticket| {
        let waiter = waiter(&ticket, 0..1);
        finish(&ticket, Ok(Some(7)));
        assert_eq!(waiter.join().unwrap(), (Ok(Some(7)), None));
    });
}

#[test]
fn coalesced_calls_each_hear_of_their_own_run() {
    model(|ticket| {
        let waiters = [waiter(&ticket, 0..1), waiter(&ticket, 1..2)];
        assert_eq!([finish(&ticket, Ok(None)), finish(&ticket, Err("second"))], [None; 2]);
        let ended = waiters.map(|waiter| waiter.join().unwrap());
        assert_eq!(ended, [(Ok(None), None), (Err("second"), None)]);
    });
}

#[test]
fn a_failure_whose_waiter_leaves_is_handed_out_once_and_no_waker_stays() {
    model(|ticket| {
        ticket.add_waiter();
        let (leaving, sleeper) = (ticket.clone(), Arc::new(Sleeper(Notify::new())));
        let waker = Waker::from(sleeper.clone());
        let leaver = spawn(move || {
            drop(leaving.wake_at(1, waker));
            leaving.remove_waiter(1).1
        });
        let unheard = [finish(&ticket, Err("lost")), leaver.join().unwrap()];
        assert_eq!(Vec::from_iter(unheard.into_iter().flatten()), ["lost"]);
        assert_eq!(Arc::strong_count(&sleeper), 1);
    });
}
