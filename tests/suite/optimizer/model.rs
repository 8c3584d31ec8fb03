//! A generated graph, as plain data.

use std::ops::Range;

use super::syntax::Kernel;

#[derive(Debug, Default)]
pub struct Model {
    pub kernels: Vec<Kernel>,
    pub memories: Vec<Memory>,
    pub root: Body,
    /// The value of the one parameter in each run.
    pub runs: [u32; 2],
    /// Whether to plan as for a large GPU, whatever the device is.
    pub is_for_large_gpu: bool,
}

#[derive(Debug)]
pub struct Memory {
    pub words: Vec<u32>,
    pub is_transient: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Body {
    /// The memories that start at zero each time that this runs.
    pub transients: Vec<usize>,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// Unique in its model.
    pub label: usize,
    pub op: Op,
}

#[derive(Clone, Debug)]
pub enum Op {
    Launch(Launch),
    Fill(Place, u32),
    Copy { src: Place, dst: Place },
    If { flag: Place, body: Body },
    While { flag: Place, cap: u32, body: Body },
    Repeat { count: u32, body: Body },
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub kernel: usize,
    pub grid: Grid,
    pub places: [Place; 4],
    pub arguments: [Value; 4],
}

#[derive(Clone, Copy, Debug)]
pub enum Grid {
    Over([u32; 2]),
    /// As many groups along x as this word says.
    Indirect(Place),
}

#[derive(Clone, Copy, Debug)]
pub enum Value {
    Fixed(u32),
    Param,
    /// The pass number of the innermost loop.
    Pass,
}

/// Words of a memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub memory: usize,
    pub start: u32,
    pub len: u32,
}

impl Place {
    pub fn words(self) -> Range<usize> {
        self.start as usize..(self.start + self.len) as usize
    }
}
