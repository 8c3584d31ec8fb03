//! The graph, compiler and planner behind `command-graph`. Graph in, [`plan::Plan`] out.
//!
//! Nothing here touches a device. Data flows one way:
//! [`command`] → [`graph`] → [`compile`] → [`plan`] → [`lower`].

#![forbid(unsafe_code)]

#[macro_use]
mod error;

pub mod buffer;
mod builtin;
mod call;
pub mod command;
pub mod compile;
pub mod graph;
pub mod inspect;
pub mod lower;
mod optimize;
pub mod plan;
pub mod shader;
pub mod spirv_words;
pub mod target;
pub mod texture;

pub use error::{Error, ErrorKind, Result};

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A number that no other call in this process returns.
pub fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// An [`Arc`] that compares and hashes by identity.
pub struct Shared<T: ?Sized>(pub Arc<T>);

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: ?Sized> Eq for Shared<T> {}

impl<T: ?Sized> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).cast::<()>().hash(state);
    }
}

impl<T: ?Sized> std::ops::Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> std::fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Shared<{}>", std::any::type_name::<T>())
    }
}
