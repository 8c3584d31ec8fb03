//! Six GPU pipelines written on `command-graph`, one plain kernel per step.
//!
//! Each folder holds one: `mod.rs` records the graph, `kernels.wgsl` has the steps, and
//! `problem.rs` makes the input and checks the output on the CPU. The examples, the tests and the
//! benchmarks all run this same code.

pub mod cg;
pub mod demo;
pub mod image;
#[cfg(any(test, doctest))]
mod manual;
pub mod particles;
pub mod sort;
pub mod train;
pub mod wave;

use command_graph::{CommandGraph, Device, Executable, Outcome, Result, Submission};

/// The two sizes at which each pipeline is benchmarked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Size {
    /// Launching the kernels costs more than running them.
    Small,
    /// Fills a large GPU.
    Large,
}

impl Size {
    fn pick<T>(self, small: T, large: T) -> T {
        match self {
            Self::Small => small,
            Self::Large => large,
        }
    }
}

/// A pipeline's input, which also knows what the right output is.
pub trait Problem: Send + Sync + 'static {
    /// What is read back from the device.
    type Output;

    /// Seeded random input, the same on every call.
    fn generate(size: Size) -> Self;

    /// Does the CPU's share of checking the output of `runs` runs, once for any number of outputs.
    fn checker(&self, runs: u32) -> Checker<Self::Output>;
}

/// Says how an output is wrong, if it is.
pub type Checker<Output> = Box<dyn Fn(&Output) -> anyhow::Result<()> + Send + Sync>;

/// The output of pipeline `P`.
pub type Output<P> = <<P as Pipeline>::Problem as Problem>::Output;

/// A recorded graph's handles to what goes in and comes out.
pub trait Pipeline: Sized {
    /// The input.
    type Problem: Problem;

    /// Puts `problem` on the device and adds its steps to `graph`.
    fn record(device: &Device, graph: &mut CommandGraph, problem: &Self::Problem) -> Result<Self>;

    /// Queues a run. Runs are numbered from zero.
    fn submit(&self, executable: &Executable, _run: u32) -> Result<Submission> {
        Ok(executable.submit())
    }

    /// Reads back what the latest run left, given that run's outcome.
    fn output(&self, outcome: &Outcome) -> impl Future<Output = Result<Output<Self>>>;
}

/// Values drawn evenly from `-amplitude..amplitude`.
fn noise(rng: &mut fastrand::Rng, len: usize, amplitude: f32) -> Vec<f32> {
    (0..len).map(|_| (2.0 * rng.f32() - 1.0) * amplitude).collect()
}

/// Fails on the first element of `actual` that does not `agree` with its partner in `expected`.
fn compare<T: std::fmt::Debug>(
    what: &str,
    actual: &[T],
    expected: &[T],
    agree: impl Fn(&T, &T) -> bool,
) -> anyhow::Result<()> {
    let (found, wanted) = (actual.len(), expected.len());
    anyhow::ensure!(found == wanted, "{what} has {found} elements, but the CPU has {wanted}");
    match actual.iter().zip(expected).position(|(a, e)| !agree(a, e)) {
        Some(i) => {
            anyhow::bail!("{what}[{i}] is {:?}, but the CPU has {:?}", actual[i], expected[i])
        }
        None => Ok(()),
    }
}
