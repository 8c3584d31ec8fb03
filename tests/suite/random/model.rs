//! A graph as plain data, with no part of the library in it. All memory is made of `u32`.

use std::collections::BTreeSet;
use std::ops::Range;

/// Some words of one memory: a kept buffer, a transient or an input, all numbered in one series.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub memory: usize,
    pub start: usize,
    pub len: usize,
}

impl Place {
    pub fn words(self) -> Range<usize> {
        self.start..self.start + self.len
    }

    pub fn part(self, start: usize, len: usize) -> Self {
        Self { start: self.start + start, len, ..self }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.memory == other.memory
            && self.start < other.words().end
            && other.start < self.words().end
    }
}

pub const PARAMS: usize = 2;

#[derive(Clone, Copy, Debug)]
pub enum Value {
    Fixed(u32),
    Param(usize),
    /// Of the innermost loop.
    Pass,
}

/// The entry points of `random.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    Count,
    Step,
    Map,
    Mix,
    Gather,
    Stencil,
    Scatter,
    Rotate,
    Decide,
}

#[derive(Clone, Debug)]
pub enum Op {
    Empty,
    Kernel {
        entry: Entry,
        y: Place,
        x: Option<Place>,
        k: Value,
    },
    /// [`Entry::Step`], on as many groups as `groups` says.
    Indirect {
        y: Place,
        groups: Place,
        k: Value,
    },
    Copy {
        src: Place,
        dst: Place,
    },
    /// Two rows, one at each end of `src` and of `dst`.
    CopyRows {
        src: Place,
        dst: Place,
        width: usize,
    },
    Fill {
        dst: Place,
        value: u32,
    },
    /// All but the first and the last byte.
    FillBytes {
        dst: Place,
        value: u8,
    },
    Upload {
        dst: Place,
        first: u32,
    },
    Download {
        src: Place,
    },
    Host {
        src: Place,
        dst: Place,
        is_async: bool,
    },
    Subgraph(Body),
    If {
        flag: Place,
        then: Body,
        otherwise: Option<Body>,
    },
    Switch {
        selector: Place,
        cases: Vec<Body>,
        otherwise: Option<Body>,
    },
    While {
        flag: Place,
        cap: u32,
        body: Body,
    },
    Repeat {
        count: u32,
        body: Body,
    },
}

impl Op {
    /// The bytes that the node itself reads or writes, apart from those of its bodies.
    pub fn accesses(&self) -> Vec<(usize, Range<usize>, bool)> {
        let bytes =
            |place: Place, writes| (place.memory, 4 * place.start..4 * place.words().end, writes);
        let (read, write) = (|place| bytes(place, false), |place| bytes(place, true));
        match *self {
            Self::Empty | Self::Subgraph(_) | Self::Repeat { .. } => vec![],
            Self::Kernel { y, x, .. } => x.map(read).into_iter().chain([write(y)]).collect(),
            Self::Indirect { y: dst, groups: src, .. }
            | Self::Copy { src, dst }
            | Self::Host { src, dst, .. } => {
                vec![read(src), write(dst)]
            }
            Self::CopyRows { src, dst, width } => end_rows(src, width)
                .map(read)
                .into_iter()
                .chain(end_rows(dst, width).map(write))
                .collect(),
            Self::Fill { dst, .. } | Self::Upload { dst, .. } => vec![write(dst)],
            Self::FillBytes { dst, .. } => {
                vec![(dst.memory, 4 * dst.start + 1..4 * dst.words().end - 1, true)]
            }
            Self::Download { src: word }
            | Self::If { flag: word, .. }
            | Self::Switch { selector: word, .. }
            | Self::While { flag: word, .. } => vec![read(word)],
        }
    }

    /// The arms of a branch are in the order of the values that choose them.
    pub fn bodies(&self) -> Vec<&Body> {
        match self {
            Self::Subgraph(body) | Self::While { body, .. } | Self::Repeat { body, .. } => {
                vec![body]
            }
            Self::If { then, otherwise, .. } => otherwise.iter().chain([then]).collect(),
            Self::Switch { cases, otherwise, .. } => cases.iter().chain(otherwise).collect(),
            _ => vec![],
        }
    }
}

pub fn end_rows(place: Place, width: usize) -> [Place; 2] {
    [place.part(0, width), place.part(place.len - width, width)]
}

/// What an upload that starts at `first` brings.
pub fn upload_data(first: u32, len: usize) -> Vec<u32> {
    (0..len as u32).map(|i| first.wrapping_add(i * i)).collect()
}

/// What a host task does.
pub fn host_work(src: &[u32], dst: &mut [u32]) {
    for (word, other) in dst.iter_mut().zip(src.iter().cycle()) {
        *word = word.rotate_left(5) ^ other;
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    /// Unique, and given to the library as the node's label.
    pub label: String,
    pub op: Op,
    /// Earlier or later nodes of the same graph.
    pub after: BTreeSet<usize>,
    pub enabled: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// Equal for two uses of one child.
    pub id: usize,
    pub transients: Vec<Place>,
    pub inputs: Vec<Place>,
    pub nodes: Vec<Node>,
}

impl Graph {
    /// Recording order, with each node's explicit predecessors brought ahead of it.
    pub fn running_order(&self) -> Vec<usize> {
        fn bring(graph: &Graph, node: usize, order: &mut Vec<usize>) {
            if !order.contains(&node) {
                graph.nodes[node].after.iter().for_each(|&before| bring(graph, before, order));
                order.push(node);
            }
        }
        let mut order = Vec::new();
        (0..self.nodes.len()).for_each(|node| bring(self, node, &mut order));
        order
    }
}

/// One use of a graph inside another.
#[derive(Clone, Debug)]
pub struct Body {
    pub graph: Graph,
    /// What is bound to each of the graph's inputs.
    pub arguments: Vec<Place>,
    /// What stands for the first parameter in this use.
    pub first_param: Option<Value>,
}

/// Where each memory lies during one use of a graph. Kept buffers lie where their numbers say.
#[derive(Clone, Debug, Default)]
pub struct Scope(Vec<(usize, Place)>);

impl Scope {
    pub fn resolve(&self, place: Place) -> Place {
        let bound = self.0.iter().rfind(|(memory, _)| *memory == place.memory);
        bound.map_or(place, |(_, home)| home.part(place.start, place.len))
    }

    /// The scope inside `graph`. `allocate` numbers a new memory of the given length.
    pub fn enter(
        &self,
        graph: &Graph,
        arguments: &[Place],
        mut allocate: impl FnMut(usize) -> usize,
    ) -> Self {
        let inputs = graph
            .inputs
            .iter()
            .zip(arguments)
            .map(|(input, &bound)| (input.memory, self.resolve(bound)));
        let transients = graph
            .transients
            .iter()
            .map(|&own| (own.memory, Place { memory: allocate(own.len), ..own }));
        Self(self.0.iter().copied().chain(inputs).chain(transients).collect())
    }
}
