//! Buffers. Small ones share a `VkBuffer`, so that one dispatch can reach many of them.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Arc, Weak};

use ash::vk;
use command_graph_core::{Result, error, unique_id};
use gpu_allocator::vulkan::{AllocationCreateDesc, AllocationScheme};
use gpu_allocator::{AllocationError, MemoryLocation};
use parking_lot::Mutex;
use wgpu::hal::api::Vulkan;

use super::shared::destroyed;
use super::{Context, failed};
use crate::{Allocation, Mapped, Usage, still_in_use};

/// Vulkan lets no device ask for a larger descriptor alignment.
const UNIT: u64 = 256;
/// Well within the 128 MiB that every device can bind at once.
const CHUNK_BYTES: u64 = 32 << 20;
const POOLED_BYTES: u64 = 1 << 20;

/// A `VkBuffer` and its memory.
#[derive(Debug)]
struct Buffer {
    context: Arc<Context>,
    id: u64,
    raw: vk::Buffer,
    memory: Option<gpu_allocator::vulkan::Allocation>,
}

impl Buffer {
    fn new(context: &Arc<Context>, size: u64, usage: Usage) -> Result<Self> {
        use vk::BufferUsageFlags as F;
        // gpu-allocator gives only coherent memory for the host-visible locations.
        let (flags, location) = match usage {
            Usage::Storage => (F::STORAGE_BUFFER | F::INDIRECT_BUFFER, MemoryLocation::GpuOnly),
            Usage::Table => (F::STORAGE_BUFFER, MemoryLocation::CpuToGpu),
            Usage::Staging => (F::STORAGE_BUFFER, MemoryLocation::GpuToCpu),
        };
        let info = vk::BufferCreateInfo::default()
            .size(size)
            .usage(flags | F::TRANSFER_SRC | F::TRANSFER_DST);
        // SAFETY: the size is not zero, and is within the device's limit.
        let raw =
            unsafe { context.raw.create_buffer(&info, None) }.map_err(failed("making a buffer"))?;
        let mut buffer = Self { context: context.clone(), id: unique_id(), raw, memory: None };

        // SAFETY: the buffer is live.
        let mut requirements = unsafe { context.raw.get_buffer_memory_requirements(raw) };
        requirements.alignment = requirements.alignment.max(64);
        let allocation_scheme = AllocationScheme::GpuAllocatorManaged;
        let request = AllocationCreateDesc {
            name: "",
            requirements,
            location,
            linear: true,
            allocation_scheme,
        };
        let memory = context.allocator.lock().allocate(&request).map_err(|error| match error {
            AllocationError::OutOfMemory | AllocationError::FailedToMap(_) => {
                error!(OutOfMemory, "out of memory for a buffer of {size} bytes")
            }
            other => error!(Internal, "no memory for a buffer of {size} bytes: {other}"),
        })?;
        let memory = buffer.memory.insert(memory);
        // SAFETY: the memory meets the buffer's requirements, and is freed only after it.
        unsafe { context.raw.bind_buffer_memory(raw, memory.memory(), memory.offset()) }
            .map_err(failed("binding a buffer's memory"))?;
        Ok(buffer)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: a command buffer that refers to the buffer holds it.
        unsafe { self.context.raw.destroy_buffer(self.raw, None) };
        if let Some(Err(error)) = self.memory.take().map(|m| self.context.allocator.lock().free(m))
        {
            tracing::warn!(%error, "could not free device memory");
        }
    }
}

struct Chunk {
    buffer: Buffer,
    free: Mutex<offset_allocator::Allocator>,
}

#[derive(Default)]
pub(super) struct Pool {
    /// The leases keep these alive.
    chunks: Mutex<Vec<Weak<Chunk>>>,
    /// Kept even when it is empty, for the next buffer.
    newest: Mutex<Option<Arc<Chunk>>>,
}

impl Pool {
    pub fn allocate(&self, context: &Arc<Context>, size: u64, usage: Usage) -> Result<Lease> {
        let size = size.max(1).next_multiple_of(16);
        let backing = if usage == Usage::Storage && size <= POOLED_BYTES {
            self.carve(context, size.div_ceil(UNIT) as u32)?
        } else {
            Backing::Own(Buffer::new(context, size, usage)?)
        };
        let lease = Lease { backing, size, usage, users: AtomicIsize::new(0) };
        if let Some(start) = lease.host_pointer() {
            // SAFETY: nothing else has the lease yet. The host must never see undefined bytes.
            unsafe { start.write_bytes(0, size as usize) };
        }
        Ok(lease)
    }

    fn carve(&self, context: &Arc<Context>, units: u32) -> Result<Backing> {
        let carve = |chunk: Arc<Chunk>| {
            let range = chunk.free.lock().allocate(units)?;
            Some(Backing::Pooled(chunk, range))
        };
        let (mut chunks, mut newest) = (self.chunks.lock(), self.newest.lock());
        if let Some(backing) = chunks.iter().rev().filter_map(Weak::upgrade).find_map(carve) {
            return Ok(backing);
        }
        let buffer = Buffer::new(context, CHUNK_BYTES, Usage::Storage)?;
        let free =
            offset_allocator::Allocator::with_max_allocs((CHUNK_BYTES / UNIT) as u32, 1 << 15);
        let chunk = newest.insert(Arc::new(Chunk { buffer, free: Mutex::new(free) }));
        chunks.retain(|chunk| chunk.strong_count() > 0);
        chunks.push(Arc::downgrade(chunk));
        carve(chunk.clone()).ok_or_else(|| error!(Internal, "a new chunk has no room"))
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}

enum Backing {
    Own(Buffer),
    Pooled(Arc<Chunk>, offset_allocator::Allocation),
    /// The user's, who may destroy it at any time.
    Imported {
        id: u64,
        raw: vk::Buffer,
        buffer: wgpu::Buffer,
    },
}

/// The value of [`Lease::users`] while the host has the memory.
const HOST: isize = -1;

pub(super) struct Lease {
    backing: Backing,
    size: u64,
    pub usage: Usage,
    /// For host-visible memory: [`HOST`], or the number of unfinished submits that use it.
    users: AtomicIsize,
}

impl Lease {
    pub fn import(buffer: &wgpu::Buffer) -> Result<Self> {
        // SAFETY: the handle goes to the driver only inside `holding`.
        let raw = unsafe { buffer.as_hal::<Vulkan>().map(|hal| hal.raw_handle()) };
        let raw = raw.ok_or_else(|| destroyed("buffer"))?;
        let backing = Backing::Imported { id: unique_id(), raw, buffer: buffer.clone() };
        Ok(Self { backing, size: buffer.size(), usage: Usage::Storage, users: AtomicIsize::new(0) })
    }

    pub fn imported(&self) -> Option<&wgpu::Buffer> {
        match &self.backing {
            Backing::Imported { buffer, .. } => Some(buffer),
            _ => None,
        }
    }

    /// Runs `work` while the buffer cannot be destroyed. That holds a lock of wgpu's, so `work`
    /// must not call wgpu.
    pub fn holding<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let hold = |buffer| {
            // SAFETY: the guard is only held.
            unsafe { wgpu::Buffer::as_hal::<Vulkan>(buffer) }.ok_or_else(|| destroyed("buffer"))
        };
        let _guard = self.imported().map(hold).transpose()?;
        Ok(work())
    }

    pub fn raw(&self) -> vk::Buffer {
        match &self.backing {
            Backing::Own(Buffer { raw, .. }) | Backing::Imported { raw, .. } => *raw,
            Backing::Pooled(chunk, _) => chunk.buffer.raw,
        }
    }

    fn host_pointer(&self) -> Option<NonNull<u8>> {
        let Backing::Own(buffer) = &self.backing else { return None };
        let memory = buffer.memory.as_ref().filter(|_| self.usage != Usage::Storage)?;
        memory.mapped_ptr().map(NonNull::cast)
    }

    /// Claims the memory for a submit, unless the host has it.
    pub fn claim_for_device(&self) -> bool {
        let one_more = |users| (users != HOST).then_some(users + 1);
        self.users.try_update(Ordering::Acquire, Ordering::Relaxed, one_more).is_ok()
    }

    pub fn release_from_device(&self) {
        self.users.fetch_sub(1, Ordering::Release);
    }

    fn claim_for_host(&self) -> Option<NonNull<u8>> {
        let start = self.host_pointer()?;
        self.users.compare_exchange(0, HOST, Ordering::Acquire, Ordering::Relaxed).ok()?;
        Some(start)
    }

    fn release_from_host(&self) {
        self.users.store(0, Ordering::Release);
    }
}

impl Allocation for Lease {
    fn place(&self) -> (u64, u64) {
        match &self.backing {
            Backing::Own(Buffer { id, .. }) | Backing::Imported { id, .. } => (*id, 0),
            Backing::Pooled(chunk, range) => (chunk.buffer.id, u64::from(range.offset) * UNIT),
        }
    }

    fn map(self: Arc<Self>) -> Result<Mapped> {
        let start = self.claim_for_host().ok_or_else(still_in_use)?;
        Ok(Box::new(Mapping {
            bytes: NonNull::slice_from_raw_parts(start, self.size as usize),
            lease: self,
        }))
    }

    fn try_write(&self, bytes: &[u8]) -> bool {
        let Some(start) = self.claim_for_host() else { return false };
        let count = bytes.len().min(self.size as usize);
        // SAFETY: the claim excludes the device and any mapping, so the two cannot overlap.
        unsafe { start.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), count) };
        self.release_from_host();
        true
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Backing::Pooled(chunk, range) = &self.backing {
            chunk.free.lock().free(*range);
        }
    }
}

impl std::fmt::Debug for Lease {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Lease").field("place", &self.place()).field("size", &self.size).finish()
    }
}

/// The host's claim on a lease.
struct Mapping {
    bytes: NonNull<[u8]>,
    lease: Arc<Lease>,
}

// SAFETY: a mapping owns its bytes as a `Box<[u8]>` would.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, the lease keeps them mapped, and the claim is ours.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for Mapping {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { self.bytes.as_mut() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.lease.release_from_host();
    }
}
