//! The back ends of `command-graph`: each turns the segments of a plan into something replayable.
//!
//! This crate is internal. It trusts the plans and shaders that `command-graph-core` makes.

#![deny(unsafe_code)]

mod adapter;
mod binding;
mod link;
mod primer;
mod texture;
#[cfg(vulkan)]
#[allow(unsafe_code)]
mod vulkan;
mod wgpu;

use std::any::Any;
use std::fmt;
use std::ops::DerefMut;
use std::sync::Arc;
use std::time::Duration;

use command_graph_core::lower::{Lowered, Shape};
use command_graph_core::plan::{Memory, Op, Segment};
use command_graph_core::target::Target;
use command_graph_core::{Result, error};

pub use adapter::{Source, adapters, descriptor, open};
pub use link::{Link, check_not_in_callback};
pub use texture::Texture;

/// How a finalized graph reaches the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BackendKind {
    /// Command buffers that are recorded once and submitted again and again.
    Vulkan,
    /// Portable wgpu commands, encoded ahead of need on another thread.
    Wgpu,
}

impl fmt::Display for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Vulkan => "vulkan",
            Self::Wgpu => "wgpu",
        })
    }
}

/// What is known of an open device.
#[derive(Debug)]
pub struct Info {
    pub kind: BackendKind,
    pub adapter: ::wgpu::AdapterInfo,
    pub target: Arc<Target>,
    /// The nanoseconds in a tick of the device's clock, if it has timestamps.
    pub tick: Option<f64>,
}

impl Info {
    /// Whether the device's work runs on the host's own cores.
    pub fn is_software(&self) -> bool {
        self.adapter.device_type == ::wgpu::DeviceType::Cpu
    }
}

/// A pipeline or an encoded segment, which only the back end that made it can use.
pub type Handle = Arc<dyn Any + Send + Sync>;

/// The whole contract of a back end. Everything that it returns keeps the device alive.
pub trait Backend: Send + Sync + fmt::Debug {
    fn info(&self) -> &Info;

    fn link(&self) -> &Arc<Link>;

    /// A buffer of the shared device, which has the usage `STORAGE`.
    fn import(&self, buffer: &::wgpu::Buffer) -> Result<Arc<dyn Allocation>>;

    /// The contents are unspecified.
    fn allocate(&self, size: u64, usage: Usage) -> Result<Arc<dyn Allocation>>;

    fn compile(&self, shape: &Shape, shader: Lowered) -> Result<Handle>;

    /// The result keeps alive the pipelines and allocations that `resources` gave it.
    fn encode(&self, segment: &Segment, resources: &dyn Resources, uses: Uses) -> Result<Handle>;

    /// Runs encoded segments one after another, and after all that was submitted before.
    fn submit(&self, batch: &[Handle]) -> Result<Arc<dyn Fence>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// Read and written by kernels.
    Storage,
    /// Written by the host, and read by kernels.
    Table,
    /// Host memory that transfers pass through.
    Staging,
}

/// How often an encoded segment is expected to be submitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Uses {
    Once,
    Many,
}

/// The host's exclusive view of staging memory, aligned to at least 16 bytes.
pub type Mapped = Box<dyn DerefMut<Target = [u8]> + Send + Sync>;

/// A range of memory.
pub trait Allocation: Any + Send + Sync + fmt::Debug {
    /// The id of the native buffer that the range lies in, and where it starts there.
    fn place(&self) -> (u64, u64);

    /// Lends staging memory to the host. Fails while it is lent, or in use by the device; and
    /// while it is lent, so does a submit that needs it.
    fn map(self: Arc<Self>) -> Result<Mapped>;

    /// Overwrites the start of a table, or of staging memory, for all later submits. Returns
    /// false, and does nothing, if an earlier submit might see that.
    fn try_write(&self, bytes: &[u8]) -> bool;
}

/// What the indices and names in a segment refer to.
pub trait Resources {
    fn pipeline(&self, shape: usize) -> &Handle;

    /// An allocation in the native buffer that holds `memory`, and the offset in that buffer
    /// that windows count from.
    fn memory(&self, memory: Memory) -> Result<(&Arc<dyn Allocation>, u64)>;

    fn port(&self, port: usize) -> Result<&Arc<dyn Allocation>>;

    /// What GPU debuggers call `op`. It is asked for only when they may be listening.
    fn label(&self, op: &Op) -> String;

    /// Staging memory for the ticks at which each operation starts and ends, as two `u64`.
    ///
    /// Given this, the operations run one at a time, so that each has a time of its own. The
    /// device must have timestamps, and the segment must finish before it is submitted again.
    fn timestamps(&self) -> Option<&Arc<dyn Allocation>>;
}

/// The end of one submit. It keeps the batch alive until then.
pub trait Fence: Send + Sync + fmt::Debug {
    /// Waits at most `timeout`, which may be zero, and says whether the batch has finished.
    fn wait(&self, timeout: Duration) -> Result<bool>;
}

fn downcast<T: Any + Send + Sync>(handle: Handle) -> Result<Arc<T>> {
    handle.downcast().map_err(|_| error!(Internal, "a back end was given another's object"))
}

/// Drivers take labels as C strings.
fn label(op: &Op, resources: &dyn Resources) -> String {
    resources.label(op).replace('\0', "\\0")
}

fn still_in_use() -> command_graph_core::Error {
    error!(Internal, "staging memory is still in use")
}
