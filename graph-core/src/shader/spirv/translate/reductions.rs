//! Subgroup reductions and scans. One that naga lacks becomes a loop over the invocations.

use naga::SubgroupOperation as S;
use naga::{
    BinaryOperator as B, CollectiveOperation, GatherMode, MathFunction, Scalar, ScalarKind,
};
use spirv::{BuiltIn, GroupOperation, Op};

use super::Translator;
use super::naga_types::add_numeric_type;
use super::numbers::Number;
use crate::Result;
use crate::shader::spirv::constants::Constant;
use crate::shader::spirv::types::NumericType;

/// The operator of an instruction, and the sign that it imposes on its operand.
fn get_operator(op: Op) -> Option<(S, Option<ScalarKind>)> {
    Some(match op {
        Op::GroupNonUniformIAdd | Op::GroupNonUniformFAdd => (S::Add, None),
        Op::GroupNonUniformIMul | Op::GroupNonUniformFMul => (S::Mul, None),
        Op::GroupNonUniformFMin => (S::Min, None),
        Op::GroupNonUniformFMax => (S::Max, None),
        Op::GroupNonUniformSMin => (S::Min, Some(ScalarKind::Sint)),
        Op::GroupNonUniformSMax => (S::Max, Some(ScalarKind::Sint)),
        Op::GroupNonUniformUMin => (S::Min, Some(ScalarKind::Uint)),
        Op::GroupNonUniformUMax => (S::Max, Some(ScalarKind::Uint)),
        Op::GroupNonUniformBitwiseAnd | Op::GroupNonUniformLogicalAnd => (S::And, None),
        Op::GroupNonUniformBitwiseOr | Op::GroupNonUniformLogicalOr => (S::Or, None),
        Op::GroupNonUniformBitwiseXor | Op::GroupNonUniformLogicalXor => (S::Xor, None),
        _ => return None,
    })
}

pub(super) fn is_reduction(op: Op) -> bool {
    get_operator(op).is_some()
}

/// The bits of the value that `operator` leaves any operand of type `scalar` unchanged with.
fn get_identity_bits(operator: S, scalar: Scalar) -> u64 {
    let encode_value = |value| Constant::from_f64(value, scalar).map_or(0, |it| it.bits());
    let sign_bit = 1 << (8 * scalar.width - 1);
    match (operator, scalar.kind) {
        (S::Mul, _) | (S::And, ScalarKind::Bool) => encode_value(1.0),
        (S::And, _) | (S::Min, ScalarKind::Uint) => u64::MAX,
        (S::Min, ScalarKind::Sint) => sign_bit - 1,
        (S::Max, ScalarKind::Sint) => sign_bit,
        (S::Min, ScalarKind::Float) => encode_value(f64::INFINITY),
        (S::Max, ScalarKind::Float) => encode_value(f64::NEG_INFINITY),
        _ => 0,
    }
}

impl Translator<'_, '_> {
    /// The result may be wider than `value`, or of another sign.
    pub(super) fn translate_reduction(
        &mut self,
        op: Op,
        group: GroupOperation,
        value: Number,
        cluster_size: Option<u32>,
    ) -> Result<Option<Number>> {
        let Some((operator, kind)) = get_operator(op) else { return Ok(None) };
        let value = self.reinterpret_as(value, kind.unwrap_or(value.ty.scalar.kind));
        let native = match (group, operator) {
            (GroupOperation::Reduce, _) => Some(CollectiveOperation::Reduce),
            (GroupOperation::InclusiveScan, S::Add | S::Mul) => {
                Some(CollectiveOperation::InclusiveScan)
            }
            (GroupOperation::ExclusiveScan, S::Add | S::Mul) => {
                Some(CollectiveOperation::ExclusiveScan)
            }
            _ => None,
        };
        let wide_scalar = match value.ty.scalar {
            Scalar::BOOL => Scalar::U32,
            scalar => Scalar { width: scalar.width.max(4), ..scalar },
        };
        Ok(Some(match native {
            Some(collective) if wide_scalar.width == 4 || value.ty.is_float() => {
                let value = self.convert_to(value, wide_scalar);
                self.emit_collective(operator, collective, value)
            }
            _ => self.emit_reduction_loop(operator, group, value, cluster_size)?,
        }))
    }

    /// All active invocations run every iteration, so that each can read from any other.
    fn emit_reduction_loop(
        &mut self,
        operator: S,
        group: GroupOperation,
        value: Number,
        cluster_size: Option<u32>,
    ) -> Result<Number> {
        let end = self.count_combined_invocations(group)?;
        let size = match cluster_size {
            Some(size) => self.create_u32(size),
            None => self.load_builtin(BuiltIn::SubgroupSize)?,
        };
        let active = self.emit_ballot(None);
        let handle = add_numeric_type(self.builder.module, value.ty);
        let total_variable = self.builder.local(handle);
        let identity = self.create_literal(value.ty, get_identity_bits(operator, value.ty.scalar));
        self.builder.store(total_variable, identity.expr);

        let index = Number { expr: self.builder.open_loop_to(size.expr), ty: NumericType::U32 };
        let source = self.index_in_cluster(size, index)?;
        let operand = self.emit_gather(GatherMode::Shuffle(source.expr), value);
        let total = Number { expr: self.builder.load(total_variable), ty: value.ty };
        let combined = self.combine_values(operator, total, operand);
        let (is_active, is_in_range) =
            (self.test_ballot_bit(active, source), self.emit_binary(B::Less, source, end));
        let is_included = self.emit_binary(B::And, is_active, is_in_range);
        let total = self.emit_select(is_included, combined, total);
        self.builder.store(total_variable, total.expr);
        self.builder.close_loop();
        Ok(Number { expr: self.builder.load(total_variable), ty: value.ty })
    }

    fn combine_values(&mut self, operator: S, a: Number, b: Number) -> Number {
        match operator {
            S::Min => self.emit_minimum_or_maximum(MathFunction::Min, a, b),
            S::Max => self.emit_minimum_or_maximum(MathFunction::Max, a, b),
            S::Add => self.emit_binary(B::Add, a, b),
            S::Mul => self.emit_binary(B::Multiply, a, b),
            S::And | S::All => self.emit_binary(B::And, a, b),
            S::Or | S::Any => self.emit_binary(B::InclusiveOr, a, b),
            S::Xor if a.ty.scalar == Scalar::BOOL => self.emit_binary(B::NotEqual, a, b),
            S::Xor => self.emit_binary(B::ExclusiveOr, a, b),
        }
    }
}
