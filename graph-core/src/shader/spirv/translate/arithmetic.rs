//! Arithmetic, comparisons and conversions.
//!
//! In SPIR-V the opcode says whether an integer is signed, and in naga the type does. So each
//! integer operand is reinterpreted with the opcode's sign, and the result with that of its type.

use naga::{BinaryOperator as B, Expression, MathFunction, RelationalFunction};
use naga::{Scalar, ScalarKind, UnaryOperator};
use spirv::{Decoration, Op};

use super::numbers::Number;
use super::values::{Data, Value};
use super::{Operation, Translator};
use crate::Result;
use crate::shader::spirv::Id;
use crate::shader::spirv::types::{NumericType, Type};

/// The operator of a binary instruction, and the sign that it imposes on its operands.
fn get_binary_operator(op: Op) -> Option<(B, Option<ScalarKind>)> {
    const SIGNED: Option<ScalarKind> = Some(ScalarKind::Sint);
    const UNSIGNED: Option<ScalarKind> = Some(ScalarKind::Uint);
    Some(match op {
        Op::IAdd | Op::FAdd => (B::Add, None),
        Op::ISub | Op::FSub => (B::Subtract, None),
        Op::IMul | Op::FMul | Op::VectorTimesScalar => (B::Multiply, None),
        Op::FDiv => (B::Divide, None),
        Op::SDiv => (B::Divide, SIGNED),
        Op::UDiv => (B::Divide, UNSIGNED),
        Op::FRem => (B::Modulo, None),
        Op::SRem => (B::Modulo, SIGNED),
        Op::UMod => (B::Modulo, UNSIGNED),
        Op::BitwiseAnd => (B::And, None),
        Op::BitwiseOr => (B::InclusiveOr, None),
        Op::BitwiseXor => (B::ExclusiveOr, None),
        Op::LogicalAnd => (B::And, None),
        Op::LogicalOr => (B::InclusiveOr, None),
        Op::IEqual | Op::FOrdEqual | Op::LogicalEqual => (B::Equal, None),
        Op::INotEqual | Op::LogicalNotEqual => (B::NotEqual, None),
        Op::FOrdLessThan => (B::Less, None),
        Op::FOrdLessThanEqual => (B::LessEqual, None),
        Op::FOrdGreaterThan => (B::Greater, None),
        Op::FOrdGreaterThanEqual => (B::GreaterEqual, None),
        Op::SLessThan => (B::Less, SIGNED),
        Op::SLessThanEqual => (B::LessEqual, SIGNED),
        Op::SGreaterThan => (B::Greater, SIGNED),
        Op::SGreaterThanEqual => (B::GreaterEqual, SIGNED),
        Op::ULessThan => (B::Less, UNSIGNED),
        Op::ULessThanEqual => (B::LessEqual, UNSIGNED),
        Op::UGreaterThan => (B::Greater, UNSIGNED),
        Op::UGreaterThanEqual => (B::GreaterEqual, UNSIGNED),
        _ => return None,
    })
}

/// The operator of a float comparison that naga lacks, and its result if an operand is NaN.
fn get_nan_comparison(op: Op) -> Option<(B, bool)> {
    Some(match op {
        // naga's `!=` is ordered in SPIR-V and unordered in the other shading languages.
        Op::FOrdNotEqual => (B::NotEqual, false),
        Op::FUnordEqual => (B::Equal, true),
        Op::FUnordNotEqual => (B::NotEqual, true),
        Op::FUnordLessThan => (B::Less, true),
        Op::FUnordLessThanEqual => (B::LessEqual, true),
        Op::FUnordGreaterThan => (B::Greater, true),
        Op::FUnordGreaterThanEqual => (B::GreaterEqual, true),
        _ => return None,
    })
}

impl Translator<'_, '_> {
    pub(super) fn translate_arithmetic_operation(
        &mut self,
        operation: Operation<'_>,
    ) -> Result<Option<Value>> {
        let Operation { op, id, result_type, operands } = operation;
        // These are the ranges of the specification's arithmetic, conversion, relational and
        // bitwise instructions, all of whose operands are values.
        let ranges = [
            Op::ConvertFToU..=Op::QuantizeToF16,
            Op::SNegate..=Op::Dot,
            Op::Any..=Op::LogicalNot,
            Op::IEqual..=Op::Not,
        ];
        if !ranges.iter().any(|range| range.contains(&op)) {
            return Ok(None);
        }
        let get_operand = |&operand: &Id| self.get_arithmetic_operand(id, operand);
        let operands = operands.iter().map(get_operand).collect::<Result<Vec<_>>>()?;
        let numbers = Vec::from_iter(operands.iter().filter_map(|it| it.to_number().ok()));
        let result = match (result_type, &numbers[..]) {
            (&Type::Numeric(ty), &[value]) if operands.len() == 1 => {
                self.translate_unary(op, ty, value).map(Data::from)
            }
            (&Type::Numeric(ty), &[left, right]) => {
                self.translate_binary(op, ty, left, right).map(Data::from)
            }
            _ => self.translate_matrix_product(op, result_type, &operands)?,
        };
        result.map(|result| self.finish_arithmetic_result(id, result)).transpose()
    }

    fn translate_unary(&mut self, op: Op, ty: NumericType, value: Number) -> Option<Number> {
        let (signed, unsigned) = (ScalarKind::Sint, ScalarKind::Uint);
        let mut emit_relational =
            |fun| self.emit_number(ty, Expression::Relational { fun, argument: value.expr });
        let result = match op {
            Op::Any => emit_relational(RelationalFunction::Any),
            Op::All => emit_relational(RelationalFunction::All),
            Op::IsNan => self.emit_is_nan(value),
            Op::IsInf => emit_relational(RelationalFunction::IsInf),
            Op::LogicalNot => self.emit_not(value),
            Op::Not => self.emit_unary(UnaryOperator::BitwiseNot, value),
            Op::FNegate => self.emit_unary(UnaryOperator::Negate, value),
            Op::SNegate => {
                let value = self.reinterpret_as(value, signed);
                self.emit_unary(UnaryOperator::Negate, value)
            }
            Op::QuantizeToF16 => self.emit_math(MathFunction::QuantizeToF16, ty, &[value]),
            Op::FConvert => value,
            Op::SConvert | Op::ConvertSToF => self.reinterpret_as(value, signed),
            Op::UConvert | Op::ConvertUToF => self.reinterpret_as(value, unsigned),
            Op::ConvertFToS => self.convert_to(value, ty.with_kind(signed).scalar),
            Op::ConvertFToU => self.convert_to(value, ty.with_kind(unsigned).scalar),
            _ => return None,
        };
        Some(self.convert_to(result, ty.scalar))
    }

    fn translate_binary(
        &mut self,
        op: Op,
        ty: NumericType,
        a: Number,
        b: Number,
    ) -> Option<Number> {
        let result = match op {
            _ if let Some((operator, kind)) = get_binary_operator(op) => {
                let default = if ty.scalar == Scalar::BOOL { a.ty } else { ty }.scalar.kind;
                let [a, b] = [a, b].map(|it| self.reinterpret_as(it, kind.unwrap_or(default)));
                self.emit_binary(operator, a, b)
            }
            _ if let Some((operator, nan_result)) = get_nan_comparison(op) => {
                let [a_is_nan, b_is_nan] = [a, b].map(|it| self.emit_is_nan(it));
                let is_unordered = self.emit_binary(B::InclusiveOr, a_is_nan, b_is_nan);
                let nan_result = self.create_literal(ty, nan_result.into());
                let ordered_result = self.emit_binary(operator, a, b);
                self.emit_select(is_unordered, nan_result, ordered_result)
            }
            Op::ShiftLeftLogical | Op::ShiftRightLogical | Op::ShiftRightArithmetic => {
                let (operator, kind) = match op {
                    Op::ShiftLeftLogical => (B::ShiftLeft, ty.scalar.kind),
                    Op::ShiftRightLogical => (B::ShiftRight, ScalarKind::Uint),
                    _ => (B::ShiftRight, ScalarKind::Sint),
                };
                let (base, amount) =
                    (self.reinterpret_as(a, kind), self.convert_to(b, Scalar::U32));
                self.emit_binary(operator, base, amount)
            }
            Op::SMod => self.emit_floored_remainder(a, b),
            Op::FMod => {
                let quotient = self.emit_binary(B::Divide, a, b);
                let floor = self.emit_math(MathFunction::Floor, ty, &[quotient]);
                let multiple = self.emit_binary(B::Multiply, b, floor);
                self.emit_binary(B::Subtract, a, multiple)
            }
            Op::Dot => self.emit_math(MathFunction::Dot, ty, &[a, b]),
            _ => return None,
        };
        Some(self.reinterpret_as(result, ty.scalar.kind))
    }

    /// The remainder that has the sign of `divisor`.
    fn emit_floored_remainder(&mut self, dividend: Number, divisor: Number) -> Number {
        let [dividend, divisor] =
            [dividend, divisor].map(|it| self.reinterpret_as(it, ScalarKind::Sint));
        let remainder = self.emit_binary(B::Modulo, dividend, divisor);
        let [below, above] =
            [(B::Less, B::Greater), (B::Greater, B::Less)].map(|(first, second)| {
                let first = self.emit_with_literal(first, remainder, 0);
                let second = self.emit_with_literal(second, divisor, 0);
                self.emit_binary(B::And, first, second)
            });
        let signs_differ = self.emit_binary(B::InclusiveOr, below, above);
        let adjusted = self.emit_binary(B::Add, remainder, divisor);
        self.emit_select(signs_differ, adjusted, remainder)
    }

    fn translate_matrix_product(
        &mut self,
        op: Op,
        ty: &Type,
        operands: &[Data],
    ) -> Result<Option<Data>> {
        let [left, right] = operands else { return Ok(None) };
        Ok(Some(match op {
            Op::MatrixTimesScalar
            | Op::VectorTimesMatrix
            | Op::MatrixTimesVector
            | Op::MatrixTimesMatrix => Data {
                expr: self.builder.binary(B::Multiply, left.expr, right.expr),
                ty: ty.clone(),
            },
            // naga writes its outer product only as SPIR-V and GLSL.
            Op::OuterProduct => self.compose_parts(ty, |this, column| {
                let factor = this.builder.member(right.expr, column);
                Ok(this.builder.binary(B::Multiply, left.expr, factor))
            })?,
            _ => return Ok(None),
        }))
    }

    fn is_precise(&self, id: Id) -> bool {
        self.context.program.module.has_decoration(id, Decoration::NoContraction)
    }

    /// Gets `operand` for the instruction `id`, which may forbid contraction with its producer.
    pub(super) fn get_arithmetic_operand(&mut self, id: Id, operand: Id) -> Result<Data> {
        let data = self.get_data(operand)?;
        let is_isolated =
            self.is_precise(operand) || self.context.declarations.is_constant(operand);
        if self.is_precise(id) && !is_isolated { self.isolate_floats(data) } else { Ok(data) }
    }

    pub(super) fn finish_arithmetic_result(&mut self, id: Id, result: Data) -> Result<Value> {
        Ok(if self.is_precise(id) { self.isolate_floats(result)? } else { result }.into())
    }

    /// naga cannot express `NoContraction`. This passes each float through an integer identity that
    /// compilers do not recognise, so that they cannot fuse or reassociate operations across it.
    fn isolate_floats(&mut self, data: Data) -> Result<Data> {
        match data.ty {
            Type::Numeric(ty) if ty.is_float() => {
                Ok(self.map_components(data.to_number()?, Self::isolate_scalar).into())
            }
            Type::Matrix { .. } => self.compose_parts(&data.ty, |this, index| {
                let column = this.extract_part(&data, index)?;
                Ok(this.isolate_floats(column)?.expr)
            }),
            _ => Ok(data),
        }
    }

    fn isolate_scalar(&mut self, value: Number) -> Number {
        let mut words = self.encode_scalar(value);
        // A square is 0, 1 or 4 modulo 8, so its bits 0 and 2 are never both set.
        let square = self.emit_binary(B::Multiply, words[0], words[0]);
        let shifted = self.emit_with_literal(B::ShiftRight, square, 2);
        let common_bits = self.emit_binary(B::And, square, shifted);
        let zero = self.emit_with_literal(B::And, common_bits, 1);
        words[0] = self.emit_binary(B::ExclusiveOr, words[0], zero);
        self.decode_scalar(value.ty.scalar, &words)
    }
}
