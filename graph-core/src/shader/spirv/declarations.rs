//! Evaluates a module's types and constants for one set of specialization constant values.

use std::rc::Rc;

use naga::{Scalar, ScalarKind};
use rustc_hash::FxHashMap;
use spirv::{Decoration, Op, StorageClass};

use super::Id;
use super::constants::{Constant, evaluate_operation};
use super::parse::{ParsedModule, decode_enumerant};
use super::types::{ImageType, MatrixLayout, Member, NumericType, StructType, Type};
use crate::Result;

/// The value of each specialization constant that is set, by its `SpecId`.
pub(super) type SpecializationValues = FxHashMap<u32, f64>;

/// An unsupported declaration is stored as its error, which only a use of it returns.
pub(super) struct Declarations<'m> {
    module: &'m ParsedModule,
    types: FxHashMap<Id, Result<Type>>,
    constants: FxHashMap<Id, Result<(Type, Constant)>>,
}

impl<'m> Declarations<'m> {
    pub fn new(module: &'m ParsedModule, values: &SpecializationValues) -> Result<Self> {
        let mut this =
            Self { module, types: FxHashMap::default(), constants: FxHashMap::default() };
        for instruction in &module.declarations {
            match (instruction.op, &instruction.operands[..]) {
                (Op::Variable, _) => {}
                (op, &[id, ref operands @ ..]) if op.is_type() => {
                    this.types.insert(id, this.evaluate_type(op, id, operands));
                }
                (op, &[ty, id, ref operands @ ..]) => {
                    let constant = this.get_type(ty).cloned().and_then(|ty| {
                        let default = this.evaluate_constant(op, &ty, operands)?;
                        Ok((ty, default))
                    });
                    this.constants.insert(id, constant);
                    this.apply_specialization(id, values)?;
                }
                _ => {}
            }
        }
        Ok(this)
    }

    pub fn get_type(&self, id: Id) -> Result<&Type> {
        // Only a pointer to physical storage can be used before it is declared.
        let ty = self.types.get(&id).ok_or_else(create_buffer_reference_error)?;
        ty.as_ref().map_err(Clone::clone)
    }

    pub fn get_pointee_type(&self, pointer_type: Id) -> Result<&Type> {
        match self.get_type(pointer_type)? {
            Type::Pointer(pointee) => Ok(pointee),
            _ => refuse!(Shader, "%{pointer_type} is not a pointer type"),
        }
    }

    pub fn is_type(&self, id: Id) -> bool {
        self.types.contains_key(&id)
    }

    pub fn is_constant(&self, id: Id) -> bool {
        self.constants.contains_key(&id)
    }

    pub fn get_constant(&self, id: Id) -> Result<&(Type, Constant)> {
        match self.constants.get(&id) {
            Some(constant) => constant.as_ref().map_err(Clone::clone),
            None => refuse!(Unsupported, "the operand %{id} must be a constant"),
        }
    }

    /// The value of an integer or Boolean constant.
    pub fn get_integer(&self, id: Id) -> Result<i128> {
        let (ty, value) = self.get_constant(id)?;
        Ok(value.to_integer(ty.as_numeric()?.scalar))
    }

    fn apply_specialization(&mut self, id: Id, values: &SpecializationValues) -> Result<()> {
        if let Some(spec_id) = self.module.get_decoration(id, Decoration::SpecId)
            && let Some(&value) = values.get(&spec_id)
            && let Some(Ok((Type::Numeric(ty), constant))) = self.constants.get_mut(&id)
        {
            *constant = Constant::from_f64(value, ty.scalar).ok_or_else(|| {
                let name = self.module.get_name(id, None).map_or(spec_id.to_string(), Into::into);
                let ty = crate::shader::types::format_scalar(ty.scalar);
                error!(
                    Type,
                    "specialization constant `{name}` is a `{ty}`, which cannot hold {value}"
                )
            })?;
        }
        Ok(())
    }

    fn evaluate_constant(&self, op: Op, ty: &Type, operands: &[u32]) -> Result<Constant> {
        Ok(match (op, operands) {
            (Op::ConstantTrue | Op::SpecConstantTrue, _) => Constant::Bits(1),
            (Op::ConstantFalse | Op::SpecConstantFalse | Op::ConstantNull | Op::Undef, _) => {
                Constant::NULL
            }
            (Op::Constant | Op::SpecConstant, words) => {
                Constant::from_bits(join_words(words), ty.as_numeric()?.scalar)
            }
            (Op::ConstantComposite | Op::SpecConstantComposite, parts) => {
                let parts = parts.iter().map(|&part| Ok(self.get_constant(part)?.1.clone()));
                Constant::Composite(parts.collect::<Result<_>>()?)
            }
            (Op::SpecConstantOp, [op, operands @ ..]) => {
                let op = decode_enumerant(Op::from_u32, *op)?;
                evaluate_operation(op, ty, operands, |id| self.get_constant(id))?
            }
            _ => return Err(super::create_instruction_error(op)),
        })
    }

    fn evaluate_type(&self, op: Op, id: Id, operands: &[u32]) -> Result<Type> {
        let create_scalar = |kind, bit_width: u32| {
            Type::Numeric(NumericType::from_scalar(Scalar { kind, width: (bit_width / 8) as u8 }))
        };
        Ok(match (op, operands) {
            (Op::TypeVoid, _) => Type::Void,
            (Op::TypeBool, _) => Type::Numeric(NumericType::BOOL),
            (Op::TypeInt, &[width @ (8 | 16 | 32 | 64), signedness]) => create_scalar(
                if signedness == 0 { ScalarKind::Uint } else { ScalarKind::Sint },
                width,
            ),
            (Op::TypeFloat, &[width @ (16 | 32 | 64)]) => create_scalar(ScalarKind::Float, width),
            (Op::TypeFloat, _) => refuse!(
                Unsupported,
                "bfloat16 and 8-bit floats are not supported; store them as integers and convert them"
            ),
            (Op::TypeVector, &[component, count]) => {
                let scalar = self.get_type(component)?.as_numeric()?.scalar;
                Type::Numeric(NumericType::from_count(scalar, count)?)
            }
            (Op::TypeMatrix, &[column, count]) => {
                let column = self.get_type(column)?.as_numeric()?;
                let column_count = NumericType::from_count(column.scalar, count)?.size;
                let column_count =
                    column_count.ok_or_else(|| super::create_instruction_error(op))?;
                Type::Matrix { column, column_count, layout: MatrixLayout::default() }
            }
            (Op::TypeArray | Op::TypeRuntimeArray, [element, length @ ..]) => Type::Array {
                element: Rc::new(self.get_type(*element)?.clone()),
                length: length.first().map(|&length| self.get_length(length)).transpose()?,
                stride: self.module.get_decoration(id, Decoration::ArrayStride),
            },
            (Op::TypeStruct, []) => {
                refuse!(Unsupported, "a struct without members is not supported; add a member")
            }
            (Op::TypeStruct, members) => {
                let members = (0..).zip(members).map(|(i, &ty)| self.evaluate_member(id, i, ty));
                let name = self.module.get_name(id, None).map(Into::into);
                Type::Struct(Rc::new(StructType {
                    id,
                    name,
                    members: members.collect::<Result<_>>()?,
                }))
            }
            (Op::TypePointer, &[class, _])
                if class == StorageClass::PhysicalStorageBuffer as u32 =>
            {
                return Err(create_buffer_reference_error());
            }
            (Op::TypePointer, &[_, pointee]) => {
                Type::Pointer(Rc::new(self.get_type(pointee)?.clone()))
            }
            (
                Op::TypeImage,
                &[scalar, dimension, _, arrayed, multisampled, sampled, format, ..],
            ) => Type::Image(ImageType {
                scalar: self.get_type(scalar)?.as_numeric()?.scalar,
                dimension: decode_enumerant(spirv::Dim::from_u32, dimension)?,
                is_arrayed: arrayed != 0,
                is_multisampled: multisampled != 0,
                is_storage: sampled == 2,
                format: decode_enumerant(spirv::ImageFormat::from_u32, format)?,
            }),
            (Op::TypeSampler, _) => Type::Sampler,
            (Op::TypeSampledImage, &[image])
                if let Type::Image(image) = self.get_type(image)? =>
            {
                Type::SampledImage(*image)
            }
            _ => return Err(super::create_instruction_error(op)),
        })
    }

    fn evaluate_member(&self, id: Id, index: u32, ty: Id) -> Result<Member> {
        let get_decoration = |decoration| self.module.get_member_decoration(id, index, decoration);
        let layout = MatrixLayout {
            stride: get_decoration(Decoration::MatrixStride),
            is_row_major: get_decoration(Decoration::RowMajor).is_some(),
        };
        Ok(Member {
            name: self.module.get_name(id, Some(index)).map(Into::into),
            ty: self.get_type(ty)?.with_matrix_layout(layout),
            offset: get_decoration(Decoration::Offset),
        })
    }

    fn get_length(&self, id: Id) -> Result<u32> {
        let length = self.get_integer(id)?;
        u32::try_from(length).ok().filter(|&length| length > 0).ok_or_else(|| {
            error!(
                Range,
                "an array has a length of {length}; set its specialization constants with \
                 `constant` so that the length is from 1 to {}",
                u32::MAX
            )
        })
    }
}

/// A literal of one or two words, the low-order one first.
pub(super) fn join_words(words: &[u32]) -> u64 {
    words.iter().rev().fold(0, |bits, &word| bits << 32 | u64::from(word))
}

fn create_buffer_reference_error() -> crate::Error {
    error!(
        Unsupported,
        "`PhysicalStorageBuffer` pointers (`buffer_reference`) are not supported, because the graph \
         cannot tell which buffers they access; declare a `buffer` block and bind it"
    )
}
