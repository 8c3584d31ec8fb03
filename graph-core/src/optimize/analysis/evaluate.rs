//! What is known of each expression.

use std::rc::Rc;

use naga::{BinaryOperator as Op, Expression as E, Handle, MathFunction, RelationalFunction};
use naga::{Scalar, TypeInner, UnaryOperator};
use smallvec::SmallVec;

use super::interpret::{Frame, Interpreter};
use super::lanes::{Lanes, Span};
use super::value::{Kind, Pointer, Root, Value, Varies};
use super::value::{extreme, integer_op, most_varied, numbers, settled, wrapped};
use crate::shader::Form;

impl Interpreter<'_> {
    pub fn value(&self, frame: &Frame<'_>, handle: Handle<E>) -> Value {
        if let Some(value) = &frame.values[handle.index()] {
            return value.clone();
        }
        let root = match frame.function.expressions[handle] {
            E::FunctionArgument(index) => return frame.arguments[index as usize].clone(),
            E::LocalVariable(local) => Root::Cell(frame.first_cell + local.index()),
            E::GlobalVariable(global) => self.roots[global.index()],
            _ => return self.constant(&frame.function.expressions, handle),
        };
        Value {
            kind: Kind::Pointer(Rc::new(Pointer { root, path: Vec::new() })),
            varies: Varies::Never,
        }
    }

    pub fn index(&self, base: Value, index: Value, lanes: &Lanes) -> Value {
        let varies = base.varies.max(index.varies);
        match &base.kind {
            Kind::Pointer(pointer) => {
                let mut pointer = Pointer::clone(pointer);
                pointer.path.push(index.int());
                Value { kind: Kind::Pointer(Rc::new(pointer)), varies }
            }
            Kind::Composite(parts) => match index.int().range(lanes) {
                Span { lo, hi } if lo == hi && (0..parts.len() as i64).contains(&lo) => {
                    base.part(lo as usize)
                }
                _ => Value::unknown(varies),
            },
            _ => Value::unknown(varies),
        }
    }

    pub fn evaluate(&mut self, frame: &Frame<'_>, handle: Handle<E>, lanes: &Lanes) -> Value {
        let kernel = self.kernel;
        let ty = |handle: Handle<E>| frame.info[handle].ty.inner_with(&kernel.module.types);
        let expression = &frame.function.expressions[handle];
        if let E::Load { pointer } = *expression {
            return self.load(self.value(frame, pointer), lanes);
        }
        let value = |handle| self.value(frame, handle);
        let operands: SmallVec<_, 4> = match *expression {
            E::Access { base, index } => return self.index(value(base), value(index), lanes),
            E::AccessIndex { base, index } => {
                return self.index(value(base), Value::constant(index.into()), lanes);
            }
            E::Compose { ty, ref components } => {
                return self.compose(ty, components.iter().map(|&c| value(c)).collect());
            }
            E::Splat { size, value: part } => {
                return Value::composite((0..size as u8).map(|_| value(part)));
            }
            E::Swizzle { size, vector, pattern } => {
                let vector = value(vector);
                return Value::composite(
                    pattern[..size as usize].iter().map(|&part| vector.part(part as usize)),
                );
            }
            E::ArrayLength(array) => {
                return match value(array).kind {
                    Kind::Pointer(pointer)
                        if let Root::Variable(index) = pointer.root
                            && kernel.variables[index].layout.form != Form::Whole =>
                    {
                        Value::constant(self.lens[index] as i64)
                    }
                    _ => Value::default(),
                };
            }
            E::Relational {
                fun: fun @ (RelationalFunction::All | RelationalFunction::Any),
                argument,
            } => {
                let (vector, op) = (
                    value(argument),
                    if fun == RelationalFunction::All { Op::And } else { Op::InclusiveOr },
                );
                let fold = |all: Value, index| Value {
                    kind: self.logic(op, &all, &vector.part(index)),
                    ..all
                };
                return (1..components(ty(argument)))
                    .fold(vector.part(0), fold)
                    .raised(vector.varies);
            }
            E::Unary { expr, .. }
            | E::As { expr, .. }
            | E::Bitcast { expr, .. }
            | E::Relational { argument: expr, .. } => [expr].into(),
            E::Binary { left, right, .. } => [left, right].into(),
            E::Select { condition, accept, reject } => [accept, reject, condition].into(),
            E::Math { arg, arg1, arg2, arg3, .. } => {
                [Some(arg), arg1, arg2, arg3].into_iter().flatten().collect()
            }
            _ => return Value::unknown(Varies::ByLane),
        };
        let values: SmallVec<_, 4> = operands.iter().map(|&operand| value(operand)).collect();
        let (from, to, varies) = (ty(operands[0]), ty(handle), most_varied(&values));
        let is_followed =
            |ty: &TypeInner| numbers(ty.scalar()).is_some() || ty.scalar() == Some(Scalar::BOOL);
        let is_partwise =
            components(from) == components(to) || matches!(expression, E::Binary { .. });
        let part = |index: usize| {
            let parts: SmallVec<_, 4> = values.iter().map(|value| value.part(index)).collect();
            Value { kind: self.scalar_op(expression, &parts, from.scalar(), lanes), varies }
        };
        let result = match components(to) {
            _ if !(is_followed(from) && is_followed(to) && is_partwise) => Value::unknown(varies),
            1 => part(0),
            count => Value::composite((0..count).map(part)),
        };
        self.recorder.summary.operations += components(to) as u64;
        self.recorder.summary.skipped += components(to) as u64 * self.idle_sixteenths(lanes);
        result
    }

    fn logic(&self, op: Op, a: &Value, b: &Value) -> Kind {
        let (a, b) = (a.sides(&self.launch), b.sides(&self.launch));
        match op {
            Op::And | Op::LogicalAnd => Kind::Bool(Rc::new([a[0].or(&b[0]), a[1].and(&b[1])])),
            Op::InclusiveOr | Op::LogicalOr => {
                Kind::Bool(Rc::new([a[0].and(&b[0]), a[1].or(&b[1])]))
            }
            _ => Kind::Unknown,
        }
    }

    /// One component of an operation whose first operand is of the type `from`.
    fn scalar_op(
        &self,
        expression: &E,
        parts: &[Value],
        from: Option<Scalar>,
        lanes: &Lanes,
    ) -> Kind {
        let int = |index: usize| parts[index].int();
        match (expression, numbers(from)) {
            (E::Select { .. }, _) => {
                let [no, yes] = parts[2].sides(&self.launch).map(|side| side.and(&self.state.at));
                parts[0].join(&yes, &parts[1], &no).kind
            }
            (E::Binary { op, .. }, Some(all)) => integer_op(*op, &int(0), &int(1), lanes, all),
            (E::Binary { op, .. }, None) => self.logic(*op, &parts[0], &parts[1]),
            (E::Unary { op: UnaryOperator::Negate, .. }, Some(_)) => {
                Kind::Int(wrapped(int(0).times(-1)))
            }
            (E::Unary { op: UnaryOperator::LogicalNot, .. }, None) => {
                let [no, yes] = parts[0].sides(&self.launch);
                Kind::Bool(Rc::new([yes, no]))
            }
            (E::As { target: Scalar::U32 | Scalar::I32, .. } | E::Bitcast { .. }, Some(_)) => {
                Kind::Int(int(0))
            }
            (E::As { target: Scalar::U32 | Scalar::I32, .. }, None) => {
                Kind::Int(Span::below(2).into())
            }
            (E::Math { fun, .. }, Some(all)) => Kind::Int(match fun {
                MathFunction::Min => extreme(true, &int(0), &int(1), lanes, all),
                MathFunction::Max => extreme(false, &int(0), &int(1), lanes, all),
                MathFunction::Clamp => extreme(
                    true,
                    &extreme(false, &int(0), &int(1), lanes, all),
                    &int(2),
                    lanes,
                    all,
                ),
                MathFunction::CountOneBits => Span::below(33).into(),
                MathFunction::Abs if settled(&int(0), lanes, all).range(lanes).lo >= 0 => int(0),
                _ => return Kind::Unknown,
            }),
            _ => Kind::Unknown,
        }
    }
}

fn components(ty: &TypeInner) -> usize {
    if let TypeInner::Vector { size, .. } = ty { *size as usize } else { 1 }
}
