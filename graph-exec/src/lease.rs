//! The device memory behind a buffer or a texture, which the graph's types carry without knowing it.

use std::sync::{Arc, Weak};

use command_graph_backends::Allocation;
use command_graph_core::Shared;
use command_graph_core::buffer::{Home, Storage};
use parking_lot::Mutex;

use crate::Device;
use crate::failure::FailureMarks;
use crate::sharing::{Import, Native};

/// What keeps the memory of a buffer or a texture alive.
pub(crate) struct Lease {
    pub allocation: Arc<dyn Allocation>,
    pub failure_marks: Arc<FailureMarks>,
    handle_token: Mutex<Weak<HandleToken>>,
    import: Option<Import>,
}

impl Lease {
    pub fn home(device: &Device, memory: Arc<dyn Allocation>, import: Option<Import>) -> Home {
        let (allocation, offset) = memory.place();
        let lease = Self {
            allocation: memory,
            failure_marks: import
                .as_ref()
                .map(|import| import.failure_marks.clone())
                .unwrap_or_default(),
            handle_token: Mutex::default(),
            import,
        };
        Home::Device {
            device: device.target().id,
            allocation,
            offset,
            lease: Shared(Arc::new(lease)),
        }
    }

    /// What each of the user's handles to `storage` holds. `None` for a transient or an input.
    pub fn get_handle_token(storage: &Storage) -> Option<Arc<HandleToken>> {
        let mut current = Self::of(storage)?.handle_token.lock();
        let token = current.upgrade().unwrap_or_default();
        *current = Arc::downgrade(&token);
        Some(token)
    }

    /// The wgpu resource that `storage` stands for, if there is one.
    pub fn native(storage: &Storage) -> Option<&Native> {
        Some(&Self::of(storage)?.import.as_ref()?.native)
    }

    pub fn of(storage: &Storage) -> Option<&Self> {
        match &storage.home {
            Home::Device { lease, .. } => lease.downcast_ref(),
            _ => None,
        }
    }

    /// Whether only graphs hold the buffer now.
    pub fn is_abandoned(&self) -> bool {
        self.handle_token.lock().strong_count() == 0
    }

    /// Has `listener` called when the user drops the last handle, unless that has happened.
    pub fn add_drop_listener(&self, listener: &Weak<dyn DropListener>) {
        let Some(token) = self.handle_token.lock().upgrade() else { return };
        let mut listeners = token.listeners.lock();
        listeners.retain(|other| other.strong_count() > 0 && !other.ptr_eq(listener));
        listeners.push(listener.clone());
    }
}

/// A cache that must not be the only owner of a buffer or texture.
pub(crate) trait DropListener: Send + Sync {
    fn release_abandoned_resources(&self);
}

/// Shared by all of the user's handles to one buffer or texture.
#[derive(Default)]
pub(crate) struct HandleToken {
    listeners: Mutex<Vec<Weak<dyn DropListener>>>,
}

impl Drop for HandleToken {
    fn drop(&mut self) {
        let listeners = self.listeners.get_mut().iter().filter_map(Weak::upgrade);
        listeners.for_each(|listener| listener.release_abandoned_resources());
    }
}
