//! A node: a command that has been checked against the device.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::NodeId;
use crate::Result;
use crate::buffer::View;
use crate::builtin::{texels, transfer};
use crate::call::Call;
use crate::command::{Command, HostBuffer, Name, NodeKind, Subgraph};
use crate::shader::list;
use crate::target::Target;

/// The most nodes in a graph, once its subgraphs are inlined.
pub const MAX_TASKS: u64 = 4 << 20;
/// The most explicit edges, counted likewise.
pub const MAX_EDGES: u64 = 32 << 20;
/// How deeply subgraphs and bodies may nest.
pub const MAX_NESTING: u32 = 64;
/// A `repeat` of up to this many tasks in all is unrolled.
pub(crate) const UNROLLED_TASKS: u64 = 16 << 10;
/// The same for a `while`, whose passes cost time even when they are skipped.
pub(crate) const UNROLLED_WHILE_TASKS: u64 = 32;

/// All that a user says about a node.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeSpec {
    pub command: Command,
    pub label: Option<Name>,
    pub after: SmallVec<NodeId, 2>,
}

impl From<Command> for NodeSpec {
    fn from(command: Command) -> Self {
        Self { command, label: None, after: SmallVec::new() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub command: Command,
    pub label: Option<Name>,
    pub enabled: bool,
    /// The launches that carry out a kernel, a copy or a fill.
    pub calls: SmallVec<Arc<Call>, 1>,
    pub(crate) tasks: u64,
    pub(super) edges: u64,
    pub(super) depth: u32,
}

impl Node {
    pub fn new(mut command: Command, label: Option<Name>, target: &Target) -> Result<Self> {
        let mut on_device = Ok(());
        command.for_each_operand(|operand| {
            if let (Some(view), true) = (operand.view(), on_device.is_ok()) {
                on_device = view.check_device(target.id);
            }
        });
        on_device?;

        let (mut tasks, mut edges, mut depth) = (1, 0, 0);
        for body in command.bodies_mut() {
            check_subgraph(body, target)?;
            tasks += body.graph.tasks;
            edges += body.graph.edges;
            depth = depth.max(body.graph.depth + 1);
        }
        if depth > MAX_NESTING {
            refuse!(Limit, "graphs would nest {depth} deep, and the limit is {MAX_NESTING}");
        }

        let mut calls: SmallVec<Arc<Call>, 1> = SmallVec::new();
        let one_pass = tasks;
        match &command {
            Command::Kernel(kernel) => {
                if let Some(call) = Call::new(kernel, target)? {
                    call.check_aliases()?;
                    calls.push(Arc::new(call));
                }
            }
            Command::Copy { src, dst, region } => {
                calls.extend(
                    transfer::copy(src, dst, region.as_ref(), target)?.into_iter().map(Arc::new),
                );
            }
            Command::TextureCopy(copy) => calls.extend(texels::copy(copy, target)?.map(Arc::new)),
            Command::Fill { dst, pattern } => {
                calls.extend(transfer::fill(dst, pattern, target)?.into_iter().map(Arc::new));
            }
            Command::Upload { dst, data: Some((bytes, element)) } => {
                element.check_is(dst.element, dst)?;
                let (given, count) = (bytes.len() as u64 / u64::from(element.size), dst.count());
                if given != count {
                    refuse!(Range, "{dst} has {count} elements, but was given {given}");
                }
            }
            Command::Host { buffers, .. } => {
                check_host_buffers(buffers)?;
                tasks += buffers.len() as u64;
            }
            Command::Branch { selector, .. } => check_selector(selector)?,
            Command::While { flag, cap, .. } => {
                check_selector(flag)?;
                tasks = tasks.max(UNROLLED_WHILE_TASKS.min(tasks * u64::from(*cap)));
            }
            Command::Repeat { count, .. } => {
                tasks = tasks.max(UNROLLED_TASKS.min(tasks * u64::from(*count)));
            }
            _ => {}
        }
        edges *= tasks.div_ceil(one_pass);
        // A launch that is split costs as much as a node for each piece.
        let launches = calls.iter().filter_map(|call| call.groups());
        tasks = tasks.max(launches.map(|groups| target.limits.pieces(groups)).sum());
        Ok(Self { command, label, enabled: true, calls, tasks, edges, depth })
    }

    /// This node with another command.
    pub fn with(&self, command: Command, target: &Target) -> Result<Self> {
        Ok(Self { enabled: self.enabled, ..Self::new(command, self.label.clone(), target)? })
    }
}

fn check_selector(selector: &View) -> Result<()> {
    let count = selector.count();
    if count != 1 {
        refuse!(Range, "a condition is one `u32`, but {selector} has {count}; pass a slice of one");
    }
    Ok(())
}

fn check_host_buffers(buffers: &[HostBuffer]) -> Result<()> {
    for (index, a) in buffers.iter().enumerate() {
        let clashes = |b: &&HostBuffer| (a.writes || b.writes) && a.view.overlaps(&b.view);
        if let Some(b) = buffers[..index].iter().find(clashes) {
            let (a, b) = (&a.view, &b.view);
            refuse!(Binding, "the task declares {b} and {a}, which overlap; declare it once");
        }
    }
    Ok(())
}

fn check_subgraph(Subgraph { graph, inputs, .. }: &Subgraph, target: &Target) -> Result<()> {
    if graph.target.id != target.id {
        refuse!(Foreign, "the subgraph was recorded for another device");
    }
    for (name, view) in inputs {
        let Some(input) = graph.find_input(name) else {
            let known = list(graph.inputs.keys());
            refuse!(Binding, "the subgraph has no input `{}`; it has {known}", name.escape_debug());
        };
        view.check_like(input)?;
    }
    let bound = FxHashSet::from_iter(inputs.iter().map(|(name, _)| &**name));
    match graph.inputs.iter().find(|(name, _)| !bound.contains(name.as_str())) {
        Some((_, input)) => {
            refuse!(Binding, "the subgraph's {input} is not bound; `bind` a buffer to it")
        }
        None => Ok(()),
    }
}

/// How messages refer to a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeName {
    pub index: usize,
    pub kind: NodeKind,
    /// The node's label or, failing that, its kernel's name.
    pub title: Option<Name>,
}

impl NodeName {
    pub(super) fn new(index: usize, label: Option<&Name>, command: &Command) -> Self {
        let kernel = match command {
            Command::Kernel(kernel) => Some(&kernel.entry.name),
            _ => None,
        };
        Self { index, kind: command.kind(), title: label.or(kernel).cloned() }
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.title {
            Some(title) => write!(f, "node {} `{}`", self.index, title.escape_debug()),
            None => write!(f, "node {} ({})", self.index, self.kind),
        }
    }
}
