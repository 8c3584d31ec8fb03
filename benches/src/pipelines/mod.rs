//! The example pipelines as rows. The graphs and their checks come from the examples crate; each
//! file here adds the same steps on plain wgpu, and the input for its twin in `cuda/pipelines`.

mod cg;
mod image;
mod particles;
mod sort;
mod train;
mod wave;

use anyhow::{Context, Result};
use bytemuck::Pod;
use command_graph::{CommandGraph, Device, Executable, Outcome, Submission};
use command_graph_examples::cg::ConjugateGradient;
use command_graph_examples::image::Filter;
use command_graph_examples::particles::Particles;
use command_graph_examples::sort::RadixSort;
use command_graph_examples::train::Trainer;
use command_graph_examples::wave::Wave;
use command_graph_examples::{Checker, Output, Pipeline, Problem, Size};

use crate::row::{Row, Workload};
use crate::systems::handwritten::{Gpu, Handwritten, Kernel, Module};
use crate::systems::ours::{self, Replay};
use crate::systems::peer::Job;
use crate::trial::Trial;

/// The second round shows that a replay takes its new input and leaves nothing stale.
const CHECKED_ROUNDS: u32 = 2;

pub fn rows() -> Vec<Row> {
    let pairs = [
        both_sizes::<ConjugateGradient>("cg-small", "cg-large"),
        both_sizes::<Wave>("wave-small", "wave-large"),
        both_sizes::<RadixSort>("sort-small", "sort-large"),
        both_sizes::<Filter>("image-small", "image-large"),
        both_sizes::<Trainer>("train-small", "train-large"),
        both_sizes::<Particles>("particles-small", "particles-large"),
    ];
    pairs.into_iter().flatten().collect()
}

fn both_sizes<P: Twins>(small: &'static str, large: &'static str) -> [Row; 2] {
    [
        Row::new(small, || Work::<P>::new(Size::Small)),
        Row::new(large, || Work::<P>::new(Size::Large)).large(),
    ]
}

/// A pipeline's rivals, and the layout in which every system hands over its output.
trait Twins: Pipeline + 'static {
    fn handwritten(problem: &Self::Problem, gpu: &Gpu) -> Result<Box<dyn Handwritten>>;

    fn cuda(problem: &Self::Problem) -> Job<'_>;

    fn pack(output: Output<Self>) -> Vec<u8>;

    fn unpack(problem: &Self::Problem, packed: &mut Packed<'_>) -> Result<Output<Self>>;
}

/// Arrays laid end to end.
struct Packed<'a>(&'a [u8]);

impl Packed<'_> {
    fn take<T: Pod>(&mut self, len: usize) -> Result<Vec<T>> {
        let bytes = self.0.split_off(..len * size_of::<T>()).context("the output is too short")?;
        Ok(bytemuck::pod_collect_to_vec(bytes))
    }
}

fn pack<T: Pod>(arrays: &[&[T]]) -> Vec<u8> {
    Vec::from_iter(arrays.iter().map(|array| bytemuck::cast_slice::<T, u8>(array))).concat()
}

/// The groups that cover `len` lanes in one dimension.
fn covering(len: u32, group: u32) -> [u32; 3] {
    [len.div_ceil(group), 1, 1]
}

struct Work<P: Pipeline> {
    problem: P::Problem,
    checker: Checker<Output<P>>,
}

impl<P: Pipeline> Work<P> {
    fn new(size: Size) -> Self {
        let problem = P::Problem::generate(size);
        Self { checker: problem.checker(CHECKED_ROUNDS), problem }
    }
}

impl<P: Twins> Workload for Work<P> {
    fn check(&self, output: &[u8]) -> Result<()> {
        (self.checker)(&P::unpack(&self.problem, &mut Packed(output))?)
    }

    fn checked_rounds(&self) -> u32 {
        CHECKED_ROUNDS
    }

    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>> {
        let mut graph = CommandGraph::new(device);
        let pipeline = P::record(device, &mut graph, &self.problem)?;
        ours::replay(&graph, Caller { pipeline, runs: 0 })
    }

    fn handwritten(&self, gpu: &Gpu) -> Result<Option<Box<dyn Handwritten + '_>>> {
        Ok(Some(P::handwritten(&self.problem, gpu)?))
    }

    fn cuda(&self) -> Option<Job<'_>> {
        Some(P::cuda(&self.problem))
    }
}

struct Caller<P> {
    pipeline: P,
    runs: u32,
}

impl<P: Twins> Replay for Caller<P> {
    fn submit(&mut self, graph: &Executable) -> Result<Submission> {
        self.runs += 1;
        Ok(self.pipeline.submit(graph, self.runs - 1)?)
    }

    fn output(&self, outcome: &Outcome) -> Result<Vec<u8>> {
        Ok(P::pack(futures_lite::future::block_on(self.pipeline.output(outcome))?))
    }
}

/// Host memory that the device copies to or from. One for writing starts out mapped.
fn mappable(gpu: &Gpu, size: u64, mode: wgpu::MapMode) -> wgpu::Buffer {
    use wgpu::BufferUsages as Usage;
    let (usage, mapped_at_creation) = match mode {
        wgpu::MapMode::Read => (Usage::MAP_READ | Usage::COPY_DST, false),
        wgpu::MapMode::Write => (Usage::MAP_WRITE | Usage::COPY_SRC, true),
    };
    gpu.device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation,
    })
}

impl Module {
    /// The pipelines of entry points that need no constants.
    fn kernels<const N: usize>(&self, gpu: &Gpu, entries: [&str; N]) -> Result<[Kernel; N]> {
        let kernels = entries.iter().map(|entry| self.kernel(gpu, entry, &[]));
        kernels.collect::<Result<Vec<_>>>()?.try_into().ok().context("a kernel is missing")
    }
}
