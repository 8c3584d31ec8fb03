//! Brings a kernel's types into the lowered module, and builds values of them.

use std::num::NonZeroU32;

use naga::{
    ArraySize, Expression, Handle, Module, Scalar, ScalarKind, StructMember, Type, TypeInner,
};
use rustc_hash::FxHashMap;

use super::builder::{Builder, Expr, add_type};
use crate::shader::{array_length, local_layout};

/// Imports types without their names, so that equal layouts from two shaders become one type.
pub(super) struct Types<'k> {
    pub source: &'k Module,
    imported: FxHashMap<(Handle<Type>, Bools), Handle<Type>>,
}

/// NVIDIA's driver loses stores to a `bool` in local memory, so there it is kept as a `u32`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Bools {
    Plain,
    Widened,
}

impl<'k> Types<'k> {
    pub fn new(source: &'k Module) -> Self {
        Self { source, imported: FxHashMap::default() }
    }

    pub fn import(&mut self, target: &mut Module, ty: Handle<Type>) -> Handle<Type> {
        self.import_as(target, ty, Bools::Plain)
    }

    pub fn import_as(
        &mut self,
        target: &mut Module,
        ty: Handle<Type>,
        bools: Bools,
    ) -> Handle<Type> {
        if let Some(&imported) = self.imported.get(&(ty, bools)) {
            return imported;
        }
        let source = self.source;
        let widens = bools == Bools::Widened && self.holds_bool(&source.types[ty].inner);
        let mut predeclared = source.special_types.predeclared_types.iter();
        let imported = match predeclared.find(|(_, handle)| **handle == ty) {
            Some((special, _)) if !widens => target.generate_predeclared_type(special.clone()),
            _ => {
                let inner =
                    self.import_inner(target, ty, if widens { bools } else { Bools::Plain });
                add_type(target, inner)
            }
        };
        self.imported.insert((ty, bools), imported);
        imported
    }

    fn import_inner(&mut self, target: &mut Module, ty: Handle<Type>, bools: Bools) -> TypeInner {
        let (source, widens) = (self.source, bools == Bools::Widened);
        match source.types[ty].inner {
            TypeInner::Scalar(_) if widens => TypeInner::Scalar(Scalar::U32),
            TypeInner::Vector { size, .. } if widens => {
                TypeInner::Vector { size, scalar: Scalar::U32 }
            }
            TypeInner::Pointer { base, space } => {
                TypeInner::Pointer { base: self.import(target, base), space }
            }
            TypeInner::Array { base, size, stride } => TypeInner::Array {
                size: array_size(array_length(source, size)),
                stride: if widens { local_layout(source, base).stride() as u32 } else { stride },
                base: self.import_as(target, base, bools),
            },
            TypeInner::Struct { ref members, span } => {
                let mut end = 0;
                let member = |member: &StructMember| {
                    let mut offset = member.offset;
                    if widens {
                        let layout = local_layout(source, member.ty);
                        offset = offset.max(u64::next_multiple_of(end, layout.align) as u32);
                        end = u64::from(offset) + layout.size;
                    }
                    let ty = self.import_as(target, member.ty, bools);
                    StructMember { name: None, ty, binding: None, offset }
                };
                let members = members.iter().map(member).collect();
                let span = if widens { local_layout(source, ty).size as u32 } else { span };
                TypeInner::Struct { members, span }
            }
            ref plain => plain.clone(),
        }
    }

    pub fn holds_bool(&self, inner: &TypeInner) -> bool {
        let holds = |ty: Handle<Type>| self.holds_bool(&self.source.types[ty].inner);
        match inner {
            TypeInner::Array { base, .. } => holds(*base),
            TypeInner::Struct { members, .. } => members.iter().any(|member| holds(member.ty)),
            _ => inner.scalar_kind() == Some(ScalarKind::Bool),
        }
    }

    /// The types and offsets of the parts of an array or a struct.
    fn components(&self, ty: Handle<Type>) -> Option<Vec<(Handle<Type>, u32)>> {
        match self.source.types[ty].inner {
            TypeInner::Array { base, size, stride } => {
                Some((0..array_length(self.source, size)?).map(|i| (base, i * stride)).collect())
            }
            TypeInner::Struct { ref members, .. } => {
                Some(members.iter().map(|member| (member.ty, member.offset)).collect())
            }
            _ => None,
        }
    }

    /// Converts the bools in a value of type `ty`, or in a lone one if there is no `ty`.
    pub fn convert(
        &mut self,
        b: &mut Builder<'_>,
        value: Expr,
        ty: Option<Handle<Type>>,
        to: Bools,
    ) -> Expr {
        if ty.is_some_and(|ty| !self.holds_bool(&self.source.types[ty].inner)) {
            return value;
        }
        let Some((ty, parts)) = ty.and_then(|ty| Some((ty, self.components(ty)?))) else {
            let target = if to == Bools::Widened { Scalar::U32 } else { Scalar::BOOL };
            return b.expr(Expression::As { expr: value, target });
        };
        let part = |(index, (ty, _))| {
            let part = b.member(value, index);
            self.convert(b, part, Some(ty), to)
        };
        let components = (0..).zip(parts).map(part).collect();
        let ty = self.import_as(b.module, ty, to);
        b.expr(Expression::Compose { ty, components })
    }

    /// The value of type `ty` whose bytes are in `words`. Its scalars must be 32 bits wide.
    /// `words` may stop short of trailing padding, which an array of words includes.
    pub fn assemble(&mut self, b: &mut Builder<'_>, ty: Handle<Type>, words: &[Expr]) -> Expr {
        let scalar_at = |b: &mut Builder<'_>, scalar: Scalar, index: usize| {
            let ty = b.scalar(scalar);
            let expr = words.get(index).copied().unwrap_or_else(|| b.u32(0));
            b.expr(Expression::Bitcast { expr, ty })
        };
        let components = match self.source.types[ty].inner {
            TypeInner::Scalar(scalar) => return scalar_at(b, scalar, 0),
            TypeInner::Vector { size, scalar } => {
                (0..size as usize).map(|index| scalar_at(b, scalar, index)).collect()
            }
            TypeInner::Matrix { columns, rows, scalar } => {
                let ty = b.ty(TypeInner::Vector { size: rows, scalar });
                let column = |column: usize| {
                    let start = column * (rows as usize).next_power_of_two();
                    let components =
                        (0..rows as usize).map(|i| scalar_at(b, scalar, start + i)).collect();
                    b.expr(Expression::Compose { ty, components })
                };
                (0..columns as usize).map(column).collect()
            }
            _ => {
                let parts = self.components(ty).unwrap_or_default().into_iter();
                parts
                    .map(|(ty, offset)| {
                        self.assemble(b, ty, words.get(offset as usize / 4..).unwrap_or_default())
                    })
                    .collect()
            }
        };
        let ty = self.import(b.module, ty);
        b.expr(Expression::Compose { ty, components })
    }
}

pub(super) fn array_size(length: Option<u32>) -> ArraySize {
    length.and_then(NonZeroU32::new).map_or(ArraySize::Dynamic, ArraySize::Constant)
}
