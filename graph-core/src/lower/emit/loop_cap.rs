//! The probe loop that tells whether the driver has ended a kernel's loops early.

use naga::{BinaryOperator as Op, Scalar};

use super::Emitter;
use crate::lower::shape::Place;

/// Enough for the probe to be cut short even if the driver peels an iteration off it.
const PROBE_TRIP_COUNT: u32 = 4;

impl Emitter<'_> {
    /// Sets the word at `status` to 1 if the driver has no loop iterations left.
    pub(super) fn emit_loop_cap_probe(&mut self, status: Place) {
        let zero = self.b.u32(0);
        let index = self.word(status.base, zero);
        // A trip count that is loaded keeps the driver from unrolling the loop away.
        let old_status = self.read_word(status.slot, index);
        let trip_count = self.b.binary_u32(Op::Add, old_status, PROBE_TRIP_COUNT);
        let word_type = self.b.scalar(Scalar::U32);
        let completed = self.b.local(word_type);
        self.b.store(completed, zero);
        let iteration = self.b.open_loop_to(trip_count);
        let count = self.b.binary_u32(Op::Add, iteration, 1);
        self.b.store(completed, count);
        self.b.close_loop();

        let count = self.b.load(completed);
        let is_cut_short = self.b.binary_u32(Op::Less, count, PROBE_TRIP_COUNT);
        self.b.open();
        let (pointer, one) = (self.get_word_pointer(status.slot, index), self.b.u32(1));
        self.b.store(pointer, one);
        self.b.close_if(Some(is_cut_short));
    }
}
