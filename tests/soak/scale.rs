//! What large graphs cost to record and to finalize.

use std::time::Instant;

use clap::ValueEnum;
use command_graph::{CommandGraph, Device, Empty, NodeId, Subgraph};

use crate::{Result, adder, resident_megabytes};

#[derive(clap::Args)]
pub struct Sizes {
    /// The numbers of nodes.
    #[arg(long, value_delimiter = ',', default_value = "10000,100000,1000000")]
    nodes: Vec<usize>,
    /// Memory that one shape has freed hides what the next takes, so name one to measure that.
    #[arg(long, value_delimiter = ',')]
    shapes: Vec<Shape>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Shape {
    /// Each node updates one buffer.
    Chain,
    /// One node writes what all others read, and one reads what they all write.
    Fan,
    /// Layers of a hundred, where each node reads all that the last layer wrote.
    Layers,
    /// Overlapping slices of one buffer.
    Slices,
    /// A strict chain whose edges, and as many that skip a node, are made in a scattered order.
    Edges,
    /// A subgraph with a transient for each of its uses of another.
    Subgraphs,
}

const LANES: usize = 64;
const WIDTH: usize = 100;

fn record(device: &Device, shape: Shape, nodes: usize) -> Result<CommandGraph> {
    let (shader, memory) = (adder(1)?, device.buffer::<u32>((nodes + 2 * WIDTH) * 8 + LANES)?);
    let (add, gather) = (shader.kernel("add")?.over(8), shader.kernel("gather")?.over(8));
    let cells = |first: usize, count: usize| memory.slice(first * 8..(first + count) * 8);
    let mut graph = CommandGraph::new(device);
    match shape {
        Shape::Chain => {
            for _ in 0..nodes {
                graph.add(add.clone().bind("y", &cells(0, 1)?))?;
            }
        }
        Shape::Fan => {
            graph.add(add.bind("y", &cells(0, 1)?))?;
            for node in 1..nodes {
                graph.add(gather.clone().bind("y", &cells(node, 1)?).bind("x", &cells(0, 1)?))?;
            }
            graph.add(gather.bind("y", &cells(0, 1)?).bind("x", &cells(1, nodes)?))?;
        }
        Shape::Layers => {
            for node in 0..nodes {
                let (y, x) = (cells(node + WIDTH, 1)?, cells(node / WIDTH * WIDTH, WIDTH)?);
                graph.add(gather.clone().bind("y", &y).bind("x", &x))?;
            }
        }
        Shape::Slices => {
            for node in 0..nodes {
                graph.add(add.clone().bind("y", &cells(scatter(node, nodes), 3)?))?;
            }
        }
        Shape::Edges => {
            graph = CommandGraph::strict(device);
            let add = add.bind("y", &cells(0, 1)?);
            let ids: Vec<NodeId> =
                (0..nodes).map(|_| graph.add(add.clone())).collect::<command_graph::Result<_>>()?;
            for step in [1, 2] {
                for node in (0..nodes).map(|node| scatter(node, nodes)).filter(|&node| node >= step)
                {
                    graph.make_edge(ids[node], ids[node - step])?;
                }
            }
        }
        Shape::Subgraphs => {
            let (mut inner, mut middle) = (CommandGraph::new(device), CommandGraph::new(device));
            let input = inner.input::<u32>("x", 8)?;
            inner.add(gather.bind("y", &cells(0, 1)?).bind("x", &input))?;
            for _ in 0..nodes / 3 {
                let transient = middle.transient::<u32>(8)?;
                middle.add(Subgraph::new(&inner).bind("x", &transient))?;
            }
            let start = graph.add(Empty::new())?;
            graph.add(Subgraph::new(&middle).after(start))?;
        }
    }
    Ok(graph)
}

/// Visits each number below `count` once, unless that is a multiple of this prime.
fn scatter(index: usize, count: usize) -> usize {
    (index as u64 * 618_041 % count as u64) as usize
}

pub fn run(device: &Device, sizes: &Sizes) -> Result {
    let shapes = if sizes.shapes.is_empty() { Shape::value_variants() } else { &sizes.shapes };
    println!("shape         nodes  record s  finalize s  dispatches  resident MB");
    for &shape in shapes {
        let before = resident_megabytes();
        for &nodes in &sizes.nodes {
            let start = Instant::now();
            let graph = record(device, shape, nodes)?;
            let recorded = start.elapsed().as_secs_f64();
            let executable = graph.finalize()?;
            println!(
                "{:9} {nodes:9} {recorded:9.3} {:11.3} {:11} {:+12.0}",
                format!("{shape:?}"),
                start.elapsed().as_secs_f64() - recorded,
                executable.plan().dispatches(),
                resident_megabytes() - before
            );
        }
    }
    Ok(())
}
