//! Changes to an executable.

use bytemuck::Pod;
use command_graph_core::buffer::Value;
use command_graph_core::command::{Argument, KernelSetting, Launch};
use command_graph_core::graph::Edit;
use command_graph_core::shader::LocalSize;

use crate::{Buffer, Command, Dimensions, NodeId, Sampler, Texture};

/// A list of changes for [`Executable::update`](crate::Executable::update), which makes all of
/// them or none. Methods that [`Kernel`](crate::Kernel) has too mean what they do there.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Update(pub(crate) Vec<Edit>);

impl Update {
    /// No changes yet.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, edit: Edit) -> Self {
        self.0.push(edit);
        self
    }

    fn set(self, node: NodeId, setting: KernelSetting) -> Self {
        self.with(Edit::Set(node, setting))
    }

    /// Binds another buffer to a kernel's variable, or to a subgraph's input.
    pub fn bind<T: Pod>(self, node: NodeId, name: &str, buffer: &Buffer<T>) -> Self {
        self.set(node, KernelSetting::Argument(name.into(), Argument::Buffer(buffer.view.clone())))
    }

    /// Binds another texture to a kernel's variable.
    pub fn texture(self, node: NodeId, name: &str, texture: &Texture) -> Self {
        self.set(node, KernelSetting::Argument(name.into(), Argument::Buffer(texture.view.clone())))
    }

    /// Changes a sampler.
    pub fn sampler(self, node: NodeId, name: &str, sampler: Sampler) -> Self {
        self.arg(node, name, sampler)
    }

    /// Changes a fixed value. For one that changes often, a [`Param`](crate::Param) is far cheaper.
    pub fn arg<T: Pod>(self, node: NodeId, name: &str, value: T) -> Self {
        self.set(node, KernelSetting::Argument(name.into(), Argument::Value(Value::of(value))))
    }

    /// Changes a kernel's range and group.
    pub fn range<D: Dimensions>(self, node: NodeId, global: D, group: D) -> Self {
        self.set(node, KernelSetting::Launch(Launch::Range(global.axes())))
            .set(node, KernelSetting::Group(group.axes()))
    }

    /// Launches a kernel over another size.
    pub fn over(self, node: NodeId, size: impl Dimensions) -> Self {
        self.set(node, KernelSetting::Launch(Launch::Over(size.axes())))
    }

    /// Launches a kernel in the whole groups that cover another size.
    pub fn cover(self, node: NodeId, size: impl Dimensions) -> Self {
        self.set(node, KernelSetting::Launch(Launch::Cover(size.axes())))
    }

    /// Changes an override.
    pub fn constant(self, node: NodeId, name: &str, value: impl Into<f64>) -> Self {
        self.set(node, KernelSetting::Constant(name.into(), value.into().to_bits()))
    }

    /// Resizes a workgroup array, in elements.
    pub fn local(self, node: NodeId, name: &str, elements: u32) -> Self {
        self.set(node, KernelSetting::Local(name.into(), LocalSize::Elements(elements)))
    }

    /// Resizes a workgroup array, in bytes.
    pub fn scratch(self, node: NodeId, name: &str, bytes: u32) -> Self {
        self.set(node, KernelSetting::Local(name.into(), LocalSize::Bytes(bytes)))
    }

    /// Turns a node on or off. One that is off acts as an empty node.
    pub fn enable(self, node: NodeId, enabled: bool) -> Self {
        self.with(Edit::Enable(node, enabled))
    }

    /// Gives a node another command: a new kernel, say, or a copy's new arguments. Its edges stay.
    pub fn replace(self, node: NodeId, command: impl Command) -> Self {
        self.with(Edit::Replace(node, Box::new(command.into_spec())))
    }

    /// Has every node that uses `old`, or a slice of it, use `new` instead.
    pub fn rebind<T: Pod>(self, old: &Buffer<T>, new: &Buffer<T>) -> Self {
        self.with(Edit::Move(vec![(old.view.clone(), new.view.clone())]))
    }

    /// Exchanges two buffers in every node.
    pub fn swap<T: Pod>(self, a: &Buffer<T>, b: &Buffer<T>) -> Self {
        let (a, b) = (a.view.clone(), b.view.clone());
        self.with(Edit::Move(vec![(a.clone(), b.clone()), (b, a)]))
    }
}
