//! A shape replayed as it is, once or several times to a wait.

use std::iter;

use anyhow::Result;
use command_graph::{Buffer, CommandGraph, Device, ErrorKind, Executable, Outcome, Submission};

use super::shape::Shape;
use crate::check;
use crate::row::Workload;
use crate::systems::handwritten::{Fixed, Gpu, Handwritten};
use crate::systems::ours::{self, Replay};
use crate::systems::peer::Job;
use crate::trial::Trial;

pub struct Replayed {
    shape: Shape,
    replays: u32,
    expected: Vec<u32>,
}

impl Replayed {
    pub fn once(shape: Shape) -> Self {
        Self::batch(shape, 1)
    }

    pub fn batch(shape: Shape, replays: u32) -> Self {
        Self { expected: shape.result(replays), shape, replays }
    }

    fn job(&self) -> Job<'_> {
        self.shape.job("shape").value("replays", self.replays)
    }
}

impl Workload for Replayed {
    fn check(&self, output: &[u8]) -> Result<()> {
        check::exact(&self.expected, output)
    }

    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>> {
        let (graph, buffers) = self.shape.graph(device)?;
        match self.replays {
            1 => ours::replay(&graph, buffers),
            replays => ours::replay(&graph, Batch { work: buffers, replays }),
        }
    }

    fn handwritten(&self, gpu: &Gpu) -> Result<Option<Box<dyn Handwritten + '_>>> {
        Ok(Some(Box::new(Batch { work: self.shape.handwritten(gpu)?, replays: self.replays })))
    }

    fn cuda(&self) -> Option<Job<'_>> {
        Some(self.job())
    }

    fn cubecl(&self) -> Option<Job<'_>> {
        self.shape.is_chain().then(|| self.job())
    }
}

/// `pair` on a buffer that wgpu code can reach too, so that each submit has to tell wgpu of it.
pub struct SharedPair(Replayed);

impl SharedPair {
    pub fn new() -> Self {
        Self(Replayed::once(Shape::chain(2)))
    }
}

impl Workload for SharedPair {
    fn check(&self, output: &[u8]) -> Result<()> {
        self.0.check(output)
    }

    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>> {
        let input = self.0.shape.result(0);
        let buffers = match device.shared_buffer(input.len(), wgpu::BufferUsages::empty()) {
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(None),
            buffer => vec![buffer?],
        };
        buffers[0].write(&input).wait()?;
        let mut graph = CommandGraph::new(device);
        self.0.shape.add_to(&mut graph, &buffers, None)?;
        ours::replay(&graph, buffers)
    }
}

struct Batch<W> {
    work: W,
    replays: u32,
}

impl Replay for Batch<Vec<Buffer<u32>>> {
    fn submit(&mut self, graph: &Executable) -> Result<Submission> {
        Ok(graph.submit_n(self.replays.into()))
    }

    fn output(&self, outcome: &Outcome) -> Result<Vec<u8>> {
        self.work.output(outcome)
    }
}

impl Handwritten for Batch<Fixed> {
    fn submit(&mut self, gpu: &Gpu) -> Result<()> {
        gpu.submit(iter::repeat_n(&self.work.levels, self.replays as usize).flatten());
        Ok(())
    }

    fn output(&self, gpu: &Gpu) -> Result<Vec<u8>> {
        self.work.output(gpu)
    }
}
