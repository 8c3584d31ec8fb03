//! Kernel launches.

use bytemuck::Pod;
use command_graph_core::buffer::Value;
use command_graph_core::command::{Argument, Command, KernelCommand, KernelSetting, Launch};
use command_graph_core::graph::NodeSpec;
use command_graph_core::shader::LocalSize;

use crate::{Buffer, Param, Sampler, Texture};

/// A size along one, two or three axes.
pub trait Dimensions: Copy {
    /// The number of axes.
    const AXES: usize;

    /// The size along x, y and z, with 1 for an axis that is left out.
    fn axes(self) -> [u32; 3];
}

impl Dimensions for u32 {
    const AXES: usize = 1;

    fn axes(self) -> [u32; 3] {
        [self, 1, 1]
    }
}

impl Dimensions for [u32; 2] {
    const AXES: usize = 2;

    fn axes(self) -> [u32; 3] {
        [self[0], self[1], 1]
    }
}

impl Dimensions for [u32; 3] {
    const AXES: usize = 3;

    fn axes(self) -> [u32; 3] {
        self
    }
}

/// A launch of a compute entry point, from [`Shader::kernel`](crate::Shader::kernel).
///
/// Every variable that the entry point uses must be given something. A later setting replaces an
/// earlier one of the same name, so a clone can serve as a template.
#[derive(Clone, Debug)]
#[must_use]
pub struct Kernel(NodeSpec);

super::commands!(Kernel);

impl Kernel {
    pub(crate) fn new(command: KernelCommand) -> Self {
        Self(Command::Kernel(command).into())
    }

    fn set(mut self, setting: KernelSetting) -> Self {
        if let Command::Kernel(kernel) = &mut self.0.command {
            kernel.set(setting);
        }
        self
    }

    /// Launches `global` invocations in groups of `group`, which must divide it.
    ///
    /// `group` sets an override-sized `@workgroup_size`, and must equal a fixed one.
    pub fn range<D: Dimensions>(self, global: D, group: D) -> Self {
        self.set(KernelSetting::Launch(Launch::Range(global.axes()))).group(group)
    }

    /// Launches exactly `size` invocations, masking the rest of the last groups. That needs a
    /// kernel without barriers, unless the groups happen to divide `size`.
    pub fn over(self, size: impl Dimensions) -> Self {
        self.set(KernelSetting::Launch(Launch::Over(size.axes())))
    }

    /// Launches the fewest whole groups that hold `size` invocations, so `cover(1)` is one group.
    ///
    /// This suits a kernel with barriers. The lanes beyond `size` run too, and the kernel must keep
    /// them from doing harm.
    pub fn cover(self, size: impl Dimensions) -> Self {
        self.set(KernelSetting::Launch(Launch::Cover(size.axes())))
    }

    /// Launches as many groups as `counts` holds when the node runs: one, two or three numbers.
    ///
    /// Counts over [`Limits::groups`](crate::Limits::groups) launch nothing and fail the run.
    pub fn indirect(self, counts: &Buffer<u32>) -> Self {
        self.set(KernelSetting::Launch(Launch::Indirect(counts.view.clone())))
    }

    /// Sets an override-sized `@workgroup_size`, for [`over`](Self::over), [`cover`](Self::cover)
    /// and [`indirect`](Self::indirect).
    pub fn group(self, size: impl Dimensions) -> Self {
        self.set(KernelSetting::Group(size.axes()))
    }

    /// Binds a buffer to the storage or uniform variable `name`.
    pub fn bind<T: Pod>(self, name: &str, buffer: &Buffer<T>) -> Self {
        self.set(KernelSetting::Argument(name.into(), Argument::Buffer(buffer.view.clone())))
    }

    /// Binds a texture to the sampled or storage texture variable `name`, whose type says whether
    /// layers are seen as an array or a cube. A storage variable takes one [level](Texture::level).
    pub fn texture(self, name: &str, texture: &Texture) -> Self {
        self.set(KernelSetting::Argument(name.into(), Argument::Buffer(texture.view.clone())))
    }

    /// Sets the sampler variable `name`. Each distinct sampler compiles a pipeline.
    pub fn sampler(self, name: &str, sampler: Sampler) -> Self {
        self.arg(name, sampler)
    }

    /// Gives a fixed value to the variable `name`, which the kernel only reads.
    pub fn arg<T: Pod>(self, name: &str, value: T) -> Self {
        self.set(KernelSetting::Argument(name.into(), Argument::Value(Value::of(value))))
    }

    /// Gives the variable `name` a value that can change between runs.
    pub fn param<T: Pod>(self, name: &str, param: &Param<T>) -> Self {
        self.set(KernelSetting::Argument(name.into(), Argument::Param(param.raw.clone())))
    }

    /// Sets the override `name`, or the specialization constant with that name or id, such as `"0"`.
    /// Each distinct value compiles a pipeline.
    pub fn constant(self, name: &str, value: impl Into<f64>) -> Self {
        self.set(KernelSetting::Constant(name.into(), value.into().to_bits()))
    }

    /// Sizes the workgroup array `name`, by setting the override that gives its length.
    pub fn local(self, name: &str, elements: u32) -> Self {
        self.set(KernelSetting::Local(name.into(), LocalSize::Elements(elements)))
    }

    /// As [`local`](Self::local), but in bytes, rounded up to whole elements.
    pub fn scratch(self, name: &str, bytes: u32) -> Self {
        self.set(KernelSetting::Local(name.into(), LocalSize::Bytes(bytes)))
    }

    /// Leaves the workgroup variable `name` unzeroed. What is read of it before it is written is
    /// then unspecified.
    pub fn for_overwrite(self, name: &str) -> Self {
        self.set(KernelSetting::ForOverwrite(name.into()))
    }
}
