//! The forms that updates have given an executable, and its parameters' values.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};

use command_graph_core::buffer::{Param, Storage, Value};
use command_graph_core::graph::Graph;
use command_graph_core::{Shared, refuse, unique_id};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::batches::{self, Arriving};
use crate::lease::Lease;
use crate::version::{BlockUse, Snapshot, Version};
use crate::{Result, Update};

/// The forms that are kept, the current one included, and the ways out of each.
const CACHED_FORMS: usize = 8;

/// A version, and the values that its next run will see.
#[derive(Debug)]
pub(super) struct Loaded {
    pub version: Arc<Version>,
    snapshot: Snapshot,
    offsets: FxHashMap<u64, Vec<usize>>,
    /// The generation of [`Values`] that the snapshot holds.
    generation: u64,
}

impl Loaded {
    fn new(version: Arc<Version>) -> Self {
        let mut offsets = FxHashMap::<_, Vec<_>>::default();
        version
            .plan
            .params
            .iter()
            .for_each(|(param, offset)| offsets.entry(param.id).or_default().push(*offset));
        Self {
            snapshot: Arc::new(version.plan.param_bytes.clone()),
            version,
            offsets,
            generation: 0,
        }
    }

    fn write(&mut self, param: u64, value: &Value) {
        write(&mut self.snapshot, self.offsets.get(&param), value);
    }

    /// What a run sees: `values`, but for those that it has of its `own`.
    fn snapshot(&mut self, values: &Values, own: &[(u64, Value)]) -> Option<Snapshot> {
        if std::mem::replace(&mut self.generation, values.generation) != values.generation {
            for (&param, (_, value)) in &values.by_param {
                value.as_ref().inspect(|value| self.write(param, value));
            }
        }
        let mut snapshot = (!self.offsets.is_empty()).then(|| self.snapshot.clone())?;
        for (param, value) in own {
            write(&mut snapshot, self.offsets.get(param), value);
        }
        Some(snapshot)
    }
}

fn write(snapshot: &mut Snapshot, offsets: Option<&Vec<usize>>, value: &Value) {
    for &offset in offsets.into_iter().flatten() {
        // Runs that are queued keep the old snapshot.
        Arc::make_mut(snapshot)[offset..][..value.bytes.len()].copy_from_slice(&value.bytes);
    }
}

#[derive(Debug, Default)]
pub(super) struct Values {
    /// Every parameter that some form has read and that still exists, and what it was set to.
    by_param: FxHashMap<u64, (Weak<Value>, Option<Value>)>,
    generation: u64,
}

impl Values {
    /// The value that `param` has been set to. The plan may lack a parameter that `graph` uses, if
    /// its kernels are dead code or launch nothing for now.
    fn get_slot(&mut self, param: &Param, graph: &Graph) -> Result<&mut Option<Value>> {
        if !self.by_param.contains_key(&param.id) && !graph.uses_parameter(param) {
            let element = param.initial.element;
            refuse!(Foreign, "no node of this executable reads that `Param<{element}>`");
        }
        Ok(self.register_parameter(param))
    }

    fn register_parameter(&mut self, param: &Param) -> &mut Option<Value> {
        &mut self
            .by_param
            .entry(param.id)
            .or_insert_with(|| (Arc::downgrade(&param.initial), None))
            .1
    }
}

/// The part of a call's runs that one version takes.
pub(super) struct Share {
    pub version: Arc<Version>,
    pub params: Option<Snapshot>,
    /// Of the version, each of which may be many of the graph.
    pub runs: u64,
}

#[derive(Debug)]
pub(super) struct Form {
    id: u64,
    pub graph: Arc<Graph>,
    pub single: Loaded,
    /// Each with the number of runs that it holds. The longest comes first.
    batches: Vec<(u64, Loaded)>,
    /// `None` until the batches have been started on.
    arriving: Option<Arriving>,
    /// Updates that have been made to this form, and the forms that they gave.
    exits: VecDeque<(Update, u64)>,
    /// The buffers and textures that `graph` names, by id. Collected once there is a second form.
    resources: OnceLock<FxHashMap<u64, Shared<Storage>>>,
    /// Those of `resources` that some other cached form lacks.
    varying_resources: Vec<Shared<Storage>>,
}

/// What has left the cache. It may own a user's closure, so it is dropped outside the lock.
#[derive(Default)]
#[must_use]
pub(super) struct Evicted {
    forms: Vec<Form>,
    exits: Vec<(Update, u64)>,
}

impl Form {
    fn resources(&self) -> &FxHashMap<u64, Shared<Storage>> {
        self.resources.get_or_init(|| self.graph.collect_resources())
    }

    /// If `count` runs could use batches, takes in those that have arrived, or has them started on.
    pub fn prepare_batches(
        &mut self,
        count: u64,
        start: impl FnOnce(&Arc<Graph>, &Version) -> Option<Arriving>,
    ) {
        if count < batches::SHORTEST || !self.batches.is_empty() {
            return;
        }
        match &self.arriving {
            None => self.arriving = start(&self.graph, &self.single.version),
            Some(arriving) => {
                let load =
                    |(runs, version): &(_, Arc<Version>)| (*runs, Loaded::new(version.clone()));
                self.batches.extend(arriving.get().into_iter().flatten().map(load));
            }
        }
    }

    /// Shares `count` runs out among the longest batches that they fill.
    pub fn divide(
        &mut self,
        mut count: u64,
        values: &Values,
        own: &[(u64, Value)],
    ) -> SmallVec<Share, 1> {
        let mut shares = SmallVec::new();
        let batches = self.batches.iter_mut().map(|(size, loaded)| (*size, loaded));
        for (size, loaded) in batches.chain([(1, &mut self.single)]) {
            if count >= size {
                let (version, params) = (loaded.version.clone(), loaded.snapshot(values, own));
                shares.push(Share { version, params, runs: count / size });
                count %= size;
            }
        }
        shares
    }
}

#[derive(Debug, Default)]
pub(super) struct Forms {
    /// The most recently used comes last, and is the current one.
    forms: Vec<Form>,
    values: Values,
}

impl Forms {
    pub fn current(&mut self) -> (&mut Form, &Values) {
        let last = self.forms.len() - 1;
        (&mut self.forms[last], &self.values)
    }

    pub fn check_reads(&mut self, param: &Param) -> Result<()> {
        self.values.get_slot(param, &self.forms[self.forms.len() - 1].graph).map(drop)
    }

    pub fn set(&mut self, param: &Param, value: Value) -> Result<()> {
        let Self { forms, values } = self;
        let generation = values.generation;
        let value = values.get_slot(param, &forms[forms.len() - 1].graph)?.insert(value);
        // One write keeps the current snapshot fresh, however many parameters there are.
        if let Some(form) = forms.last_mut().filter(|form| form.single.generation == generation) {
            form.single.write(param.id, value);
            form.single.generation += 1;
        }
        values.generation += 1;
        Ok(())
    }

    /// Makes `update` if its result is already known.
    pub fn follow(&mut self, update: &Update) -> bool {
        let known =
            self.current().0.exits.iter().find(|(known, _)| known == update).map(|&(_, id)| id);
        let index = known.and_then(|id| self.forms.iter().position(|form| form.id == id));
        index.inspect(|&index| self.forms[index..].rotate_left(1)).is_some()
    }

    pub fn find(&self, graph: &Graph) -> Option<Arc<Version>> {
        self.forms
            .iter()
            .find(|form| form.graph.is_same_as(graph))
            .map(|form| form.single.version.clone())
    }

    /// Makes `version` current, remembering that `update` leads to it.
    pub fn enter(
        &mut self,
        graph: Arc<Graph>,
        version: Arc<Version>,
        update: Option<&Update>,
    ) -> Evicted {
        let mut evicted = Evicted::default();
        let known = self.forms.iter().position(|form| Arc::ptr_eq(&form.single.version, &version));
        let id = known.map_or_else(unique_id, |index| self.forms[index].id);
        if let Some((form, update)) = self.forms.last_mut().zip(update) {
            form.exits.push_front((update.clone(), id));
            evicted.exits.extend(form.exits.drain(form.exits.len().min(CACHED_FORMS)..));
        }
        if let Some(index) = known {
            self.forms[index..].rotate_left(1);
            return evicted;
        }

        self.values.by_param.retain(|_, (initial, _)| initial.strong_count() > 0);
        for (param, _) in &version.plan.params {
            self.values.register_parameter(param);
        }
        let (batches, arriving, exits, resources, varying_resources) = Default::default();
        let single = Loaded::new(version);
        self.forms.push(Form {
            id,
            graph,
            single,
            batches,
            arriving,
            exits,
            resources,
            varying_resources,
        });
        while self.forms.len() > CACHED_FORMS
            || self.forms.len() > 1 && self.exceeds_memory_budget()
        {
            evicted.forms.push(self.forms.remove(0));
        }
        self.finish_eviction(evicted)
    }

    /// Whether the forms share too little of their transients' memory.
    fn exceeds_memory_budget(&self) -> bool {
        let versions = self.forms.iter().map(|form| &form.single.version);
        let get_max_bytes = |version: &Arc<Version>| {
            version.plan.blocks.iter().sum::<u64>()
                + version.backend.info().target.transient_budget_bytes
        };
        let max_bytes = versions.clone().map(get_max_bytes).max();
        let held = BlockUse::count_held_bytes(versions.flat_map(|version| &version.blocks));
        held > max_bytes.unwrap_or(0)
    }

    /// The resources that eviction could free, once the user drops them.
    pub fn list_varying_resources(&self) -> Vec<Shared<Storage>> {
        self.forms.iter().flat_map(|form| &form.varying_resources).cloned().collect()
    }

    /// Evicts each form that holds a resource which the user has dropped and the current form lacks.
    pub fn evict_abandoned(&mut self) -> Evicted {
        let mut evicted = Evicted::default();
        let Some(current) = self.forms.pop() else { return evicted };
        let is_freeable = |resource: &Shared<Storage>| {
            Lease::of(resource).is_some_and(Lease::is_abandoned)
                && !current.resources().contains_key(&resource.id)
        };
        evicted.forms.extend(
            self.forms.extract_if(.., |form| form.varying_resources.iter().any(is_freeable)),
        );
        self.forms.push(current);
        if evicted.forms.is_empty() { evicted } else { self.finish_eviction(evicted) }
    }

    /// Brings the exits and the varying resources up to date with the set of forms.
    fn finish_eviction(&mut self, mut evicted: Evicted) -> Evicted {
        for index in 0..self.forms.len() {
            let is_missing_elsewhere = |resource: &&Shared<Storage>| {
                self.forms.iter().any(|other| !other.resources().contains_key(&resource.id))
            };
            let resources = (self.forms.len() > 1).then(|| self.forms[index].resources().values());
            let varying =
                resources.into_iter().flatten().filter(is_missing_elsewhere).cloned().collect();
            let form = &mut self.forms[index];
            form.varying_resources = varying;
            for exit in std::mem::take(&mut form.exits) {
                match evicted.forms.iter().any(|gone| gone.id == exit.1) {
                    true => evicted.exits.push(exit),
                    false => form.exits.push_back(exit),
                }
            }
        }
        evicted
    }
}
