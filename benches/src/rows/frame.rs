//! A small frame: 4 KiB in, two kernels and 4 KiB out, in one submit.

use anyhow::Result;
use command_graph::{
    CommandGraph, Device, Download, Executable, NodeId, Outcome, Submission, Upload,
};

use super::shape::{CELLS, Shape};
use crate::check;
use crate::row::Workload;
use crate::systems::handwritten::{Fixed, Gpu, Handwritten, Readback};
use crate::systems::ours::{self, Replay};
use crate::systems::peer::Job;
use crate::trial::Trial;

pub struct Frame {
    shape: Shape,
}

impl Frame {
    pub fn new() -> Self {
        Self { shape: Shape::chain(2) }
    }
}

impl Workload for Frame {
    fn check(&self, output: &[u8]) -> Result<()> {
        check::exact(&self.shape.result(1), output)
    }

    /// The second round gives the first one's result only if its upload took effect.
    fn checked_rounds(&self) -> u32 {
        2
    }

    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>> {
        let buffers = [device.buffer::<u32>(CELLS)?];
        let mut graph = CommandGraph::new(device);
        let upload = graph.add(Upload::new(&buffers[0]))?;
        self.shape.add_to(&mut graph, &buffers, None)?;
        let download = graph.add(Download::new(&buffers[0]))?;
        ours::replay(&graph, Ours { frame: &self.shape.input, upload, download })
    }

    fn handwritten(&self, gpu: &Gpu) -> Result<Option<Box<dyn Handwritten + '_>>> {
        let mut work = self.shape.handwritten(gpu)?;
        let readback = gpu.readback(work.outputs[0].size());
        work.levels.push(vec![readback.copy_from(&work.outputs[0])]);
        Ok(Some(Box::new(Plain { frame: &self.shape.input, work, readback })))
    }

    fn cuda(&self) -> Option<Job<'_>> {
        Some(self.shape.job("frame"))
    }
}

struct Ours<'a> {
    frame: &'a [u32],
    upload: NodeId,
    download: NodeId,
}

impl Replay for Ours<'_> {
    fn submit(&mut self, graph: &Executable) -> Result<Submission> {
        let mut run = graph.run()?;
        run.upload(self.upload, self.frame)?;
        Ok(run.submit())
    }

    fn output(&self, outcome: &Outcome) -> Result<Vec<u8>> {
        ours::downloaded::<u32>(outcome, self.download)
    }
}

struct Plain<'a> {
    frame: &'a [u32],
    work: Fixed,
    readback: Readback,
}

impl Handwritten for Plain<'_> {
    fn submit(&mut self, gpu: &Gpu) -> Result<()> {
        gpu.write(&self.work.outputs[0], self.frame);
        self.work.submit(gpu)
    }

    fn wait(&mut self, gpu: &Gpu) -> Result<()> {
        self.readback.view(gpu, |_| ())
    }

    fn output(&self, gpu: &Gpu) -> Result<Vec<u8>> {
        self.readback.view(gpu, <[u8]>::to_vec)
    }
}
