//! CUDA Graphs for any GPU that wgpu reaches.
//!
//! Record commands into a [`CommandGraph`], [`finalize`](CommandGraph::finalize) it once, and
//! replay the [`Executable`] as often as you like. A run gives the result of running its nodes one
//! at a time, in recording order; the library works out which of them can run side by side.
//!
//! ```
//! use command_graph::{CommandGraph, Device, Shader};
//!
//! # fn main() -> command_graph::Result<()> { futures_lite::future::block_on(async {
//! let device = Device::new().await?;
//! let shader = Shader::wgsl(
//!     "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
//!      @compute @workgroup_size(64)
//!      fn double(@builtin(global_invocation_id) id: vec3u) { data[id.x] *= 2u; }",
//! )?;
//! let data = device.buffer_from(&[1u32, 2, 3])?;
//!
//! let mut graph = CommandGraph::new(&device);
//! graph.add(shader.kernel("double")?.over(3).bind("data", &data))?;
//! graph.finalize()?.submit_n(2).await?;
//! assert_eq!(data.read().await?, [4, 8, 12]);
//! # Ok(()) }) }
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod buffer;
mod command;
mod device;
mod eager;
mod executable;
mod failure;
mod frame;
mod graph;
mod lease;
mod outcome;
mod param;
mod pending;
mod pipelines;
mod profile;
mod queue;
mod scheduler;
mod shader;
mod sharing;
mod staged;
mod texture;
mod update;
mod version;

pub use buffer::Buffer;
pub use command::{
    BufferCopy, Command, Dimensions, Download, Empty, Fill, HostBuffers, HostRead, HostResult,
    HostTask, HostWrite, If, Kernel, Reading, Repeat, Subgraph, Switch, TextureCopy, Upload, While,
    Writing,
};
pub use command_graph_backends::BackendKind as Backend;
pub use command_graph_core::command::NodeKind;
pub use command_graph_core::graph::NodeId;
pub use command_graph_core::target::Limits;
pub use command_graph_core::texture::Sampler;
pub use command_graph_core::{Error, ErrorKind, Result, plan};
pub use device::{Device, DeviceBuilder, Feature};
pub use executable::{Executable, Run};
pub use graph::CommandGraph;
pub use outcome::{Outcome, Passes};
pub use param::Param;
pub use pending::{Pending, Submission};
pub use profile::{Activity, NodeTime, Profile, ProfileEntry};
pub use queue::Queue;
pub use shader::Shader;
pub use texture::Texture;
pub use update::Update;
pub use {bytemuck, half::f16, naga, wgpu};
