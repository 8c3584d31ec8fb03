//! Reads and writes SPIR-V an instruction at a time.

use spirv::Op;

use crate::Result;

pub(crate) const HEADER_WORDS: usize = 5;
/// The word of the header that is above all ids.
const ID_BOUND: usize = 3;

/// The opcode and the operands of each instruction. Nothing that follows an error is to be trusted.
pub fn instructions(words: &[u32]) -> impl Iterator<Item = Result<(Op, &[u32])>> {
    let mut rest = words.get(HEADER_WORDS..).unwrap_or_default();
    std::iter::from_fn(move || {
        let first = *rest.first()?;
        let operands = rest.split_off(..(first >> 16) as usize).and_then(|own| own.get(1..));
        let instruction = Op::from_u32(first & 0xffff).zip(operands);
        Some(instruction.ok_or_else(|| error!(Internal, "{first:#x} starts no SPIR-V instruction")))
    })
}

/// A module under construction.
#[derive(Debug)]
pub struct Writer(Vec<u32>);

impl Writer {
    /// Starts with the header of `words`.
    pub fn like(words: &[u32]) -> Self {
        Self(words[..HEADER_WORDS].to_vec())
    }

    pub fn push(&mut self, op: Op, operands: &[u32]) {
        self.0.push((operands.len() as u32 + 1) << 16 | op as u32);
        self.0.extend(operands);
    }

    pub fn new_id(&mut self) -> u32 {
        let id = self.0[ID_BOUND];
        self.0[ID_BOUND] = id.wrapping_add(1);
        id
    }

    pub fn finish(self) -> Vec<u32> {
        self.0
    }
}
