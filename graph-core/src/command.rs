//! Commands: what a node does, as plain data.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::Shared;
use crate::buffer::{Element, Param, Value, View};
use crate::graph::Graph;
use crate::shader::{Entry, LocalSize, Settings};

/// The name of a shader variable, an override or an input.
pub type Name = Arc<str>;

/// What a node does.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Empty,
    Kernel(KernelCommand),
    Copy {
        src: View,
        dst: View,
        region: Option<Region>,
    },
    TextureCopy(Box<TextureCopy>),
    Fill {
        dst: View,
        pattern: Value,
    },
    Upload {
        dst: View,
        data: Option<(Shared<[u8]>, Element)>,
    },
    Download {
        src: View,
    },
    Host {
        task: Shared<dyn Any + Send + Sync>,
        buffers: Vec<HostBuffer>,
    },
    Subgraph(Subgraph),
    /// Runs the arm that `selector` numbers, or the last arm if it is beyond them.
    Branch {
        kind: NodeKind,
        selector: View,
        arms: Vec<Option<Subgraph>>,
    },
    While {
        flag: View,
        cap: u32,
        body: Subgraph,
    },
    Repeat {
        count: u32,
        body: Subgraph,
    },
}

/// The kind of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NodeKind {
    /// Does nothing, and passes order on.
    Empty,
    /// Launches a kernel.
    Kernel,
    /// Copies between buffers, or between a buffer and a texture.
    Copy,
    /// Fills a buffer.
    Fill,
    /// Copies from the host.
    Upload,
    /// Copies to the host.
    Download,
    /// Runs code on the host.
    HostTask,
    /// Runs another graph.
    Subgraph,
    /// Runs one of two graphs.
    If,
    /// Runs one of several graphs.
    Switch,
    /// Runs a graph until the device says stop.
    While,
    /// Runs a graph a fixed number of times.
    Repeat,
}

impl fmt::Display for NodeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HostTask => f.write_str("host task"),
            _ => f.write_str(&format!("{self:?}").to_lowercase()),
        }
    }
}

/// A kernel with all that its launch needs.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelCommand {
    pub entry: Shared<Entry>,
    pub launch: Option<Launch>,
    pub settings: Settings,
    pub arguments: Vec<(Name, Argument)>,
}

/// How many invocations run.
#[derive(Clone, Debug, PartialEq)]
pub enum Launch {
    /// This many, which is a whole number of groups.
    Range([u32; 3]),
    /// This many, with the rest of the last groups masked.
    Over([u32; 3]),
    /// At least this many, in whole groups.
    Cover([u32; 3]),
    /// As many groups as the buffer says.
    Indirect(View),
}

/// What a shader variable is given. A texture is a `Buffer`, and a sampler a `Value`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Buffer(View),
    Value(Value),
    Param(Param),
}

impl Argument {
    pub(crate) fn size(&self) -> u64 {
        match self {
            Self::Buffer(view) => view.size,
            Self::Value(value) => value.bytes.len() as u64,
            Self::Param(param) => param.initial.bytes.len() as u64,
        }
    }

    pub(crate) fn element(&self) -> Element {
        match self {
            Self::Buffer(view) => view.element,
            Self::Value(value) => value.element,
            Self::Param(param) => param.initial.element,
        }
    }

    pub(crate) fn view(&self) -> Option<&View> {
        match self {
            Self::Buffer(view) => Some(view),
            Self::Value(_) | Self::Param(_) => None,
        }
    }
}

/// One setting of a kernel command. A later one replaces an earlier one of the same name.
#[derive(Clone, Debug, PartialEq)]
pub enum KernelSetting {
    Launch(Launch),
    Group([u32; 3]),
    Argument(Name, Argument),
    /// The bits of an `f64`, so that zeros of unlike sign differ and a NaN equals itself.
    Constant(Name, u64),
    Local(Name, LocalSize),
    ForOverwrite(Name),
}

impl KernelCommand {
    pub fn new(entry: Shared<Entry>) -> Self {
        Self { entry, launch: None, settings: Settings::default(), arguments: Vec::new() }
    }

    pub fn set(&mut self, setting: KernelSetting) {
        let settings = &mut self.settings;
        match setting {
            KernelSetting::Launch(launch) => self.launch = Some(launch),
            KernelSetting::Group(group) => settings.group = Some(group),
            KernelSetting::Argument(name, argument) => assign(&mut self.arguments, name, argument),
            KernelSetting::Constant(name, bits) => {
                assign(&mut settings.constants, self.entry.resolve_constant_name(name), bits);
            }
            KernelSetting::Local(name, size) => assign(&mut settings.locals, name, size),
            KernelSetting::ForOverwrite(name) => settings.for_overwrite.push(name),
        }
    }
}

/// Sets the value under `key`, replacing any that was there.
pub fn assign<K: PartialEq, V>(list: &mut Vec<(K, V)>, key: K, value: V) {
    match list.iter_mut().find(|(existing, _)| *existing == key) {
        Some(entry) => entry.1 = value,
        None => {
            // Graphs hold these lists by the hundred thousand, so they carry no slack.
            list.reserve_exact(1);
            list.push((key, value));
        }
    }
}

/// A box of elements to copy. Pitches are the distances between rows and between planes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub size: [usize; 3],
    pub src_pitch: [usize; 2],
    pub dst_pitch: [usize; 2],
}

/// A copy between the first level of `texture` and tightly packed texels.
#[derive(Clone, Debug, PartialEq)]
pub struct TextureCopy {
    pub texture: View,
    pub buffer: View,
    pub to_buffer: bool,
    /// An origin and a size, in texels.
    pub region: Option<[[u32; 3]; 2]>,
}

/// A buffer that a host task declares.
#[derive(Clone, Debug, PartialEq)]
pub struct HostBuffer {
    pub view: View,
    pub writes: bool,
}

/// One use of a graph inside another.
#[derive(Clone, Debug, PartialEq)]
pub struct Subgraph {
    pub graph: Shared<Graph>,
    pub inputs: Vec<(Name, View)>,
    pub params: Vec<(Param, Argument)>,
}

/// Something in a command that stands for data.
pub(crate) enum Operand<'a> {
    View(&'a mut View),
    Argument(&'a mut Argument),
}

impl<'a> Operand<'a> {
    pub(crate) fn view(self) -> Option<&'a mut View> {
        match self {
            Self::View(view) | Self::Argument(Argument::Buffer(view)) => Some(view),
            Self::Argument(_) => None,
        }
    }
}

impl Command {
    pub fn kind(&self) -> NodeKind {
        match self {
            Self::Empty => NodeKind::Empty,
            Self::Kernel(_) => NodeKind::Kernel,
            Self::Copy { .. } | Self::TextureCopy(_) => NodeKind::Copy,
            Self::Fill { .. } => NodeKind::Fill,
            Self::Upload { .. } => NodeKind::Upload,
            Self::Download { .. } => NodeKind::Download,
            Self::Host { .. } => NodeKind::HostTask,
            Self::Subgraph(_) => NodeKind::Subgraph,
            Self::Branch { kind, .. } => *kind,
            Self::While { .. } => NodeKind::While,
            Self::Repeat { .. } => NodeKind::Repeat,
        }
    }

    /// The graphs directly inside this command.
    pub(crate) fn iter_bodies(&self) -> impl Iterator<Item = &Subgraph> {
        let (body, arms) = match self {
            Self::Subgraph(body) | Self::While { body, .. } | Self::Repeat { body, .. } => {
                (Some(body), &[][..])
            }
            Self::Branch { arms, .. } => (None, &arms[..]),
            _ => (None, &[][..]),
        };
        body.into_iter().chain(arms.iter().flatten())
    }

    /// As [`Self::iter_bodies`].
    pub(crate) fn bodies_mut(&mut self) -> Vec<&mut Subgraph> {
        match self {
            Self::Subgraph(body) | Self::While { body, .. } | Self::Repeat { body, .. } => {
                vec![body]
            }
            Self::Branch { arms, .. } => arms.iter_mut().flatten().collect(),
            _ => Vec::new(),
        }
    }

    /// Visits the command's own operands, but not those of the graphs inside it.
    pub(crate) fn for_each_operand(&mut self, mut visit: impl FnMut(Operand<'_>)) {
        match self {
            Self::Empty | Self::Subgraph(_) | Self::Repeat { .. } => {}
            Self::Kernel(kernel) => {
                if let Some(Launch::Indirect(counts)) = &mut kernel.launch {
                    visit(Operand::View(counts));
                }
                kernel.arguments.iter_mut().for_each(|(_, a)| visit(Operand::Argument(a)));
            }
            Self::Copy { src, dst, .. } => {
                visit(Operand::View(src));
                visit(Operand::View(dst));
            }
            Self::TextureCopy(copy) => {
                visit(Operand::View(&mut copy.texture));
                visit(Operand::View(&mut copy.buffer));
            }
            Self::Fill { dst: view, .. }
            | Self::Upload { dst: view, .. }
            | Self::Download { src: view }
            | Self::Branch { selector: view, .. }
            | Self::While { flag: view, .. } => visit(Operand::View(view)),
            Self::Host { buffers, .. } => {
                buffers.iter_mut().for_each(|buffer| visit(Operand::View(&mut buffer.view)));
            }
        }
        for body in self.bodies_mut() {
            body.inputs.iter_mut().for_each(|(_, view)| visit(Operand::View(view)));
            body.params.iter_mut().for_each(|(_, argument)| visit(Operand::Argument(argument)));
        }
    }
}
