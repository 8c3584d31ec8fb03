//! SPIR-V types, with every array length resolved.

use std::rc::Rc;

use naga::{Scalar, ScalarKind, VectorSize};

use super::Id;
use crate::Result;

/// A scalar or vector type. Unlike naga's, its integers may be one byte wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NumericType {
    pub scalar: Scalar,
    pub size: Option<VectorSize>,
}

impl NumericType {
    pub const BOOL: Self = Self::from_scalar(Scalar::BOOL);
    pub const U32: Self = Self::from_scalar(Scalar::U32);

    pub const fn from_scalar(scalar: Scalar) -> Self {
        Self { scalar, size: None }
    }

    pub fn from_count(scalar: Scalar, component_count: u32) -> Result<Self> {
        let size = match component_count {
            1 => None,
            2 => Some(VectorSize::Bi),
            3 => Some(VectorSize::Tri),
            4 => Some(VectorSize::Quad),
            _ => refuse!(
                Unsupported,
                "a vector of {component_count} components is not supported; use an array"
            ),
        };
        Ok(Self { scalar, size })
    }

    pub fn with_scalar(self, scalar: Scalar) -> Self {
        Self { scalar, ..self }
    }

    pub fn with_kind(self, kind: ScalarKind) -> Self {
        self.with_scalar(Scalar { kind, ..self.scalar })
    }

    pub fn component_type(self) -> Self {
        Self::from_scalar(self.scalar)
    }

    pub fn component_count(self) -> u32 {
        self.size.map_or(1, u32::from)
    }

    pub fn bit_width(self) -> u32 {
        u32::from(self.scalar.width) * 8
    }

    pub fn is_8_bit(self) -> bool {
        self.scalar.width == 1 && self.scalar.kind != ScalarKind::Bool
    }

    pub fn is_float(self) -> bool {
        self.scalar.kind == ScalarKind::Float
    }

    /// naga has no 8-bit integers, so those are held zero- or sign-extended to 32 bits.
    pub fn register_scalar(self) -> Scalar {
        if self.is_8_bit() { Scalar { width: 4, ..self.scalar } } else { self.scalar }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct MatrixLayout {
    pub stride: Option<u32>,
    pub is_row_major: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Member {
    pub name: Option<String>,
    pub ty: Type,
    pub offset: Option<u32>,
}

#[derive(Debug, PartialEq)]
pub(super) struct StructType {
    pub id: Id,
    pub name: Option<String>,
    pub members: Vec<Member>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ImageType {
    pub scalar: Scalar,
    pub dimension: spirv::Dim,
    pub is_arrayed: bool,
    pub is_multisampled: bool,
    pub is_storage: bool,
    pub format: spirv::ImageFormat,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Type {
    Void,
    Numeric(NumericType),
    Matrix {
        column: NumericType,
        column_count: VectorSize,
        layout: MatrixLayout,
    },
    /// `length` is `None` for a runtime-sized array.
    Array {
        element: Rc<Type>,
        length: Option<u32>,
        stride: Option<u32>,
    },
    Struct(Rc<StructType>),
    Pointer(Rc<Type>),
    Image(ImageType),
    Sampler,
    SampledImage(ImageType),
}

impl Type {
    pub fn as_numeric(&self) -> Result<NumericType> {
        match self {
            Self::Numeric(numeric) => Ok(*numeric),
            _ => refuse!(Unsupported, "an operand is not a scalar or a vector"),
        }
    }

    /// The number of components, columns, elements or members. `None` unless it is a composite of
    /// a fixed size.
    pub fn part_count(&self) -> Option<u32> {
        match self {
            Self::Numeric(numeric) => numeric.size.map(u32::from),
            Self::Matrix { column_count, .. } => Some((*column_count).into()),
            Self::Array { length, .. } => *length,
            Self::Struct(ty) => Some(ty.members.len() as u32),
            _ => None,
        }
    }

    /// The type of the component, column, element or member at `index`.
    pub fn get_part(&self, index: u32) -> Result<Type> {
        Ok(match self {
            Self::Numeric(vector) => Self::Numeric(vector.component_type()),
            Self::Matrix { column, .. } => Self::Numeric(*column),
            Self::Array { element, .. } => Type::clone(element),
            Self::Struct(ty) if let Some(member) = ty.members.get(index as usize) => {
                member.ty.clone()
            }
            _ => refuse!(Shader, "index {index} selects no part of a composite"),
        })
    }

    /// Whether `test` holds for the struct id and index of a member, at any depth.
    pub fn any_member(&self, test: &impl Fn(Id, u32) -> bool) -> bool {
        match self {
            Self::Array { element, .. } => element.any_member(test),
            Self::Struct(ty) => (0..)
                .zip(&ty.members)
                .any(|(index, it)| test(ty.id, index) || it.ty.any_member(test)),
            _ => false,
        }
    }

    /// SPIR-V puts the layout of a matrix on the struct member that holds it, or its arrays.
    pub fn with_matrix_layout(&self, layout: MatrixLayout) -> Self {
        match *self {
            Self::Matrix { column, column_count, .. } => {
                Self::Matrix { column, column_count, layout }
            }
            Self::Array { ref element, length, stride } => {
                Self::Array { element: Rc::new(element.with_matrix_layout(layout)), length, stride }
            }
            _ => self.clone(),
        }
    }
}
