//! The memory that holds a plan's values and parameters.

use rustc_hash::FxHashMap;

use crate::buffer::{PADDING, Param, Value};
use crate::plan::{Memory, Plan, Window};

/// A value lies in a table once for each step at which it is needed.
#[derive(Default)]
pub(super) struct Tables {
    constants: Vec<u8>,
    constant_at: FxHashMap<(Value, u64), u64>,
    param_bytes: Vec<u8>,
    params: Vec<(Param, usize)>,
    param_at: FxHashMap<(u64, u64), u64>,
    meeting_bytes: u64,
}

impl Tables {
    pub fn constant(&mut self, value: &Value, step: u64) -> Window {
        let entry = self.constant_at.entry((value.clone(), step));
        let offset = *entry.or_insert_with(|| append(&mut self.constants, &value.bytes, step));
        Window { memory: Memory::Constants, offset, size: value.bytes.len() as u64 }
    }

    pub fn param(&mut self, param: &Param, step: u64) -> Window {
        let offset = *self.param_at.entry((param.id, step)).or_insert_with(|| {
            let offset = append(&mut self.param_bytes, &param.initial.bytes, step);
            self.params.push((param.clone(), offset as usize));
            offset
        });
        Window { memory: Memory::Params, offset, size: param.initial.bytes.len() as u64 }
    }

    /// One dispatch's own words, which start a descriptor.
    pub fn words(&mut self, words: &[u32], alignment: u64) -> Window {
        let offset = pad(&mut self.constants, alignment);
        self.constants.extend_from_slice(bytemuck::cast_slice(words));
        Window { memory: Memory::Constants, offset, size: size_of_val(words) as u64 }
    }

    /// A word for one relay, which starts a descriptor.
    pub fn meeting(&mut self, alignment: u64) -> Window {
        let offset = self.meeting_bytes;
        self.meeting_bytes += alignment;
        Window { memory: Memory::Meetings, offset, size: 4 }
    }

    pub fn finish(mut self, plan: &mut Plan) {
        pad(&mut self.constants, PADDING);
        pad(&mut self.param_bytes, PADDING);
        (plan.constants, plan.param_bytes) = (self.constants, self.param_bytes);
        (plan.params, plan.meeting_bytes) = (self.params, self.meeting_bytes);
    }
}

/// Adds `bytes` as whole steps, and returns their offset.
fn append(table: &mut Vec<u8>, bytes: &[u8], step: u64) -> u64 {
    let offset = pad(table, step);
    table.extend_from_slice(bytes);
    pad(table, step);
    offset
}

/// Returns the new length.
fn pad(table: &mut Vec<u8>, step: u64) -> u64 {
    table.resize(table.len().next_multiple_of(step as usize), 0);
    table.len() as u64
}
