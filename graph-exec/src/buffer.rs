//! Typed buffers.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use bytemuck::Pod;
use command_graph_backends::Usage;
use command_graph_core::buffer::{Element, Value, View};
use command_graph_core::command::Command;
use command_graph_core::refuse;

use crate::failure::AccessSet;
use crate::frame::check_length;
use crate::lease::{HandleToken, Lease};
use crate::{Device, Pending, Result, Submission, eager};

/// An array in device memory, or a slice of one. Clones and slices share the bytes.
pub struct Buffer<T> {
    pub(crate) view: View,
    device: Device,
    /// After `view`, so that the memory can be freed when the last handle goes.
    handles: Option<Arc<HandleToken>>,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> Buffer<T> {
    pub(crate) fn allocate(device: &Device, len: usize, data: Option<&[T]>) -> Result<Self> {
        let element = Element::of::<T>();
        let size = element.bytes_for(len, device.limits().buffer_bytes)?;
        let memory = device.0.backend.allocate(size, Usage::Storage)?;
        let buffer = Self::new(View::new(Lease::home(device, memory, None), size, element), device);

        // Whole words, padding included, which spares a kernel that would mind the neighbours.
        let words = buffer.view.widened();
        match data {
            Some(data) => buffer.upload(words, bytemuck::cast_slice(data))?,
            None => buffer.start(Command::Fill { dst: words, pattern: Value::of(0u32) }, None)?,
        };
        Ok(buffer)
    }

    pub(crate) fn new(view: View, device: &Device) -> Self {
        Self {
            handles: Lease::get_handle_token(&view.storage),
            view,
            device: device.clone(),
            element: PhantomData,
        }
    }

    fn with_view<U>(&self, view: View) -> Buffer<U> {
        Buffer {
            view,
            device: self.device.clone(),
            handles: self.handles.clone(),
            element: PhantomData,
        }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.view.count() as usize
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.view.size == 0
    }

    /// Names the whole buffer in errors and plans. The first name sticks.
    #[must_use]
    pub fn labeled(self, label: &str) -> Self {
        Self { view: self.view.labeled(label), ..self }
    }

    /// The elements in `range`. Nodes that use disjoint slices do not conflict.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let len = self.len();
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            refuse!(
                Range,
                "the slice {start}..{end} is not within the {len} elements of {}",
                self.view
            );
        }
        let size = size_of::<T>() as u64;
        Ok(self.with_view(self.view.part(start as u64 * size..end as u64 * size)))
    }

    /// The same bytes, as elements of another type.
    pub fn cast<U: Pod>(&self) -> Result<Buffer<U>> {
        let (view, element) = (&self.view, Element::of::<U>());
        if element.size == 0 || !view.size.is_multiple_of(element.size.into()) {
            refuse!(
                Type,
                "the {} bytes of {view} are not a whole number of `{element}`",
                view.size
            );
        }
        if !view.offset.is_multiple_of(align_of::<U>() as u64) {
            refuse!(Type, "{view} is not aligned for `{element}`");
        }
        Ok(self.with_view(view.clone().retyped(element)))
    }

    /// Copies the elements to the host, as they are after all earlier calls.
    ///
    /// The read is queued at the call. Dropping the future leaves the buffer usable.
    pub fn read(&self) -> Pending<Vec<T>> {
        let started = self.start(Command::Download { src: self.view.clone() }, None);
        self.unwrap_or_reject(started, false)
            .then(|outcome| outcome.only_download().map(bytemuck::pod_collect_to_vec))
    }

    /// Overwrites the elements, after all earlier calls and before all later ones.
    ///
    /// `data` is copied at the call, and the write happens whether or not the future is awaited.
    pub fn write(&self, data: &[T]) -> Pending<()> {
        let started = check_length(&self.view, data.len(), self.len())
            .and_then(|()| self.upload(self.view.clone(), bytemuck::cast_slice(data)));
        self.unwrap_or_reject(started, true).then(|_| Ok(()))
    }

    fn unwrap_or_reject(&self, started: Result<Submission>, is_write: bool) -> Submission {
        started.unwrap_or_else(|error| {
            Submission::from_rejection(
                &self.device,
                error,
                &AccessSet::from_view(&self.view, is_write),
            )
        })
    }

    fn upload(&self, dst: View, bytes: &[u8]) -> Result<Submission> {
        self.start(Command::Upload { dst, data: None }, Some(bytes))
    }

    /// Runs one command on this buffer.
    fn start(&self, command: Command, upload: Option<&[u8]>) -> Result<Submission> {
        if Lease::of(&self.view.storage).is_none() {
            refuse!(
                Misplaced,
                "{} has memory only inside a run; use an `Upload` or `Download` node",
                self.view
            );
        }
        let mut submission = Submission::done();
        eager::start(&self.device, Arc::default(), command.into(), upload, &mut submission)?;
        Ok(submission)
    }
}

impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self {
            view: self.view.clone(),
            device: self.device.clone(),
            handles: self.handles.clone(),
            ..*self
        }
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer<{}>({})", self.view.element, self.view)
    }
}
