//! The graph that users record: nodes, and the explicit edges between them.
//!
//! Invariants: the edges form no cycle, and every node has been checked against the target. A
//! refused call changes nothing.

mod node;
mod ranks;
mod update;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};

pub use node::{MAX_EDGES, MAX_NESTING, MAX_TASKS, NodeName, NodeSpec};
pub(crate) use node::{Node, UNROLLED_TASKS, UNROLLED_WHILE_TASKS};
pub use update::Edit;

use crate::buffer::{Element, Home, Param, Storage, Value, View};
use crate::command::{Argument, Command, NodeKind, Subgraph};
use crate::target::Target;
use crate::{Result, Shared};
use ranks::Ranks;

/// The most nodes of a cycle that an error names.
const NAMED_IN_CYCLE: usize = 32;

/// Tells one graph's handles from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GraphId(u64);

/// A node of a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId {
    graph: GraphId,
    index: u32,
}

impl NodeId {
    /// The node's place in recording order, from zero. Errors name nodes by it.
    pub fn index(self) -> usize {
        self.index as usize
    }

    #[doc(hidden)]
    pub fn graph(self) -> GraphId {
        self.graph
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {}", self.index)
    }
}

impl GraphId {
    pub fn unique() -> Self {
        Self(crate::unique_id())
    }

    pub fn node(self, index: usize) -> NodeId {
        NodeId { graph: self, index: index as u32 }
    }
}

#[derive(Clone, Debug)]
pub struct Graph {
    id: GraphId,
    pub(crate) target: Arc<Target>,
    pub(crate) strict: bool,
    nodes: DiGraph<Arc<Node>, ()>,
    ranks: Ranks,
    pub(crate) transients: Vec<View>,
    pub(crate) inputs: BTreeMap<String, View>,
    pass: Param,
    /// Whether some edge leads from a later node to an earlier one.
    has_back_edge: bool,
    /// The tasks that the graph becomes once all inside it is inlined.
    pub(crate) tasks: u64,
    /// The same for its explicit edges.
    edges: u64,
    /// How deeply graphs nest inside this one.
    depth: u32,
}

impl Graph {
    pub fn new(target: Arc<Target>, strict: bool) -> Self {
        Self {
            id: GraphId::unique(),
            target,
            strict,
            nodes: DiGraph::new(),
            transients: Vec::new(),
            inputs: BTreeMap::new(),
            ranks: Ranks::default(),
            edges: 0,
            pass: Param { is_pass: true, ..Param::new(Value::of(0u32)) },
            has_back_edge: false,
            tasks: 0,
            depth: 0,
        }
    }

    pub fn id(&self) -> GraphId {
        self.id
    }

    /// Stands for the pass number when this graph is the body of a loop.
    pub fn pass(&self) -> &Param {
        &self.pass
    }

    pub fn add(&mut self, spec: NodeSpec) -> Result<NodeId> {
        let index = self.nodes.node_count();
        let NodeSpec { command, label, mut after } = spec;
        let name = NodeName::new(index, label.as_ref(), &command);
        let node = Node::new(command, label, &self.target).map_err(|e| e.at(&name))?;
        after.iter().try_for_each(|&id| self.locate(id).map(drop)).map_err(|e| e.at(&name))?;
        after.sort_unstable();
        after.dedup();
        let edges = self.edges + node.edges + after.len() as u64;
        self.resize(self.tasks + node.tasks, edges).map_err(|e| e.at(&name))?;

        self.depth = self.depth.max(node.depth);
        let added = self.nodes.add_node(Arc::new(node));
        self.ranks.push();
        for predecessor in after {
            self.nodes.add_edge(predecessor.index.into(), added, ());
        }
        Ok(self.id.node(index))
    }

    /// Takes on new totals, unless they are over the limits.
    fn resize(&mut self, tasks: u64, edges: u64) -> Result<()> {
        for (count, limit, noun) in [(tasks, MAX_TASKS, "nodes"), (edges, MAX_EDGES, "edges")] {
            if count > limit {
                refuse!(
                    Limit,
                    "the graph would hold {count} {noun} once inlined; the limit is {limit}"
                );
            }
        }
        (self.tasks, self.edges) = (tasks, edges);
        Ok(())
    }

    pub fn make_edge(&mut self, from: NodeId, to: NodeId) -> Result<()> {
        let (source, sink) = (self.locate(from)?, self.locate(to)?);
        if let Err(path) = self.ranks.admit(&self.nodes, source, sink) {
            let name = |node: &NodeIndex| self.name(node.index()).to_string();
            let mut names = Vec::from_iter(path.iter().take(NAMED_IN_CYCLE).map(name));
            let unnamed = path.len() - names.len();
            names.extend((unnamed > 0).then(|| format!("{unnamed} more")));
            names.push(name(&sink));
            let cycle = names.join(" -> ");
            refuse!(Cycle, "an edge from {from} to {to} would close the cycle {cycle}");
        }
        self.resize(self.tasks, self.edges + 1)?;
        self.has_back_edge |= sink < source;
        // Looking for a twin would take time in the node's degree, so readers drop twins instead.
        self.nodes.add_edge(source, sink, ());
        Ok(())
    }

    pub fn transient(&mut self, element: Element, len: usize) -> Result<View> {
        let size = element.bytes_for(len, self.target.limits.buffer_bytes)?;
        let view = View::new(Home::Transient { graph: self.id }, size, element);
        self.resize(self.tasks + 1, self.edges)?;
        self.transients.push(view.clone());
        Ok(view)
    }

    pub fn input(&mut self, name: &str, element: Element, len: usize) -> Result<View> {
        if self.find_input(name).is_some() {
            refuse!(Binding, "the graph has an input `{}` already", name.escape_debug());
        }
        let size = element.bytes_for(len, self.target.limits.buffer_bytes)?;
        let view = View::new(Home::Input { graph: self.id }, size, element).labeled(name);
        self.inputs.insert(name.to_owned(), view.clone());
        Ok(view)
    }

    pub(crate) fn find_input(&self, name: &str) -> Option<&View> {
        self.inputs.get(name)
    }

    fn locate(&self, id: NodeId) -> Result<NodeIndex> {
        if id.graph != self.id || id.index() >= self.nodes.node_count() {
            refuse!(Foreign, "{id} belongs to another graph");
        }
        Ok(id.index.into())
    }

    pub(crate) fn node(&self, index: usize) -> &Node {
        &self.nodes[NodeIndex::new(index)]
    }

    pub(crate) fn name(&self, index: usize) -> NodeName {
        let node = self.node(index);
        NodeName::new(index, node.label.as_ref(), &node.command)
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeId> + use<> {
        let id = self.id;
        (0..self.nodes.node_count()).map(move |index| id.node(index))
    }

    pub fn kind(&self, id: NodeId) -> Result<NodeKind> {
        Ok(self.nodes[self.locate(id)?].command.kind())
    }

    pub fn label(&self, id: NodeId) -> Result<Option<&str>> {
        Ok(self.nodes[self.locate(id)?].label.as_deref())
    }

    /// The bytes of local memory that each of the node's groups takes.
    pub fn local_memory(&self, id: NodeId) -> Result<u32> {
        let calls = self.nodes[self.locate(id)?].calls.iter();
        Ok(calls.map(|call| call.kernel.local_bytes() as u32).max().unwrap_or(0))
    }

    /// The buffers and textures that some node names, by id. Disabled nodes count.
    pub fn collect_resources(&self) -> FxHashMap<u64, Shared<Storage>> {
        let (mut resources, mut visited) = (FxHashMap::default(), FxHashSet::default());
        let mut graphs = vec![self];
        while let Some(graph) = graphs.pop() {
            for node in graph.nodes.node_weights() {
                node.command.clone().for_each_operand(|operand| {
                    if let Some(View { storage, .. }) = operand.view()
                        && matches!(storage.home, Home::Device { .. })
                    {
                        resources.entry(storage.id).or_insert_with(|| storage.clone());
                    }
                });
                let bodies = node.command.iter_bodies().map(|body| &*body.graph);
                graphs.extend(bodies.filter(|&body| visited.insert(std::ptr::from_ref(body))));
            }
        }
        resources
    }

    /// Whether some node is given `param`, even one that is disabled or launches nothing.
    pub fn uses_parameter(&self, param: &Param) -> bool {
        let is_param =
            |argument: &Argument| matches!(argument, Argument::Param(p) if p.id == param.id);
        let body_uses_param = |Subgraph { graph, params, .. }: &Subgraph| {
            let is_replaced = params.iter().any(|(replaced, _)| replaced.id == param.id);
            params.iter().any(|(_, argument)| is_param(argument))
                || !is_replaced && graph.uses_parameter(param)
        };
        let node_uses_param = |node: &Arc<Node>| match &node.command {
            Command::Kernel(kernel) => kernel.arguments.iter().any(|(_, given)| is_param(given)),
            command => command.iter_bodies().any(body_uses_param),
        };
        !param.is_pass && self.nodes.node_weights().any(node_uses_param)
    }

    pub fn predecessors(&self, id: NodeId) -> Result<Vec<NodeId>> {
        Ok(self.neighbors(self.locate(id)?, Direction::Incoming))
    }

    pub fn successors(&self, id: NodeId) -> Result<Vec<NodeId>> {
        Ok(self.neighbors(self.locate(id)?, Direction::Outgoing))
    }

    pub fn roots(&self) -> Vec<NodeId> {
        self.nodes.externals(Direction::Incoming).map(|node| self.id.node(node.index())).collect()
    }

    fn neighbors(&self, node: NodeIndex, direction: Direction) -> Vec<NodeId> {
        let neighbors = self.nodes.neighbors_directed(node, direction);
        let mut ids: Vec<_> = neighbors.map(|node| self.id.node(node.index())).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// The explicit predecessors of a node, in no order and perhaps repeated.
    pub(crate) fn before(&self, index: usize) -> impl Iterator<Item = usize> {
        let neighbors = self.nodes.neighbors_directed(NodeIndex::new(index), Direction::Incoming);
        neighbors.map(NodeIndex::index)
    }

    /// The order whose result a run must give: recording order, with each node's explicit
    /// predecessors brought ahead of it.
    pub(crate) fn sequence(&self) -> Vec<usize> {
        let count = self.nodes.node_count();
        if !self.has_back_edge {
            return (0..count).collect();
        }
        let mut order = Vec::with_capacity(count);
        let mut opened = vec![false; count];
        let mut stack: Vec<_> = (0..count).rev().map(|index| (index, false)).collect();
        while let Some((index, is_ready)) = stack.pop() {
            if is_ready {
                order.push(index);
            } else if !std::mem::replace(&mut opened[index], true) {
                stack.push((index, true));
                let before = self.neighbors(NodeIndex::new(index), Direction::Incoming);
                stack.extend(before.iter().rev().map(|id| (id.index(), false)));
            }
        }
        order
    }
}
