//! The device's cache of pipelines.
//!
//! A pipeline can take hundreds of kilobytes of the driver's memory. So before any is compiled,
//! those whose shaders have gone are dropped, and the new one can have their memory.

use std::sync::Arc;

use command_graph_backends::{Backend, Handle};
use command_graph_core::lower::Shape;
use command_graph_core::plan::Plan;
use command_graph_core::shader::isolated;
use parking_lot::Mutex;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::{Error, Result};

/// Beyond this many, the one that was used longest ago is forgotten. Forgetting many at once
/// would fragment the driver's heap.
const CACHED_PIPELINES: usize = 512;

#[derive(Default)]
pub(crate) struct Pipelines(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    /// Each with the value of `clock` at its last use.
    entries: FxHashMap<Arc<Shape>, (Handle, u64)>,
    clock: u64,
}

impl Cache {
    fn get(&mut self, shape: &Shape) -> Option<Handle> {
        self.clock += 1;
        let (pipeline, used) = self.entries.get_mut(shape)?;
        *used = self.clock;
        Some(pipeline.clone())
    }

    /// The caller drops these outside the lock.
    fn take_obsolete(&mut self) -> Vec<(Arc<Shape>, (Handle, u64))> {
        let obsolete = Shape::obsolete(self.entries.keys());
        obsolete.iter().filter_map(|shape| self.entries.remove_entry(shape)).collect()
    }

    fn insert(&mut self, shape: &Arc<Shape>, pipeline: &Handle) {
        if self.entries.len() >= CACHED_PIPELINES {
            let oldest = self.entries.values().map(|(_, used)| *used).min();
            self.entries.retain(|_, (_, used)| Some(*used) != oldest);
        }
        self.clock += 1;
        self.entries.insert(shape.clone(), (pipeline.clone(), self.clock));
    }
}

impl Pipelines {
    /// A pipeline for each of the plan's shapes. Those that are missing compile in parallel.
    pub fn for_plan(&self, plan: &Plan, backend: &dyn Backend) -> Result<Vec<Handle>> {
        let mut cache = self.0.lock();
        let cached: Vec<_> = plan.shapes.iter().map(|shape| cache.get(shape)).collect();
        if cached.iter().all(Option::is_some) {
            return Ok(cached.into_iter().flatten().collect());
        }
        let obsolete = cache.take_obsolete();
        drop((cache, obsolete));
        // The compiler's threads do not know the caller's subscriber, or its span.
        let subscriber = tracing::dispatcher::get_default(Clone::clone);
        let parent = tracing::Span::current();
        let compile = |index: usize| {
            let shape = &plan.shapes[index];
            let _subscribed = tracing::dispatcher::set_default(&subscriber);
            let _span =
                tracing::debug_span!(parent: &parent, "compile", kernel = shape.name()).entered();
            let pipeline = backend.compile(shape, shape.lower(&backend.info().target)?)?;
            self.0.lock().insert(shape, &pipeline);
            Ok(pipeline)
        };
        isolated(|| {
            let each = cached.into_par_iter().enumerate();
            each.map(|(i, cached)| {
                cached.map_or_else(|| compile(i).map_err(|e| blame(plan, i, e)), Ok)
            })
            .collect()
        })
    }
}

/// Names the first node that needs the shape.
fn blame(plan: &Plan, shape: usize, error: Error) -> Error {
    let ops = plan.segments.iter().flat_map(|segment| &segment.ops);
    let mut users = ops.filter(|op| op.work.dispatches().iter().any(|d| d.shape == shape));
    match users.find_map(|op| op.origins.first()) {
        Some(&origin) => error.at(plan.name(origin)),
        None => error,
    }
}
