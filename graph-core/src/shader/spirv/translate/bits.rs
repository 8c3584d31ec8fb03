//! Bit casts, bit fields, extended-precision integer arithmetic and integer dot products.

use naga::{BinaryOperator as B, MathFunction, Scalar, ScalarKind};
use spirv::Op;

use super::numbers::Number;
use super::values::Value;
use super::{Operation, Translator};
use crate::Result;
use crate::shader::spirv::types::NumericType;

impl Translator<'_, '_> {
    pub(super) fn translate_bit_operation(
        &mut self,
        operation: Operation<'_>,
    ) -> Result<Option<Value>> {
        let Operation { op, result_type, operands, .. } = operation;
        let result = match (op, operands) {
            (Op::Bitcast, &[value]) => {
                let value = self.get_number(value)?;
                self.cast_bits(value, result_type.as_numeric()?)
            }
            (Op::BitCount, &[value]) => {
                let value = self.get_number(value)?;
                let count = self.map_components(value, Self::count_one_bits);
                self.convert_to(count, result_type.as_numeric()?.scalar)
            }
            (
                Op::BitReverse | Op::BitFieldInsert | Op::BitFieldSExtract | Op::BitFieldUExtract,
                _,
            ) => {
                let operands = self.get_numbers(operands)?;
                self.translate_bit_field(op, result_type.as_numeric()?, operands)?
            }
            (Op::IAddCarry | Op::ISubBorrow | Op::UMulExtended | Op::SMulExtended, &[a, b]) => {
                let (a, b) = (self.get_number(a)?, self.get_number(b)?);
                let parts = self.translate_extended_arithmetic(op, a, b);
                let result = self.compose_parts(result_type, |this, index| {
                    Ok(this.reinterpret_as(parts[index as usize], a.ty.scalar.kind).expr)
                })?;
                return Ok(Some(result.into()));
            }
            (Op::SDot | Op::UDot | Op::SUDot, &[a, b, ..]) => {
                let (a, b) = (self.get_number(a)?, self.get_number(b)?);
                self.translate_dot_product(op, result_type.as_numeric()?, a, b)
            }
            (Op::SDotAccSat | Op::UDotAccSat | Op::SUDotAccSat, &[a, b, accumulator, ..]) => {
                let (a, b) = (self.get_number(a)?, self.get_number(b)?);
                let accumulator = self.get_number(accumulator)?;
                let product = self.translate_dot_product(op, accumulator.ty, a, b);
                let kind = if op == Op::UDotAccSat { ScalarKind::Uint } else { ScalarKind::Sint };
                let sum = self.emit_saturating_add(kind, accumulator, product);
                self.reinterpret_as(sum, accumulator.ty.scalar.kind)
            }
            _ => return Ok(None),
        };
        Ok(Some(result.into()))
    }

    /// The first component holds the lowest-order bits.
    pub(super) fn cast_bits(&mut self, value: Number, ty: NumericType) -> Number {
        if value.ty.size == ty.size {
            return self.reinterpret_as(value, ty.scalar.kind);
        }
        if !value.ty.is_8_bit() && !ty.is_8_bit() {
            return self.emit_bitcast(value, ty);
        }
        // At most four 8-bit components, so one word.
        let mut word = self.create_u32(0);
        for (index, component) in (0..).zip(self.split_components(value)) {
            let bits = self.encode_scalar(component)[0];
            let bits =
                self.emit_with_literal(B::ShiftLeft, bits, (index * value.ty.bit_width()).into());
            word = self.emit_binary(B::InclusiveOr, word, bits);
        }
        let components = Vec::from_iter((0..ty.component_count()).map(|index| {
            let bits = self.emit_with_literal(B::ShiftRight, word, (index * ty.bit_width()).into());
            self.decode_scalar(ty.scalar, &[bits])
        }));
        self.join_components(ty, &components)
    }

    fn count_one_bits(&mut self, value: Number) -> Number {
        let words = self.encode_scalar(value);
        self.count_word_bits(&words)
    }

    pub(super) fn count_word_bits(&mut self, words: &[Number]) -> Number {
        let zero = self.create_u32(0);
        words.iter().fold(zero, |total, &word| {
            let count = self.emit_math(MathFunction::CountOneBits, word.ty, &[word]);
            self.emit_binary(B::Add, total, count)
        })
    }

    fn translate_bit_field(
        &mut self,
        op: Op,
        ty: NumericType,
        mut operands: Vec<Number>,
    ) -> Result<Number> {
        check_32_bit(&format!("Op{op:?}"), ty)?;
        let (function, kind, value_count) = match op {
            Op::BitReverse => (MathFunction::ReverseBits, ty.scalar.kind, 1),
            Op::BitFieldInsert => (MathFunction::InsertBits, ty.scalar.kind, 2),
            Op::BitFieldSExtract => (MathFunction::ExtractBits, ScalarKind::Sint, 1),
            _ => (MathFunction::ExtractBits, ScalarKind::Uint, 1),
        };
        for (index, operand) in operands.iter_mut().enumerate() {
            let scalar = if index < value_count { ty.with_kind(kind).scalar } else { Scalar::U32 };
            *operand = self.convert_to(*operand, scalar);
        }
        let result = self.emit_math(function, ty.with_kind(kind), &operands);
        Ok(self.reinterpret_as(result, ty.scalar.kind))
    }

    /// Returns the low-order bits, and the carry, the borrow or the high-order bits.
    fn translate_extended_arithmetic(&mut self, op: Op, a: Number, b: Number) -> [Number; 2] {
        let [a, b] = [a, b].map(|it| self.reinterpret_as(it, ScalarKind::Uint));
        if let Op::IAddCarry | Op::ISubBorrow = op {
            let is_sum = op == Op::IAddCarry;
            let low = self.emit_binary(if is_sum { B::Add } else { B::Subtract }, a, b);
            let has_wrapped = self.emit_binary(B::Less, if is_sum { low } else { a }, b);
            return [low, self.convert_to(has_wrapped, a.ty.scalar)];
        }
        let mut high = self.emit_high_product(a, b);
        if op == Op::SMulExtended {
            // Read as unsigned, a negative factor is 2^width too large.
            for (factor, other) in [(a, b), (b, a)] {
                let sign =
                    self.emit_with_literal(B::ShiftRight, factor, (a.ty.bit_width() - 1).into());
                let excess = self.emit_binary(B::Multiply, sign, other);
                high = self.emit_binary(B::Subtract, high, excess);
            }
        }
        [self.emit_binary(B::Multiply, a, b), high]
    }

    /// The high-order half of an unsigned product, by long multiplication of half-width digits.
    fn emit_high_product(&mut self, a: Number, b: Number) -> Number {
        let half_width = u64::from(a.ty.bit_width() / 2);
        let split_digits = |this: &mut Self, value| {
            let low = this.emit_with_literal(B::And, value, (1 << half_width) - 1);
            (low, this.emit_with_literal(B::ShiftRight, value, half_width))
        };
        let multiply_add = |this: &mut Self, x, y, addend| {
            let product = this.emit_binary(B::Multiply, x, y);
            this.emit_binary(B::Add, product, addend)
        };
        let ((a_low, a_high), (b_low, b_high)) = (split_digits(self, a), split_digits(self, b));
        let lowest = self.emit_binary(B::Multiply, a_low, b_low);
        let (_, carry) = split_digits(self, lowest);
        let first_row = multiply_add(self, a_high, b_low, carry);
        let (middle, first_carry) = split_digits(self, first_row);
        let second_row = multiply_add(self, a_low, b_high, middle);
        let (_, second_carry) = split_digits(self, second_row);
        let carries = self.emit_binary(B::Add, first_carry, second_carry);
        multiply_add(self, a_high, b_high, carries)
    }

    /// A scalar operand holds four packed 8-bit components.
    fn translate_dot_product(&mut self, op: Op, ty: NumericType, a: Number, b: Number) -> Number {
        let (signed, unsigned) = (ScalarKind::Sint, ScalarKind::Uint);
        let (a_kind, b_kind) = match op {
            Op::SDot | Op::SDotAccSat => (signed, signed),
            Op::SUDot | Op::SUDotAccSat => (signed, unsigned),
            _ => (unsigned, unsigned),
        };
        let [a, b] = [(a, a_kind), (b, b_kind)].map(|(value, kind)| {
            let bytes = NumericType {
                scalar: Scalar { kind, width: 1 },
                size: Some(naga::VectorSize::Quad),
            };
            let vector_type =
                if value.ty.size.is_some() { value.ty.with_kind(kind) } else { bytes };
            let vector = self.cast_bits(value, vector_type);
            self.convert_to(vector, ty.scalar)
        });
        let products = self.emit_binary(B::Multiply, a, b);
        let products = self.split_components(products);
        products[1..]
            .iter()
            .fold(products[0], |sum, &product| self.emit_binary(B::Add, sum, product))
    }

    fn emit_saturating_add(&mut self, kind: ScalarKind, a: Number, b: Number) -> Number {
        let [a, b] = [a, b].map(|it| self.reinterpret_as(it, kind));
        let sum = self.emit_binary(B::Add, a, b);
        // Without overflow, the sum is below `a` exactly if `b` is negative.
        let has_decreased = self.emit_binary(B::Less, sum, a);
        let is_negative = self.emit_with_literal(B::Less, b, 0);
        let has_overflowed = self.emit_binary(B::NotEqual, has_decreased, is_negative);
        let maximum_bits =
            u64::MAX >> (64 - a.ty.bit_width() + u32::from(kind == ScalarKind::Sint));
        let [minimum, maximum] =
            [!maximum_bits, maximum_bits].map(|it| self.create_literal(a.ty, it));
        let bound = self.emit_select(is_negative, minimum, maximum);
        self.emit_select(has_overflowed, bound, sum)
    }
}

/// Vulkan and naga define the bit-field and bit-search instructions on 32-bit integers only.
pub(super) fn check_32_bit(instruction: &str, ty: NumericType) -> Result<()> {
    if ty.bit_width() != 32 {
        let width = ty.bit_width();
        refuse!(
            Unsupported,
            "`{instruction}` on {width}-bit integers is not supported; apply it to 32-bit integers"
        );
    }
    Ok(())
}
