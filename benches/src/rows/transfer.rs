//! A large upload and then a download of the same buffer, from and to pinned memory.

use anyhow::Result;
use command_graph::{
    CommandGraph, Device, Download, Executable, NodeId, Outcome, Submission, Upload,
};

use super::random_words;
use crate::check;
use crate::row::Workload;
use crate::systems::ours::{self, Replay};
use crate::systems::peer::Job;
use crate::trial::Trial;

pub struct Transfer {
    input: Vec<u32>,
}

impl Transfer {
    pub fn new(words: usize) -> Self {
        Self { input: random_words(4, words) }
    }
}

impl Workload for Transfer {
    fn check(&self, output: &[u8]) -> Result<()> {
        check::exact(&self.input, output)
    }

    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>> {
        let data = device.buffer::<u32>(self.input.len())?;
        let mut graph = CommandGraph::new(device);
        let upload = graph.add(Upload::new(&data))?;
        let download = graph.add(Download::new(&data))?;
        ours::replay(&graph, Pinned { unsent: Some(&self.input), upload, download })
    }

    fn cuda(&self) -> Option<Job<'_>> {
        Some(Job::new("transfer").array("input", &self.input))
    }
}

struct Pinned<'a> {
    /// Only the checked round fills the pinned memory: producing data is no part of a transfer.
    unsent: Option<&'a [u32]>,
    upload: NodeId,
    download: NodeId,
}

impl Replay for Pinned<'_> {
    fn submit(&mut self, graph: &Executable) -> Result<Submission> {
        let mut run = graph.run()?;
        let pinned = run.upload_mut::<u32>(self.upload)?;
        if let Some(input) = self.unsent.take() {
            pinned.copy_from_slice(input);
        }
        Ok(run.submit())
    }

    fn output(&self, outcome: &Outcome) -> Result<Vec<u8>> {
        ours::downloaded::<u32>(outcome, self.download)
    }
}
