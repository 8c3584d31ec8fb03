//! An allocator that counts, for the tests of memory use.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are those that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: `pointer` came from `System`, by way of `alloc` above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Bytes by which the heap of the whole process grew.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub at_peak: usize,
    pub at_end: usize,
}

pub fn measure(work: impl FnOnce() -> super::TestResult) -> super::TestResult<Growth> {
    let before = LIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    work()?;
    Ok(Growth {
        at_peak: PEAK.load(Relaxed).saturating_sub(before),
        at_end: LIVE.load(Relaxed).saturating_sub(before),
    })
}
