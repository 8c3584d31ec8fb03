//! The values that are known before a kernel starts: constants, arguments and built-ins.

use std::rc::Rc;

use naga::{Arena, Binding, BuiltIn, Expression as E, Handle, Literal, Scalar, Type, TypeInner};

use super::Interpreter;
use crate::buffer;
use crate::optimize::analysis::lanes::Affine;
use crate::optimize::analysis::value::{Kind, Value, Varies, Where, most_varied};
use crate::shader::array_length;

/// Longer arrays are not followed element by element.
const FOLLOWED_ELEMENTS: u32 = 16;

impl Interpreter<'_> {
    pub fn constant(&self, arena: &Arena<E>, handle: Handle<E>) -> Value {
        let module = &self.kernel.module;
        match arena[handle] {
            E::Literal(Literal::U32(value)) => Value::constant((value as i32).into()),
            E::Literal(Literal::I32(value)) => Value::constant(value.into()),
            E::Literal(Literal::Bool(value)) => self.truth(value),
            E::Constant(named) => {
                self.constant(&module.global_expressions, module.constants[named].init)
            }
            E::ZeroValue(ty) => self.zero(ty),
            E::Splat { size, value } => {
                Value::composite((0..size as u8).map(|_| self.constant(arena, value)))
            }
            E::Compose { ty, ref components } => self
                .compose(ty, components.iter().map(|&part| self.constant(arena, part)).collect()),
            _ => Value::default(),
        }
    }

    /// The first value of a variable.
    pub fn initial(&self, arena: &Arena<E>, init: Option<Handle<E>>, ty: Handle<Type>) -> Value {
        init.map_or_else(|| self.zero(ty), |init| self.constant(arena, init))
    }

    fn zero(&self, ty: Handle<Type>) -> Value {
        // The words beyond a value's end read as zero too.
        self.decode(ty, &buffer::Value::of(0u32), 0)
    }

    fn truth(&self, value: bool) -> Value {
        let mut sides = [Where::NOWHERE; 2];
        sides[usize::from(value)] = Where { lanes: Some(self.launch), is_exact: true };
        Value { kind: Kind::Bool(Rc::new(sides)), varies: Varies::Never }
    }

    /// The value of type `ty` that starts at the word `at` of `bytes`.
    pub fn decode(&self, ty: Handle<Type>, bytes: &buffer::Value, at: usize) -> Value {
        let scalar = |scalar, at| match scalar {
            Scalar::U32 | Scalar::I32 => Value::constant((bytes.word(at) as i32).into()),
            Scalar::BOOL => self.truth(bytes.word(at) != 0),
            _ => Value::default(),
        };
        let module = &self.kernel.module;
        match module.types[ty].inner {
            TypeInner::Scalar(kind) => scalar(kind, at),
            TypeInner::Vector { size, scalar: kind } => {
                Value::composite((0..size as usize).map(|i| scalar(kind, at + i)))
            }
            TypeInner::Struct { ref members, .. } => Value::composite(
                members.iter().map(|m| self.decode(m.ty, bytes, at + m.offset as usize / 4)),
            ),
            TypeInner::Array { base, size, stride }
                if let Some(length @ ..=FOLLOWED_ELEMENTS) = array_length(module, size)
                    && !matches!(
                        module.types[base].inner,
                        TypeInner::Array { .. } | TypeInner::Struct { .. }
                    ) =>
            {
                Value::composite(
                    (0..length).map(|i| self.decode(base, bytes, at + (i * stride) as usize / 4)),
                )
            }
            _ => Value::default(),
        }
    }

    /// What the entry point is given for an argument.
    pub fn builtin(
        &self,
        binding: &Option<Binding>,
        ty: Handle<Type>,
        groups: Option<[u32; 3]>,
    ) -> Value {
        let size = self.kernel.group.map(i64::from);
        let id = |axis: usize, local: i64, group: i64| {
            let (mut affine, along) = (Affine::constant(0), self.launch.0[axis]);
            (affine.local[axis], affine.group[axis]) = (local, group);
            let varies = match (
                local != 0 && along.local.width() > 0,
                group != 0 && along.group.width() > 0,
            ) {
                (true, _) => Varies::ByLane,
                (false, true) => Varies::ByGroup,
                (false, false) => Varies::Never,
            };
            Value { kind: Kind::Int(affine), varies }
        };
        let each = |part: &dyn Fn(usize) -> Value| Value::composite((0..3).map(part));
        match (binding, &self.kernel.module.types[ty].inner) {
            (Some(Binding::BuiltIn(builtin)), _) => match builtin {
                BuiltIn::GlobalInvocationId => each(&|axis| id(axis, 1, size[axis])),
                BuiltIn::LocalInvocationId => each(&|axis| id(axis, 1, 0)),
                BuiltIn::WorkGroupId => each(&|axis| id(axis, 0, 1)),
                BuiltIn::NumWorkGroups => each(&|axis| {
                    groups
                        .map_or_else(Value::default, |groups| Value::constant(groups[axis].into()))
                }),
                BuiltIn::LocalInvocationIndex => {
                    let index =
                        Affine { local: [1, size[0], size[0] * size[1]], ..Affine::constant(0) };
                    Value { kind: Kind::Int(index), varies: Varies::ByLane }
                }
                _ => Value::unknown(Varies::ByLane),
            },
            (_, TypeInner::Struct { members, .. }) => Value::composite(
                members.iter().map(|member| self.builtin(&member.binding, member.ty, groups)),
            ),
            _ => Value::unknown(Varies::ByLane),
        }
    }

    pub fn compose(&self, ty: Handle<Type>, parts: Vec<Value>) -> Value {
        let varies = most_varied(&parts);
        match self.kernel.module.types[ty].inner {
            TypeInner::Vector { size, .. } => {
                let flat = parts.iter().flat_map(|part| match &part.kind {
                    Kind::Composite(inner) => (0..inner.len()).map(|i| part.part(i)).collect(),
                    _ => vec![part.clone()],
                });
                // An unknown part may have been a vector, and then the places are unknown too.
                let flat: Vec<_> = flat.collect();
                if flat.len() == size as usize {
                    Value::composite(flat)
                } else {
                    Value::unknown(varies)
                }
            }
            _ if parts.len() > FOLLOWED_ELEMENTS as usize => Value::unknown(varies),
            _ => Value::composite(parts),
        }
    }
}
