//! Constant values, and the operations of `OpSpecConstantOp`.
//!
//! SPIRV-Tools' folding pass handles only 32-bit integers, and traps on `i32::MIN / -1`.

use std::rc::Rc;

use half::f16;
use naga::{Scalar, ScalarKind};
use spirv::Op;

use super::types::{NumericType, Type};
use crate::Result;

#[derive(Clone, Debug)]
pub(super) enum Constant {
    /// The zero-extended bits of a scalar. `Bits(0)` is also the null value of any composite.
    Bits(u64),
    Composite(Rc<[Constant]>),
}

impl Constant {
    pub const NULL: Self = Self::Bits(0);

    pub fn from_bits(bits: u64, scalar: Scalar) -> Self {
        Self::Bits(bits & (u64::MAX >> (64 - 8 * scalar.width)))
    }

    /// `None` if `scalar` cannot represent `value`. Floats are rounded.
    pub fn from_f64(value: f64, scalar: Scalar) -> Option<Self> {
        let bits = match scalar.kind {
            ScalarKind::Bool => u64::from(value != 0.0),
            ScalarKind::Float => encode_float(value, scalar),
            ScalarKind::Sint => value as i64 as u64,
            _ => value as u64,
        };
        let constant = Self::from_bits(bits, scalar);
        let is_representable = match scalar.kind {
            ScalarKind::Bool => !value.is_nan(),
            ScalarKind::Float => constant.to_f64(scalar).is_finite() == value.is_finite(),
            _ => constant.to_integer(scalar) == value as i128 && value.fract() == 0.0,
        };
        is_representable.then_some(constant)
    }

    pub fn bits(&self) -> u64 {
        if let Self::Bits(bits) = *self { bits } else { 0 }
    }

    pub fn to_integer(&self, scalar: Scalar) -> i128 {
        let shift = 64 - 8 * scalar.width;
        match scalar.kind {
            ScalarKind::Sint => ((self.bits() << shift) as i64 >> shift).into(),
            _ => self.bits().into(),
        }
    }

    pub fn to_f64(&self, scalar: Scalar) -> f64 {
        match scalar {
            Scalar::F16 => f16::from_bits(self.bits() as u16).into(),
            Scalar::F32 => f32::from_bits(self.bits() as u32).into(),
            Scalar::F64 => f64::from_bits(self.bits()),
            _ => self.to_integer(scalar) as f64,
        }
    }

    /// The part at `index`. A scalar is its own part, at every index.
    pub fn get_part(&self, index: u32) -> Self {
        match self {
            Self::Bits(_) => self.clone(),
            Self::Composite(parts) => parts.get(index as usize).cloned().unwrap_or(Self::NULL),
        }
    }

    fn insert_part(&self, ty: &Type, indices: &[u32], part: &Self) -> Result<Self> {
        let [index, inner_indices @ ..] = indices else { return Ok(part.clone()) };
        let inserted =
            self.get_part(*index).insert_part(&ty.get_part(*index)?, inner_indices, part)?;
        let select_part = |i| if i == *index { inserted.clone() } else { self.get_part(i) };
        let part_count = ty.part_count().unwrap_or(0);
        crate::shader::limits::check_private(part_count.into(), "a constant")?;
        Ok(Self::Composite((0..part_count).map(select_part).collect()))
    }
}

fn encode_float(value: f64, scalar: Scalar) -> u64 {
    match scalar {
        Scalar::F16 => f16::from_f64(value).to_bits().into(),
        Scalar::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

/// Evaluates `op`. `get_constant` resolves those of its `operands` that are ids.
pub(super) fn evaluate_operation<'c>(
    op: Op,
    result_type: &Type,
    operands: &[u32],
    get_constant: impl Fn(u32) -> Result<&'c (Type, Constant)>,
) -> Result<Constant> {
    match (op, operands) {
        (Op::CompositeExtract, [composite, indices @ ..]) => {
            let composite = get_constant(*composite)?.1.clone();
            Ok(indices.iter().fold(composite, |value, &index| value.get_part(index)))
        }
        (Op::CompositeInsert, [part, composite, indices @ ..]) => {
            get_constant(*composite)?.1.insert_part(result_type, indices, &get_constant(*part)?.1)
        }
        (Op::VectorShuffle, [first, second, indices @ ..]) => {
            let ((first_type, first), (_, second)) =
                (get_constant(*first)?, get_constant(*second)?);
            let first_count = first_type.as_numeric()?.component_count();
            let select_component = |&index: &u32| match index.checked_sub(first_count) {
                Some(index) => second.get_part(index),
                None => first.get_part(index),
            };
            Ok(Constant::Composite(indices.iter().map(select_component).collect()))
        }
        (Op::Select, &[condition, accept, reject])
            if let Constant::Bits(bits) = get_constant(condition)?.1 =>
        {
            Ok(get_constant(if bits != 0 { accept } else { reject })?.1.clone())
        }
        _ => {
            let result_type = result_type.as_numeric()?;
            let evaluate_component = |index| {
                let get_component = |&id| {
                    let (ty, value) = get_constant(id)?;
                    Ok((value.get_part(index), ty.as_numeric()?))
                };
                let components = operands.iter().map(get_component).collect::<Result<Vec<_>>>()?;
                let bits = evaluate_scalar(op, result_type.scalar, &components)?;
                Ok(Constant::from_bits(bits, result_type.scalar))
            };
            match result_type.size {
                None => evaluate_component(0),
                Some(size) => {
                    let components = (0..size.into()).map(evaluate_component);
                    components.collect::<Result<_>>().map(Constant::Composite)
                }
            }
        }
    }
}

/// A result that SPIR-V leaves undefined is zero.
fn evaluate_scalar(op: Op, result: Scalar, operands: &[(Constant, NumericType)]) -> Result<u64> {
    let get_integer = |index: usize, kind| {
        operands.get(index).map_or(0, |(value, ty)| value.to_integer(ty.with_kind(kind).scalar))
    };
    let [a, b, c] = [0, 1, 2].map(|index| get_integer(index, ScalarKind::Uint));
    let [signed_a, signed_b] = [0, 1].map(|index| get_integer(index, ScalarKind::Sint));
    let float = operands.first().map_or(0.0, |(value, ty)| value.to_f64(ty.scalar));
    let shift = b.min(64) as u32;
    let value = match op {
        Op::UConvert => a,
        Op::SConvert => signed_a,
        Op::FConvert => encode_float(float, result).into(),
        Op::QuantizeToF16 => {
            let quantized = f16::from_f64(float);
            let is_flushed = quantized.is_finite() && !quantized.is_normal();
            encode_float(if is_flushed { 0f64.copysign(float) } else { quantized.into() }, result)
                .into()
        }
        Op::SNegate => -a,
        Op::Not => !a,
        Op::IAdd => a + b,
        Op::ISub => a - b,
        Op::IMul => a.wrapping_mul(b),
        Op::UDiv => a.checked_div(b).unwrap_or(0),
        Op::UMod => a.checked_rem(b).unwrap_or(0),
        Op::SDiv => signed_a.checked_div(signed_b).unwrap_or(0),
        Op::SRem => signed_a.checked_rem(signed_b).unwrap_or(0),
        Op::SMod => signed_a.checked_rem(signed_b).map_or(0, |rest| (rest + signed_b) % signed_b),
        Op::ShiftLeftLogical => a << shift,
        Op::ShiftRightLogical => a >> shift,
        Op::ShiftRightArithmetic => signed_a >> shift,
        Op::BitwiseAnd | Op::LogicalAnd => a & b,
        Op::BitwiseOr | Op::LogicalOr => a | b,
        Op::BitwiseXor => a ^ b,
        Op::LogicalNot => (a == 0).into(),
        Op::Select if a != 0 => b,
        Op::Select => c,
        Op::IEqual | Op::LogicalEqual => (a == b).into(),
        Op::INotEqual | Op::LogicalNotEqual => (a != b).into(),
        Op::ULessThan => (a < b).into(),
        Op::ULessThanEqual => (a <= b).into(),
        Op::UGreaterThan => (a > b).into(),
        Op::UGreaterThanEqual => (a >= b).into(),
        Op::SLessThan => (signed_a < signed_b).into(),
        Op::SLessThanEqual => (signed_a <= signed_b).into(),
        Op::SGreaterThan => (signed_a > signed_b).into(),
        Op::SGreaterThanEqual => (signed_a >= signed_b).into(),
        _ => refuse!(
            Unsupported,
            "`Op{op:?}` is not supported in a specialization constant; compute it in a function"
        ),
    };
    Ok(value as u64)
}
