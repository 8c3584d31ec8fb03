//! The device, and what all pipelines on it share.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use command_graph_core::Result;
use command_graph_core::lower::Shape;
use command_graph_core::texture::{Sampler, Wrap};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{Link, binding};

/// wgpu holds a write, and the buffer that it is for, until the next submit. None may ever come.
const MAX_UNSENT_WRITES: usize = 64;

#[derive(Debug)]
pub(super) struct Context {
    pub link: Arc<Link>,
    pub has_labels: bool,
    unsent_writes: AtomicUsize,
    layouts: Mutex<FxHashMap<Vec<wgpu::BindingType>, wgpu::BindGroupLayout>>,
    samplers: Mutex<FxHashMap<Sampler, wgpu::Sampler>>,
}

impl Deref for Context {
    type Target = Link;

    fn deref(&self) -> &Link {
        &self.link
    }
}

impl Context {
    pub fn new(link: Arc<Link>) -> Self {
        let (unsent_writes, layouts, samplers) = Default::default();
        Self { link, has_labels: crate::adapter::wants_labels(), unsent_writes, layouts, samplers }
    }

    /// wgpu copies the bytes in at the start of the next submit, after all earlier ones.
    pub fn write(&self, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        self.catching("writing a table", || self.queue.write_buffer(buffer, 0, bytes))?;
        if self.unsent_writes.fetch_add(1, Ordering::Relaxed) >= MAX_UNSENT_WRITES {
            // A refused submit leaves the write for the next.
            _ = self.submit(|| Ok([]));
        }
        Ok(())
    }

    /// As [`Link::submit`].
    pub fn submit<I: IntoIterator<Item = wgpu::CommandBuffer>>(
        &self,
        encode: impl FnOnce() -> Result<I>,
    ) -> Result<wgpu::SubmissionIndex> {
        self.unsent_writes.store(0, Ordering::Relaxed);
        self.link.submit(encode)
    }

    pub fn layout(&self, shape: &Shape) -> Result<wgpu::BindGroupLayout> {
        let buffers = shape.bindings().iter().copied().map(binding::of_buffer);
        let types =
            Vec::from_iter(buffers.chain(shape.handles().iter().copied().map(binding::of_handle)));
        if let Some(layout) = self.layouts.lock().get(&types) {
            return Ok(layout.clone());
        }
        let layout = self.catching("making a layout", || binding::layout(&self.device, &types))?;
        Ok(self.layouts.lock().entry(types).or_insert(layout).clone())
    }

    pub fn sampler(&self, sampler: Sampler) -> Result<wgpu::Sampler> {
        if let Some(raw) = self.samplers.lock().get(&sampler) {
            return Ok(raw.clone());
        }
        let (filter, mipmap_filter) = match sampler.is_linear() {
            true => (wgpu::FilterMode::Linear, wgpu::MipmapFilterMode::Linear),
            false => (wgpu::FilterMode::Nearest, wgpu::MipmapFilterMode::Nearest),
        };
        let wrap = match sampler.wrap() {
            Wrap::Clamp => wgpu::AddressMode::ClampToEdge,
            Wrap::Repeat => wgpu::AddressMode::Repeat,
            Wrap::Mirror => wgpu::AddressMode::MirrorRepeat,
        };
        let descriptor = wgpu::SamplerDescriptor {
            address_mode_u: wrap,
            address_mode_v: wrap,
            address_mode_w: wrap,
            mag_filter: filter,
            min_filter: filter,
            mipmap_filter,
            ..Default::default()
        };
        let raw = self.catching("making a sampler", || self.device.create_sampler(&descriptor))?;
        Ok(self.samplers.lock().entry(sampler).or_insert(raw).clone())
    }
}
