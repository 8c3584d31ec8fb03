//! The timestamps of a segment that is being profiled.

use std::sync::Arc;

use ash::vk;
use command_graph_core::Result;

use super::{Context, failed};

/// Two queries for each operation.
#[derive(Debug)]
pub(super) struct Timer {
    context: Arc<Context>,
    pool: vk::QueryPool,
    queries: u32,
}

impl Timer {
    pub fn new(context: &Arc<Context>, ops: usize) -> Result<Self> {
        let queries = 2 * ops as u32;
        let info = vk::QueryPoolCreateInfo::default()
            .query_type(vk::QueryType::TIMESTAMP)
            .query_count(queries);
        // SAFETY: no segment is empty, so neither is the pool.
        let pool = unsafe { context.raw.create_query_pool(&info, None) }
            .map_err(failed("making timestamp queries"))?;
        Ok(Self { context: context.clone(), pool, queries })
    }

    /// Starts each replay afresh.
    ///
    /// # Safety
    /// `commands` must be recording.
    pub unsafe fn reset(&self, commands: vk::CommandBuffer) {
        // SAFETY: by the caller's promise.
        unsafe { self.context.raw.cmd_reset_query_pool(commands, self.pool, 0, self.queries) };
    }

    /// Notes when all earlier commands have finished.
    ///
    /// # Safety
    /// `commands` must be recording, and `query` must be unused since the reset.
    pub unsafe fn stamp(&self, commands: vk::CommandBuffer, query: u32) {
        let stage = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
        // SAFETY: by the caller's promise.
        unsafe { self.context.raw.cmd_write_timestamp(commands, stage, self.pool, query) };
    }

    /// Copies the ticks out.
    ///
    /// # Safety
    /// `commands` must be recording and have stamped every query, and `to` must have room for all.
    pub unsafe fn resolve(&self, commands: vk::CommandBuffer, to: vk::Buffer) {
        // Without the wait, a query that has not landed yet would be left out.
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        let (device, stride) = (&self.context.raw, size_of::<u64>() as u64);
        // SAFETY: by the caller's promise.
        unsafe {
            device.cmd_copy_query_pool_results(
                commands,
                self.pool,
                0,
                self.queries,
                to,
                0,
                stride,
                flags,
            )
        };
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the command buffer that uses the pool holds it.
        unsafe { self.context.raw.destroy_query_pool(self.pool, None) };
    }
}
