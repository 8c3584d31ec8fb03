//! Reusable command buffers, recorded with ash on the device that wgpu opened.
//!
//! Invariants: on a device of our own nobody else can reach wgpu's queue, so our lock is all that
//! the `VkQueue` needs; on a shared one, only wgpu touches it. Every object holds the [`Context`],
//! which holds wgpu's device, so the `VkDevice` outlives it. A fence holds its batch, and a batch
//! all that it refers to, until the device is done.

mod barrier;
mod context;
mod descriptors;
mod encode;
mod memory;
mod open;
mod pipeline;
mod pools;
mod rewrite;
mod shared;
mod submit;
mod timer;

use std::sync::Arc;

use ash::vk;
use command_graph_core::lower::{Lowered, Shape};
use command_graph_core::plan::Segment;
use command_graph_core::{Error, Result, error};

use crate::{Allocation, Backend, Fence, Handle, Info, Link, Resources, Usage, Uses};
use context::Context;

/// A PCI vendor id. What is tuned for it has been measured and tested on no other.
const NVIDIA: u32 = 0x10de;

#[derive(Debug)]
pub(crate) struct VulkanBackend {
    context: Arc<Context>,
    pool: memory::Pool,
}

impl VulkanBackend {
    pub fn open(adapter: &wgpu::Adapter, shared: Option<Arc<Link>>) -> Result<Self> {
        Ok(Self {
            context: Arc::new(Context::new(adapter, shared)?),
            pool: memory::Pool::default(),
        })
    }
}

impl Backend for VulkanBackend {
    fn info(&self) -> &Info {
        &self.context.info
    }

    fn link(&self) -> &Arc<Link> {
        &self.context.link
    }

    fn import(&self, buffer: &wgpu::Buffer) -> Result<Arc<dyn Allocation>> {
        crate::primer::prime_buffer(&self.context.link, buffer)?;
        Ok(Arc::new(memory::Lease::import(buffer)?))
    }

    fn allocate(&self, size: u64, usage: Usage) -> Result<Arc<dyn Allocation>> {
        Ok(Arc::new(self.pool.allocate(&self.context, size, usage)?))
    }

    fn compile(&self, shape: &Shape, shader: Lowered) -> Result<Handle> {
        Ok(Arc::new(pipeline::Pipeline::new(&self.context, shape, &shader)?))
    }

    fn encode(&self, segment: &Segment, resources: &dyn Resources, _: Uses) -> Result<Handle> {
        Ok(Arc::new(encode::Encoded::new(&self.context, segment, resources)?))
    }

    fn submit(&self, batch: &[Handle]) -> Result<Arc<dyn Fence>> {
        submit::submit(&self.context, batch)
    }
}

/// Makes a driver's error into ours.
fn failed(doing: &'static str) -> impl Fn(vk::Result) -> Error {
    move |result| match result {
        vk::Result::ERROR_DEVICE_LOST => error!(DeviceLost, "the device was lost while {doing}"),
        vk::Result::ERROR_OUT_OF_HOST_MEMORY
        | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY
        | vk::Result::ERROR_OUT_OF_POOL_MEMORY
        | vk::Result::ERROR_TOO_MANY_OBJECTS => error!(OutOfMemory, "out of memory while {doing}"),
        other => error!(Internal, "Vulkan returned {other:?} while {doing}"),
    }
}
