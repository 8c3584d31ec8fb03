//! The systems under comparison, and how each is opened.

mod cuda;
pub mod handwritten;
pub mod ours;
pub mod peer;

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use command_graph::{Backend, Device};
use tokio::runtime::Runtime;

use crate::row::Workload;
use crate::trial::Trial;
use handwritten::Gpu;
use peer::Peer;

#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub enum System {
    Vulkan,
    VulkanUnoptimized,
    VulkanShared,
    Wgpu,
    WgpuUnoptimized,
    HandwrittenWgpu,
    CudaGraphs,
    Cubecl,
}

impl System {
    /// The `system` and `optimized` fields of a result.
    pub fn fields(self) -> (&'static str, bool) {
        match self {
            Self::Vulkan => ("vulkan", true),
            Self::VulkanUnoptimized => ("vulkan", false),
            Self::VulkanShared => ("vulkan-shared", true),
            Self::Wgpu => ("wgpu", true),
            Self::WgpuUnoptimized => ("wgpu", false),
            Self::HandwrittenWgpu => ("handwritten-wgpu", false),
            Self::CudaGraphs => ("cuda-graphs", false),
            Self::Cubecl => ("cubecl", false),
        }
    }

    /// Whether it runs in a process of its own.
    pub fn is_peer(self) -> bool {
        matches!(self, Self::CudaGraphs | Self::Cubecl)
    }

    pub fn open(self, cubecl: Option<&Path>, runtime: &Runtime) -> Result<Opened> {
        let ours = |backend| -> Result<Opened> {
            let builder = Device::builder().backend(backend).optimize(self.fields().1);
            Ok(Opened::Ours(runtime.block_on(builder.build())?))
        };
        match self {
            Self::Vulkan | Self::VulkanUnoptimized => ours(Backend::Vulkan),
            Self::VulkanShared => Ok(Opened::Ours(runtime.block_on(open_shared())?)),
            Self::Wgpu | Self::WgpuUnoptimized => ours(Backend::Wgpu),
            Self::HandwrittenWgpu => Ok(Opened::Handwritten(runtime.block_on(Gpu::open())?)),
            Self::CudaGraphs => Ok(Opened::Cuda(Peer::start(cuda::compile()?)?)),
            Self::Cubecl => {
                let program = cubecl.context("it is not built; see benches/README.md")?;
                Ok(Opened::Cubecl(Peer::start(program.to_owned())?))
            }
        }
    }
}

/// command-graph on a device that was opened with wgpu, as a program that has one would.
async fn open_shared() -> Result<Device> {
    let adapter = Device::adapters().await?.swap_remove(0);
    let (device, queue) = adapter.request_device(&Device::wgpu_descriptor(&adapter)).await?;
    let builder = Device::builder().backend(Backend::Vulkan).optimize(true);
    Ok(builder.share(&device, &queue).build().await?)
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

pub enum Opened {
    Ours(Device),
    Handwritten(Gpu),
    Cuda(Peer),
    Cubecl(Peer),
}

impl Opened {
    pub fn adapter(&self) -> &str {
        match self {
            Self::Ours(device) => device.name(),
            Self::Handwritten(gpu) => &gpu.adapter,
            Self::Cuda(peer) | Self::Cubecl(peer) => &peer.adapter,
        }
    }

    /// `None` if the workload has no form for this system.
    pub fn prepare<'a>(&'a self, work: &'a dyn Workload) -> Result<Option<Box<dyn Trial + 'a>>> {
        match self {
            Self::Ours(device) => work.ours(device),
            Self::Handwritten(gpu) => {
                // A copy, so that bind groups and tuning belong to this row alone.
                let gpu = gpu.clone();
                Ok(work.handwritten(&gpu)?.map(|work| handwritten::trial(gpu, work)))
            }
            Self::Cuda(peer) => work.cuda().map(|job| peer.prepare(&job)).transpose(),
            Self::Cubecl(peer) => work.cubecl().map(|job| peer.prepare(&job)).transpose(),
        }
    }
}
