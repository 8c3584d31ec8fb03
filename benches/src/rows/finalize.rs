//! A round here is a `finalize` of a chain with warm pipelines, not a replay.

use anyhow::Result;
use command_graph::{Buffer, CommandGraph, Device, Executable};

use super::shape::Shape;
use crate::check;
use crate::row::Workload;
use crate::systems::ours;
use crate::systems::peer::Job;
use crate::trial::{Round, Setup, Trial};

pub struct Finalize {
    shape: Shape,
    expected: Vec<u32>,
}

impl Finalize {
    pub fn new(nodes: usize) -> Self {
        let shape = Shape::chain(nodes);
        Self { expected: shape.result(1), shape }
    }
}

impl Workload for Finalize {
    fn check(&self, output: &[u8]) -> Result<()> {
        check::exact(&self.expected, output)
    }

    /// Setting up has finalized the graph already, and `output` runs the result.
    fn checked_rounds(&self) -> u32 {
        0
    }

    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>> {
        let (graph, buffers) = self.shape.graph(device)?;
        let (first, setup) = ours::finalize_thrice(&graph)?;
        Ok(Some(Box::new(Finalizing { graph, buffers, first, latest: None, setup })))
    }

    fn cuda(&self) -> Option<Job<'_>> {
        Some(self.shape.job("finalize"))
    }
}

struct Finalizing {
    graph: CommandGraph,
    buffers: Vec<Buffer<u32>>,
    first: Executable,
    /// Kept so that dropping it is off the clock.
    latest: Option<Executable>,
    setup: Setup,
}

impl Round for Finalizing {
    type Pending = ();

    fn reset(&mut self) -> Result<()> {
        self.latest = None;
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        self.latest = Some(self.graph.finalize()?);
        Ok(())
    }

    async fn wait(&mut self, (): ()) -> Result<()> {
        Ok(())
    }

    fn output(&mut self) -> Result<Vec<u8>> {
        self.first.submit().wait()?;
        ours::read_all(&self.buffers)
    }

    fn setup(&self) -> Setup {
        self.setup.clone()
    }
}
