//! The wgpu device under both back ends, and the catching of its errors.
//!
//! It may be the user's. Then its error handler and its lost callback are left alone, and any
//! submit or poll may run callbacks of theirs.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use command_graph_core::shader::causes;
use command_graph_core::{Error, ErrorKind, Result, error, refuse};
use parking_lot::Mutex;

use crate::primer::Primers;

thread_local! {
    /// Whether this thread is in a call of ours in which wgpu may run the user's callbacks.
    static IS_CALLING_BACK: Cell<bool> = const { Cell::new(false) };
}

/// Fails inside a callback that wgpu runs from our own submit or poll, which may hold our locks.
pub fn check_not_in_callback() -> Result<()> {
    if IS_CALLING_BACK.get() {
        refuse!(
            Deadlock,
            "this call was made from a wgpu callback, which ran while the library was using the \
             device; have the callback send a message, and make the call from its receiver"
        );
    }
    Ok(())
}

#[derive(Debug)]
pub struct Link {
    /// Whether the device is the user's.
    pub is_shared: bool,
    pub(crate) queue: wgpu::Queue,
    pub(crate) device: wgpu::Device,
    pub(crate) core: Arc<wgpu::wgc::device::Device>,
    /// On a device of our own, held for each submit that could meet one made without wgpu.
    pub(crate) queue_lock: Mutex<()>,
    pub(crate) primers: Primers,
    why_lost: Arc<OnceLock<String>>,
}

impl Link {
    pub(crate) fn new(
        device: wgpu::Device,
        queue: wgpu::Queue,
        is_shared: bool,
    ) -> Result<Arc<Self>> {
        let Some((core, core_queue)) = device.as_core().zip(queue.as_core()) else {
            refuse!(Unsupported, "the wgpu device is not a native one");
        };
        if !core.get_queue().is_some_and(|own| Arc::ptr_eq(&own, &core_queue)) {
            refuse!(Foreign, "the wgpu queue belongs to another device");
        }
        let why_lost = Arc::new(OnceLock::new());
        if !is_shared {
            let why_lost = why_lost.clone();
            device.set_device_lost_callback(move |_, why| _ = why_lost.set(why));
        }
        let (queue_lock, primers) = Default::default();
        Ok(Arc::new(Self { is_shared, queue, device, core, queue_lock, primers, why_lost }))
    }

    pub(crate) fn adapter(&self) -> wgpu::Adapter {
        wgpu::Adapter::from_core(self.core.adapter().clone())
    }

    pub(crate) fn check_alive(&self) -> Result<()> {
        if !self.core.is_valid() {
            let why = self.why_lost.get().map_or("it failed or was destroyed", String::as_str);
            refuse!(DeviceLost, "the device was lost: {why}");
        }
        Ok(())
    }

    /// Runs `work`, and returns the error, if any, that would have gone to the device's handler.
    pub(crate) fn catching<T>(&self, doing: &str, work: impl FnOnce() -> T) -> Result<T> {
        // On a shared device, the user may have destroyed or mapped what a graph uses.
        let kind = if self.is_shared { ErrorKind::Binding } else { ErrorKind::Internal };
        self.catching_as(kind, doing, work)
    }

    /// As [`Self::catching`], where what wgpu finds invalid is an error of this `kind`.
    pub(crate) fn catching_as<T>(
        &self,
        kind: ErrorKind,
        doing: &str,
        work: impl FnOnce() -> T,
    ) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let [validation, internal, memory] =
            [Validation, Internal, OutOfMemory].map(|kind| self.device.push_error_scope(kind));
        let value = work();
        let errors = [memory, internal, validation].map(caught);
        self.check_alive()?;
        match errors.iter().flatten().next() {
            None => Ok(value),
            Some(wgpu::Error::OutOfMemory { .. }) => {
                Err(error!(OutOfMemory, "out of memory while {doing}"))
            }
            Some(wgpu::Error::Validation { source, .. }) => {
                Err(Error::new(kind, format!("wgpu objected to {doing}: {}", causes(&**source))))
            }
            Some(other) => Err(error!(Internal, "wgpu failed while {doing}: {}", causes(other))),
        }
    }

    fn calling_back<T>(&self, work: impl FnOnce() -> T) -> T {
        /// Restores the flag even if a callback panics.
        struct Restore(bool);

        impl Drop for Restore {
            fn drop(&mut self) {
                IS_CALLING_BACK.set(self.0);
            }
        }

        let _restore = Restore(IS_CALLING_BACK.replace(self.is_shared));
        work()
    }

    /// Submits what `encode` gives. After an error, none of that is with the device.
    pub(crate) fn submit<I: IntoIterator<Item = wgpu::CommandBuffer>>(
        &self,
        encode: impl FnOnce() -> Result<I>,
    ) -> Result<wgpu::SubmissionIndex> {
        let mut index = None;
        let result = self.catching("submitting", || {
            let buffers = encode()?;
            let submit = || self.calling_back(|| self.queue.submit(buffers));
            index = catch_unwind(AssertUnwindSafe(submit)).map_err(|panic| {
                // If that was a callback, the work has gone, and the caller will free what it uses.
                _ = self.has_finished(wgpu::PollType::wait_indefinitely());
                let why = Error::panic_message(&*panic);
                error!(Internal, "wgpu or a callback panicked while submitting: {why}")
            })?;
            Ok(())
        });
        match index {
            Some(index) => Ok(index),
            None => result.flatten().and(Err(error!(Internal, "wgpu refused a submit"))),
        }
    }

    /// Says whether what `poll` waits for has finished. A device that the user has destroyed may
    /// still be running, so this does not ask whether it is alive.
    pub(crate) fn has_finished(&self, poll: wgpu::PollType) -> Result<bool> {
        let attempt = || {
            catch_unwind(AssertUnwindSafe(|| self.calling_back(|| self.device.poll(poll.clone()))))
        };
        // A callback that panicked is no part of any run, and a second attempt does not meet it.
        // wgpu itself panics if the driver has lost the device.
        match attempt().or_else(|panic| if self.core.is_valid() { attempt() } else { Err(panic) }) {
            Ok(Ok(_)) => Ok(true),
            Ok(Err(wgpu::PollError::Timeout)) => Ok(false),
            Ok(Err(other)) => refuse!(Internal, "wgpu failed while running a graph: {other}"),
            Err(panic) => {
                self.check_alive()?;
                let why = Error::panic_message(&*panic);
                refuse!(Internal, "wgpu or a callback panicked while running a graph: {why}")
            }
        }
    }

    /// As [`Self::has_finished`], but nothing that a lost device did is trusted.
    pub(crate) fn poll(&self, poll: wgpu::PollType) -> Result<bool> {
        let has_finished = self.has_finished(poll)?;
        self.check_alive().map(|()| has_finished)
    }

    pub fn create_buffer(&self, size: u64, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        let descriptor =
            wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let create = || self.device.create_buffer(&descriptor);
        self.catching_as(ErrorKind::Unsupported, "making a buffer", create)
    }

    pub fn create_texture(
        &self,
        descriptor: &wgpu::TextureDescriptor<'_>,
    ) -> Result<wgpu::Texture> {
        let create = || self.device.create_texture(descriptor);
        self.catching_as(ErrorKind::Unsupported, "making a texture", create)
    }
}

/// A native device answers at once. To block would take thread-locals, which may have gone by the
/// time a destructor calls this.
fn caught(scope: wgpu::ErrorScopeGuard) -> Option<wgpu::Error> {
    match pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(error) => error,
        Poll::Pending => None,
    }
}
