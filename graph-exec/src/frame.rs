//! The host memory of one run: a piece for each of the plan's ports.
//!
//! Frames are reused, and each keeps the segments that were encoded for it. So a steady stream of
//! runs encodes nothing, however many are in flight.

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use bytemuck::Pod;
use command_graph_backends::{Allocation, Handle, Mapped};
use command_graph_core::buffer::Element;
use command_graph_core::plan::PortRole;
use command_graph_core::{error, refuse};
use parking_lot::Mutex;

use crate::version::{EncodedSegments, StagingSet, Version};
use crate::{Passes, Result};

/// Returns its memory to the version's pool when dropped.
pub(crate) struct Frame {
    pub version: Arc<Version>,
    /// `None` only while the frame is being dropped.
    staging: Option<StagingSet>,
    segments: EncodedSegments,
}

impl Frame {
    pub fn take(version: &Arc<Version>) -> Result<Arc<Self>> {
        let (staging, segments) = version.staging.acquire_set(&*version.backend)?;
        Ok(Arc::new(Self { version: version.clone(), staging: Some(staging), segments }))
    }

    pub fn bytes(&self) -> u64 {
        self.version.staging.set_bytes()
    }

    pub fn ports(&self) -> &[Arc<dyn Allocation>] {
        self.staging.as_ref().map_or(&[], |staging| &staging.allocations)
    }

    /// The segment, as it is encoded for this frame.
    pub fn encoded(&self, segment: usize) -> Result<Handle> {
        let cell = &self.segments[segment];
        if let Some(encoded) = cell.get() {
            return Ok(encoded.clone());
        }
        let encoded = self.version.encode(&self.version.plan.segments[segment], self.ports())?;
        Ok(cell.get_or_init(|| encoded).clone())
    }

    /// Lends a port's data to the host. The device must have finished with it.
    pub fn map(self: &Arc<Self>, port: usize) -> Result<Payload> {
        let memory = self.ports()[port].clone().map()?;
        let port = &self.version.plan.ports[port];
        Ok(Payload {
            memory,
            bytes: port.payload.clone(),
            element: port.element,
            witness: None,
            _frame: self.clone(),
        })
    }

    /// Fills each upload that is not `given` with the data that it was recorded with.
    pub fn fill_defaults(self: &Arc<Self>, given: impl Fn(usize) -> bool) -> Result<()> {
        for (index, port) in self.version.plan.ports.iter().enumerate() {
            if let (PortRole::Upload { data: Some(data) }, false) = (&port.role, given(index)) {
                self.map(index)?.copy_from_slice(data);
            }
        }
        Ok(())
    }

    /// The ports of the `While` nodes that reached their iteration limit.
    pub fn find_capped_loops(self: &Arc<Self>) -> Result<Vec<usize>> {
        let mut capped_loops = Vec::new();
        for (index, port) in self.version.plan.ports.iter().enumerate() {
            if matches!(port.role, PortRole::Passes)
                && Passes::from_report(&self.map(index)?).hit_cap
            {
                capped_loops.push(index);
            }
        }
        Ok(capped_loops)
    }

    /// Fails if the device rejected an indirect launch, or the driver ended a kernel's loops early.
    pub fn check_reports(self: &Arc<Self>) -> Result<()> {
        (0..self.version.plan.ports.len()).try_for_each(|port| self.check_status_port(port))
    }

    /// Passes if the port of this `index` holds no status.
    pub fn check_status_port(self: &Arc<Self>, index: usize) -> Result<()> {
        let plan = &self.version.plan;
        let port = &plan.ports[index];
        match &port.role {
            PortRole::RefusedCounts => {
                let limit = self.version.backend.info().target.limits.groups;
                check_indirect_counts(self.map(index)?.elements(), limit)
                    .map_err(|error| error.at(plan.name(port.origin)))
            }
            PortRole::LoopCapStatus { origins, cap } => {
                let status = self.map(index)?;
                let Some(failed) = status.elements::<u32>().iter().position(|&word| word != 0)
                else {
                    return Ok(());
                };
                let error = error!(
                    Limit,
                    "the driver ends an invocation's loops after {cap} iterations in all, and this \
                     kernel reached that cap, so its results are incomplete; divide the work among \
                     more invocations, or use Mesa 26.2 or later, or a GPU"
                );
                Err(error.at(plan.name(origins[failed])))
            }
            _ => Ok(()),
        }
    }
}

/// `counts` are those that the device rejected, or zeros.
fn check_indirect_counts(counts: &[u32], limit: [u32; 3]) -> Result<()> {
    if counts != [0; 3] {
        refuse!(
            Limit,
            "an indirect launch of {counts:?} groups is over the device's limit of {limit:?}, \
             or has over 2^32 invocations along an axis, and did not run"
        );
    }
    Ok(())
}

impl Drop for Frame {
    fn drop(&mut self) {
        if let Some(staging) = self.staging.take() {
            self.version.staging.release_set(staging);
        }
    }
}

pub(crate) fn check_length(holder: impl std::fmt::Display, given: usize, len: usize) -> Result<()> {
    if given != len {
        refuse!(Range, "{holder} has {len} elements, but was given {given}");
    }
    Ok(())
}

/// Copies between slices of one length. One core is several times slower at that than the bus that
/// the bytes go over next, so a large copy is shared among threads.
pub(crate) fn copy_bytes(dst: &mut [u8], src: &[u8]) {
    const PIECE_BYTES: usize = 4 << 20;
    const MAX_THREADS: usize = 8;
    if src.len() < 2 * PIECE_BYTES {
        return dst.copy_from_slice(src);
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let pieces = Mutex::new(dst.chunks_mut(PIECE_BYTES).zip(src.chunks(PIECE_BYTES)));
    let work = || {
        std::iter::from_fn(|| pieces.lock().next()).for_each(|(to, from)| to.copy_from_slice(from))
    };
    std::thread::scope(|scope| {
        for _ in 1..(src.len() / PIECE_BYTES).min(cores).min(MAX_THREADS) {
            // If no thread can be had, this one does its share.
            _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
}

/// The data of one port, lent to the host.
pub struct Payload {
    memory: Mapped,
    bytes: Range<usize>,
    element: Element,
    /// Lets the lender tell whether this is still held.
    pub(crate) witness: Option<Arc<()>>,
    _frame: Arc<Frame>,
}

impl Payload {
    /// Must pass before the bytes are taken as elements of any type but `u32` and `u8`.
    pub(crate) fn check<T: Pod>(&self) -> Result<()> {
        Element::of::<T>().check_is(self.element, "its buffer")?;
        if !self.is_empty() && bytemuck::try_cast_slice::<u8, T>(self).is_err() {
            refuse!(Type, "host memory cannot be aligned for `{}`", self.element);
        }
        Ok(())
    }

    pub(crate) fn elements<T: Pod>(&self) -> &[T] {
        bytemuck::try_cast_slice(self).unwrap_or_default()
    }

    pub(crate) fn elements_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::try_cast_slice_mut(self).unwrap_or_default()
    }
}

impl Deref for Payload {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.bytes.clone()]
    }
}

impl DerefMut for Payload {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.bytes.clone()]
    }
}

impl std::fmt::Debug for Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes of `{}`", self.bytes.len(), self.element)
    }
}

impl std::fmt::Debug for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Frame").field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}
