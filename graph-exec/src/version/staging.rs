//! The host memory of runs, which versions with equal ports share, and the segments that each
//! version has encoded for it.

use std::mem::{Discriminant, discriminant};
use std::sync::{Arc, OnceLock, Weak};

use command_graph_backends::{Allocation, Backend, Handle, Usage};
use command_graph_core::plan::{Plan, PortRole};
use command_graph_core::unique_id;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::Result;

/// Idle sets are kept up to both of these, but never fewer than two.
const MAX_IDLE_SETS: u64 = 80;
const MAX_IDLE_BYTES: u64 = 256 << 20;

/// One version's segments, each encoded on first use for one staging set.
pub(crate) type EncodedSegments = Arc<[OnceLock<Handle>]>;
/// By the id of the staging set.
type SegmentCache = Mutex<FxHashMap<u64, EncodedSegments>>;

/// An allocation for each port of a plan.
#[derive(Debug)]
pub(crate) struct StagingSet {
    id: u64,
    pub allocations: Vec<Arc<dyn Allocation>>,
    /// The caches whose segments keep these allocations alive.
    caches: Vec<Weak<SegmentCache>>,
}

impl Drop for StagingSet {
    fn drop(&mut self) {
        for cache in self.caches.iter().filter_map(Weak::upgrade) {
            cache.lock().remove(&self.id);
        }
    }
}

/// The idle sets for one list of ports.
#[derive(Debug)]
struct IdleSets {
    port_layout: Vec<(u64, Discriminant<PortRole>)>,
    sets: Mutex<Vec<StagingSet>>,
}

/// The idle sets of an executable or queue. The versions own them.
#[derive(Debug, Default)]
pub(crate) struct StagingRegistry(Mutex<Vec<Weak<IdleSets>>>);

/// One version's source of staging sets.
#[derive(Debug)]
pub(crate) struct StagingPool {
    idle: Arc<IdleSets>,
    cache: Arc<SegmentCache>,
    segment_count: usize,
}

impl StagingPool {
    /// With a `registry`, it shares its sets with the registered pools of equal ports.
    pub fn new(plan: &Plan, registry: Option<&StagingRegistry>) -> Self {
        let port_layout = plan.ports.iter().map(|p| (p.size, discriminant(&p.role))).collect();
        let mut idle = Arc::new(IdleSets { port_layout, sets: Mutex::default() });
        if let Some(mut registered) = registry.map(|registry| registry.0.lock()) {
            registered.retain(|other| other.strong_count() > 0);
            let mut others = registered.iter().filter_map(Weak::upgrade);
            match others.find(|other| other.port_layout == idle.port_layout) {
                Some(other) => idle = other,
                None => registered.push(Arc::downgrade(&idle)),
            }
        }
        Self { idle, cache: Arc::default(), segment_count: plan.segments.len() }
    }

    /// The size of one set.
    pub fn set_bytes(&self) -> u64 {
        self.idle.port_layout.iter().map(|(size, _)| size).sum()
    }

    pub fn acquire_set(&self, backend: &dyn Backend) -> Result<(StagingSet, EncodedSegments)> {
        let idle_set = self.idle.sets.lock().pop();
        let mut set = idle_set.map_or_else(|| self.allocate_set(backend), Ok)?;
        let mut cache = self.cache.lock();
        let segments = cache.entry(set.id).or_insert_with(|| {
            set.caches.retain(|cache| cache.strong_count() > 0);
            set.caches.push(Arc::downgrade(&self.cache));
            vec![OnceLock::new(); self.segment_count].into()
        });
        Ok((set, segments.clone()))
    }

    fn allocate_set(&self, backend: &dyn Backend) -> Result<StagingSet> {
        let ports = self.idle.port_layout.iter();
        let allocations = ports.map(|&(size, _)| backend.allocate(size, Usage::Staging));
        Ok(StagingSet {
            id: unique_id(),
            allocations: allocations.collect::<Result<_>>()?,
            caches: Vec::new(),
        })
    }

    pub fn release_set(&self, set: StagingSet) {
        let max_count = (MAX_IDLE_BYTES / self.set_bytes().max(1)).clamp(2, MAX_IDLE_SETS);
        let mut sets = self.idle.sets.lock();
        if (sets.len() as u64) < max_count {
            sets.push(set);
        }
    }
}
