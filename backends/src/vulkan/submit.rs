//! One `vkQueueSubmit`, and the fence that ends it; or on a shared device, one submit of wgpu's.
//!
//! A fence, not a timeline semaphore: on NVIDIA, spinning on a semaphore's counter makes the next
//! submit ten times as dear.

use std::sync::Arc;
use std::time::Duration;

use ash::vk;
use command_graph_core::{ErrorKind, Result};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::encode::Encoded;
use super::{Context, failed, shared};
use crate::{Fence, Handle, downcast, still_in_use};

#[derive(Debug)]
pub(super) struct Submitted {
    context: Arc<Context>,
    signal: Signal,
    /// Emptied once the fence is known to have signalled.
    claims: Mutex<Claims>,
}

#[derive(Debug)]
enum Signal {
    Fence(vk::Fence),
    Wgpu(wgpu::SubmissionIndex),
}

/// Segments whose host-visible memory is claimed for the device.
#[derive(Debug, Default)]
struct Claims(SmallVec<Arc<Encoded>, 2>);

impl Claims {
    fn add(&mut self, encoded: Arc<Encoded>) -> Result<()> {
        if self.0.last().is_some_and(|last| Arc::ptr_eq(last, &encoded)) {
            return Ok(());
        }
        let leases = &encoded.host_visible;
        if let Some(refused) = leases.iter().position(|lease| !lease.claim_for_device()) {
            leases[..refused].iter().for_each(|lease| lease.release_from_device());
            return Err(still_in_use());
        }
        self.0.push(encoded);
        Ok(())
    }
}

impl Drop for Claims {
    fn drop(&mut self) {
        self.0
            .iter()
            .flat_map(|encoded| &encoded.host_visible)
            .for_each(|lease| lease.release_from_device());
    }
}

pub(super) fn submit(context: &Arc<Context>, batch: &[Handle]) -> Result<Arc<dyn Fence>> {
    let batch = batch.iter().map(|handle| downcast::<Encoded>(handle.clone()));
    if context.link.is_shared {
        let (batch, mut claims) = (batch.collect::<Result<SmallVec<_, 4>>>()?, Claims::default());
        batch.iter().try_for_each(|encoded| claims.add(encoded.clone()))?;
        let signal = Signal::Wgpu(shared::submit(context, &batch)?);
        return Ok(Arc::new(Submitted {
            context: context.clone(),
            signal,
            claims: Mutex::new(claims),
        }));
    }
    let mut claims = Claims::default();
    let mut buffers = SmallVec::<vk::CommandBuffer, 8>::new();
    for encoded in batch {
        let encoded = encoded?;
        buffers.push(encoded.raw());
        claims.add(encoded)?;
    }
    let device = &context.raw;
    let spare = context.spare_fences.lock().pop();
    // SAFETY: a spare fence has no other user and no pending submit. The queue's lock is held for
    // the submit. The buffers allow simultaneous use, and the claims keep them alive.
    let fence = unsafe {
        let fence = spare.map_or_else(|| device.create_fence(&Default::default(), None), Ok);
        let fence = fence.map_err(failed("making a fence"))?;
        let info = [vk::SubmitInfo::default().command_buffers(&buffers)];
        let _queue = context.link.queue_lock.lock();
        (device.queue_submit(context.queue, &info, fence))
            .inspect_err(|_| device.destroy_fence(fence, None))
            .map_err(failed("submitting"))?;
        fence
    };
    Ok(Arc::new(Submitted {
        context: context.clone(),
        signal: Signal::Fence(fence),
        claims: Mutex::new(claims),
    }))
}

impl Submitted {
    fn has_finished(&self, timeout: Duration) -> Result<bool> {
        let fence = match &self.signal {
            Signal::Fence(fence) => *fence,
            Signal::Wgpu(index) => {
                let (submission_index, timeout) = (Some(index.clone()), Some(timeout));
                return self
                    .context
                    .link
                    .has_finished(wgpu::PollType::Wait { submission_index, timeout });
            }
        };
        let device = &self.context.raw;
        let nanoseconds = timeout.as_nanos().try_into().unwrap_or(u64::MAX);
        // SAFETY: the fence is live, and is reset only once nobody can be waiting on it.
        let status = unsafe {
            if timeout.is_zero() {
                device.get_fence_status(fence)
            } else {
                match device.wait_for_fences(&[fence], true, nanoseconds) {
                    Err(vk::Result::TIMEOUT) => Ok(false),
                    other => other.map(|()| true),
                }
            }
        };
        status.map_err(failed("running a graph"))
    }
}

impl Fence for Submitted {
    fn wait(&self, timeout: Duration) -> Result<bool> {
        let status = self.has_finished(timeout);
        // A device that the driver has lost has finished with everything, as far as lifetimes go.
        if status.as_ref().map_or_else(|error| error.kind() == ErrorKind::DeviceLost, |&done| done)
        {
            *self.claims.lock() = Claims::default();
        }
        status
    }
}

impl Drop for Submitted {
    fn drop(&mut self) {
        if !self.claims.get_mut().0.is_empty() {
            _ = self.wait(Duration::MAX);
        }
        if !self.claims.get_mut().0.is_empty() {
            // The wait failed, so the device may still be running. To leak is the safe way out.
            std::mem::forget((std::mem::take(self.claims.get_mut()), self.context.clone()));
            return;
        }
        let Signal::Fence(fence) = self.signal else { return };
        let device = &self.context.raw;
        // SAFETY: the submit has finished, and `&mut self` means that nobody is waiting.
        unsafe {
            match device.reset_fences(&[fence]) {
                Ok(()) => self.context.spare_fences.lock().push(fence),
                Err(_) => device.destroy_fence(fence, None),
            }
        }
    }
}
