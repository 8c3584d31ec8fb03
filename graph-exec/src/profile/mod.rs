//! How long each node of a run took.

mod recorder;
mod table;
mod trace;

use std::time::Duration;

use command_graph_core::error;
use command_graph_core::graph::GraphId;
use command_graph_core::inspect::{Path, Place, critical_path};
use command_graph_core::plan::{Plan, StepWork};
use rustc_hash::FxHashMap;

pub(crate) use recorder::Recorder;

use crate::{NodeId, Outcome, Result};
use recorder::Span;

/// The times of one run, from [`Executable::profile`](crate::Executable::profile).
///
/// `{}` prints the dearest entries and the critical path, and `{:#}` prints all.
///
/// The GPU ran one operation at a time, so that each has a time of its own. A plain run overlaps
/// them and takes no timestamps, so it is faster. A kernel in a branch that was not taken, or in a
/// pass beyond the end of a loop, is launched and returns at once: it shows what that costs.
#[derive(Debug)]
pub struct Profile {
    entries: Vec<ProfileEntry>,
    /// Indices into `entries`.
    critical: Vec<usize>,
    nodes: FxHashMap<NodeId, NodeTime>,
    /// The graph that was finalized, and the one that an update has put in its place.
    graphs: (GraphId, Option<GraphId>),
    spans: Vec<Span>,
    entry_of: FxHashMap<Place, usize>,
    elapsed: Duration,
    outcome: Outcome,
}

/// All the work of one kind that stands for one node, or for one set of nodes that share it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProfileEntry {
    /// The names of the first few nodes.
    pub name: String,
    /// Several if the optimiser merged them, and none for the library's own work.
    pub nodes: Vec<NodeId>,
    /// What did the work.
    pub activity: Activity,
    /// How often it was launched.
    pub count: u64,
    /// The time of all those launches.
    pub time: Duration,
    /// The part of that time that lies on the critical path.
    pub critical: Duration,
}

/// A kind of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activity {
    /// A kernel on the GPU. Copies and fills are kernels too.
    Dispatch,
    /// A copy between the host and the GPU.
    Transfer,
    /// A host task's own code, by the host's clock.
    Host,
}

/// The times of one node, over all its uses and passes. A subgraph, a branch or a loop counts all
/// that is inside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeTime {
    /// The whole time of each dispatch and transfer that the node had a part in.
    pub gpu: Duration,
    /// The part of `gpu` whose dispatches also ran other nodes, and so counts for those too.
    pub shared: Duration,
    /// The time in host tasks.
    pub host: Duration,
    /// The part of `gpu` and `host` that lies on the critical path.
    pub critical: Duration,
    /// How many dispatches and transfers there were.
    pub launches: u64,
}

impl Profile {
    pub(crate) fn new(mut outcome: Outcome) -> Result<Self> {
        let recorder =
            outcome.recorder.take().ok_or_else(|| error!(Internal, "a run was not timed"))?;
        let (plan, times) = (&*recorder.plan, recorder.finish()?);
        let total = |place| times.totals.get(&place).copied().unwrap_or_default();

        let (mut entries, mut entry_of) = (Vec::new(), FxHashMap::default());
        let mut known = FxHashMap::default();
        for place in places(plan).filter(|place| times.totals.contains_key(place)) {
            let (fresh, paths) = ProfileEntry::new(plan, place);
            let key = (paths, fresh.activity, fresh.name.clone());
            let index = *known.entry(key).or_insert(entries.len());
            entries.extend((index == entries.len()).then_some(fresh));
            entry_of.insert(place, index);
            let (time, count) = total(place);
            entries[index].time += Duration::from_nanos(time);
            entries[index].count += count;
        }

        let (mut critical, mut is_listed) = (Vec::new(), vec![false; entries.len()]);
        for place in critical_path(plan, |place| total(place).0) {
            if let Some(&index) = entry_of.get(&place) {
                entries[index].critical += Duration::from_nanos(total(place).0);
                critical.extend((!std::mem::replace(&mut is_listed[index], true)).then_some(index));
            }
        }

        let mut nodes: FxHashMap<_, _> =
            plan.origins.iter().map(|origin| (origin.node, NodeTime::default())).collect();
        for ((paths, ..), &index) in &known {
            let mut named: Vec<_> = paths.iter().flatten().collect();
            named.sort_unstable();
            for uses in named.chunk_by(|a, b| a == b) {
                nodes.entry(*uses[0]).or_default().add(&entries[index], uses.len() < paths.len());
            }
        }
        Ok(Self {
            graphs: (recorder.first_graph, plan.origins.first().map(|origin| origin.node.graph())),
            elapsed: Duration::from_nanos(times.end),
            spans: times.spans,
            entries,
            critical,
            nodes,
            entry_of,
            outcome,
        })
    }

    /// The times of `node`, which may be a node of a subgraph or a body.
    pub fn node(&self, node: NodeId) -> Result<NodeTime> {
        let (first, current) = self.graphs;
        let alias = current.filter(|_| node.graph() == first).map(|id| id.node(node.index()));
        let found = self.nodes.get(&alias.unwrap_or(node)).copied();
        found.ok_or_else(|| error!(Foreign, "it is not a node of this run").at(node))
    }

    /// All that ran: the GPU's work in the order of the plan, then the host tasks.
    pub fn entries(&self) -> &[ProfileEntry] {
        &self.entries
    }

    /// The entries on the chain of dependent work that took longest, in order. One that the chain
    /// passes again, as in a loop, comes once.
    pub fn critical_path(&self) -> impl ExactSizeIterator<Item = &ProfileEntry> {
        self.critical.iter().map(|&index| &self.entries[index])
    }

    /// The length of the critical path.
    pub fn critical_time(&self) -> Duration {
        self.critical_path().map(|entry| entry.critical).sum()
    }

    /// The time of all dispatches and transfers together.
    pub fn gpu_time(&self) -> Duration {
        self.entries.iter().filter(|e| e.activity != Activity::Host).map(|e| e.time).sum()
    }

    /// The time from the start of the first work to the end of the last, gaps included.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The run's downloads and loop counts.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }
}

fn places(plan: &Plan) -> impl Iterator<Item = Place> {
    let ops = |segment: usize| {
        (0..plan.segments[segment].ops.len()).map(move |op| Place::Op { segment, op })
    };
    let steps = (0..plan.steps.len()).map(|step| Place::Host { step });
    (0..plan.segments.len()).flat_map(ops).chain(steps)
}

impl ProfileEntry {
    /// An entry with no time yet, and the paths of its nodes.
    fn new(plan: &Plan, place: Place) -> (Self, Vec<Path>) {
        let (name, origins, activity) = match place {
            Place::Op { segment, op } => {
                let op = &plan.segments[segment].ops[op];
                let activity = op.work.port().map_or(Activity::Dispatch, |_| Activity::Transfer);
                (plan.describe(op), &*op.origins, activity)
            }
            Place::Host { step } => match &plan.steps[step].work {
                StepWork::Host(host) => {
                    (plan.name(host.origin), std::slice::from_ref(&host.origin), Activity::Host)
                }
                StepWork::Device(_) => unreachable!("only host tasks report a time for a step"),
            },
        };
        let paths: Vec<_> = plan.paths(origins).into_iter().map(|(path, _)| path).collect();
        let nodes = paths.iter().map(|path| path[0]).collect();
        let (count, time, critical) = Default::default();
        (Self { name, nodes, activity, count, time, critical }, paths)
    }
}

impl NodeTime {
    fn add(&mut self, entry: &ProfileEntry, is_shared: bool) {
        self.critical += entry.critical;
        if entry.activity == Activity::Host {
            self.host += entry.time;
        } else {
            self.gpu += entry.time;
            self.shared += if is_shared { entry.time } else { Duration::ZERO };
            self.launches += entry.count;
        }
    }
}
