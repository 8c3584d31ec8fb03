//! Updates. Each makes a new graph, which is then planned like any other.

use std::sync::Arc;

use petgraph::graph::NodeIndex;

use super::{Graph, Node, NodeId, NodeSpec};
use crate::buffer::View;
use crate::command::{Argument, Command, KernelSetting, Subgraph, assign};
use crate::{Result, Shared};

/// One change to a graph.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Set(NodeId, KernelSetting),
    Enable(NodeId, bool),
    Replace(NodeId, Box<NodeSpec>),
    /// In every node at once, moves each use of the first view of a pair to the second.
    Move(Vec<(View, View)>),
}

impl Graph {
    /// This graph with `edits` made in order. `alias` turns their node ids into this graph's.
    pub fn edited(&self, edits: &[Edit], alias: impl Fn(NodeId) -> NodeId) -> Result<Self> {
        let locate = |id| {
            self.locate(alias(id)).map_err(|error| {
                error!(
                    Foreign,
                    "{error}; to change a node inside a subgraph or a body, `replace` the node \
                     that holds it"
                )
            })
        };
        let mut graph = self.clone();
        // Nodes are checked once all their edits are in: a new group may need a new local size.
        let mut changed = std::collections::BTreeSet::new();
        for edit in edits {
            match edit {
                Edit::Set(id, setting) => {
                    let index = locate(*id)?;
                    let command = &mut Arc::make_mut(&mut graph.nodes[index]).command;
                    apply(command, setting).map_err(|e| e.at(self.name(index.index())))?;
                    changed.insert(index);
                }
                Edit::Enable(id, enabled) => {
                    let index = locate(*id)?;
                    Arc::make_mut(&mut graph.nodes[index]).enabled = *enabled;
                }
                Edit::Replace(id, spec) => {
                    let index = locate(*id)?;
                    let before = graph.predecessors(alias(*id))?;
                    if let Some(new) = spec.after.iter().find(|&&n| !before.contains(&alias(n))) {
                        let error = error!(Mismatch, "an update cannot add an edge from {new}");
                        return Err(error.at(self.name(index.index())));
                    }
                    let node = Arc::make_mut(&mut graph.nodes[index]);
                    node.command = spec.command.clone();
                    node.label = spec.label.clone().or(node.label.take());
                    changed.insert(index);
                }
                Edit::Move(moves) => {
                    moves.iter().try_for_each(|(old, new)| new.check_like(old))?;
                    let moved = graph.move_views(moves)?;
                    if moved.is_empty() {
                        let old = moves.first().map(|(old, _)| old.to_string());
                        refuse!(Binding, "no node uses {}", old.unwrap_or_default());
                    }
                    changed.extend(moved);
                }
            }
        }
        changed.into_iter().try_for_each(|index| graph.recheck(index))?;
        Ok(graph)
    }

    fn recheck(&mut self, index: NodeIndex) -> Result<()> {
        let name = self.name(index.index());
        let old = self.nodes[index].clone();
        let node = old.with(old.command.clone(), &self.target).map_err(|e| e.at(&name))?;
        self.resize(self.tasks - old.tasks + node.tasks, self.edges - old.edges + node.edges)
            .map_err(|e| e.at(&name))?;
        self.depth = self.depth.max(node.depth);
        self.nodes[index] = Arc::new(node);
        Ok(())
    }

    /// Returns the nodes that changed, which have yet to be checked.
    fn move_views(&mut self, moves: &[(View, View)]) -> Result<Vec<NodeIndex>> {
        let mut changed = Vec::new();
        for index in self.nodes.node_indices() {
            let old = &self.nodes[index];
            let moved = move_in(&old.command, moves).map_err(|e| e.at(self.name(index.index())))?;
            if let Some(command) = moved {
                self.nodes[index] = Arc::new(Node { command, ..Node::clone(old) });
                changed.push(index);
            }
        }
        Ok(changed)
    }

    /// Whether the two would give the same plan.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let same = |(a, b): (&Arc<Node>, &Arc<Node>)| Arc::ptr_eq(a, b) || a == b;
        self.id == other.id
            && self.nodes.node_count() == other.nodes.node_count()
            && self.nodes.node_weights().zip(other.nodes.node_weights()).all(same)
    }

    /// Checks that `new` has this graph's kinds of node, joined by the same edges.
    pub fn check_same_shape(&self, new: &Self) -> Result<()> {
        if new.target.id != self.target.id {
            refuse!(Foreign, "the new graph was recorded for another device");
        }
        let indices = |ids: Vec<NodeId>| ids.into_iter().map(NodeId::index).collect::<Vec<_>>();
        for (a, b) in self.nodes().zip(new.nodes()) {
            let (was, is) = (self.kind(a)?, new.kind(b)?);
            let (followed, follows) =
                (indices(self.predecessors(a)?), indices(new.predecessors(b)?));
            let difference = if was != is {
                format!("its kind was `{was}` and is now `{is}`")
            } else if followed != follows {
                format!("it followed nodes {followed:?} and now follows {follows:?}")
            } else {
                continue;
            };
            return Err(
                error!(Mismatch, "the new graph differs: {difference}").at(new.name(b.index()))
            );
        }
        let (had, has) = (self.nodes.node_count(), new.nodes.node_count());
        if had != has {
            let first = if had < has { new.name(had) } else { self.name(has) };
            return Err(error!(Mismatch, "the new graph has {has} nodes, not {had}").at(first));
        }
        Ok(())
    }
}

fn apply(command: &mut Command, setting: &KernelSetting) -> Result<()> {
    match (command, setting) {
        (Command::Kernel(kernel), _) => kernel.set(setting.clone()),
        (
            Command::Subgraph(Subgraph { inputs, .. }),
            KernelSetting::Argument(name, Argument::Buffer(view)),
        ) => assign(inputs, name.clone(), view.clone()),
        (other, _) => {
            let kind = other.kind();
            refuse!(Misplaced, "this update is for a kernel, not a {kind}; use `replace`");
        }
    }
    Ok(())
}

/// `command` with `moves` made, if any of them concerns it.
fn move_in(command: &Command, moves: &[(View, View)]) -> Result<Option<Command>> {
    let mut command = command.clone();
    let mut changed = Ok(false);
    command.for_each_operand(|operand| {
        let Some(view) = operand.view() else { return };
        if let Some((old, new)) = moves.iter().find(|(old, _)| old.contains(view)) {
            *view = view.moved(old, new);
            changed = changed.clone().and(Ok(true));
        } else if let Some((old, _)) = moves.iter().find(|(old, _)| old.overlaps(view)) {
            changed = Err(error!(Range, "it uses {view}, which lies only partly in {old}"));
        }
    });
    let mut changed = changed?;
    for body in command.bodies_mut() {
        let mut graph = Graph::clone(&body.graph);
        let moved = graph.move_views(moves)?;
        if !moved.is_empty() {
            moved.into_iter().try_for_each(|index| graph.recheck(index))?;
            body.graph = Shared::new(graph);
            changed = true;
        }
    }
    Ok(changed.then_some(command))
}
