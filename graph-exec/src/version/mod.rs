//! A plan with all that it needs to run: pipelines, memory and encoded segments.
//!
//! A version never changes what it does. Runs in flight keep theirs alive.

mod blocks;
mod params;
mod staging;

use std::sync::{Arc, OnceLock};

use command_graph_backends::{Allocation, Backend, Handle, Resources, Usage, Uses};
use command_graph_core::graph::{Graph, GraphId};
use command_graph_core::plan::{Memory, Op, Origin, Plan, Port, PortRole, Segment};
use command_graph_core::{compile, error, unique_id};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::runtime;

pub(crate) use blocks::BlockUse;
pub(crate) use params::Snapshot;
pub(crate) use staging::{EncodedSegments, StagingSet};

use crate::failure::{AccessSet, FailureMarks};
use crate::lease::Lease;
use crate::scheduler::Script;
use crate::{Device, Error, NodeId, Result};
use blocks::BlockPool;
use params::ParamLoader;
use staging::{StagingPool, StagingRegistry};

/// For each memory, an allocation in its native buffer and the offset that windows count from.
type Memories = FxHashMap<Memory, (Arc<dyn Allocation>, u64)>;

pub(crate) struct Version {
    pub plan: Arc<Plan>,
    pub script: Script,
    pub backend: Arc<dyn Backend>,
    /// The id of the executable or queue, then those of the buffers. Calls that share one of
    /// these take effect in order.
    pub footprint: Arc<[u64]>,
    /// Whether the user's own wgpu code can reach any of those buffers.
    pub is_shared: bool,
    pub staging: StagingPool,
    /// One for each [`Memory::Block`].
    pub blocks: Vec<BlockUse>,
    pub owner: Owner,
    pipelines: Vec<Handle>,
    memories: Memories,
    /// Each segment that is the same for all runs. The others are encoded once for each frame.
    pub encoded: Vec<Option<Handle>>,
    ports: FxHashMap<NodeId, usize>,
    params: Mutex<ParamLoader>,
    /// Computed on first use, since only a failure needs it.
    accesses: OnceLock<AccessSet>,
}

/// What all versions of one executable, or all commands of one queue, have in common. Their runs
/// take effect in call order and never overlap.
#[derive(Debug)]
pub(crate) struct Stream {
    pub id: u64,
    pub blocks: BlockPool,
    staging: StagingRegistry,
    failure_marks: Arc<FailureMarks>,
}

impl Default for Stream {
    fn default() -> Self {
        let (blocks, staging, failure_marks) = Default::default();
        Self { id: unique_id(), blocks, staging, failure_marks }
    }
}

/// Who a version is built for.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub stream: Arc<Stream>,
    /// The graph whose node ids stay valid, whatever graph an update brings.
    pub first_graph: GraphId,
    pub uses: Uses,
}

impl Owner {
    /// The id that a node has in all versions.
    pub fn lasting_id(&self, origin: &Origin) -> NodeId {
        match origin.parent {
            None => self.first_graph.node(origin.node.index()),
            Some(_) => origin.node,
        }
    }
}

impl Version {
    pub fn new(device: &Device, graph: &Graph, owner: Owner, optimize: bool) -> Result<Arc<Self>> {
        let mut plan = compile::plan(graph, optimize)?;
        device.0.plan_hook.as_ref().inspect(|hook| hook(&mut plan));
        let backend = device.0.backend.clone();

        let mut ports = FxHashMap::default();
        for (index, port) in plan.ports.iter().enumerate() {
            if !matches!(port.role, PortRole::Internal | PortRole::LoopCapStatus { .. }) {
                let origin = &plan.origins[port.origin as usize];
                ports.extend([origin.node, owner.lasting_id(origin)].map(|node| (node, index)));
            }
        }
        let pipelines = device.0.pipelines.for_plan(&plan, &*backend)?;
        let blocks = owner.stream.blocks.acquire_blocks(&plan.blocks, &*backend)?;
        // A queue can have any number of versions alive, too many to search.
        let staging_registry = (owner.uses == Uses::Many).then_some(&owner.stream.staging);
        let mut version = Self {
            pipelines,
            memories: memories(&plan, &blocks, &*backend)?,
            blocks,
            footprint: [owner.stream.id]
                .into_iter()
                .chain(plan.buffers.iter().map(|buffer| buffer.id))
                .collect(),
            is_shared: backend.link().is_shared
                && plan.buffers.iter().any(|buffer| Lease::native(buffer).is_some()),
            script: Script::new(&plan),
            staging: StagingPool::new(&plan, staging_registry),
            owner,
            encoded: Vec::new(),
            params: Mutex::default(),
            accesses: OnceLock::new(),
            plan: Arc::new(plan),
            backend,
            ports,
        };
        let shared = |segment: &Segment| {
            (!segment.uses_ports()).then(|| version.encode(segment, &[])).transpose()
        };
        version.encoded = version.plan.segments.iter().map(shared).collect::<Result<_>>()?;
        Ok(Arc::new(version))
    }

    pub fn accesses(&self) -> &AccessSet {
        self.accesses
            .get_or_init(|| AccessSet::from_plan(&self.plan, &self.owner.stream.failure_marks))
    }

    /// The runtime for a run's host tasks, if it has any.
    pub fn runtime(&self, fallback: Option<&runtime::Handle>) -> Option<runtime::Handle> {
        self.script
            .has_host_tasks
            .then(|| runtime::Handle::try_current().ok().or(fallback.cloned()))
            .flatten()
    }

    pub fn encode(&self, segment: &Segment, ports: &[Arc<dyn Allocation>]) -> Result<Handle> {
        self.backend.encode(
            segment,
            &Bindings { version: self, ports, timestamps: None },
            self.owner.uses,
        )
    }

    /// Encodes `segment` so that it writes its operations' times to `timestamps`.
    pub fn encode_timed(
        &self,
        segment: &Segment,
        ports: &[Arc<dyn Allocation>],
        timestamps: &Arc<dyn Allocation>,
    ) -> Result<Handle> {
        let bindings = Bindings { version: self, ports, timestamps: Some(timestamps) };
        self.backend.encode(segment, &bindings, Uses::Once)
    }

    /// The size of the data that uploads were recorded with.
    pub fn default_upload_bytes(&self) -> u64 {
        let has_data = |port: &&Port| matches!(port.role, PortRole::Upload { data: Some(_) });
        self.plan.ports.iter().filter(has_data).map(|port| port.size).sum()
    }

    /// The port of an upload, a download or a `while`.
    pub fn port_of(&self, node: NodeId) -> Option<usize> {
        self.ports.get(&node).copied()
    }

    /// Has `error` name `node`: in full, if the plan has it.
    pub fn blame(&self, error: Error, node: NodeId) -> Error {
        let is_it = |at: &Origin| at.node == node || self.owner.lasting_id(at) == node;
        match self.plan.origins.iter().position(is_it) {
            Some(origin) => error.at(self.plan.name(origin as u32)),
            None => error.at(node),
        }
    }
}

fn filled(backend: &dyn Backend, bytes: &[u8], usage: Usage) -> Result<Arc<dyn Allocation>> {
    let memory = backend.allocate(bytes.len() as u64, usage)?;
    let is_written = memory.try_write(bytes);
    is_written.then_some(memory).ok_or_else(|| error!(OutOfMemory, "a table could not be written"))
}

fn memories(plan: &Plan, blocks: &[BlockUse], backend: &dyn Backend) -> Result<Memories> {
    let mut memories = FxHashMap::default();
    for Lease { allocation, .. } in plan.buffers.iter().filter_map(|buffer| Lease::of(buffer)) {
        memories
            .entry(Memory::Allocation(allocation.place().0))
            .or_insert_with(|| (allocation.clone(), 0));
    }
    let mut own = |memory, allocation: Arc<dyn Allocation>| {
        let (_, base) = allocation.place();
        memories.insert(memory, (allocation, base));
    };
    for (index, block) in (0..).zip(blocks) {
        own(Memory::Block(index), block.allocation().clone());
    }
    let zeros = vec![0; plan.meeting_bytes as usize];
    for (memory, bytes) in [
        (Memory::Params, &plan.param_bytes),
        (Memory::Constants, &plan.constants),
        (Memory::Meetings, &zeros),
    ] {
        if !bytes.is_empty() {
            own(memory, filled(backend, bytes, Usage::Table)?);
        }
    }
    Ok(memories)
}

struct Bindings<'a> {
    version: &'a Version,
    ports: &'a [Arc<dyn Allocation>],
    timestamps: Option<&'a Arc<dyn Allocation>>,
}

impl Resources for Bindings<'_> {
    fn pipeline(&self, shape: usize) -> &Handle {
        &self.version.pipelines[shape]
    }

    fn memory(&self, memory: Memory) -> Result<(&Arc<dyn Allocation>, u64)> {
        if let Memory::Port(port) = memory {
            return Ok((self.port(port)?, 0));
        }
        let found =
            self.version.memories.get(&memory).map(|(allocation, base)| (allocation, *base));
        found.ok_or_else(|| error!(Internal, "the plan has no {memory:?}"))
    }

    fn port(&self, port: usize) -> Result<&Arc<dyn Allocation>> {
        self.ports.get(port).ok_or_else(|| error!(Internal, "the run has no port {port}"))
    }

    fn label(&self, op: &Op) -> String {
        self.version.plan.describe(op)
    }

    fn timestamps(&self) -> Option<&Arc<dyn Allocation>> {
        self.timestamps
    }
}

impl std::fmt::Debug for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Version")
            .field("dispatches", &self.plan.dispatches())
            .finish_non_exhaustive()
    }
}
