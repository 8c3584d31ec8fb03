//! Buffers. None are pooled, since wgpu would order any two dispatches that write to one pool.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};

use command_graph_core::{Result, error, refuse, unique_id};
use parking_lot::{ArcMutexGuard, Mutex, MutexGuard, RawMutex};
use wgpu::BufferUsages as U;

use super::Context;
use crate::{Allocation, Mapped, still_in_use};

#[derive(Debug)]
pub(super) struct Buffer {
    context: Arc<Context>,
    id: u64,
    pub raw: wgpu::Buffer,
}

impl Buffer {
    pub fn new(context: &Arc<Context>, size: u64) -> Result<Self> {
        let raw =
            context.create_buffer(size, U::STORAGE | U::INDIRECT | U::COPY_SRC | U::COPY_DST)?;
        Ok(Self::of(context, raw))
    }

    pub fn of(context: &Arc<Context>, raw: wgpu::Buffer) -> Self {
        Self { context: context.clone(), id: unique_id(), raw }
    }
}

impl Allocation for Buffer {
    fn place(&self) -> (u64, u64) {
        (self.id, 0)
    }

    fn map(self: Arc<Self>) -> Result<Mapped> {
        refuse!(Internal, "only staging memory can be mapped")
    }

    fn try_write(&self, bytes: &[u8]) -> bool {
        self.context.write(&self.raw, bytes).is_ok()
    }
}

/// Ordinary host memory, and the buffers by which it reaches the device and comes back.
#[derive(Debug)]
pub(super) struct Staging {
    context: Arc<Context>,
    size: u64,
    host: Arc<Mutex<Vec<u128>>>,
    inbox: OnceLock<wgpu::Buffer>,
    outbox: OnceLock<wgpu::Buffer>,
    /// Whether `outbox` is newer than `host`.
    downloaded: AtomicBool,
}

impl Staging {
    pub fn new(context: &Arc<Context>, size: u64) -> Result<Self> {
        let host = bytemuck::try_zeroed_vec(size as usize / 16)
            .map_err(|()| error!(OutOfMemory, "out of host memory for {size} bytes"))?;
        let (inbox, outbox, downloaded) = Default::default();
        Ok(Self {
            context: context.clone(),
            size,
            host: Arc::new(Mutex::new(host)),
            inbox,
            outbox,
            downloaded,
        })
    }

    fn lazily<'a>(&self, cell: &'a OnceLock<wgpu::Buffer>, usage: U) -> Result<&'a wgpu::Buffer> {
        match cell.get() {
            Some(buffer) => Ok(buffer),
            None => self
                .context
                .create_buffer(self.size, usage)
                .map(|buffer| cell.get_or_init(|| buffer)),
        }
    }

    pub fn inbox(&self) -> Result<&wgpu::Buffer> {
        self.lazily(&self.inbox, U::MAP_WRITE | U::COPY_SRC)
    }

    pub fn outbox(&self) -> Result<&wgpu::Buffer> {
        self.lazily(&self.outbox, U::COPY_DST | U::MAP_READ)
    }

    /// Puts the latest bytes in the inbox, for the next submit.
    pub fn send(self: &Arc<Self>) -> Result<()> {
        let (bytes, inbox) = (self.clone().map()?, self.inbox()?);
        let view = || inbox.get_mapped_range_mut(..);
        self.map_now(inbox, wgpu::MapMode::Write, view)?.copy_from_slice(&bytes);
        self.unmap(inbox);
        Ok(())
    }

    pub fn expect_download(&self) {
        self.downloaded.store(true, Ordering::Relaxed);
    }

    /// Maps `buffer` and takes its `view`. The device has finished with it, so this does not wait.
    fn map_now<V>(
        &self,
        buffer: &wgpu::Buffer,
        mode: wgpu::MapMode,
        view: impl Fn() -> Result<V, wgpu::MapRangeError>,
    ) -> Result<V> {
        let (sender, receiver) = mpsc::channel();
        let mapped = self.context.catching("mapping host memory", || {
            buffer.map_async(mode, .., move |result| _ = sender.send(result));
            // Another thread's poll may be the one that maps it. There, a callback of the user's
            // can hold ours up or have it dropped, so ours serves only to tell of a failure.
            loop {
                self.context.poll(wgpu::PollType::Poll)?;
                match (receiver.try_recv(), view()) {
                    (Ok(Err(why)), _) => return Err(unmappable(why)),
                    (Err(mpsc::TryRecvError::Empty), Err(_)) => std::thread::yield_now(),
                    (_, view) => return view.map_err(unmappable),
                }
            }
        });
        // The memory will be used again, and a request that was left open would refuse the next.
        mapped.flatten().inspect_err(|_| self.unmap(buffer))
    }

    fn unmap(&self, buffer: &wgpu::Buffer) {
        // What matters of a failure is a lost device, which the next call reports.
        _ = self.context.catching("unmapping host memory", || buffer.unmap());
    }
}

fn unmappable(why: impl std::fmt::Display) -> command_graph_core::Error {
    error!(Internal, "host memory could not be mapped: {why}")
}

impl Allocation for Staging {
    fn place(&self) -> (u64, u64) {
        (0, 0)
    }

    fn map(self: Arc<Self>) -> Result<Mapped> {
        let host = self.host.try_lock_arc().ok_or_else(still_in_use)?;
        let mut mapping = Mapping { download: None, host, staging: self.clone() };
        if self.downloaded.load(Ordering::Relaxed) {
            let outbox = self.outbox()?;
            let view = self.map_now(outbox, wgpu::MapMode::Read, || outbox.get_mapped_range(..))?;
            let view = mapping.download.insert(view);
            if !view.as_ptr().cast::<u128>().is_aligned() {
                mapping.copy_download();
            }
        }
        Ok(Box::new(mapping))
    }

    fn try_write(&self, bytes: &[u8]) -> bool {
        let write = |mut host: MutexGuard<'_, Vec<u128>>| {
            self.downloaded.store(false, Ordering::Relaxed);
            bytemuck::cast_slice_mut(&mut host)[..bytes.len()].copy_from_slice(bytes);
        };
        self.host.try_lock().map(write).is_some()
    }
}

/// A download is read where it arrived, and is copied only if it is to be changed.
struct Mapping {
    download: Option<wgpu::BufferView>,
    host: ArcMutexGuard<RawMutex, Vec<u128>>,
    staging: Arc<Staging>,
}

impl Mapping {
    fn copy_download(&mut self) {
        if let Some(view) = &self.download {
            bytemuck::cast_slice_mut(&mut self.host).copy_from_slice(view);
            self.staging.downloaded.store(false, Ordering::Relaxed);
        }
        self.release_download();
    }

    fn release_download(&mut self) {
        if let (Some(view), Some(outbox)) = (self.download.take(), self.staging.outbox.get()) {
            drop(view);
            self.staging.unmap(outbox);
        }
    }
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.download.as_deref().unwrap_or(bytemuck::cast_slice(&self.host))
    }
}

impl DerefMut for Mapping {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.copy_download();
        bytemuck::cast_slice_mut(&mut self.host)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.release_download();
    }
}
