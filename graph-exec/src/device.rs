//! The device, and the options that it is opened with.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytemuck::Pod;
use command_graph_backends as backends;
use command_graph_core::plan::Plan;
use command_graph_core::shader::in_background;
use command_graph_core::target::Target;
use command_graph_core::{error, refuse};

use crate::pipelines::Pipelines;
use crate::scheduler::DeviceThread;
use crate::sharing::Imports;
use crate::{Backend, Buffer, Limits, Queue, Result};

/// A GPU. Clones share it.
///
/// Dropping the last handle, buffers and futures included, waits for work that the GPU has begun.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    /// First, so that the thread has ended by the time the back end goes.
    pub scheduler: DeviceThread,
    pub pipelines: Pipelines,
    pub backend: Arc<dyn backends::Backend>,
    pub imports: Imports,
    pub optimize: bool,
    pub plan_hook: Option<PlanHook>,
}

type BackendHook =
    Arc<dyn Fn(Arc<dyn backends::Backend>) -> Arc<dyn backends::Backend> + Send + Sync>;
type PlanHook = Arc<dyn Fn(&mut Plan) + Send + Sync>;

/// An optional ability of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Feature {
    /// `f16`, after `enable f16;`.
    F16,
    /// `f64`, after `enable wgpu_f64;`.
    F64,
    /// `i16` and `u16`, after `enable wgpu_int16;`.
    I16,
    /// `i64` and `u64`.
    I64,
    /// All atomic operations on `i64` and `u64`.
    AtomicI64,
    /// Atomic addition on `f32` in storage buffers.
    AtomicF32,
    /// Subgroup built-ins and operations.
    Subgroups,
}

impl Device {
    /// Opens the fastest adapter, with every compute feature and limit that it has.
    ///
    /// wgpu's `WGPU_BACKEND`, `WGPU_ADAPTER_NAME` and `WGPU_POWER_PREF` narrow the choice.
    pub async fn new() -> Result<Self> {
        Self::builder().build().await
    }

    /// Every GPU that can run compute shaders, once each and the fastest first, for
    /// [`DeviceBuilder::adapter`]. The `WGPU_*` variables narrow the list as they narrow
    /// [`new`](Self::new), and an empty one is an error.
    pub async fn adapters() -> Result<Vec<wgpu::Adapter>> {
        off_thread(|| backends::adapters(None)).await
    }

    /// Options for opening a device.
    pub fn builder() -> DeviceBuilder {
        DeviceBuilder::default()
    }

    pub(crate) fn target(&self) -> &Arc<Target> {
        &self.0.backend.info().target
    }

    /// The adapter's name.
    pub fn name(&self) -> &str {
        &self.0.backend.info().adapter.name
    }

    /// The driver's version.
    pub fn driver(&self) -> &str {
        self.0.backend.info().adapter.driver_info.as_str()
    }

    /// The back end in use.
    pub fn backend(&self) -> Backend {
        self.0.backend.info().kind
    }

    /// Whether `finalize` optimises.
    pub fn optimizes(&self) -> bool {
        self.0.optimize
    }

    /// The limits on local memory, groups, subgroups and buffers.
    pub fn limits(&self) -> &Limits {
        &self.target().limits
    }

    /// Whether kernels on this device can use `feature`.
    pub fn supports(&self, feature: Feature) -> bool {
        use command_graph_core::target::Capabilities as C;
        self.target().capabilities.contains(match feature {
            Feature::F16 => C::SHADER_FLOAT16,
            Feature::F64 => C::FLOAT64,
            Feature::I16 => C::SHADER_INT16,
            Feature::I64 => C::SHADER_INT64,
            Feature::AtomicI64 => C::SHADER_INT64_ATOMIC_ALL_OPS,
            Feature::AtomicF32 => C::SHADER_FLOAT32_ATOMIC,
            Feature::Subgroups => C::SUBGROUP,
        })
    }

    /// Whether the device has the timestamps that [`profile`](crate::Executable::profile) needs.
    pub fn can_profile(&self) -> bool {
        self.0.backend.info().tick.is_some()
    }

    /// A buffer of `len` zeroed elements.
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        Buffer::allocate(self, len, None)
    }

    /// A buffer that holds a copy of `data`.
    pub fn buffer_from<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        Buffer::allocate(self, data.len(), Some(data))
    }

    /// A queue that runs each command as it is added.
    pub fn queue(&self) -> Queue<'static> {
        Queue::eager(self)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("name", &self.name())
            .field("backend", &self.backend())
            .finish()
    }
}

/// Options for opening a [`Device`]. Each beats the environment variable of the same meaning.
#[derive(Clone, Default)]
#[must_use]
pub struct DeviceBuilder {
    source: backends::Source,
    backend: Option<Backend>,
    optimize: Option<bool>,
    backend_hook: Option<BackendHook>,
    plan_hook: Option<PlanHook>,
}

impl DeviceBuilder {
    /// Opens this adapter, such as one of [`Device::adapters`], and not the fastest.
    pub fn adapter(self, adapter: &wgpu::Adapter) -> Self {
        Self { source: backends::Source::Adapter(adapter.clone()), ..self }
    }

    /// Opens nothing, and shares your device as [`Device::from_wgpu`] does.
    pub fn share(self, device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        Self { source: backends::Source::Shared(device.clone(), queue.clone()), ..self }
    }

    /// Insists on a back end, as `COMMAND_GRAPH_BACKEND=vulkan|wgpu` does.
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend: Some(backend), ..self }
    }

    /// Turns the optimiser on or off, as `COMMAND_GRAPH_OPTIMIZE=1|0` does. It is on by default.
    pub fn optimize(self, optimize: bool) -> Self {
        Self { optimize: Some(optimize), ..self }
    }

    /// Shows `hook` every plan before it is encoded.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn plan_hook(self, hook: impl Fn(&mut Plan) + Send + Sync + 'static) -> Self {
        Self { plan_hook: Some(Arc::new(hook)), ..self }
    }

    /// Has the device use what `hook` makes of its back end.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn backend_hook(
        self,
        hook: impl Fn(Arc<dyn backends::Backend>) -> Arc<dyn backends::Backend> + Send + Sync + 'static,
    ) -> Self {
        Self { backend_hook: Some(Arc::new(hook)), ..self }
    }

    /// Opens the device, on another thread.
    pub async fn build(self) -> Result<Device> {
        off_thread(move || self.build_blocking()).await
    }

    /// Opens the device on this thread.
    pub fn build_blocking(self) -> Result<Device> {
        let backends = [("vulkan", Backend::Vulkan), ("wgpu", Backend::Wgpu)];
        let backend = setting(self.backend, "COMMAND_GRAPH_BACKEND", backends)?;
        let optimize =
            setting(self.optimize, "COMMAND_GRAPH_OPTIMIZE", [("0", false), ("1", true)])?;
        let backend = backends::open(self.source, backend)?;
        let backend = self.backend_hook.iter().fold(backend, |backend, hook| hook(backend));
        tracing::info!(adapter = backend.info().adapter.name, backend = %backend.info().kind, "opened");
        Ok(Device(Arc::new(Inner {
            scheduler: DeviceThread::start(backend.clone())?,
            pipelines: Pipelines::default(),
            imports: Imports::default(),
            backend,
            optimize: optimize.unwrap_or(true),
            plan_hook: self.plan_hook,
        })))
    }
}

impl fmt::Debug for DeviceBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut builder = f.debug_struct("DeviceBuilder");
        builder.field("backend", &self.backend).field("optimize", &self.optimize).finish()
    }
}

/// `chosen` or, failing that, what the environment variable `name` says.
fn setting<T: Copy>(chosen: Option<T>, name: &str, choices: [(&str, T); 2]) -> Result<Option<T>> {
    let Some(text) = std::env::var_os(name).filter(|text| chosen.is_none() && !text.is_empty())
    else {
        return Ok(chosen);
    };
    match choices.iter().find(|(word, _)| text.eq_ignore_ascii_case(word)) {
        Some(&(_, value)) => Ok(Some(value)),
        None => refuse!(
            Config,
            "{name} is {text:?}; set it to `{}` or `{}`",
            choices[0].0,
            choices[1].0
        ),
    }
}

/// Starts blocking `work` on the compiler's threads. Awaiting it needs no particular runtime.
pub(crate) fn off_thread<T: Send + 'static, F: FnOnce() -> Result<T> + Send + 'static>(
    work: F,
) -> impl Future<Output = Result<T>> + Send + use<T, F> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let span = tracing::Span::current();
    // Sending runs a waker, or else drops the result. A panic in either would abort the process.
    let send = |result| _ = catch_unwind(AssertUnwindSafe(|| drop(sender.send(result))));
    in_background(move || span.in_scope(work), send);
    async { receiver.await.unwrap_or_else(|_| Err(error!(Internal, "a compiler thread vanished"))) }
}
