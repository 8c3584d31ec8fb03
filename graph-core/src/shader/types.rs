//! The length, size and spelling of a naga type.

use naga::proc::IndexableLength;
use naga::{ArraySize, Handle, Module, Scalar, ScalarKind, Type, TypeInner};

use crate::Result;

/// The length of an array, unless it is runtime-sized.
pub(crate) fn array_length(module: &Module, size: ArraySize) -> Option<u32> {
    match size.resolve(module.to_ctx()) {
        Ok(IndexableLength::Known(length)) => Some(length),
        Ok(IndexableLength::Dynamic) | Err(_) => None,
    }
}

/// naga lets an array's elements overlap, and the last one would then reach beyond its buffer.
pub(super) fn check_strides(module: &Module) -> Result<()> {
    for (_, ty) in module.types.iter() {
        if let TypeInner::Array { base, stride, .. } = ty.inner
            && let Some(size) = module.types[base].inner.try_size(module.to_ctx())
            && stride < size
        {
            refuse!(Shader, "an array has elements of {size} bytes, but a stride of {stride}");
        }
    }
    Ok(())
}

/// The size and alignment of a type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub size: u64,
    pub align: u64,
}

impl Extent {
    pub fn stride(self) -> u64 {
        self.size.next_multiple_of(self.align)
    }
}

/// The extent of a type in local memory, where a `bool` takes four bytes and not naga's one.
pub(crate) fn local_layout(module: &Module, ty: Handle<Type>) -> Extent {
    let vector = |lanes: u64, scalar: Scalar| {
        let width = if scalar.kind == ScalarKind::Bool { 4 } else { scalar.width.into() };
        Extent { size: lanes * width, align: lanes.next_power_of_two() * width }
    };
    let array = |item: Extent, length: u64| Extent { size: item.stride() * length, ..item };
    match module.types[ty].inner {
        TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => vector(1, scalar),
        TypeInner::Vector { size, scalar } => vector(size as u64, scalar),
        TypeInner::Matrix { columns, rows, scalar } => {
            array(vector(rows as u64, scalar), columns as u64)
        }
        TypeInner::Array { base, size, .. } => {
            array(local_layout(module, base), array_length(module, size).unwrap_or(1).into())
        }
        TypeInner::Struct { ref members, span } => {
            let mut extent = Extent { size: 0, align: 1 };
            for member in members {
                let Extent { size, align } = local_layout(module, member.ty);
                let offset = extent.size.next_multiple_of(align).max(member.offset.into());
                extent = Extent { size: offset + size, align: extent.align.max(align) };
            }
            Extent { size: extent.stride().max(span.into()), ..extent }
        }
        _ => Extent { size: 0, align: 1 },
    }
}

/// A scalar as WGSL writes it, or would if it had 8-bit integers.
pub(super) fn format_scalar(scalar: Scalar) -> String {
    let prefix = match scalar.kind {
        ScalarKind::Bool => return "bool".to_owned(),
        ScalarKind::Sint | ScalarKind::AbstractInt => 'i',
        ScalarKind::Uint => 'u',
        ScalarKind::Float | ScalarKind::AbstractFloat => 'f',
    };
    format!("{prefix}{}", u32::from(scalar.width) * 8)
}

/// A type as WGSL spells it if `by_name`, and otherwise with each struct's layout written out.
pub(crate) fn spell(module: &Module, ty: Handle<Type>, by_name: bool) -> String {
    let name = format_scalar;
    match module.types[ty].inner {
        TypeInner::Scalar(scalar) => name(scalar),
        TypeInner::Atomic(scalar) => format!("atomic<{}>", name(scalar)),
        TypeInner::Vector { size, scalar } => format!("vec{}<{}>", size as u8, name(scalar)),
        TypeInner::Matrix { columns, rows, scalar } => {
            format!("mat{}x{}<{}>", columns as u8, rows as u8, name(scalar))
        }
        TypeInner::Array { base, size, stride } => {
            let length = array_length(module, size).map_or(String::new(), |n| format!(", {n}"));
            let stride = if by_name { String::new() } else { format!(" by {stride}") };
            format!("array<{}{length}>{stride}", spell(module, base, by_name))
        }
        TypeInner::Struct { ref members, span } => match &module.types[ty].name {
            Some(name) if by_name => name.clone(),
            _ => {
                let member = |m: &naga::StructMember| {
                    format!("{} at {}", spell(module, m.ty, by_name), m.offset)
                };
                let members: Vec<_> = members.iter().map(member).collect();
                format!("{{{}}} in {span}", members.join(", "))
            }
        },
        ref other => format!("{other:?}"),
    }
}

pub(crate) fn has_atomics(module: &Module, ty: Handle<Type>) -> bool {
    match module.types[ty].inner {
        TypeInner::Atomic(_) => true,
        TypeInner::Array { base, .. } => has_atomics(module, base),
        TypeInner::Struct { ref members, .. } => members.iter().any(|m| has_atomics(module, m.ty)),
        _ => false,
    }
}
