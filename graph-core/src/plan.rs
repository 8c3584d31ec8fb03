//! What `finalize` makes of a graph: plain data that says what runs, and what waits for what.
//!
//! A back end turns each [`Segment`] into something replayable and decides no ordering. Every
//! segment begins with a barrier against all that was sent before it.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::Shared;
use crate::buffer::{Element, Param, Storage, View};
use crate::command::Name;
pub use crate::compile::program::Mapping;
use crate::graph::{NodeId, NodeName};
use crate::inspect::Order;
use crate::lower::Shape;

/// A graph of device segments, host tasks and loops.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Each comes after the steps that it waits for.
    pub steps: Vec<Step>,
    pub segments: Vec<Segment>,
    /// The distinct pipelines.
    pub shapes: Vec<Arc<Shape>>,
    /// The users' nodes that operations stand for.
    pub origins: Vec<Origin>,
    /// The users' buffers and textures that the plan touches.
    pub buffers: Vec<Shared<Storage>>,
    /// The transients and internal buffers that it touches.
    pub transients: Vec<Shared<Storage>>,
    /// The size in bytes of each [`Memory::Block`].
    pub blocks: Vec<u64>,
    /// The bytes of those blocks that hold transients and internal copies of arrays.
    pub transient_bytes: u64,
    /// The contents of [`Memory::Constants`].
    pub constants: Vec<u8>,
    /// The size of [`Memory::Meetings`].
    pub meeting_bytes: u64,
    /// The first contents of [`Memory::Params`].
    pub param_bytes: Vec<u8>,
    /// Where each parameter lies in [`Memory::Params`]. One may lie in several places.
    pub params: Vec<(Param, usize)>,
    /// The host memory that each run needs.
    pub ports: Vec<Port>,
    /// What waits for what, in the order of the segments. Only inspection needs it.
    pub(crate) orders: Vec<Order>,
}

/// Work that can start once the steps in `after` have been sent or, for host tasks, have ended.
#[derive(Clone, Debug)]
pub struct Step {
    pub after: Vec<usize>,
    pub work: StepWork,
}

#[derive(Clone, Debug)]
pub enum StepWork {
    /// Sent to the device in order.
    Device(Vec<Action>),
    /// Run on the host, once the device has finished the steps that it follows.
    Host(HostStep),
}

#[derive(Clone, Debug)]
pub enum Action {
    /// An index into [`Plan::segments`].
    Segment(usize),
    Loop(Loop),
}

/// A body that the host sends again and again, ahead of need.
#[derive(Clone, Debug)]
pub struct Loop {
    pub body: Vec<Action>,
    /// The most times that the body is sent.
    pub rounds: u64,
    /// For a loop that the device ends: two ways to ask whether it still runs, used by turns.
    pub probes: Option<[Probe; 2]>,
}

/// A segment that downloads one word, which is zero once a loop has ended.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub segment: usize,
    pub port: usize,
}

#[derive(Clone, Debug)]
pub struct HostStep {
    pub task: Shared<dyn Any + Send + Sync>,
    /// One for each buffer that the task declared.
    pub ports: Vec<usize>,
    /// Ports that tell whether the work before the task has failed, in which case it must not run.
    pub status_ports: Vec<usize>,
    pub origin: u32,
}

/// Operations that are encoded together.
#[derive(Clone, Debug, Default)]
pub struct Segment {
    pub ops: Vec<Op>,
    /// A high guess at the running time, in nanoseconds.
    pub cost: u64,
}

/// The most [`Segment::cost`] to send in one submit, well short of a desktop watchdog's patience.
pub const SUBMIT_COST: u64 = 100_000_000;

impl Segment {
    /// The runs of operations that no barrier divides.
    pub fn levels(&self) -> impl Iterator<Item = &[Op]> {
        self.ops.chunk_by(|_, next| !next.barrier_before)
    }

    pub fn uses_ports(&self) -> bool {
        self.ops.iter().any(|op| op.work.port().is_some() || op.port_touches().next().is_some())
    }

    /// Whether the host will read what this writes.
    pub fn fills_ports(&self) -> bool {
        let is_download = |op: &Op| matches!(op.work, OpWork::Download { .. });
        self.ops.iter().any(|op| is_download(op) || op.port_touches().any(|touch| touch.writes))
    }
}

#[derive(Clone, Debug)]
pub struct Op {
    /// Whether this and all later operations wait for all earlier ones in the segment.
    pub barrier_before: bool,
    pub work: OpWork,
    /// Indices into [`Plan::origins`]. Empty for the library's own work, such as zeroing.
    pub origins: SmallVec<u32, 2>,
    /// The bytes that the operation may read or write.
    pub touches: SmallVec<Touch, 1>,
    /// Where the operation lies among the dependencies that it was scheduled from.
    pub vertex: u32,
    /// Why the optimiser left this apart from the dispatch that it waits for.
    pub unfused: Option<Unfused>,
    /// The kernels that the optimiser put into this dispatch, in the order in which each instance
    /// runs them. Empty for a kernel that runs alone.
    pub seats: Box<[Seat]>,
}

impl Op {
    fn port_touches(&self) -> impl Iterator<Item = &Touch> {
        self.touches.iter().filter(|touch| matches!(touch.window.memory, Memory::Port(_)))
    }
}

/// How one run of a kernel takes part in a dispatch that it shares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seat {
    /// An index into [`Plan::origins`]. `None` for the library's own work.
    pub origin: Option<u32>,
    pub kernel: Name,
    /// Instances are independent, and run side by side.
    pub instance: u32,
    pub mapping: Mapping,
    /// Whether each group first waits for all its lanes to finish the earlier seats.
    pub barrier_before: bool,
    /// Present in a relay: a dispatch of several levels, whose groups meet between one and the next.
    pub leg: Option<Arc<Leg>>,
}

/// What would be a dispatch of its own, were it not part of a relay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leg {
    /// How many meetings come before it.
    pub level: u32,
    pub group: [u32; 3],
    pub groups: [u32; 3],
    pub unfused: Option<Unfused>,
}

/// Why a kernel needs a dispatch, and so a barrier, of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unfused {
    /// An access to this buffer is not proven to stay within one group.
    CrossesGroups(String),
    /// This buffer is written as one type and used as another.
    TwoTypes(String),
    UnlikeLaunch,
    Indirect,
    Divergence,
    LocalMemory,
    LoopCap,
    TooLarge,
    CompileTime,
}

impl std::fmt::Display for Unfused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::CrossesGroups(buffer) => {
                return write!(f, "one group may use what another writes of {buffer}");
            }
            Self::TwoTypes(buffer) => return write!(f, "{buffer} is used as two different types"),
            Self::UnlikeLaunch => "the groups differ in size or shape",
            Self::Indirect => "the size of a launch is known only to the device",
            Self::Divergence => {
                "a barrier or a subgroup operation may not be reached by all lanes together"
            }
            Self::LocalMemory => "together they would take too much local memory",
            Self::LoopCap => "together they might pass this driver's cap on loop iterations",
            Self::TooLarge => "one dispatch would hold too much code or work, or too many buffers",
            Self::CompileTime => "the graph has as many new shaders as it may compile",
        })
    }
}

#[derive(Clone, Debug)]
pub enum OpWork {
    /// One dispatch, or several where a launch has more groups than the device takes at once.
    Launch(SmallVec<Dispatch, 1>),
    /// Copies the start of a port's memory to the window.
    Upload { port: usize, window: Window },
    /// Copies the window to the start of a port's memory.
    Download { port: usize, window: Window },
}

impl OpWork {
    pub fn port(&self) -> Option<usize> {
        match *self {
            Self::Launch(_) => None,
            Self::Upload { port, .. } | Self::Download { port, .. } => Some(port),
        }
    }

    pub fn dispatches(&self) -> &[Dispatch] {
        match self {
            Self::Launch(dispatches) => dispatches,
            Self::Upload { .. } | Self::Download { .. } => &[],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Dispatch {
    /// An index into [`Plan::shapes`].
    pub shape: usize,
    /// What each binding of the shape's one descriptor set sees. A window may be wider than the
    /// bytes that are touched through it. Those of textures come last and count mip levels, and
    /// samplers have none.
    pub windows: Windows,
    /// The push constants.
    pub record: SmallVec<u32, 6>,
    pub groups: Groups,
}

pub type Windows = SmallVec<Window, 2>;

#[derive(Clone, Copy, Debug)]
pub enum Groups {
    Direct([u32; 3]),
    Indirect(Window),
}

/// A stretch of device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Memory {
    /// The allocation, of this id, that holds one or more of the users' buffers, or one texture.
    Allocation(u64),
    /// Memory that the executable owns, for transients and for the state of loops.
    Block(u32),
    /// The values of parameters.
    Params,
    /// Arguments and tables that never change.
    Constants,
    /// A word for each relay, at which its groups meet. It starts as zeros.
    Meetings,
    /// The host memory that each run has for the port of this index.
    Port(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Window {
    pub memory: Memory,
    pub offset: u64,
    pub size: u64,
}

impl Window {
    pub fn bytes(&self) -> Range<u64> {
        self.offset..self.offset + self.size
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Touch {
    pub window: Window,
    pub writes: bool,
    /// The id of the buffer that the bytes belong to.
    pub buffer: u64,
}

/// One use of one of the users' nodes.
#[derive(Clone, Debug)]
pub struct Origin {
    pub node: NodeId,
    pub name: NodeName,
    /// The use of the subgraph, branch or loop that this lies in.
    pub parent: Option<u32>,
}

/// Host memory that data passes through.
#[derive(Clone, Debug)]
pub struct Port {
    /// A whole number of words.
    pub size: u64,
    /// The part that holds the data, which may start and end inside a word.
    pub payload: Range<usize>,
    pub element: Element,
    pub origin: u32,
    pub role: PortRole,
}

impl Port {
    pub(crate) fn for_view(view: &View, role: PortRole, origin: u32) -> Self {
        let start = (view.offset % 4) as usize;
        let payload = start..start + view.size as usize;
        Self { size: view.widened().size, payload, element: view.element, origin, role }
    }
}

#[derive(Clone, Debug)]
pub enum PortRole {
    /// Filled by the caller, or else with `data`.
    Upload {
        data: Option<Shared<[u8]>>,
    },
    Download,
    /// A host task's buffer, or a loop's probe.
    Internal,
    /// Two words: the passes that a `while` ran, and whether it hit its cap.
    Passes,
    /// Three words: group counts that were over the limit, or zeros.
    RefusedCounts,
    /// A word for each of `origins`: not zero if its kernel passed the driver's `cap` on loop
    /// iterations.
    LoopCapStatus {
        origins: Arc<[u32]>,
        cap: u32,
    },
}

impl Plan {
    fn ops(&self) -> impl Iterator<Item = &Op> {
        self.segments.iter().flat_map(|segment| &segment.ops)
    }

    /// The dispatches that are encoded. Those in a loop count once, however often it is sent.
    pub fn dispatches(&self) -> usize {
        self.ops().map(|op| op.work.dispatches().len()).sum()
    }

    /// The barriers that are encoded, counted as [`Self::dispatches`] are.
    pub fn barriers(&self) -> usize {
        self.ops().filter(|op| op.barrier_before).count() + self.segments.len().saturating_sub(1)
    }

    /// A use of a node, then all that it lies in.
    pub(crate) fn lineage(&self, origin: u32) -> impl Iterator<Item = &Origin> {
        let at = |index: u32| &self.origins[index as usize];
        std::iter::successors(Some(at(origin)), move |origin| origin.parent.map(at))
    }

    /// The name of a use of a node, with the names of all that it lies in.
    pub fn name(&self, origin: u32) -> String {
        let mut names: Vec<_> = self.lineage(origin).map(|at| at.name.to_string()).collect();
        names.reverse();
        names.join(" / ")
    }
}
