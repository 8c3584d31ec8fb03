//! The timestamps of a segment that is being profiled.

use command_graph_core::Result;
use wgpu::{BufferUsages, QUERY_SET_MAX_QUERIES, QUERY_SIZE};

use super::Context;

const QUERIES_PER_SET: usize = QUERY_SET_MAX_QUERIES as usize;

/// Two queries for each operation.
#[derive(Debug)]
pub(super) struct Timer {
    sets: Vec<wgpu::QuerySet>,
    /// Queries cannot be resolved straight into memory that the host can map.
    resolved: wgpu::Buffer,
    outbox: wgpu::Buffer,
}

impl Timer {
    pub fn new(context: &Context, ops: usize, outbox: &wgpu::Buffer) -> Result<Self> {
        let (device, queries) = (&context.device, 2 * ops);
        let set = |first: usize| {
            let count = (queries - first).min(QUERIES_PER_SET) as u32;
            let ty = wgpu::QueryType::Timestamp;
            device.create_query_set(&wgpu::QuerySetDescriptor { label: None, ty, count })
        };
        context.catching("making timestamp queries", || Self {
            sets: (0..queries).step_by(QUERIES_PER_SET).map(set).collect(),
            resolved: device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: queries as u64 * u64::from(QUERY_SIZE),
                usage: BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC,
                mapped_at_creation: false,
            }),
            outbox: outbox.clone(),
        })
    }

    pub fn around(&self, op: usize) -> wgpu::ComputePassTimestampWrites<'_> {
        let start = (2 * op % QUERIES_PER_SET) as u32;
        wgpu::ComputePassTimestampWrites {
            query_set: &self.sets[2 * op / QUERIES_PER_SET],
            beginning_of_pass_write_index: Some(start),
            end_of_pass_write_index: Some(start + 1),
        }
    }

    /// Brings the ticks to the outbox.
    pub fn resolve(&self, encoder: &mut wgpu::CommandEncoder) {
        for (set, offset) in
            self.sets.iter().zip((0..).step_by(QUERIES_PER_SET * QUERY_SIZE as usize))
        {
            encoder.resolve_query_set(set, 0..set.count(), &self.resolved, offset);
        }
        encoder.copy_buffer_to_buffer(&self.resolved, 0, &self.outbox, 0, None);
    }
}
