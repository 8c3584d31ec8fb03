//! A kernel, a host task that changes one word, and another kernel.

use anyhow::Result;
use command_graph::{CommandGraph, Device, HostTask};

use super::shape::Shape;
use crate::check;
use crate::row::Workload;
use crate::systems::ours;
use crate::systems::peer::Job;
use crate::trial::Trial;

pub struct HostStep {
    /// The kernel that runs on each side of the task.
    shape: Shape,
}

impl HostStep {
    pub fn new() -> Self {
        Self { shape: Shape::chain(1) }
    }
}

fn task(data: &mut [u32]) {
    data[0] = data[0].wrapping_mul(3);
}

impl Workload for HostStep {
    fn check(&self, output: &[u8]) -> Result<()> {
        let mut data = self.shape.result(1);
        task(&mut data);
        check::exact(&self.shape.run(data), output)
    }

    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>> {
        let buffers = self.shape.buffers(device)?;
        let mut graph = CommandGraph::new(device);
        self.shape.add_to(&mut graph, &buffers, None)?;
        graph.add(HostTask::blocking(buffers[0].writing(), |mut data| {
            task(&mut data);
            Ok(())
        }))?;
        self.shape.add_to(&mut graph, &buffers, None)?;
        ours::replay(&graph, buffers)
    }

    fn cuda(&self) -> Option<Job<'_>> {
        Some(self.shape.job("host-task"))
    }
}
