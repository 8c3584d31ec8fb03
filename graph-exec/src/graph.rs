//! Recording.

use std::sync::Arc;

use bytemuck::Pod;
use command_graph_core::buffer::Element;
use command_graph_core::graph::{Graph, NodeSpec};
use tokio::runtime::Handle;

use crate::device::off_thread;
use crate::{Buffer, Command, Device, Executable, NodeId, NodeKind, Param, Queue, Result};

/// A graph of commands. Recording runs nothing, and a refused call changes nothing.
///
/// A run gives the result of running the nodes one at a time: in recording order, with each node's
/// explicit predecessors brought ahead of it. Nodes that neither conflict nor are linked by edges
/// may run side by side. Two nodes conflict if they touch the same bytes and one of them writes.
#[derive(Debug)]
pub struct CommandGraph {
    device: Device,
    /// Shared with subgraphs and executables, and copied when it next changes.
    graph: Arc<Graph>,
}

impl CommandGraph {
    /// An empty graph.
    pub fn new(device: &Device) -> Self {
        Self::empty(device, false)
    }

    /// An empty graph that refuses to finalize if two nodes conflict and no explicit path orders
    /// them.
    pub fn strict(device: &Device) -> Self {
        Self::empty(device, true)
    }

    /// An empty graph that is planned as if the device were what `adjust` makes of it.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn planned_for(
        device: &Device,
        adjust: impl FnOnce(&mut command_graph_core::target::Target),
    ) -> Self {
        let mut target = device.target().clone();
        adjust(Arc::make_mut(&mut target));
        Self { device: device.clone(), graph: Arc::new(Graph::new(target, false)) }
    }

    /// The plan that [`finalize`](Self::finalize) would compile.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn plan(&self) -> Result<crate::plan::Plan> {
        command_graph_core::compile::plan(&self.graph, self.device.optimizes())
    }

    fn empty(device: &Device, strict: bool) -> Self {
        Self {
            device: device.clone(),
            graph: Arc::new(Graph::new(device.target().clone(), strict)),
        }
    }

    pub(crate) fn snapshot(&self) -> Arc<Graph> {
        self.graph.clone()
    }

    fn edit(&mut self) -> &mut Graph {
        Arc::make_mut(&mut self.graph)
    }

    /// Checks a command against its shader and the device, and records it.
    pub fn add(&mut self, command: impl Command) -> Result<NodeId> {
        self.add_spec(command.into_spec())
    }

    pub(crate) fn add_spec(&mut self, spec: NodeSpec) -> Result<NodeId> {
        self.edit().add(spec)
    }

    /// Has `to` run after `from`, even if it was recorded first. A cycle is refused.
    pub fn make_edge(&mut self, from: NodeId, to: NodeId) -> Result<()> {
        self.edit().make_edge(from, to)
    }

    /// A queue that records into this graph, with an edge from each command to the next.
    pub fn capture(&mut self) -> Queue<'_> {
        Queue::capturing(self)
    }

    /// A buffer that exists only within a run, and is zero when that starts. In a subgraph or a
    /// loop's body, each use and each pass has its own.
    ///
    /// Transients share memory where their lifetimes do not overlap.
    pub fn transient<T: Pod>(&mut self, len: usize) -> Result<Buffer<T>> {
        let view = self.edit().transient(Element::of::<T>(), len)?;
        Ok(Buffer::new(view, &self.device))
    }

    /// Stands for the buffer that each use of this graph [binds](crate::Subgraph::bind) to `name`.
    pub fn input<T: Pod>(&mut self, name: &str, len: usize) -> Result<Buffer<T>> {
        let view = self.edit().input(name, Element::of::<T>(), len)?;
        Ok(Buffer::new(view, &self.device))
    }

    /// The number of the current pass, from zero, where this graph is the body of a loop.
    pub fn pass(&self) -> Param<u32> {
        Param::from_raw(self.graph.pass().clone())
    }

    /// All nodes, in recording order.
    pub fn nodes(&self) -> Vec<NodeId> {
        self.graph.nodes().collect()
    }

    /// The nodes that no explicit edge leads to.
    pub fn roots(&self) -> Vec<NodeId> {
        self.graph.roots()
    }

    /// The nodes from which an explicit edge leads to `node`.
    pub fn predecessors(&self, node: NodeId) -> Result<Vec<NodeId>> {
        self.graph.predecessors(node)
    }

    /// The nodes to which an explicit edge leads from `node`.
    pub fn successors(&self, node: NodeId) -> Result<Vec<NodeId>> {
        self.graph.successors(node)
    }

    /// What kind of command `node` holds.
    pub fn kind(&self, node: NodeId) -> Result<NodeKind> {
        self.graph.kind(node)
    }

    /// The label that `node` was given.
    pub fn label(&self, node: NodeId) -> Result<Option<&str>> {
        self.graph.label(node)
    }

    /// The bytes of local memory that each group of `node` takes: the sum of the workgroup
    /// variables that its kernel uses, each rounded up to 16.
    pub fn local_memory(&self, node: NodeId) -> Result<u32> {
        self.graph.local_memory(node)
    }

    /// The graph in Graphviz's DOT language, for `dot -Tsvg`.
    ///
    /// Explicit edges are solid. Those that conflicts imply are dashed, and name the buffers.
    /// Subgraphs, branches and loops are clusters, and each kernel shows its local memory.
    pub fn to_dot(&self) -> String {
        self.graph.to_dot()
    }

    /// Plans, compiles and encodes the graph, which stays usable. Blocks while it does so.
    pub fn finalize(&self) -> Result<Executable> {
        Executable::new(&self.device, self.snapshot(), Handle::try_current().ok())
    }

    /// As [`finalize`](Self::finalize), on other threads. The work starts at the call.
    pub fn finalize_async(&self) -> impl Future<Output = Result<Executable>> + Send + use<> {
        let (device, graph, runtime) =
            (self.device.clone(), self.snapshot(), Handle::try_current().ok());
        off_thread(move || Executable::new(&device, graph, runtime))
    }
}
