//! Versions that hold many runs of a small graph, which are built in the background.

use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use command_graph_core::Shared;
use command_graph_core::command::{Command, Subgraph};
use command_graph_core::graph::Graph;
use parking_lot::Mutex;

use crate::Device;
use crate::version::{Owner, Version};

/// The numbers of runs that are planned as one, and the most nodes that such a plan may have.
const RUNS: [u64; 2] = [256, SHORTEST];
const MAX_NODES: u64 = 4096;
pub(super) const SHORTEST: u64 = 16;

/// Where a form's batches are left, each with its number of runs. The longest comes first.
pub(super) type Arriving = Arc<OnceLock<Vec<(u64, Arc<Version>)>>>;

/// Builds one form's batches at a time, since updates can bring new forms faster than that.
#[derive(Debug, Default)]
pub(super) struct BatchBuilder(Mutex<Option<JoinHandle<()>>>);

impl BatchBuilder {
    /// Starts on `graph`, of which `single` is one run. While it is busy it gives `None`.
    pub fn start(&self, device: &Device, graph: &Arc<Graph>, single: &Version) -> Option<Arriving> {
        let (arriving, nodes) = (Arriving::default(), single.plan.origins.len() as u64);
        let is_plain = single.script.is_straight() && single.plan.ports.is_empty();
        if !is_plain || nodes * SHORTEST > MAX_NODES {
            return Some(arriving);
        }
        let mut thread = self.0.lock();
        if thread.as_ref().is_some_and(|thread| !thread.is_finished()) {
            return None;
        }
        let (device, graph, owner) = (device.clone(), graph.clone(), single.owner.clone());
        let batches = arriving.clone();
        let work = move || {
            let sizes = RUNS.into_iter().filter(|runs| runs * nodes <= MAX_NODES);
            let batch = |runs| Some((runs, build(&device, &graph, owner.clone(), runs)?));
            _ = batches.set(sizes.filter_map(batch).collect());
        };
        let builder = std::thread::Builder::new().name("command-graph-batch".to_owned());
        *thread = builder.spawn(work).ok();
        Some(arriving)
    }
}

impl Drop for BatchBuilder {
    fn drop(&mut self) {
        // A process that exits while a driver is compiling may crash.
        let is_other = |other: &JoinHandle<()>| other.thread().id() != std::thread::current().id();
        _ = self.0.get_mut().take().filter(is_other).map(JoinHandle::join);
    }
}

/// A batch only saves time, so one that cannot be built is done without.
fn build(device: &Device, graph: &Arc<Graph>, owner: Owner, runs: u64) -> Option<Arc<Version>> {
    let body = Subgraph { graph: Shared(graph.clone()), inputs: Vec::new(), params: Vec::new() };
    let mut batch = Graph::new(device.target().clone(), false);
    batch.add(Command::Repeat { count: runs as u32, body }.into()).ok()?;
    Version::new(device, &batch, owner, device.optimizes()).ok()
}
