//! A row: one piece of work, written once for each system that can run it.

use anyhow::Result;
use command_graph::Device;

use crate::systems::System;
use crate::systems::handwritten::{Gpu, Handwritten};
use crate::systems::peer::Job;
use crate::trial::Trial;

/// Seeded input, the CPU's result for it, and the same work for each system.
///
/// A system that has no equivalent answers `None`, and is left out of the row.
pub trait Workload: Send {
    /// Compares a system's output, after [`Self::checked_rounds`] rounds, with the CPU's.
    fn check(&self, output: &[u8]) -> Result<()>;

    /// More than one when a round differs from the one before it.
    fn checked_rounds(&self) -> u32 {
        1
    }

    /// Usually records a graph and passes it to [`crate::systems::ours::replay`].
    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>>;

    fn handwritten(&self, _gpu: &Gpu) -> Result<Option<Box<dyn Handwritten + '_>>> {
        Ok(None)
    }

    fn cuda(&self) -> Option<Job<'_>> {
        None
    }

    fn cubecl(&self) -> Option<Job<'_>> {
        None
    }
}

/// A named workload, built only when it is selected.
pub struct Row {
    pub name: &'static str,
    /// Left out by `--quick`.
    pub large: bool,
    /// Whether to go on, after the timing, to measure heap growth per round.
    pub watches_heap: bool,
    /// Systems that would only spend time here.
    left_out: &'static [System],
    /// Whether it also runs on a shared device, which differs only in how it submits.
    is_also_shared: bool,
    build: Box<dyn Fn() -> Box<dyn Workload> + Send + Sync>,
}

impl Row {
    pub fn new<W: Workload + 'static>(
        name: &'static str,
        build: impl Fn() -> W + Send + Sync + 'static,
    ) -> Self {
        Self {
            name,
            large: false,
            watches_heap: false,
            left_out: &[],
            is_also_shared: false,
            build: Box::new(move || Box::new(build())),
        }
    }

    pub fn large(self) -> Self {
        Self { large: true, ..self }
    }

    pub fn without(self, left_out: &'static [System]) -> Self {
        Self { left_out, ..self }
    }

    pub fn also_shared(self) -> Self {
        Self { is_also_shared: true, ..self }
    }

    pub fn includes(&self, system: System) -> bool {
        !self.left_out.contains(&system) && (self.is_also_shared || system != System::VulkanShared)
    }

    pub fn watching_heap(self) -> Self {
        Self { watches_heap: true, ..self }
    }

    /// Makes the input and the CPU reference. Rows do this side by side, before any timing.
    pub fn build(&self) -> Box<dyn Workload> {
        (self.build)()
    }
}
