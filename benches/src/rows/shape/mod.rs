//! Graphs of small kernels, described once as data and then built on each system.

mod kernel;

use std::collections::HashMap;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use command_graph::{Buffer, CommandGraph, Device, NodeId, Param, Shader};

use super::random_words;
use crate::systems::handwritten::{Fixed, Gpu, Module, Step};
use crate::systems::peer::Job;
use kernel::Kernel;

pub const CELLS: usize = 1024;
pub const LANES: u32 = 128;

#[derive(Clone, Copy)]
struct Node {
    kernel: Kernel,
    value: u32,
    /// The buffers read and written, which differ only in a stencil.
    source: usize,
    target: usize,
    after: Option<usize>,
}

/// A [`Node`] as the peers read it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PeerNode {
    kernel: u32,
    value: u32,
    source: u32,
    target: u32,
    /// Negative for a root.
    after: i32,
}

#[derive(Clone)]
pub struct Shape {
    cells: usize,
    /// Every buffer's first contents, laid end to end.
    pub input: Vec<u32>,
    /// Level by level, with `width` nodes in each.
    nodes: Vec<Node>,
    width: usize,
}

impl Shape {
    /// `width` chains of `depth` nodes that add and multiply in turn, on a buffer each.
    pub fn layers(width: usize, depth: usize) -> Self {
        let nodes = random_words(1, width * depth).into_iter().enumerate();
        let nodes = nodes.map(|(index, value)| {
            let (level, chain) = (index / width, index % width);
            let kernel = Kernel::CHAIN[(level + chain) % 2];
            Node { kernel, value, source: chain, target: chain, after: index.checked_sub(width) }
        });
        Self { cells: CELLS, input: random_words(2, width * CELLS), nodes: nodes.collect(), width }
    }

    pub fn chain(depth: usize) -> Self {
        Self::layers(1, depth)
    }

    /// A chain whose kernels are drawn at random from all eight.
    pub fn mixed(depth: usize) -> Self {
        let mut shape = Self::chain(depth);
        for (node, draw) in shape.nodes.iter_mut().zip(random_words(3, depth)) {
            node.kernel = Kernel::CHAIN[draw as usize % Kernel::CHAIN.len()];
        }
        shape
    }

    /// Steps to and fro between two buffers of `cells`, a power of two.
    pub fn stencil(cells: usize, steps: usize) -> Self {
        let nodes = (0..steps).map(|step| Node {
            kernel: Kernel::Stencil,
            value: 0,
            source: step % 2,
            target: 1 - step % 2,
            after: step.checked_sub(1),
        });
        Self { cells, input: random_words(2, 2 * cells), nodes: nodes.collect(), width: 1 }
    }

    pub fn is_chain(&self) -> bool {
        self.input.len() == self.cells
    }

    pub fn first_value(&self) -> u32 {
        self.nodes[0].value
    }

    pub fn with_first_value(mut self, value: u32) -> Self {
        self.nodes[0].value = value;
        self
    }

    /// The CPU's result of one run on `data`, which is laid out like [`Self::input`].
    pub fn run(&self, mut data: Vec<u32>) -> Vec<u32> {
        let buffer = |index: usize| index * self.cells..(index + 1) * self.cells;
        for node in &self.nodes {
            let written = node.kernel.apply(&data[buffer(node.source)], node.value);
            data[buffer(node.target)].copy_from_slice(&written);
        }
        data
    }

    /// The CPU's result of `runs` runs on the input.
    pub fn result(&self, runs: u32) -> Vec<u32> {
        (0..runs).fold(self.input.clone(), |data, _| self.run(data))
    }

    pub fn buffers(&self, device: &Device) -> Result<Vec<Buffer<u32>>> {
        self.input.chunks(self.cells).map(|data| Ok(device.buffer_from(data)?)).collect()
    }

    /// One command for each node, with no edges. `first` stands in for the first node's value.
    pub fn commands(
        &self,
        buffers: &[Buffer<u32>],
        mut first: Option<&Param<u32>>,
    ) -> Result<Vec<command_graph::Kernel>> {
        let shader = Shader::wgsl(self.nodes[0].kernel.source())?;
        let command = |node: &Node| {
            let command = shader
                .kernel(&node.kernel.entry())?
                .range(self.cells as u32, LANES)
                .bind("data", &buffers[node.target]);
            Ok(match (node.kernel, first.take()) {
                (Kernel::Stencil, _) => command.bind("source", &buffers[node.source]),
                (_, Some(param)) => command.param("value", param),
                (_, None) => command.arg("value", node.value),
            })
        };
        self.nodes.iter().map(command).collect()
    }

    /// Adds the nodes and their edges to `graph`.
    pub fn add_to(
        &self,
        graph: &mut CommandGraph,
        buffers: &[Buffer<u32>],
        first: Option<&Param<u32>>,
    ) -> Result<()> {
        let mut ids = Vec::<NodeId>::new();
        for (node, command) in self.nodes.iter().zip(self.commands(buffers, first)?) {
            ids.push(graph.add(match node.after {
                Some(index) => command.after(ids[index]),
                None => command,
            })?);
        }
        Ok(())
    }

    /// The shape as a graph of its own, on new buffers.
    pub fn graph(&self, device: &Device) -> Result<(CommandGraph, Vec<Buffer<u32>>)> {
        let buffers = self.buffers(device)?;
        let mut graph = CommandGraph::new(device);
        self.add_to(&mut graph, &buffers, None)?;
        Ok((graph, buffers))
    }

    pub fn handwritten(&self, gpu: &Gpu) -> Result<Fixed> {
        let outputs = Vec::from_iter(self.input.chunks(self.cells).map(|d| gpu.buffer_from(d)));
        let module = Module::new(gpu, self.nodes[0].kernel.source(), &["value"])?;
        let mut pipelines = HashMap::new();
        for Node { kernel, .. } in &self.nodes {
            if !pipelines.contains_key(kernel) {
                pipelines.insert(*kernel, module.kernel(gpu, &kernel.entry(), &[])?);
            }
        }
        let step = |node: &Node| -> Result<Step> {
            let buffers = [("data", &outputs[node.target]), ("source", &outputs[node.source])];
            let dispatch = pipelines[&node.kernel].bind(gpu, &buffers)?;
            let dispatch = match node.kernel {
                Kernel::Stencil => dispatch,
                _ => dispatch.immediate(node.value),
            };
            Ok(dispatch.groups([self.cells as u32 / LANES, 1, 1]))
        };
        let levels = self.nodes.chunks(self.width).map(|level| level.iter().map(step).collect());
        Ok(Fixed { levels: levels.collect::<Result<_>>()?, outputs })
    }

    /// The shape as the input of a peer's case.
    pub fn job(&self, case: &'static str) -> Job<'_> {
        let nodes = Vec::from_iter(self.nodes.iter().map(|node| PeerNode {
            kernel: node.kernel as u32,
            value: node.value,
            source: node.source as u32,
            target: node.target as u32,
            after: node.after.map_or(-1, |index| index as i32),
        }));
        Job::new(case)
            .array("input", &self.input)
            .bytes("nodes", bytemuck::cast_slice(&nodes).to_vec())
            .value("cells", self.cells as u32)
    }
}
