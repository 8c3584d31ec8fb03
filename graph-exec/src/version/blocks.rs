//! The device memory for transients, which all versions of an executable or queue share.
//!
//! Sharing is safe because their runs never overlap, and no run reads what an earlier one left.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use command_graph_backends::{Allocation, Backend, Usage};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::Result;

#[derive(Debug)]
struct Block {
    allocation: Arc<dyn Allocation>,
    capacity: u64,
    /// Cloned by each version that needs the whole capacity.
    full_use_token: Arc<()>,
}

/// One version's use of a block.
#[derive(Debug)]
pub(crate) struct BlockUse {
    block: Arc<Block>,
    _full_use_token: Option<Arc<()>>,
}

impl BlockUse {
    pub fn allocation(&self) -> &Arc<dyn Allocation> {
        &self.block.allocation
    }

    /// The bytes that `uses` hold together, each block counted once.
    pub fn count_held_bytes<'a>(uses: impl Iterator<Item = &'a Self>) -> u64 {
        let mut seen = FxHashSet::default();
        let distinct = uses.filter(|each| seen.insert(Arc::as_ptr(&each.block)));
        distinct.map(|each| each.block.capacity).sum()
    }
}

/// The blocks that are alive. The versions own them.
#[derive(Debug, Default)]
pub(crate) struct BlockPool(Mutex<Vec<Weak<Block>>>);

impl BlockPool {
    fn get_live_blocks(&self) -> Vec<Arc<Block>> {
        let mut blocks = self.0.lock();
        blocks.retain(|block| block.strong_count() > 0);
        blocks.iter().filter_map(Weak::upgrade).collect()
    }

    pub fn count_held_bytes(&self) -> u64 {
        self.get_live_blocks().iter().map(|block| block.capacity).sum()
    }

    /// A distinct block for each of `sizes`: the smallest that exists and fits, or else a new one.
    pub fn acquire_blocks(&self, sizes: &[u64], backend: &dyn Backend) -> Result<Vec<BlockUse>> {
        let live_blocks = self.get_live_blocks().into_iter().enumerate();
        let mut free =
            BTreeMap::from_iter(live_blocks.map(|(i, block)| ((block.capacity, i), block)));
        let mut requests = Vec::from_iter(sizes.iter().copied().enumerate());
        requests.sort_by_key(|&(_, size)| Reverse(size));

        let (mut uses, budget_bytes) =
            (BTreeMap::new(), backend.info().target.transient_budget_bytes);
        for (index, size) in requests {
            // A small request would pin a large block, and one that no version fills is to be freed.
            let is_suitable = |_: &_, block: &mut Arc<Block>| {
                let is_worth_sharing = size > budget_bytes || block.capacity - size <= budget_bytes;
                block.capacity == size
                    || is_worth_sharing && Arc::strong_count(&block.full_use_token) > 1
            };
            let existing = free.extract_if((size, 0).., is_suitable).next();
            let block =
                existing.map_or_else(|| self.allocate_block(size, backend), |(_, b)| Ok(b))?;
            let _full_use_token = (block.capacity == size).then(|| block.full_use_token.clone());
            uses.insert(index, BlockUse { block, _full_use_token });
        }
        Ok(uses.into_values().collect())
    }

    fn allocate_block(&self, capacity: u64, backend: &dyn Backend) -> Result<Arc<Block>> {
        let allocation = backend.allocate(capacity, Usage::Storage)?;
        let block = Arc::new(Block { allocation, capacity, full_use_token: Arc::default() });
        self.0.lock().push(Arc::downgrade(&block));
        Ok(block)
    }
}
