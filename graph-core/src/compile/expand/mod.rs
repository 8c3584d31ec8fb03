//! Turns a graph into a list of tasks: inlines subgraphs, and spells out control flow.

mod control;
mod host;

use std::borrow::Cow;
use std::sync::Arc;

use super::program::Program;
use super::strict;
use super::task::{Task, TaskIds, Work};
use crate::Result;
use crate::buffer::{Element, Home, Value, View};
use crate::builtin::control::check_counts;
use crate::builtin::transfer;
use crate::call::{Call, Grid};
use crate::command::{Argument, Command, Operand, Subgraph};
use crate::graph::{Graph, Node, NodeId};
use crate::plan::{HostStep, Origin, Plan, PortRole};
use crate::target::Target;
use rustc_hash::{FxHashMap, FxHashSet};

/// Fills in the plan's origins and ports, and returns the tasks.
pub(super) fn expand(graph: &Graph, plan: &mut Plan) -> Result<Vec<Task>> {
    let mut expander = Expander {
        target: &graph.target,
        plan,
        tasks: Vec::with_capacity(graph.tasks as usize),
        reports: Vec::new(),
        report_of: FxHashMap::default(),
        transfers: FxHashSet::default(),
        transients: FxHashSet::default(),
    };
    graph.transients.iter().try_for_each(|transient| expander.declare(transient))?;
    expander.graph(graph, &Scope::default(), &[])?;
    expander.finish()
}

/// What the names in a graph stand for at one place where it is used.
#[derive(Default)]
struct Scope<'a> {
    /// Has the names that this does not.
    outer: Option<&'a Scope<'a>>,
    buffers: FxHashMap<u64, View>,
    params: FxHashMap<u64, Argument>,
    parent: Option<u32>,
    /// The word that says whether the innermost branch or `while` runs.
    guard: Option<View>,
    in_body: bool,
}

impl<'a> Scope<'a> {
    fn inner(&'a self) -> Self {
        let (guard, in_body) = (self.guard.clone(), self.in_body);
        Self { outer: Some(self), guard, in_body, ..Self::default() }
    }

    fn find<T>(&'a self, look: impl Fn(&'a Self) -> Option<T>) -> Option<T> {
        std::iter::successors(Some(self), |scope| scope.outer).find_map(look)
    }
}

/// Where the tasks of one node go.
#[derive(Clone, Copy)]
struct Site<'a> {
    id: NodeId,
    origin: u32,
    scope: &'a Scope<'a>,
    after: &'a [u32],
}

struct Expander<'a> {
    target: &'a Target,
    plan: &'a mut Plan,
    tasks: Vec<Task>,
    /// Words that the device fills in for the host, and the ports that they come back through.
    reports: Vec<(View, usize)>,
    report_of: FxHashMap<NodeId, usize>,
    transfers: FxHashSet<NodeId>,
    /// The ids of the transients that this plan provides.
    transients: FxHashSet<u64>,
}

impl Expander<'_> {
    /// Returns the tasks that end the graph's nodes.
    fn graph(&mut self, graph: &Graph, scope: &Scope<'_>, entry: &[u32]) -> Result<TaskIds> {
        let mut end_of = vec![0; graph.nodes().len()];
        let mut spans = Vec::new();
        for index in graph.sequence() {
            let mut after: TaskIds = graph.before(index).map(|before| end_of[before]).collect();
            if after.is_empty() {
                after.extend(entry);
            }
            let (id, origin) = (graph.id().node(index), self.plan.origins.len() as u32);
            self.plan.origins.push(Origin {
                node: id,
                name: graph.name(index),
                parent: scope.parent,
            });
            let start = self.tasks.len();
            if after.len() > 2 && graph.node(index).tasks > 1 {
                // Or else each of the node's tasks would copy the whole list.
                after = [self.push(Work::Join, Site { id, origin, scope, after: &after })].into();
            }
            let site = Site { id, origin, scope, after: &after };
            let ends =
                self.node(graph.node(index), site).map_err(|e| e.at(self.plan.name(origin)))?;
            end_of[index] = match *ends {
                [only] => only,
                [] => self.push(Work::Join, site),
                _ => self.push(Work::Join, Site { after: &ends, ..site }),
            };
            if graph.strict {
                spans.push((index, start..self.tasks.len()));
            }
        }
        if graph.strict {
            let nodes: Vec<_> = spans.into_iter().map(|(i, span)| (i, &self.tasks[span])).collect();
            strict::check(graph, &nodes)?;
        }
        Ok(end_of.into())
    }

    fn node(&mut self, node: &Node, site: Site<'_>) -> Result<TaskIds> {
        if !node.enabled {
            return Ok(TaskIds::new());
        }
        let node = self.substitute(node, site.scope)?;
        let meets_host = matches!(
            node.command,
            Command::Upload { .. } | Command::Download { .. } | Command::Host { .. }
        );
        if meets_host && site.scope.in_body {
            refuse!(
                Misplaced,
                "the device runs a branch or a loop on its own, so no {} can stand in one; \
                 move it before or after",
                node.command.kind()
            );
        }
        let is_transfer = meets_host && !matches!(node.command, Command::Host { .. });
        if is_transfer && !self.transfers.insert(site.id) {
            refuse!(Misplaced, "its subgraph is used twice, so a run could not tell the two apart");
        }
        match &node.command {
            Command::Empty
            | Command::Kernel(_)
            | Command::Copy { .. }
            | Command::TextureCopy(_)
            | Command::Fill { .. } => {
                node.calls.iter().map(|call| self.call(call.clone(), site)).collect()
            }
            Command::Upload { dst, data } => {
                let data = data.as_ref().map(|(bytes, _)| bytes.clone());
                let port = self.port(dst, PortRole::Upload { data }, site.origin);
                self.upload(port, dst, site)
            }
            Command::Download { src } => {
                let port = self.port(src, PortRole::Download, site.origin);
                self.download(port, src, site)
            }
            Command::Host { task, buffers } => {
                let step = HostStep {
                    task: task.clone(),
                    ports: Vec::new(),
                    status_ports: Vec::new(),
                    origin: site.origin,
                };
                self.host_task(step, buffers, site)
            }
            Command::Subgraph(body) => self.body(body, site.scope.inner(), site),
            Command::Branch { selector, arms, .. } => self.branch(selector, arms, site),
            Command::While { flag, cap, body } => self.while_loop(flag, *cap, body, site),
            Command::Repeat { count, body } => self.repeat(*count, body, site),
        }
    }

    /// `node`, with what `scope` binds put in place of the inputs, transients and parameters.
    fn substitute<'n>(&self, node: &'n Node, scope: &Scope<'_>) -> Result<Cow<'n, Node>> {
        if scope.parent.is_none() {
            return Ok(Cow::Borrowed(node));
        }
        let (mut command, mut changed) = (node.command.clone(), false);
        command.for_each_operand(|operand| match operand {
            Operand::Argument(argument @ Argument::Param(_)) => {
                if let Argument::Param(param) = argument
                    && let Some(bound) = scope.find(|scope| scope.params.get(&param.id))
                {
                    (*argument, changed) = (bound.clone(), true);
                }
            }
            operand => {
                if let Some(view) = operand.view()
                    && let Some(bound) = scope.find(|scope| scope.buffers.get(&view.storage.id))
                {
                    (view.storage, changed) = (bound.storage.clone(), true);
                    view.offset += bound.offset;
                }
            }
        });
        Ok(if changed { Cow::Owned(node.with(command, self.target)?) } else { Cow::Borrowed(node) })
    }

    fn push(&mut self, work: Work, site: Site<'_>) -> u32 {
        self.tasks.push(Task { work, after: site.after.into(), origins: [site.origin].into() });
        self.tasks.len() as u32 - 1
    }

    fn check_provided(&self, view: &View) -> Result<()> {
        let storage = &*view.storage;
        match storage.home {
            Home::Input { .. } => refuse!(
                Binding,
                "{storage} is not bound; use its graph as a `Subgraph` and `bind` a buffer to it"
            ),
            Home::Transient { .. } if !self.transients.contains(&storage.id) => {
                refuse!(Foreign, "{storage} belongs to a graph that this node is not part of")
            }
            _ => Ok(()),
        }
    }

    /// Adds a call that runs whatever the enclosing branches decide.
    fn gate(&mut self, call: impl Into<Arc<Call>>, site: Site<'_>) -> Result<u32> {
        let call = call.into();
        call.accesses().try_for_each(|access| self.check_provided(access.view))?;
        if call.arguments.iter().any(|a| matches!(a, Argument::Param(param) if param.is_pass)) {
            refuse!(Binding, "it takes the pass number of a graph that is no loop's body here");
        }
        Ok(self.push(Work::Dispatch(Program::new(call)), site))
    }

    fn call(&mut self, mut call: Arc<Call>, site: Site<'_>) -> Result<u32> {
        let guard = site.scope.guard.as_ref();
        if let Grid::Indirect(counts) = &call.grid {
            let checked = View::internal("group counts", 3);
            let report = self.report(3, PortRole::RefusedCounts, site);
            let limit = call.group_limit(&self.target.limits);
            self.gate(check_counts(counts, limit, &checked, &report, guard, self.target)?, site)?;
            Arc::make_mut(&mut call).grid = Grid::Indirect(checked);
        } else if guard.is_some() {
            Arc::make_mut(&mut call).guard = guard.cloned();
        }
        self.gate(call, site)
    }

    /// Provides a transient, and zeroes it.
    fn declare(&mut self, transient: &View) -> Result<()> {
        self.transients.insert(transient.storage.id);
        let element = Some(transient.element).filter(|element| element.size == 4);
        let words = transient.widened().retyped(element.unwrap_or(Element::of::<u32>()));
        for call in transfer::fill(&words, &Value::of(0u32), self.target)? {
            let program = Program { is_zeroing: true, ..Program::new(Arc::new(call)) };
            self.tasks.push(Task::new(Work::Dispatch(program)));
        }
        Ok(())
    }

    fn body(&mut self, body: &Subgraph, mut scope: Scope<'_>, site: Site<'_>) -> Result<TaskIds> {
        let graph = &body.graph;
        scope.parent = Some(site.origin);
        scope.params.extend(body.params.iter().map(|(param, bound)| (param.id, bound.clone())));
        for (name, view) in &body.inputs {
            scope.buffers.extend(graph.find_input(name).map(|i| (i.storage.id, view.clone())));
        }
        for transient in &graph.transients {
            let own = View::new(transient.storage.home.clone(), transient.size, transient.element);
            transient.storage.label.get().inspect(|label| _ = own.clone().labeled(label));
            self.declare(&own)?;
            scope.buffers.insert(transient.storage.id, own);
        }
        self.graph(graph, &scope, site.after)
    }
}
