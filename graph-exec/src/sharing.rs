//! Buffers that both graphs and the user's own wgpu code can reach.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use bytemuck::Pod;
use command_graph_backends::Link;
use command_graph_core::buffer::{Element, Kind, Storage, View};
use command_graph_core::{Shared, error, refuse};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use wgpu::BufferUsages;

use crate::failure::FailureMarks;
use crate::lease::Lease;
use crate::{Buffer, Device, Result};

const TRANSFERS: BufferUsages = BufferUsages::COPY_SRC.union(BufferUsages::COPY_DST);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Native {
    Buffer(wgpu::Buffer),
    Texture(wgpu::Texture),
}

/// The resources that stay referenced after their last handle, only for their unobserved failures.
const MAX_FAILED_IMPORTS: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct Imports(Arc<Mutex<ImportTables>>);

#[derive(Default)]
struct ImportTables {
    /// The storage that stands for each wgpu resource. With two for one, conflicts would go unseen.
    storages: FxHashMap<Native, Weak<Storage>>,
    /// The user may import one of these again, and must then get its failure. The oldest is first.
    failed: VecDeque<(Native, Arc<FailureMarks>)>,
}

/// An entry in [`Imports`], which goes when its storage does.
pub(crate) struct Import {
    pub native: Native,
    pub failure_marks: Arc<FailureMarks>,
    imports: Imports,
}

impl Imports {
    /// The storage that stands for `native`, which `make` makes if there is none.
    pub fn storage(&self, native: Native, make: impl FnOnce(Import) -> View) -> Shared<Storage> {
        let ImportTables { storages, failed } = &mut *self.0.lock();
        if let Some(storage) = storages.get(&native).and_then(Weak::upgrade) {
            return Shared(storage);
        }
        failed.retain(|(_, marks)| !marks.is_empty());
        let earlier = failed.iter().position(|(other, _)| *other == native);
        let failure_marks = earlier.and_then(|index| failed.remove(index)).map(|(_, marks)| marks);
        let failure_marks = failure_marks.unwrap_or_default();
        let storage =
            make(Import { native: native.clone(), failure_marks, imports: self.clone() }).storage;
        storages.insert(native, Arc::downgrade(&storage.0));
        storage
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        let mut tables = self.imports.0.lock();
        // The resource may have been imported again since its storage lost its last owner.
        if tables.storages.get(&self.native).is_some_and(|storage| storage.strong_count() == 0) {
            tables.storages.remove(&self.native);
        }
        if !self.failure_marks.is_empty() {
            tables.failed.push_back((self.native.clone(), self.failure_marks.clone()));
        }
        // It may own a user's error, so it is dropped after the lock.
        let oldest = (tables.failed.len() > MAX_FAILED_IMPORTS).then(|| tables.failed.pop_front());
        drop((tables, oldest));
    }
}

impl Device {
    /// Runs graphs on your own wgpu device and its queue, so that they can share its buffers and
    /// textures.
    ///
    /// A run sees all that you submitted before it. What you submit after it sees its results with
    /// no wait, unless it has a host task or is queued behind a run that has: await those first.
    /// Submitting a [`While`](crate::While) on shared resources blocks until the loop ends. The
    /// device's error handler and lost callback stay yours.
    ///
    /// wgpu runs your `map_async` and `on_submitted_work_done` callbacks on whichever thread
    /// submits or polls, ours included. From there, calls that queue or await work are refused.
    pub fn from_wgpu(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        Self::builder().share(device, queue).build_blocking()
    }

    /// The features and limits worth asking of `adapter` for [`from_wgpu`](Self::from_wgpu), to
    /// which you can add your own. A device without them works too, within its own limits.
    pub fn wgpu_descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
        command_graph_backends::descriptor(adapter)
    }

    pub(crate) fn shared_link(&self) -> Result<&Arc<Link>> {
        let link = self.0.backend.link();
        if !link.is_shared {
            refuse!(Unsupported, "only a device from `Device::from_wgpu` shares with wgpu code");
        }
        Ok(link)
    }

    /// Lets graphs use a buffer of yours, with no copy. It needs the usage `STORAGE`.
    ///
    /// Once you destroy the buffer, and while you have it mapped, runs that use it fail.
    pub fn import_buffer<T: Pod>(&self, buffer: &wgpu::Buffer) -> Result<Buffer<T>> {
        self.shared_link()?;
        let (size, usage) = (buffer.size(), buffer.usage());
        if !usage.contains(BufferUsages::STORAGE) {
            refuse!(Binding, "a buffer with {usage:?} cannot be imported; add the usage `STORAGE`");
        }
        if !size.is_multiple_of(4) {
            refuse!(Range, "a buffer of {size} bytes cannot be imported; make it a multiple of 4");
        }
        let (memory, element) = (self.0.backend.import(buffer)?, Element::of::<u8>());
        let storage = self.0.imports.storage(Native::Buffer(buffer.clone()), |import| {
            let kind = Kind::Shared { transfers: usage.contains(TRANSFERS) };
            View::of_kind(kind, Lease::home(self, memory, Some(import)), size, element)
        });
        Buffer::<u8>::new(View { storage, offset: 0, size, element }, self).cast()
    }

    /// A buffer of `len` zeroed elements that your own passes can use, through
    /// [`Buffer::as_wgpu`]. It has the usages `STORAGE`, `COPY_SRC` and `COPY_DST`, and `usage`.
    pub fn shared_buffer<T: Pod>(&self, len: usize, usage: BufferUsages) -> Result<Buffer<T>> {
        let size = Element::of::<T>().bytes_for(len, self.limits().buffer_bytes)?;
        let padded = size.max(1).next_multiple_of(command_graph_core::buffer::PADDING);
        let usage = usage | BufferUsages::STORAGE | TRANSFERS;
        let buffer = self.shared_link()?.create_buffer(padded, usage)?;
        self.import_buffer::<u8>(&buffer)?.slice(..size as usize)?.cast()
    }
}

impl<T> Buffer<T> {
    /// These elements as wgpu sees them, if the buffer is imported or
    /// [shared](Device::shared_buffer).
    pub fn as_wgpu(&self) -> Result<wgpu::BufferSlice<'_>> {
        match Lease::native(&self.view.storage) {
            Some(Native::Buffer(buffer)) => Ok(buffer.slice(self.view.bytes())),
            _ => Err(error!(
                Unsupported,
                "wgpu code cannot reach {}; make it with `Device::shared_buffer`", self.view
            )),
        }
    }
}
