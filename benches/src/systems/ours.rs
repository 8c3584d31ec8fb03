//! Trials of command-graph itself.

use std::time::Duration;

use anyhow::{Context, Result};
use bytemuck::Pod;
use command_graph::{Buffer, CommandGraph, Executable, NodeId, Outcome, Submission};
use tokio::runtime::Runtime;

use crate::memory;
use crate::trial::{Round, Setup, Trial, timed};

/// What a caller does around each replay of a graph.
pub trait Replay {
    /// Runs before each round, off the clock, and must have finished when it returns.
    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    /// Sets parameters, supplies uploads and submits. All of it is on the clock.
    fn submit(&mut self, graph: &Executable) -> Result<Submission> {
        Ok(graph.submit())
    }

    /// The result of the run that gave `outcome`.
    fn output(&self, outcome: &Outcome) -> Result<Vec<u8>>;

    /// Called once, between the check and the timing.
    fn adjust(&mut self, _graph: &Executable) -> Result<()> {
        Ok(())
    }
}

/// A plain submit, whose result is these buffers laid end to end.
impl<T: Pod + Send + Sync> Replay for Vec<Buffer<T>> {
    fn output(&self, _: &Outcome) -> Result<Vec<u8>> {
        read_all(self)
    }
}

/// The contents of `buffers`, laid end to end.
pub fn read_all<T: Pod + Send + Sync>(buffers: &[Buffer<T>]) -> Result<Vec<u8>> {
    let reads = buffers.iter().map(|buffer| Ok(buffer.cast::<u8>()?.read()));
    let mut reads = reads.collect::<Result<Vec<_>>>()?.into_iter();
    let mut bytes = reads.next().context("there is no output buffer")?.wait()?;
    for read in reads {
        bytes.append(&mut read.wait()?);
    }
    Ok(bytes)
}

/// A copy of what `node` downloaded.
pub fn downloaded<T: Pod + Send + Sync>(outcome: &Outcome, node: NodeId) -> Result<Vec<u8>> {
    Ok(bytemuck::cast_slice(outcome.download::<T>(node)?).to_vec())
}

/// Finalizes `graph` and makes a trial of replaying it.
pub fn replay<'a>(
    graph: &CommandGraph,
    caller: impl Replay + 'a,
) -> Result<Option<Box<dyn Trial + 'a>>> {
    let (executable, setup) = finalize_thrice(graph)?;
    Ok(Some(Box::new(Replaying { executable, caller, last: None, setup })))
}

/// Finalizes `graph` cold, then to weigh it, and then warm, since weighing slows it down.
pub fn finalize_thrice(graph: &CommandGraph) -> Result<(Executable, Setup)> {
    let (cold, cold_us) = timed(|| graph.finalize());
    // Held to the end, in case pipelines live no longer than the executables that use them.
    let _cold = cold?;

    let resident_before = memory::resident_bytes();
    let (weighed, heap) = memory::count_heap(|| graph.finalize());
    let resident = memory::resident_bytes().zip(resident_before);
    drop(weighed?);

    let (executable, warm_us) = timed(|| graph.finalize());
    let executable = executable?;
    let plan = executable.plan();
    let setup = Setup {
        finalize_us: warm_us,
        finalize_cold_us: Some(cold_us),
        finalize_heap_bytes: Some(heap.peak),
        finalize_resident_bytes: resident.map(|(after, before)| after - before),
        dispatches: Some(plan.dispatches()),
        barriers: Some(plan.barriers()),
        variant: None,
    };
    Ok((executable, setup))
}

struct Replaying<C> {
    executable: Executable,
    caller: C,
    last: Option<Outcome>,
    setup: Setup,
}

impl<C: Replay> Round for Replaying<C> {
    type Pending = Submission;

    fn reset(&mut self) -> Result<()> {
        // An outcome holds its downloads' memory, which the next run can use once it is dropped.
        self.last = None;
        self.caller.reset()
    }

    fn submit(&mut self) -> Result<Submission> {
        self.caller.submit(&self.executable)
    }

    async fn wait(&mut self, submission: Submission) -> Result<()> {
        self.last = Some(submission.await?);
        Ok(())
    }

    fn output(&mut self) -> Result<Vec<u8>> {
        self.caller.output(self.last.as_ref().context("no round has run")?)
    }

    fn adjust(&mut self, _: &Runtime, _: Duration) -> Result<()> {
        self.caller.adjust(&self.executable)
    }

    fn setup(&self) -> Setup {
        self.setup.clone()
    }
}
