//! The threads on which naga runs.
//!
//! naga recurses as deeply as a shader's expressions nest, and panics on some valid input. These
//! threads have room for the first, and [`isolated`] turns the second into an error.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use crate::{Error, Result};

/// Address space only: pages are committed as they are touched.
const STACK_BYTES: usize = if usize::BITS < 64 { 32 << 20 } else { 512 << 20 };
const MAX_THREADS: usize = 16;

static POOL: LazyLock<Result<rayon::ThreadPool>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    rayon::ThreadPoolBuilder::new()
        .num_threads(cores.clamp(2, MAX_THREADS))
        .stack_size(STACK_BYTES)
        .thread_name(|index| format!("command-graph-compile-{index}"))
        .build()
        .map_err(|e| error!(Internal, "could not start the compiler's threads: {e}"))
});

/// Runs `work` on the compiler's threads and waits. Parallel iterators inside it use them too.
pub fn isolated<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = POOL.as_ref().map_err(Error::clone)?;
    let is_foreign =
        rayon::current_thread_index().is_some() && pool.current_thread_index().is_none();
    let install = || pool.install(work);
    // A worker of the user's own pool would take other jobs while it waits, and one of those may
    // need a lock that its caller holds.
    let ended = catch_unwind(AssertUnwindSafe(|| match is_foreign {
        true => std::thread::scope(|scope| scope.spawn(install).join()),
        false => Ok(install()),
    }));
    ended.flatten().unwrap_or_else(|panic| {
        refuse!(Internal, "the shader compiler failed: {}", Error::panic_message(&*panic))
    })
}

/// Runs `work` as [`isolated`] does, but hands its result to `done` instead of waiting.
pub fn in_background<T: Send>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
    done: impl FnOnce(Result<T>) + Send + 'static,
) {
    match &*POOL {
        Ok(pool) => pool.spawn(move || done(isolated(work))),
        Err(error) => done(Err(error.clone())),
    }
}
