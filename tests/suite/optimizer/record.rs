//! Records a model through the public API.

use std::collections::HashMap;

use command_graph::{
    Buffer, BufferCopy, CommandGraph, Device, Fill, If, Kernel, Param, Repeat, While,
};

use super::Case;
use super::model::{Body, Grid, Launch, Op, Place, Value};
use super::syntax::{ARGUMENTS, BOUND_SLOTS, ENTRY};
use crate::harness::TestResult;
use crate::relays::as_large_gpu;

pub struct Recording {
    pub graph: CommandGraph,
    /// By the number of the memory.
    pub buffers: HashMap<usize, Buffer<u32>>,
    pub param: Param<u32>,
}

/// A graph that is planned as for a large GPU. Software devices have few lanes and cap their loops,
/// which would hide much of what the optimiser does elsewhere.
pub fn graph_for_large_gpu(device: &Device) -> CommandGraph {
    CommandGraph::planned_for(device, |target| as_large_gpu(target, 0))
}

impl Recording {
    pub fn new(device: &Device, case: &Case) -> TestResult<Self> {
        let kept = case.model.memories.iter().enumerate().filter(|(_, kept)| !kept.is_transient);
        let buffers = kept.map(|(memory, kept)| Ok((memory, device.buffer_from(&kept.words)?)));
        let buffers = buffers.collect::<TestResult<_>>()?;
        let mut recorder = Recorder { device, case, buffers, param: Param::new(0) };
        let root = match case.model.is_for_large_gpu {
            true => CommandGraph::planned_for(device, |target| as_large_gpu(target, case.seed)),
            false => CommandGraph::new(device),
        };
        let graph = recorder.body(root, &case.model.root, None)?;
        Ok(Self { graph, buffers: recorder.buffers, param: recorder.param })
    }
}

struct Recorder<'a> {
    device: &'a Device,
    case: &'a Case,
    buffers: HashMap<usize, Buffer<u32>>,
    param: Param<u32>,
}

impl Recorder<'_> {
    fn body(
        &mut self,
        mut graph: CommandGraph,
        body: &Body,
        pass: Option<&Param<u32>>,
    ) -> TestResult<CommandGraph> {
        for &memory in &body.transients {
            let len = self.case.model.memories[memory].words.len();
            self.buffers.insert(memory, graph.transient(len)?);
        }
        for node in body.nodes.iter().filter(|n| !self.case.reference.struck.contains(&n.label)) {
            let label = &self.case.label(node.label);
            match node.op {
                Op::Launch(ref launch) => graph.add(self.kernel(launch, pass)?.label(label)),
                Op::Fill(dst, value) => graph.add(Fill::new(&self.slice(dst)?, value).label(label)),
                Op::Copy { src, dst } => {
                    graph.add(BufferCopy::new(&self.slice(src)?, &self.slice(dst)?).label(label))
                }
                Op::If { flag, ref body } => {
                    let body = self.body(CommandGraph::new(self.device), body, pass)?;
                    graph.add(If::new(&self.slice(flag)?, &body).label(label))
                }
                Op::While { flag, cap, ref body } => {
                    graph.add(While::new(&self.slice(flag)?, cap, &self.looped(body)?).label(label))
                }
                Op::Repeat { count, ref body } => {
                    graph.add(Repeat::new(count, &self.looped(body)?).label(label))
                }
            }?;
        }
        Ok(graph)
    }

    fn looped(&mut self, body: &Body) -> TestResult<CommandGraph> {
        let graph = CommandGraph::new(self.device);
        let pass = graph.pass();
        self.body(graph, body, Some(&pass))
    }

    fn slice(&self, place: Place) -> TestResult<Buffer<u32>> {
        Ok(self.buffers[&place.memory].slice(place.words())?)
    }

    fn kernel(&self, launch: &Launch, pass: Option<&Param<u32>>) -> TestResult<Kernel> {
        let mut kernel = self.case.shaders[launch.kernel].kernel(ENTRY)?;
        for (slot, place) in BOUND_SLOTS.iter().zip(launch.places) {
            kernel = kernel.bind(&format!("{slot:?}"), &self.slice(place)?.cast::<u8>()?);
        }
        for (name, value) in ARGUMENTS.iter().zip(launch.arguments) {
            kernel = match value {
                Value::Fixed(value) => kernel.arg(name, value),
                Value::Param => kernel.param(name, &self.param),
                Value::Pass => kernel.param(name, pass.ok_or("a pass number outside a loop")?),
            };
        }
        Ok(match launch.grid {
            Grid::Over(size) => kernel.over(size),
            Grid::Indirect(count) => kernel.indirect(&self.slice(count)?),
        })
    }
}
