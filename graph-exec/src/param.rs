//! Values that change between runs.

use std::marker::PhantomData;

use bytemuck::Pod;
use command_graph_core::buffer::{self as core, Value};

/// A value that kernels read and that [`Executable::set`](crate::Executable::set) changes between
/// runs. Any number of nodes and graphs may share one; each executable has its own value for it.
#[derive(Clone, Debug)]
pub struct Param<T> {
    pub(crate) raw: core::Param,
    element: PhantomData<fn(T) -> T>,
}

impl<T: Pod> Param<T> {
    /// A parameter that is `initial` until it is set.
    pub fn new(initial: T) -> Self {
        Self::from_raw(core::Param::new(Value::of(initial)))
    }

    pub(crate) fn from_raw(raw: core::Param) -> Self {
        Self { raw, element: PhantomData }
    }
}
