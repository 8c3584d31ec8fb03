//! One kernel over a large buffer. Memory sets its speed, so every system should tie.

use anyhow::Result;
use command_graph::{CommandGraph, Device, Shader};

use super::random_words;
use super::shape::LANES;
use crate::check;
use crate::row::Workload;
use crate::systems::handwritten::{Fixed, Gpu, Handwritten, Module};
use crate::systems::ours;
use crate::systems::peer::Job;
use crate::trial::Trial;

const SOURCE: &str = include_str!("bandwidth.wgsl");
/// Lanes in a row of the launch, each of which takes four words.
const COLUMNS: u32 = 4096;

pub struct Bandwidth {
    input: Vec<u32>,
    expected: Vec<u32>,
}

impl Bandwidth {
    pub fn new(words: usize) -> Self {
        let input = random_words(6, words);
        Self { expected: input.iter().map(|x| x.wrapping_mul(3).wrapping_add(1)).collect(), input }
    }

    fn rows(&self) -> u32 {
        self.input.len() as u32 / (4 * COLUMNS)
    }

    fn fits(&self, binding_bytes: u64) -> bool {
        size_of_val(&*self.input) as u64 <= binding_bytes
    }
}

impl Workload for Bandwidth {
    fn check(&self, output: &[u8]) -> Result<()> {
        check::exact(&self.expected, output)
    }

    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>> {
        if !self.fits(device.limits().binding_bytes) {
            return Ok(None);
        }
        let data = device.buffer_from(&self.input)?;
        let sweep = Shader::wgsl(SOURCE)?.kernel("sweep")?.bind("data", &data);
        let mut graph = CommandGraph::new(device);
        graph.add(sweep.range([COLUMNS, self.rows()], [LANES, 1]))?;
        ours::replay(&graph, vec![data])
    }

    fn handwritten(&self, gpu: &Gpu) -> Result<Option<Box<dyn Handwritten + '_>>> {
        if !self.fits(gpu.device.limits().max_storage_buffer_binding_size) {
            return Ok(None);
        }
        let data = gpu.buffer_from(&self.input);
        let sweep = Module::new(gpu, SOURCE, &[])?.kernel(gpu, "sweep", &[])?;
        let step = sweep.bind(gpu, &[("data", &data)])?.groups([COLUMNS / LANES, self.rows(), 1]);
        Ok(Some(Box::new(Fixed { levels: vec![vec![step]], outputs: vec![data] })))
    }

    fn cuda(&self) -> Option<Job<'_>> {
        Some(Job::new("bandwidth").array("input", &self.input))
    }
}
