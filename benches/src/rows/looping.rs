//! Two kernels and a one-lane test, in a loop that the device ends.

use anyhow::Result;
use command_graph::{CommandGraph, Device, Fill, Shader, While};

use super::shape::Shape;
use crate::check;
use crate::row::Workload;
use crate::systems::ours;
use crate::systems::peer::Job;
use crate::trial::Trial;

pub struct Loop {
    body: Shape,
    passes: u32,
    cap: u32,
}

impl Loop {
    pub fn new(passes: u32, cap: u32) -> Self {
        Self { body: Shape::chain(2), passes, cap }
    }
}

impl Workload for Loop {
    fn check(&self, output: &[u8]) -> Result<()> {
        check::exact(&self.body.result(self.passes * self.checked_rounds()), output)
    }

    /// The second round shows that a run leaves the loop ready to go round in full again.
    fn checked_rounds(&self) -> u32 {
        2
    }

    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>> {
        let (passes, more) = (device.buffer::<u32>(1)?, device.buffer::<u32>(1)?);
        let (mut body, buffers) = self.body.graph(device)?;
        let mut test = Shader::wgsl(include_str!("looping.wgsl"))?
            .kernel("test")?
            .range(1, 1)
            .bind("passes", &passes)
            .bind("more", &more)
            .arg("limit", self.passes);
        // A real test looks at what the pass produced, so it comes last.
        if let Some(&last) = body.nodes().last() {
            test = test.after(last);
        }
        body.add(test)?;

        let mut graph = CommandGraph::new(device);
        graph.add(Fill::new(&more, 1u32))?;
        graph.add(While::new(&more, self.cap, &body))?;
        ours::replay(&graph, buffers)
    }

    fn cuda(&self) -> Option<Job<'_>> {
        Some(self.body.job("loop").value("passes", self.passes))
    }
}
