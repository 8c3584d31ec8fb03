//! Changes between runs: a parameter, and two buffers that trade places.

use anyhow::Result;
use command_graph::{Buffer, CommandGraph, Device, Executable, Outcome, Param, Submission, Update};

use super::shape::{CELLS, Shape};
use crate::check;
use crate::row::Workload;
use crate::systems::ours::{self, Replay};
use crate::systems::peer::Job;
use crate::trial::Trial;

/// Enough for a swap to come back to a form that was seen before.
const CHECKED_ROUNDS: u32 = 3;

/// A chain whose first node's value is a parameter, which goes up by one before each run.
pub struct Valued {
    shape: Shape,
    changes: bool,
    expected: Vec<u32>,
}

impl Valued {
    pub fn changing(nodes: usize) -> Self {
        let shape = Shape::chain(nodes);
        let expected = (1..=CHECKED_ROUNDS).fold(shape.input.clone(), |data, round| {
            shape.clone().with_first_value(shape.first_value().wrapping_add(round)).run(data)
        });
        Self { shape, changes: true, expected }
    }

    /// The baseline: the same graph, with the parameter left alone.
    pub fn steady(nodes: usize) -> Self {
        let shape = Shape::chain(nodes);
        Self { expected: shape.result(CHECKED_ROUNDS), shape, changes: false }
    }
}

impl Workload for Valued {
    fn check(&self, output: &[u8]) -> Result<()> {
        check::exact(&self.expected, output)
    }

    fn checked_rounds(&self) -> u32 {
        CHECKED_ROUNDS
    }

    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>> {
        let value = self.shape.first_value();
        let param = Param::new(value);
        let buffers = self.shape.buffers(device)?;
        let mut graph = CommandGraph::new(device);
        self.shape.add_to(&mut graph, &buffers, Some(&param))?;
        if self.changes {
            ours::replay(&graph, Setting { param, value, buffers })
        } else {
            ours::replay(&graph, buffers)
        }
    }

    fn cuda(&self) -> Option<Job<'_>> {
        Some(self.shape.job(if self.changes { "param" } else { "shape" }).value("replays", 1u32))
    }
}

struct Setting {
    param: Param<u32>,
    value: u32,
    buffers: Vec<Buffer<u32>>,
}

impl Replay for Setting {
    fn submit(&mut self, graph: &Executable) -> Result<Submission> {
        self.value = self.value.wrapping_add(1);
        graph.set(&self.param, self.value)?;
        Ok(graph.submit())
    }

    fn output(&self, _: &Outcome) -> Result<Vec<u8>> {
        ours::read_all(&self.buffers)
    }
}

/// A stencil whose two buffers trade places, in every node, before each run.
pub struct Swapped {
    shape: Shape,
    expected: Vec<u32>,
}

impl Swapped {
    pub fn new(steps: usize) -> Self {
        let shape = Shape::stencil(CELLS, steps);
        let traded = |mut data: Vec<u32>| {
            data.rotate_left(CELLS);
            data
        };
        let expected = (0..CHECKED_ROUNDS).fold(shape.input.clone(), |data, round| {
            if round % 2 == 0 { traded(shape.run(traded(data))) } else { shape.run(data) }
        });
        Self { shape, expected }
    }
}

impl Workload for Swapped {
    fn check(&self, output: &[u8]) -> Result<()> {
        check::exact(&self.expected, output)
    }

    fn checked_rounds(&self) -> u32 {
        CHECKED_ROUNDS
    }

    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>> {
        let (graph, buffers) = self.shape.graph(device)?;
        let swap = Update::new().swap(&buffers[0], &buffers[1]);
        ours::replay(&graph, Swapping { swap, buffers })
    }

    fn cuda(&self) -> Option<Job<'_>> {
        Some(self.shape.job("swap"))
    }
}

struct Swapping {
    swap: Update,
    buffers: Vec<Buffer<u32>>,
}

impl Replay for Swapping {
    fn submit(&mut self, graph: &Executable) -> Result<Submission> {
        graph.update(&self.swap)?;
        Ok(graph.submit())
    }

    fn output(&self, _: &Outcome) -> Result<Vec<u8>> {
        ours::read_all(&self.buffers)
    }
}
