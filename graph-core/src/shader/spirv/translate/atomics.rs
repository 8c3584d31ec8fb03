//! Atomic instructions. One that naga lacks for the variable's type becomes a compare-exchange loop.

use naga::valid::Capabilities;
use naga::{AtomicFunction as F, BinaryOperator as B, Expression, MathFunction, PredeclaredType};
use naga::{Scalar, ScalarKind, Statement};
use spirv::{MemorySemantics, Op};

use super::memory::{Location, Root};
use super::numbers::Number;
use super::values::Value;
use super::{Operation, Translator};
use crate::Result;
use crate::lower::builder::Expr;
use crate::shader::spirv::types::NumericType;

/// A pointer to a naga atomic, and the type that it holds.
#[derive(Clone, Copy)]
struct AtomicPointer {
    pointer: Expr,
    ty: NumericType,
}

/// The function of a read-modify-write instruction, and the kind of number that it depends on.
pub(super) fn get_atomic_function(op: Op) -> Option<(F, Option<ScalarKind>)> {
    Some(match op {
        Op::AtomicExchange => (F::Exchange { compare: None }, None),
        Op::AtomicIAdd | Op::AtomicIIncrement => (F::Add, None),
        Op::AtomicISub | Op::AtomicIDecrement => (F::Subtract, None),
        Op::AtomicAnd => (F::And, None),
        Op::AtomicOr => (F::InclusiveOr, None),
        Op::AtomicXor => (F::ExclusiveOr, None),
        Op::AtomicSMin => (F::Min, Some(ScalarKind::Sint)),
        Op::AtomicSMax => (F::Max, Some(ScalarKind::Sint)),
        Op::AtomicUMin => (F::Min, Some(ScalarKind::Uint)),
        Op::AtomicUMax => (F::Max, Some(ScalarKind::Uint)),
        Op::AtomicFAddEXT => (F::Add, Some(ScalarKind::Float)),
        Op::AtomicFMinEXT => (F::Min, Some(ScalarKind::Float)),
        Op::AtomicFMaxEXT => (F::Max, Some(ScalarKind::Float)),
        _ => return None,
    })
}

impl Translator<'_, '_> {
    pub(super) fn translate_atomic_operation(
        &mut self,
        operation: Operation<'_>,
    ) -> Result<Option<Value>> {
        let Operation { op, operands, .. } = operation;
        let is_atomic = matches!(op, Op::AtomicLoad | Op::AtomicCompareExchange)
            || get_atomic_function(op).is_some();
        is_atomic.then(|| self.translate_atomic(op, operands)).transpose()
    }

    /// naga's atomics are relaxed, so fences supply the release and the acquire.
    pub(super) fn translate_atomic(&mut self, op: Op, operands: &[u32]) -> Result<Value> {
        use MemorySemantics as S;
        let &[pointer, scope, semantics, ref operands @ ..] = operands else {
            return Err(crate::shader::spirv::create_instruction_error(op));
        };
        let ordering = S::from_bits_retain(self.get_constant_word(semantics)?);
        let both = S::ACQUIRE_RELEASE | S::SEQUENTIALLY_CONSISTENT;
        if ordering.intersects(S::RELEASE | both) {
            self.emit_memory_barrier(scope, semantics)?;
        }
        // The semantics of a failed comparison are no stronger than those of a successful one.
        let values = self.get_numbers(if op == Op::AtomicCompareExchange {
            &operands[1..]
        } else {
            operands
        })?;
        let result = match self.get_value(pointer)? {
            Value::Texel { image, coordinate } => {
                self.translate_image_atomic(op, image, coordinate, &values)?
            }
            _ => {
                let location = self.resolve_pointer(pointer)?;
                self.translate_memory_atomic(op, &location, &values)?
            }
        };
        if ordering.intersects(S::ACQUIRE | both) {
            self.emit_memory_barrier(scope, semantics)?;
        }
        Ok(result)
    }

    fn translate_memory_atomic(
        &mut self,
        op: Op,
        location: &Location,
        values: &[Number],
    ) -> Result<Value> {
        let ty = location.ty.as_numeric()?;
        let target = self.get_atomic_pointer(op, location)?;
        let stored_kind = target.ty.scalar.kind;
        let old = match (op, values, get_atomic_function(op)) {
            (Op::AtomicStore, &[value], _) => {
                return self.store_location(location, &value.into()).map(|()| Value::Void);
            }
            (Op::AtomicCompareExchange, &[value, expected], _) => {
                let [value, expected] =
                    [value, expected].map(|it| self.reinterpret_as(it, stored_kind));
                self.emit_strong_compare_exchange(target, expected, value)
            }
            (_, _, Some((function, kind))) => {
                let value = values.first().copied().unwrap_or_else(|| self.create_literal(ty, 1));
                let value = self.reinterpret_as(value, kind.unwrap_or(stored_kind));
                match value.ty == target.ty {
                    true => {
                        Number { expr: self.emit_atomic(target, function, value), ty: target.ty }
                    }
                    false => self.emit_update_loop(target, function, value),
                }
            }
            _ => return self.load_location(location).map(Value::Data),
        };
        self.record_write(location);
        Ok(self.reinterpret_as(old, ty.scalar.kind).into())
    }

    /// Records how the variable must be declared for the atomic instruction `op`.
    fn get_atomic_pointer(&mut self, op: Op, location: &Location) -> Result<AtomicPointer> {
        let ty = location.ty.as_numeric()?;
        let is_packed = location.offset.is_some();
        let is_supported =
            ty.size.is_none() && (ty.bit_width() == 32 || ty.bit_width() == 64 && !is_packed);
        let (Root::Global(resource), true) = (location.root, is_supported) else {
            refuse!(
                Unsupported,
                "`Op{op:?}` on a {}-bit value is not supported here; use a 32-bit scalar, or a 64-bit \
                 integer in a `std430` buffer or in shared memory",
                ty.bit_width() * ty.component_count()
            );
        };
        let has_native_float = ty.scalar == Scalar::F32
            && self.context.capabilities.contains(Capabilities::SHADER_FLOAT32_ATOMIC)
            && !matches!(op, Op::AtomicFMinEXT | Op::AtomicFMaxEXT);
        let needs_words = location.is_component || ty.is_float() && !has_native_float;
        let needs_packing = needs_words && self.context.is_buffer(resource);
        let usage = self.context.record_usage(resource);
        usage.atomic_paths.insert(location.path.clone());
        usage.needs_packing |= needs_packing;
        usage.is_read |= op != Op::AtomicStore;
        Ok(match location.offset {
            Some(offset) => AtomicPointer {
                pointer: self.access_word(location.pointer, offset, 0),
                ty: NumericType::U32,
            },
            None => {
                let scalar = self.get_atomics(location).get_stored_scalar(ty.scalar);
                AtomicPointer { pointer: location.pointer, ty: ty.with_scalar(scalar) }
            }
        })
    }

    fn emit_atomic(&mut self, target: AtomicPointer, fun: F, value: Number) -> Expr {
        let comparison = matches!(fun, F::Exchange { compare: Some(_) });
        let ty = match comparison {
            true => {
                let result = PredeclaredType::AtomicCompareExchangeWeakResult(target.ty.scalar);
                self.builder.module.generate_predeclared_type(result)
            }
            false => self.builder.scalar(target.ty.scalar),
        };
        let result = self.builder.result(Expression::AtomicResult { ty, comparison });
        self.builder.push(Statement::Atomic {
            pointer: target.pointer,
            fun,
            value: value.expr,
            result: Some(result),
        });
        result
    }

    /// Emits one iteration of a loop that tries a compare-exchange and stores the old value in
    /// `old_variable`. Returns the old value, and whether it was replaced.
    fn emit_exchange_attempt(
        &mut self,
        target: AtomicPointer,
        expected: Number,
        value: Number,
        old_variable: Expr,
    ) -> [Number; 2] {
        let result = self.emit_atomic(target, F::Exchange { compare: Some(expected.expr) }, value);
        let [old, is_exchanged] = [(0, target.ty), (1, NumericType::BOOL)]
            .map(|(index, ty)| Number { expr: self.builder.member(result, index), ty });
        self.builder.store(old_variable, old.expr);
        [old, is_exchanged]
    }

    /// naga's compare-exchange is weak: on Metal it may fail although the values are equal.
    fn emit_strong_compare_exchange(
        &mut self,
        target: AtomicPointer,
        expected: Number,
        value: Number,
    ) -> Number {
        let stored_type = self.builder.scalar(target.ty.scalar);
        let old_variable = self.builder.local(stored_type);
        self.builder.open();
        let [old, is_exchanged] = self.emit_exchange_attempt(target, expected, value, old_variable);
        let is_equal = self.emit_binary(B::Equal, old, expected);
        let is_spurious = self.emit_binary(B::NotEqual, is_equal, is_exchanged);
        self.builder.break_unless(is_spurious.expr);
        self.builder.close_loop();
        Number { expr: self.builder.load(old_variable), ty: target.ty }
    }

    /// Applies `function` in the type of `value`, which is not the stored one. Returns the old value.
    fn emit_update_loop(&mut self, target: AtomicPointer, function: F, value: Number) -> Number {
        let stored_type = self.builder.scalar(target.ty.scalar);
        let (old_variable, initial) =
            (self.builder.local(stored_type), self.builder.load(target.pointer));
        self.builder.store(old_variable, initial);
        self.builder.open();
        let expected = Number { expr: self.builder.load(old_variable), ty: target.ty };
        let old = self.reinterpret_as(expected, value.ty.scalar.kind);
        let new = match function {
            F::Min => self.emit_minimum_or_maximum(MathFunction::Min, old, value),
            F::Max => self.emit_minimum_or_maximum(MathFunction::Max, old, value),
            _ => self.emit_binary(B::Add, old, value),
        };
        let new = self.reinterpret_as(new, target.ty.scalar.kind);
        let [_, is_exchanged] = self.emit_exchange_attempt(target, expected, new, old_variable);
        let has_failed = self.emit_not(is_exchanged);
        self.builder.break_unless(has_failed.expr);
        self.builder.close_loop();
        Number { expr: self.builder.load(old_variable), ty: target.ty }
    }
}
