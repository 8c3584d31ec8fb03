//! Makes models from a seed. No node of one races with itself or reads out of range to any effect.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::model::{Body, Entry, Graph, Node, Op, PARAMS, Place, Value};

/// The kept buffer of flags, selectors and group counts. Only small numbers are written to it.
pub const CONTROL: Place = Place { memory: 0, start: 0, len: 4 };

const MAX_DEPTH: u32 = 3;

pub struct Generator {
    pub rng: Rng,
    /// Whole buffers that outlive a run, [`CONTROL`] first.
    pub kept: Vec<Place>,
    /// The length of most memories, so that many nodes line up element for element.
    usual_len: usize,
    /// Children that see nothing of their parents, and so can be used again anywhere.
    reusable: Vec<Graph>,
    next_id: usize,
}

/// What the nodes of one graph may use.
#[derive(Clone)]
struct Context {
    /// No two of these overlap, whatever is bound to those that are inputs.
    memories: Vec<Place>,
    depth: u32,
    device_only: bool,
    has_pass: bool,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let usual_len = [8, 64, 100, 128, 256, 333, 4096][rng.usize(..7)];
        let mut generator =
            Self { rng, kept: vec![CONTROL], usual_len, reusable: Vec::new(), next_id: 1 };
        for _ in 0..generator.rng.usize(3..=6) {
            let memory = generator.memory();
            generator.kept.push(memory);
        }
        generator
    }

    pub fn root(&mut self) -> Graph {
        let size = self.rng.usize(3..=20);
        self.graph(self.root_context(&Graph::default()), Vec::new(), size)
    }

    /// A node with no bodies that can take the place of one in `root`.
    pub fn replacement(&mut self, root: &Graph, like: Option<Entry>) -> Op {
        let context = self.root_context(root);
        match like {
            Some(entry) => self.kernel(entry, &context),
            None => self.leaf(&context),
        }
    }

    /// New contents for a kept buffer.
    pub fn contents(&mut self, memory: Place) -> Vec<u32> {
        let most = if memory == CONTROL { 3 } else { u32::MAX };
        (0..memory.len).map(|_| self.rng.u32(..=most)).collect()
    }

    fn root_context(&self, root: &Graph) -> Context {
        Context {
            memories: [&self.kept[1..], &root.transients].concat(),
            depth: 0,
            device_only: false,
            has_pass: false,
        }
    }

    fn id(&mut self) -> usize {
        self.next_id += 1;
        self.next_id - 1
    }

    fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    /// At least as long as usual, so that any memory can hold a place of the usual length.
    fn memory(&mut self) -> Place {
        let len =
            if self.one_in(3) { self.usual_len * 2 + self.rng.usize(..9) } else { self.usual_len };
        Place { memory: self.id(), start: 0, len }
    }

    fn length(&mut self) -> usize {
        if self.one_in(3) { self.rng.usize(1..=self.usual_len) } else { self.usual_len }
    }

    fn place(&mut self, len: usize, context: &Context) -> Place {
        let memory = self.pick(&context.memories);
        let anywhere = self.rng.usize(..=memory.len - len);
        memory.part(self.pick(&[0, 0, memory.len - len, anywhere]), len)
    }

    fn any_place(&mut self, context: &Context) -> Place {
        let len = self.length();
        self.place(len, context)
    }

    /// Two places that do not overlap, though they may lie in one memory.
    fn pair(&mut self, same_length: bool, context: &Context) -> (Place, Place) {
        let first = self.any_place(context);
        let len = if same_length { first.len } else { self.length() };
        loop {
            let second = self.place(len, context);
            if !first.overlaps(second) {
                return (first, second);
            }
        }
    }

    fn control_word(&mut self) -> Place {
        CONTROL.part(self.rng.usize(..CONTROL.len), 1)
    }

    fn value(&mut self, context: &Context) -> Value {
        match self.rng.u32(..4) {
            0 => Value::Param(self.rng.usize(..PARAMS)),
            1 if context.has_pass => Value::Pass,
            _ => Value::Fixed(self.rng.u32(..)),
        }
    }

    fn node(&mut self, op: Op) -> Node {
        Node { label: format!("n{}", self.id()), op, after: BTreeSet::new(), enabled: true }
    }

    fn graph(&mut self, mut context: Context, inputs: Vec<Place>, size: usize) -> Graph {
        let transients =
            Vec::from_iter((0..self.rng.usize(..=size.min(12) / 2)).map(|_| self.memory()));
        let inherited = context.memories.len();
        let mut nodes = Vec::new();
        for index in 0..size {
            // Transients come and go two at a time, so that later ones can take over memory.
            let newest = (index + 1) * transients.len() / size;
            context.memories.truncate(inherited);
            context.memories.extend(&transients[newest.saturating_sub(2)..newest]);
            let nests = context.depth < MAX_DEPTH && self.one_in(6);
            let op = if nests { self.nested(&context) } else { self.leaf(&context) };
            nodes.push(self.node(op));
        }
        // Edges follow a shuffled order, so they form no cycle and half run against recording order.
        let mut ranked = Vec::from_iter(0..size);
        self.rng.shuffle(&mut ranked);
        for _ in 0..self.rng.usize(..=size / 2) {
            let to = self.rng.usize(1..size);
            nodes[ranked[to]].after.insert(ranked[self.rng.usize(..to)]);
        }
        Graph { id: self.id(), transients, inputs, nodes }
    }

    fn kernel(&mut self, entry: Entry, context: &Context) -> Op {
        let (y, x) = match entry {
            Entry::Count | Entry::Step => (self.any_place(context), None),
            Entry::Decide => (self.control_word(), Some(self.place(1, context))),
            Entry::Map | Entry::Mix if self.one_in(6) => {
                let both = self.any_place(context);
                (both, Some(both))
            }
            _ => {
                let (y, x) = self.pair(!matches!(entry, Entry::Gather | Entry::Scatter), context);
                (y, Some(x))
            }
        };
        Op::Kernel { entry, y, x, k: self.value(context) }
    }

    fn leaf(&mut self, context: &Context) -> Op {
        use Entry::{Count, Decide, Gather, Map, Mix, Rotate, Scatter, Stencil, Step};
        let (src, dst) = self.pair(true, context);
        match self.rng.u32(..24) {
            0 => Op::Empty,
            1 => Op::Indirect { y: dst, groups: self.control_word(), k: self.value(context) },
            2 | 3 => Op::Copy { src, dst },
            4 if dst.len >= 3 => {
                let width = self.rng.usize(1..=dst.len / 3);
                Op::CopyRows { src: src.part(1, src.len - 1), dst, width }
            }
            5 => Op::Fill { dst, value: self.pick(&[0, 0xF111]) },
            6 => Op::FillBytes { dst, value: self.rng.u8(..) },
            7 if !context.device_only => Op::Upload { dst, first: self.rng.u32(..) },
            8 | 9 if context.depth == 0 => Op::Download { src },
            10 | 11 if !context.device_only => Op::Host { src, dst, is_async: self.rng.bool() },
            _ => {
                let entry = self.pick(&[
                    Count, Step, Step, Map, Mix, Mix, Gather, Stencil, Scatter, Rotate, Decide,
                ]);
                self.kernel(entry, context)
            }
        }
    }

    fn nested(&mut self, context: &Context) -> Op {
        let arm = Context { device_only: true, ..context.clone() };
        let word = self.control_word();
        match self.rng.u32(..6) {
            0 => Op::If {
                flag: word,
                then: self.body(&arm, false),
                otherwise: self.rng.bool().then(|| self.body(&arm, false)),
            },
            1 => Op::Switch {
                selector: word,
                cases: (0..self.rng.usize(1..=3)).map(|_| self.body(&arm, false)).collect(),
                otherwise: self.rng.bool().then(|| self.body(&arm, false)),
            },
            2 => {
                let mut body = self.body(&arm, true);
                let x = body.graph.inputs.first().unwrap_or(&context.memories[0]).part(0, 1);
                let decide = self.node(Op::Kernel {
                    entry: Entry::Decide,
                    y: word,
                    x: Some(x),
                    k: Value::Pass,
                });
                body.graph.nodes.push(decide);
                body.graph.id = self.id();
                Op::While { flag: word, cap: self.pick(&[0, 1, 2, 3, 7, 50]), body }
            }
            3 => Op::Repeat { count: self.rng.u32(..=4), body: self.body(&arm, true) },
            _ => Op::Subgraph(self.body(context, false)),
        }
    }

    fn body(&mut self, outer: &Context, is_loop: bool) -> Body {
        let (size, depth) = (self.rng.usize(1..=4), outer.depth + 1);
        let first_param = self.one_in(3).then(|| self.value(outer));
        if self.rng.bool() {
            let context = Context { depth, has_pass: outer.has_pass || is_loop, ..outer.clone() };
            return Body {
                graph: self.graph(context, Vec::new(), size),
                arguments: Vec::new(),
                first_param,
            };
        }
        if self.reusable.is_empty() || self.rng.bool() {
            let inputs = Vec::from_iter((0..2).map(|_| Place {
                memory: self.id(),
                start: 0,
                len: self.usual_len,
            }));
            let context =
                Context { memories: inputs.clone(), depth, device_only: true, has_pass: false };
            let graph = self.graph(context, inputs, size);
            self.reusable.push(graph);
        }
        let graph = self.reusable[self.rng.usize(..self.reusable.len())].clone();
        loop {
            let (first, second) = self.pair(true, outer);
            if first.len == self.usual_len {
                return Body { graph, arguments: vec![first, second], first_param };
            }
        }
    }
}
