//! One kernel launched with no graph, and awaited.

use anyhow::Result;
use command_graph::{Buffer, Device, Kernel, Queue};

use super::shape::Shape;
use crate::check;
use crate::row::Workload;
use crate::systems::handwritten::{Gpu, Handwritten};
use crate::systems::ours;
use crate::systems::peer::Job;
use crate::trial::{Round, Setup, Trial};

pub struct Eager {
    shape: Shape,
}

impl Eager {
    pub fn new() -> Self {
        Self { shape: Shape::chain(1) }
    }
}

impl Workload for Eager {
    fn check(&self, output: &[u8]) -> Result<()> {
        check::exact(&self.shape.result(1), output)
    }

    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>> {
        // A queue shows no plan, so the figures are those of the same node in a graph.
        let (graph, buffers) = self.shape.graph(device)?;
        let (_, setup) = ours::finalize_thrice(&graph)?;
        let kernel = self.shape.commands(&buffers, None)?.remove(0);
        Ok(Some(Box::new(Launching { queue: device.queue(), kernel, setup, buffers })))
    }

    fn handwritten(&self, gpu: &Gpu) -> Result<Option<Box<dyn Handwritten + '_>>> {
        Ok(Some(Box::new(self.shape.handwritten(gpu)?)))
    }

    fn cuda(&self) -> Option<Job<'_>> {
        Some(self.shape.job("eager"))
    }
}

struct Launching {
    queue: Queue<'static>,
    kernel: Kernel,
    setup: Setup,
    buffers: Vec<Buffer<u32>>,
}

impl Round for Launching {
    type Pending = ();

    fn submit(&mut self) -> Result<()> {
        self.queue.add(self.kernel.clone())?;
        Ok(())
    }

    async fn wait(&mut self, (): ()) -> Result<()> {
        self.queue.finish().await?;
        Ok(())
    }

    fn output(&mut self) -> Result<Vec<u8>> {
        ours::read_all(&self.buffers)
    }

    fn setup(&self) -> Setup {
        self.setup.clone()
    }
}
