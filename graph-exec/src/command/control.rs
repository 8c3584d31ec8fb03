//! Graphs inside graphs: subgraphs, branches and loops.
//!
//! A body may use the buffers and transients of the graphs around it. The device runs it on its
//! own, so it can hold no host task, upload or download.

use bytemuck::Pod;
use command_graph_core::Shared;
use command_graph_core::buffer::Value;
use command_graph_core::command::{self as core, Argument, Command, assign};
use command_graph_core::graph::NodeSpec;

use crate::{Buffer, CommandGraph, NodeKind, Param};

/// One use of a graph inside another, which `finalize` inlines.
#[derive(Clone, Debug)]
#[must_use]
pub struct Subgraph(NodeSpec);

/// Runs one of two bodies, by a value on the device.
#[derive(Clone, Debug)]
#[must_use]
pub struct If(NodeSpec);

/// Runs one of several bodies, by a value on the device.
#[derive(Clone, Debug)]
#[must_use]
pub struct Switch(NodeSpec);

/// Runs a body until a value on the device is zero.
#[derive(Clone, Debug)]
#[must_use]
pub struct While(NodeSpec);

/// Runs a body a fixed number of times.
#[derive(Clone, Debug)]
#[must_use]
pub struct Repeat(NodeSpec);

super::commands!(Subgraph, If, Switch, While, Repeat);

impl Subgraph {
    /// Takes `graph` as it is now. Later changes to it have no effect here.
    pub fn new(graph: &CommandGraph) -> Self {
        let graph = Shared(graph.snapshot());
        Self(
            Command::Subgraph(core::Subgraph { graph, inputs: Vec::new(), params: Vec::new() })
                .into(),
        )
    }

    fn edit(mut self, edit: impl FnOnce(&mut core::Subgraph)) -> Self {
        if let Command::Subgraph(subgraph) = &mut self.0.command {
            edit(subgraph);
        }
        self
    }

    /// Binds a buffer to the graph's [`input`](CommandGraph::input) of this name.
    pub fn bind<T: Pod>(self, name: &str, buffer: &Buffer<T>) -> Self {
        self.edit(|subgraph| assign(&mut subgraph.inputs, name.into(), buffer.view.clone()))
    }

    /// Fixes one of the graph's parameters, for this use.
    pub fn arg<T: Pod>(self, inner: &Param<T>, value: T) -> Self {
        let value = Argument::Value(Value::of(value));
        self.edit(|subgraph| assign(&mut subgraph.params, inner.raw.clone(), value))
    }

    /// Has one of the graph's parameters follow `outer`, for this use.
    pub fn param<T: Pod>(self, inner: &Param<T>, outer: &Param<T>) -> Self {
        let outer = Argument::Param(outer.raw.clone());
        self.edit(|subgraph| assign(&mut subgraph.params, inner.raw.clone(), outer))
    }
}

impl From<&CommandGraph> for Subgraph {
    fn from(graph: &CommandGraph) -> Self {
        Self::new(graph)
    }
}

/// Takes a body for the node `owner`, which inherits its edges and, if it has none, its label.
fn adopt(owner: &mut NodeSpec, body: impl Into<Subgraph>) -> core::Subgraph {
    let NodeSpec { command, label, after } = body.into().0;
    owner.after.extend(after);
    owner.label = owner.label.take().or(label);
    match command {
        Command::Subgraph(subgraph) => subgraph,
        _ => unreachable!("a `Subgraph` holds no other command"),
    }
}

fn with_body(
    body: impl Into<Subgraph>,
    command: impl FnOnce(core::Subgraph) -> Command,
) -> NodeSpec {
    let mut spec = NodeSpec::from(Command::Empty);
    spec.command = command(adopt(&mut spec, body));
    spec
}

/// Lets `place` put `body` among the arms of a branch.
fn add_arm(
    mut spec: NodeSpec,
    body: impl Into<Subgraph>,
    place: impl FnOnce(&mut Vec<Option<core::Subgraph>>, Option<core::Subgraph>),
) -> NodeSpec {
    let body = adopt(&mut spec, body);
    if let Command::Branch { arms, .. } = &mut spec.command {
        place(arms, Some(body));
    }
    spec
}

impl If {
    /// Runs `body` if the one element of `flag` is not zero when the node is reached.
    pub fn new(flag: &Buffer<u32>, body: impl Into<Subgraph>) -> Self {
        let (kind, selector) = (NodeKind::If, flag.view.clone());
        Self(with_body(body, |body| Command::Branch {
            kind,
            selector,
            arms: vec![None, Some(body)],
        }))
    }

    /// Runs `body` if the flag is zero.
    pub fn otherwise(self, body: impl Into<Subgraph>) -> Self {
        Self(add_arm(self.0, body, |arms, body| arms[0] = body))
    }
}

impl Switch {
    /// Runs the case that the one element of `selector` numbers when the node is reached.
    pub fn new(selector: &Buffer<u32>) -> Self {
        let selector = selector.view.clone();
        Self(Command::Branch { kind: NodeKind::Switch, selector, arms: vec![None] }.into())
    }

    /// Adds the next case. The first is number 0.
    pub fn case(self, body: impl Into<Subgraph>) -> Self {
        Self(add_arm(self.0, body, |arms, body| arms.insert(arms.len() - 1, body)))
    }

    /// Runs `body` if there is no such case.
    pub fn otherwise(self, body: impl Into<Subgraph>) -> Self {
        Self(add_arm(self.0, body, |arms, body| {
            arms.pop();
            arms.push(body);
        }))
    }
}

impl While {
    /// Tests the one element of `flag` before each pass, and runs at most `cap` passes.
    /// [`Outcome::passes`](crate::Outcome::passes) says how it went.
    pub fn new(flag: &Buffer<u32>, cap: u32, body: impl Into<Subgraph>) -> Self {
        Self(with_body(body, |body| Command::While { flag: flag.view.clone(), cap, body }))
    }
}

impl Repeat {
    /// Runs `body` `count` times.
    pub fn new(count: u32, body: impl Into<Subgraph>) -> Self {
        Self(with_body(body, |body| Command::Repeat { count, body }))
    }
}
