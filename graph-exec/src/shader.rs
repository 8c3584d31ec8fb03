//! Shaders.

use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use command_graph_core::buffer::Value;
use command_graph_core::command::{Argument, KernelCommand, Name, assign};
use command_graph_core::shader as core;

use crate::{Buffer, Kernel, Param, Result};

/// A checked shader module. Clones share it, and its compiled kernels.
///
/// It serves any device, unless it has been [bound](Self::bind) to the buffers of one.
#[derive(Clone)]
pub struct Shader {
    module: Arc<core::Shader>,
    /// What each kernel starts with.
    arguments: Arc<Vec<(Name, Argument)>>,
}

impl Shader {
    /// Parses and checks WGSL. An error shows the line and the source.
    pub fn wgsl(source: &str) -> Result<Self> {
        core::Shader::wgsl(source, "wgsl").map(Self::new)
    }

    /// Reads a shader from a file. An error shows the path, the line and the source.
    ///
    /// `.spv` is SPIR-V, `.comp` and `.glsl` are GLSL, and all else is WGSL. Text is UTF-8, or
    /// UTF-16 with a byte order mark.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        core::Shader::from_file(path.as_ref()).map(Self::new)
    }

    /// Compiles a GLSL compute shader for Vulkan with glslang. Its entry point is `main`.
    ///
    /// A block binds by its instance name. One without binds by its member's name if it has just
    /// one, and otherwise by the block's name. The sampler of a `sampler2D image` is
    /// `"image_sampler"`, and an element of an array of descriptors is `"name[0]"`.
    /// [`Kernel::constant`] sets a specialization constant, by its name or its id.
    ///
    /// A construct that cannot be represented is an [`Unsupported`](crate::ErrorKind::Unsupported)
    /// error that names it. If the shader has specialization constants, which may disable that
    /// code, the error comes when a kernel is added to a graph. `#include` is an error too.
    #[cfg(feature = "glsl")]
    pub fn glsl(source: &str) -> Result<Self> {
        core::Shader::glsl(source, "glsl").map(Self::new)
    }

    /// Validates the bytes of a SPIR-V module, in either byte order.
    ///
    /// Names and errors are as for GLSL. In a module stripped of names, a resource is
    /// `"set.binding"`, the push constants are `"push"`, and a specialization constant is its id.
    #[cfg(feature = "spirv")]
    pub fn spirv(bytes: &[u8]) -> Result<Self> {
        core::Shader::spirv(bytes, "the shader").map(Self::new)
    }

    /// Checks a module that was built or composed with [`naga`].
    pub fn naga(module: naga::Module) -> Result<Self> {
        core::Shader::naga(module).map(Self::new)
    }

    fn new(shader: core::Shader) -> Self {
        Self { module: Arc::new(shader), arguments: Arc::default() }
    }

    fn with(mut self, name: &str, argument: Argument) -> Self {
        assign(Arc::make_mut(&mut self.arguments), name.into(), argument);
        self
    }

    /// Does [`Kernel::bind`] for every later [`kernel`](Self::kernel) that uses the variable `name`.
    ///
    /// A kernel's own setting wins. Other clones of the shader are not affected.
    #[must_use]
    pub fn bind<T: Pod>(self, name: &str, buffer: &Buffer<T>) -> Self {
        self.with(name, Argument::Buffer(buffer.view.clone()))
    }

    /// As [`bind`](Self::bind), for [`Kernel::arg`].
    #[must_use]
    pub fn arg<T: Pod>(self, name: &str, value: T) -> Self {
        self.with(name, Argument::Value(Value::of(value)))
    }

    /// As [`bind`](Self::bind), for [`Kernel::param`].
    #[must_use]
    pub fn param<T: Pod>(self, name: &str, param: &Param<T>) -> Self {
        self.with(name, Argument::Param(param.raw.clone()))
    }

    /// A command that launches the compute entry point `name`.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let entry = self.module.entry(name)?;
        // A misspelt name stays, for `add` to refuse.
        let wanted = self.arguments.iter().filter(|(name, _)| !entry.ignores(name));
        let arguments = wanted.cloned().collect();
        Ok(Kernel::new(KernelCommand { arguments, ..KernelCommand::new(entry) }))
    }
}

impl std::fmt::Debug for Shader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shader").finish_non_exhaustive()
    }
}
