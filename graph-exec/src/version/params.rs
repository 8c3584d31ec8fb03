//! Brings each run's parameters to the version's one table, which earlier runs may still be reading.

use std::collections::VecDeque;
use std::sync::Arc;

use command_graph_backends::{Allocation, Handle, Usage};
use command_graph_core::plan::{Memory, Op, OpWork, Segment, Window};

use super::{Version, filled};
use crate::Result;

/// The bytes of all of a version's parameters at one moment.
pub(crate) type Snapshot = Arc<Vec<u8>>;

#[derive(Default)]
pub(super) struct ParamLoader {
    /// What the table will hold once all that has been sent has run; `None` if that is unknown.
    loaded: Option<Snapshot>,
    /// Host memory, with a segment that copies it to the table. There is one for each snapshot
    /// that was ever in flight at once.
    ferries: VecDeque<(Arc<dyn Allocation>, Handle)>,
}

impl Version {
    /// Has the next submit see `snapshot`. If that takes a segment, it must lead that submit.
    pub fn load_params(&self, snapshot: &Snapshot) -> Result<Option<Handle>> {
        let mut loader = self.params.lock();
        if loader.loaded.as_ref().is_some_and(|loaded| Arc::ptr_eq(loaded, snapshot)) {
            return Ok(None);
        }
        let mut segment = None;
        if !self.memories[&Memory::Params].0.try_write(snapshot) {
            let oldest = loader.ferries.pop_front_if(|(staging, _)| staging.try_write(snapshot));
            let ferry = oldest.map_or_else(|| self.ferry(snapshot), Ok)?;
            segment = Some(ferry.1.clone());
            loader.ferries.push_back(ferry);
        }
        loader.loaded = Some(snapshot.clone());
        Ok(segment)
    }

    /// For after a failed submit, which may have held a snapshot.
    pub fn forget_params(&self) {
        self.params.lock().loaded = None;
    }

    fn ferry(&self, snapshot: &[u8]) -> Result<(Arc<dyn Allocation>, Handle)> {
        let staging = filled(&*self.backend, snapshot, Usage::Staging)?;
        let window = Window { memory: Memory::Params, offset: 0, size: snapshot.len() as u64 };
        let work = OpWork::Upload { port: 0, window };
        let op = Op {
            barrier_before: false,
            work,
            origins: Default::default(),
            touches: Default::default(),
            unfused: None,
            seats: Box::default(),
            vertex: 0,
        };
        let encoded =
            self.encode(&Segment { ops: vec![op], cost: 0 }, std::slice::from_ref(&staging))?;
        Ok((staging, encoded))
    }
}
