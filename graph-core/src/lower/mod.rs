//! Lowering: from a program to a shader that a driver can run.
//!
//! The `Binder` splits a program into a [`Shape`], which is all that its code depends on, and the
//! words and windows that one dispatch supplies. [`Shape::lower`] then writes the code. It imports
//! each kernel as a function and supplies buffer bases, bounds, `arrayLength`, tail masks, split
//! launches, guards, zeroed local memory and the cures for driver faults.

mod bind;
pub(crate) mod builder;
mod emit;
mod import;
mod linear_workgroup;
mod shape;
mod tiles;
mod types;
mod zero;

pub(crate) use bind::Binder;
pub use shape::{Shape, Structure};

/// The name of the entry point of every lowered shader.
pub const ENTRY_POINT: &str = "main";

/// A valid module whose bindings are all in group 0.
///
/// It keeps every access to a buffer in range on its own, and zeroes its own local memory.
#[derive(Debug)]
pub struct Lowered {
    pub module: naga::Module,
    pub info: naga::valid::ModuleInfo,
}
