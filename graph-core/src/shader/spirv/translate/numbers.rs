//! Builds typed expressions on scalars and vectors.

use half::f16;
use naga::{BinaryOperator, Expression, Literal, MathFunction, Scalar, ScalarKind, UnaryOperator};

use super::Translator;
use super::naga_types::add_numeric_type;
use crate::lower::builder::Expr;
use crate::shader::spirv::constants::Constant;
use crate::shader::spirv::types::NumericType;

/// A scalar or a vector. An 8-bit integer is always extended to 32 bits according to its sign.
#[derive(Clone, Copy, Debug)]
pub(super) struct Number {
    pub expr: Expr,
    pub ty: NumericType,
}

impl Translator<'_, '_> {
    pub(super) fn emit_number(&mut self, ty: NumericType, expression: Expression) -> Number {
        Number { expr: self.builder.expr(expression), ty }
    }

    /// A constant whose every component has these bits.
    pub(super) fn create_literal(&mut self, ty: NumericType, bits: u64) -> Number {
        let constant = Constant::from_bits(bits, ty.scalar);
        let integer = constant.to_integer(ty.scalar);
        let literal = match ty.register_scalar() {
            // naga rejects infinite and NaN literals.
            _ if !constant.to_f64(ty.scalar).is_finite() => {
                let words = [bits as u32, (bits >> 32) as u32].map(|word| self.create_u32(word));
                let scalar = self.decode_scalar(ty.scalar, &words);
                return self.splat_scalar(scalar, ty);
            }
            Scalar::BOOL => Literal::Bool(bits != 0),
            Scalar::F16 => Literal::F16(f16::from_bits(bits as u16)),
            Scalar::F32 => Literal::F32(f32::from_bits(bits as u32)),
            Scalar::F64 => Literal::F64(f64::from_bits(bits)),
            Scalar::I16 => Literal::I16(integer as i16),
            Scalar::U16 => Literal::U16(integer as u16),
            Scalar::I32 => Literal::I32(integer as i32),
            Scalar::U32 => Literal::U32(integer as u32),
            Scalar::I64 => Literal::I64(integer as i64),
            _ => Literal::U64(bits),
        };
        let scalar = self.emit_number(ty.component_type(), Expression::Literal(literal));
        self.splat_scalar(scalar, ty)
    }

    pub(super) fn create_u32(&mut self, value: u32) -> Number {
        Number { expr: self.builder.u32(value), ty: NumericType::U32 }
    }

    /// Gives a scalar as many components as `shape` has. A vector is returned unchanged.
    pub(super) fn splat_scalar(&mut self, value: Number, shape: NumericType) -> Number {
        let Some(size) = shape.size.filter(|_| value.ty.size.is_none()) else { return value };
        let ty = shape.with_scalar(value.ty.scalar);
        self.emit_number(ty, Expression::Splat { size, value: value.expr })
    }

    pub(super) fn split_components(&mut self, value: Number) -> Vec<Number> {
        let Some(size) = value.ty.size else { return vec![value] };
        let ty = value.ty.component_type();
        (0..size.into()).map(|i| Number { expr: self.builder.member(value.expr, i), ty }).collect()
    }

    /// `components` has one scalar for each component of `ty`.
    pub(super) fn join_components(&mut self, ty: NumericType, components: &[Number]) -> Number {
        if ty.size.is_none() {
            return components[0];
        }
        let components = components.iter().map(|component| component.expr).collect();
        let handle = add_numeric_type(self.builder.module, ty);
        self.emit_number(ty, Expression::Compose { ty: handle, components })
    }

    pub(super) fn map_components(
        &mut self,
        value: Number,
        mut map: impl FnMut(&mut Self, Number) -> Number,
    ) -> Number {
        let components = self.split_components(value);
        let mapped = Vec::from_iter(components.into_iter().map(|component| map(self, component)));
        self.join_components(value.ty.with_scalar(mapped[0].ty.scalar), &mapped)
    }

    /// Restores the extension of an 8-bit integer whose upper bits may have changed.
    fn wrap_to_width(&mut self, value: Number) -> Number {
        if !value.ty.is_8_bit() {
            return value;
        }
        let (offset, count) = (self.create_u32(0), self.create_u32(8));
        self.emit_math(MathFunction::ExtractBits, value.ty, &[value, offset, count])
    }

    /// The same bits as a scalar of another `kind` and the same width.
    pub(super) fn reinterpret_as(&mut self, value: Number, kind: ScalarKind) -> Number {
        let ty = value.ty.with_kind(kind);
        if ty == value.ty {
            return value;
        }
        // The optimiser recognises loop steps only as literals.
        match self.builder.function.expressions[value.expr] {
            Expression::Literal(Literal::U32(bits)) => self.create_literal(ty, bits.into()),
            Expression::Literal(Literal::I32(bits)) => self.create_literal(ty, bits as u32 as u64),
            _ => {
                let cast = self.emit_bitcast(value, ty);
                self.wrap_to_width(cast)
            }
        }
    }

    /// naga's bitcast, between the register types of `value` and `ty`.
    pub(super) fn emit_bitcast(&mut self, value: Number, ty: NumericType) -> Number {
        let handle = add_numeric_type(self.builder.module, ty);
        self.emit_number(ty, Expression::Bitcast { expr: value.expr, ty: handle })
    }

    /// Converts numerically. An integer is extended according to its own sign, or truncated.
    pub(super) fn convert_to(&mut self, value: Number, scalar: Scalar) -> Number {
        let ty = value.ty.with_scalar(scalar);
        let is_integer =
            |ty: NumericType| matches!(ty.scalar.kind, ScalarKind::Sint | ScalarKind::Uint);
        if ty == value.ty {
            return value;
        }
        // naga would extend by the sign of the target, so the width changes first.
        if is_integer(value.ty) && is_integer(ty) && scalar.kind != value.ty.scalar.kind {
            let resized = self.convert_to(value, Scalar { kind: value.ty.scalar.kind, ..scalar });
            return self.reinterpret_as(resized, scalar.kind);
        }
        let target = ty.register_scalar();
        let converted = self.emit_number(ty, Expression::As { expr: value.expr, target });
        self.wrap_to_width(converted)
    }

    pub(super) fn emit_unary(&mut self, op: UnaryOperator, value: Number) -> Number {
        let result = self.emit_number(value.ty, Expression::Unary { op, expr: value.expr });
        self.wrap_to_width(result)
    }

    pub(super) fn emit_not(&mut self, condition: Number) -> Number {
        self.emit_unary(UnaryOperator::LogicalNot, condition)
    }

    pub(super) fn emit_is_nan(&mut self, value: Number) -> Number {
        let test =
            Expression::Relational { fun: naga::RelationalFunction::IsNan, argument: value.expr };
        self.emit_number(value.ty.with_scalar(Scalar::BOOL), test)
    }

    /// The operands have the same type, except that a shift's amount is `u32`.
    pub(super) fn emit_binary(
        &mut self,
        op: BinaryOperator,
        left: Number,
        right: Number,
    ) -> Number {
        use BinaryOperator as B;
        let is_undefined = match op {
            B::Divide | B::Modulo if !left.ty.is_float() => {
                self.has_literal(right.expr, &|it| it == 0)
            }
            B::ShiftLeft | B::ShiftRight => {
                self.has_literal(right.expr, &|it| it >= left.ty.bit_width())
            }
            _ => false,
        };
        let right = if is_undefined { self.hide_literal(right) } else { right };
        let expr = self.builder.binary(op, left.expr, right.expr);
        match op {
            B::Equal | B::NotEqual | B::Less | B::LessEqual | B::Greater | B::GreaterEqual => {
                Number { expr, ty: left.ty.with_scalar(Scalar::BOOL) }
            }
            B::Add | B::Subtract | B::Multiply | B::Divide | B::ShiftLeft => {
                self.wrap_to_width(Number { expr, ..left })
            }
            _ => Number { expr, ..left },
        }
    }

    /// As [`Self::emit_binary`], with an integer literal on the right.
    pub(super) fn emit_with_literal(
        &mut self,
        op: BinaryOperator,
        left: Number,
        bits: u64,
    ) -> Number {
        let is_shift = matches!(op, BinaryOperator::ShiftLeft | BinaryOperator::ShiftRight);
        let ty = if is_shift { left.ty.with_scalar(Scalar::U32) } else { left.ty };
        let right = self.create_literal(ty, bits);
        self.emit_binary(op, left, right)
    }

    /// Whether `expr` is a constant with a component that passes `test`.
    fn has_literal(&self, expr: Expr, test: &impl Fn(u32) -> bool) -> bool {
        match self.builder.function.expressions[expr] {
            Expression::Literal(literal) => u32::try_from(literal).is_ok_and(test),
            Expression::Splat { value, .. } => self.has_literal(value, test),
            Expression::Compose { ref components, .. } => {
                components.iter().any(|&component| self.has_literal(component, test))
            }
            _ => false,
        }
    }

    /// naga and GLSL reject a constant divisor, shift or index that is out of range. SPIR-V allows
    /// one in code that does not run, which specialization often leaves behind.
    pub(super) fn hide_literal(&mut self, value: Number) -> Number {
        let ty = add_numeric_type(self.builder.module, value.ty);
        let variable = self.builder.local(ty);
        self.builder.store(variable, value.expr);
        Number { expr: self.builder.load(variable), ..value }
    }

    pub(super) fn emit_select(
        &mut self,
        condition: Number,
        accept: Number,
        reject: Number,
    ) -> Number {
        let select = Expression::Select {
            condition: condition.expr,
            accept: accept.expr,
            reject: reject.expr,
        };
        self.emit_number(accept.ty, select)
    }

    pub(super) fn emit_math(
        &mut self,
        fun: MathFunction,
        ty: NumericType,
        arguments: &[Number],
    ) -> Number {
        let arguments = Vec::from_iter(arguments.iter().map(|argument| argument.expr));
        Number { expr: self.emit_math_expr(fun, &arguments), ty }
    }

    pub(super) fn emit_math_expr(&mut self, fun: MathFunction, arguments: &[Expr]) -> Expr {
        let [arg1, arg2, arg3] = [1, 2, 3].map(|index| arguments.get(index).copied());
        self.builder.expr(Expression::Math { fun, arg: arguments[0], arg1, arg2, arg3 })
    }

    /// The bits of a scalar as `u32`s: two for a 64-bit one, the low-order one first, and
    /// otherwise one, zero-extended.
    pub(super) fn encode_scalar(&mut self, value: Number) -> Vec<Number> {
        match value.ty.scalar {
            Scalar::BOOL => vec![self.convert_to(value, Scalar::U32)],
            Scalar { width: 8, .. } => {
                let words = self.emit_bitcast(value, create_pair_type(Scalar::U32));
                self.split_components(words)
            }
            // Through a vector, since a device with `f16` may lack `u16`.
            Scalar::F16 => {
                let zero = self.create_literal(value.ty, 0);
                let pair = self.join_components(create_pair_type(Scalar::F16), &[value, zero]);
                vec![self.emit_bitcast(pair, NumericType::U32)]
            }
            _ => {
                let unsigned = self.reinterpret_as(value, ScalarKind::Uint);
                vec![self.convert_to(unsigned, Scalar::U32)]
            }
        }
    }

    /// The inverse of [`Self::encode_scalar`]. Bits beyond the width of `scalar` are ignored.
    pub(super) fn decode_scalar(&mut self, scalar: Scalar, words: &[Number]) -> Number {
        let ty = NumericType::from_scalar(scalar);
        match scalar {
            Scalar { width: 8, .. } => {
                let pair = self.join_components(create_pair_type(Scalar::U32), words);
                self.emit_bitcast(pair, ty)
            }
            Scalar::F32 => self.emit_bitcast(words[0], ty),
            Scalar::F16 => {
                let pair = self.emit_bitcast(words[0], create_pair_type(Scalar::F16));
                Number { expr: self.builder.member(pair.expr, 0), ty }
            }
            _ => self.convert_to(words[0], scalar),
        }
    }
}

pub(super) fn create_pair_type(scalar: Scalar) -> NumericType {
    NumericType { scalar, size: Some(naga::VectorSize::Bi) }
}
