//! The naga types of SPIR-V values and variables.
//!
//! Every type gets its natural layout, which is WGSL's and GLSL's `std430`. That is the only layout
//! that all of naga's writers reproduce. A buffer with any other one is [packed](super::packed).

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use naga::{ArraySize, Handle, Module, Scalar, ScalarKind, Span, StructMember, TypeInner};

use super::Translator;
use super::values::create_variable_pointer_error;
use crate::Result;
use crate::lower::builder::add_type;
use crate::shader::spirv::types::{NumericType, StructType, Type};
use crate::shader::{limits, local_layout};

/// Which scalars of a variable are declared atomic.
#[derive(Clone, Copy)]
pub(super) struct Atomics<'p> {
    /// The struct member indices that lead to each. Array and vector indices are left out.
    pub paths: &'p BTreeSet<Vec<u32>>,
    /// Whether a float stays one. naga has no atomic floats in workgroup memory.
    pub keeps_floats: bool,
}

impl Atomics<'_> {
    pub const NONE: Self = Self { paths: &BTreeSet::new(), keeps_floats: true };

    /// Whether the part at `path` is or contains an atomic scalar.
    pub fn contains_path(self, path: &[u32]) -> bool {
        self.paths.iter().any(|atomic| atomic.starts_with(path))
    }

    pub fn get_stored_scalar(self, scalar: Scalar) -> Scalar {
        let is_stored_as_bits = scalar.kind == ScalarKind::Float && !self.keeps_floats;
        if is_stored_as_bits { Scalar { kind: ScalarKind::Uint, ..scalar } } else { scalar }
    }
}

pub(super) fn add_numeric_type(module: &mut Module, ty: NumericType) -> Handle<naga::Type> {
    add_type(module, create_numeric_inner(ty.with_scalar(ty.register_scalar())))
}

pub(super) fn create_numeric_inner(NumericType { scalar, size }: NumericType) -> TypeInner {
    size.map_or(TypeInner::Scalar(scalar), |size| TypeInner::Vector { size, scalar })
}

pub(super) fn create_array_inner(
    base: Handle<naga::Type>,
    length: Option<u32>,
    stride: u32,
) -> TypeInner {
    let size = length.and_then(NonZeroU32::new).map_or(ArraySize::Dynamic, ArraySize::Constant);
    TypeInner::Array { base, size, stride }
}

pub(super) fn add_struct_type(
    module: &mut Module,
    ty: &StructType,
    parts: Vec<(Handle<naga::Type>, u32)>,
    span: u32,
) -> Handle<naga::Type> {
    let members = ty.members.iter().zip(parts).map(|(member, (ty, offset))| StructMember {
        name: member.name.clone(),
        ty,
        binding: None,
        offset,
    });
    let inner = TypeInner::Struct { members: members.collect(), span };
    module.types.insert(naga::Type { name: ty.name.clone(), inner }, Span::UNDEFINED)
}

pub(super) fn check_type_size(byte_count: u64) -> Result<u32> {
    let limit = naga::valid::MAX_TYPE_SIZE;
    u32::try_from(byte_count).ok().filter(|&size| size <= limit).ok_or_else(|| {
        error!(
            Limit,
            "a type has {byte_count} bytes; the limit is {limit}, so use a runtime-sized array"
        )
    })
}

/// Adds `ty`, which is the part at `path` of a variable, with its natural layout.
pub(super) fn add_natural_type(
    module: &mut Module,
    ty: &Type,
    atomics: Atomics<'_>,
    path: &[u32],
) -> Result<Handle<naga::Type>> {
    let is_atomic = atomics.contains_path(path);
    let inner =
        match *ty {
            Type::Numeric(numeric) if !is_atomic => return Ok(add_numeric_type(module, numeric)),
            Type::Numeric(NumericType { scalar, size: None }) => {
                TypeInner::Atomic(atomics.get_stored_scalar(scalar))
            }
            Type::Matrix {
                column: NumericType { scalar, size: Some(rows) }, column_count, ..
            } if !is_atomic => TypeInner::Matrix { columns: column_count, rows, scalar },
            // A vector or matrix with atomic components becomes an array.
            Type::Numeric(_) | Type::Matrix { .. } | Type::Array { .. } => {
                let base = add_natural_type(module, &ty.get_part(0)?, atomics, path)?;
                let stride = local_layout(module, base).stride();
                check_type_size(stride * u64::from(ty.part_count().unwrap_or(1)))?;
                create_array_inner(base, ty.part_count(), stride as u32)
            }
            Type::Struct(ref ty) => {
                let (mut parts, mut end, mut alignment) = (Vec::new(), 0u64, 1);
                for (index, member) in (0..).zip(&ty.members) {
                    let part =
                        add_natural_type(module, &member.ty, atomics, &[path, &[index]].concat())?;
                    let extent = local_layout(module, part);
                    let offset = end.next_multiple_of(extent.align);
                    (end, alignment) = (offset + extent.size, alignment.max(extent.align));
                    parts.push((part, check_type_size(offset)?));
                }
                let span = check_type_size(end.next_multiple_of(alignment))?;
                return Ok(add_struct_type(module, ty, parts, span));
            }
            _ => return Err(create_variable_pointer_error()),
        };
    Ok(add_type(module, inner))
}

/// Whether the explicit layout of `ty` is that of `natural`, its naga type without atomics.
pub(super) fn has_natural_layout(module: &Module, ty: &Type, natural: Handle<naga::Type>) -> bool {
    match (ty, &module.types[natural].inner) {
        (Type::Numeric(numeric), _) => !numeric.is_8_bit(),
        (Type::Matrix { layout, column_count, .. }, _) => {
            let stride = local_layout(module, natural).size as u32 / u32::from(*column_count);
            !layout.is_row_major && layout.stride == Some(stride)
        }
        (
            Type::Array { element, stride, .. },
            TypeInner::Array { base, stride: natural_stride, .. },
        ) => *stride == Some(*natural_stride) && has_natural_layout(module, element, *base),
        (Type::Struct(ty), TypeInner::Struct { members, .. }) => {
            ty.members.iter().zip(members).all(|(member, natural)| {
                member.offset == Some(natural.offset)
                    && has_natural_layout(module, &member.ty, natural.ty)
            })
        }
        _ => false,
    }
}

/// The distance between the elements of a workgroup array, as the shader's author counts it.
pub(in crate::shader::spirv) fn get_workgroup_stride(element: &Type) -> Result<u64> {
    let mut module = Module::default();
    let handle = match *element {
        Type::Numeric(numeric) => add_type(&mut module, create_numeric_inner(numeric)),
        _ => add_natural_type(&mut module, element, Atomics::NONE, &[])?,
    };
    Ok(local_layout(&module, handle).stride())
}

impl Translator<'_, '_> {
    /// The type of a value, or of a function or private variable.
    pub(super) fn get_value_type(&mut self, ty: &Type) -> Result<Handle<naga::Type>> {
        let module = &mut *self.builder.module;
        let handle = add_natural_type(module, ty, Atomics::NONE, &[])?;
        // Before any code that is linear in the size is generated.
        let size = module.types[handle].inner.size(module.to_ctx());
        limits::check_private(size.into(), "the function")?;
        Ok(handle)
    }
}
