//! The portable back end.
//!
//! wgpu consumes a command buffer on submit. So pipelines and bind groups are built once, and a
//! thread keeps a few finished command buffers in stock for each segment.

mod context;
mod encode;
mod memory;
mod pipeline;
mod submit;
mod timer;

use std::sync::Arc;

use command_graph_core::Result;
use command_graph_core::lower::{Lowered, Shape};
use command_graph_core::plan::Segment;

use crate::{Allocation, Backend, BackendKind, Fence, Handle, Info, Link, Resources, Usage, Uses};
use context::Context;

#[derive(Debug)]
pub(crate) struct WgpuBackend {
    info: Info,
    context: Arc<Context>,
    restocker: submit::Restocker,
}

impl WgpuBackend {
    pub fn new(link: Arc<Link>) -> Result<Self> {
        Ok(Self {
            info: Info::new(BackendKind::Wgpu, &link, crate::adapter::target(&link)),
            context: Arc::new(Context::new(link)),
            restocker: submit::Restocker::start()?,
        })
    }
}

impl Backend for WgpuBackend {
    fn info(&self) -> &Info {
        &self.info
    }

    fn link(&self) -> &Arc<Link> {
        &self.context.link
    }

    fn import(&self, buffer: &wgpu::Buffer) -> Result<Arc<dyn Allocation>> {
        crate::primer::prime_buffer(&self.context, buffer)?;
        Ok(Arc::new(memory::Buffer::of(&self.context, buffer.clone())))
    }

    fn allocate(&self, size: u64, usage: Usage) -> Result<Arc<dyn Allocation>> {
        let size = size.max(1).next_multiple_of(16);
        Ok(match usage {
            Usage::Storage | Usage::Table => Arc::new(memory::Buffer::new(&self.context, size)?),
            Usage::Staging => Arc::new(memory::Staging::new(&self.context, size)?),
        })
    }

    fn compile(&self, shape: &Shape, shader: Lowered) -> Result<Handle> {
        Ok(Arc::new(pipeline::Pipeline::new(&self.context, shape, shader)?))
    }

    fn encode(&self, segment: &Segment, resources: &dyn Resources, uses: Uses) -> Result<Handle> {
        let encoded = Arc::new(encode::Encoded::new(&self.context, segment, resources, uses)?);
        self.restocker.order(&encoded);
        Ok(encoded)
    }

    fn submit(&self, batch: &[Handle]) -> Result<Arc<dyn Fence>> {
        Ok(Arc::new(submit::submit(&self.context, &self.restocker, batch)?))
    }
}
