//! Constructs, copies, selects and takes apart composite values.

use naga::{BinaryOperator, Expression, MathFunction, Scalar, Statement};
use spirv::Op;

use super::numbers::Number;
use super::values::{Data, Value};
use super::{Operation, Translator};
use crate::Result;
use crate::lower::builder::Expr;
use crate::shader::spirv::Id;
use crate::shader::spirv::constants::Constant;
use crate::shader::spirv::types::Type;

impl Translator<'_, '_> {
    pub(super) fn translate_composite_operation(
        &mut self,
        operation: Operation<'_>,
    ) -> Result<Option<Value>> {
        let Operation { op, result_type: ty, operands, .. } = operation;
        let data = match (op, operands) {
            (Op::CopyObject | Op::ExpectKHR, &[value, ..]) => {
                return self.get_value(value).map(Some);
            }
            (Op::Undef, _) => self.create_constant(ty, &Constant::NULL)?,
            (Op::CopyLogical, &[value]) => {
                let value = self.get_data(value)?;
                self.copy_logically(&value, ty)?
            }
            (Op::CompositeConstruct, parts) if let Type::Numeric(vector) = *ty => {
                let components = self.list_components(parts)?;
                self.join_components(vector, &components).into()
            }
            (Op::CompositeConstruct, parts) => {
                // A specialization constant may have changed the length of an array type.
                if ty.part_count() != Some(parts.len() as u32) {
                    refuse!(
                        Shader,
                        "an array is constructed from {} elements, which is not its length",
                        parts.len()
                    );
                }
                self.compose_parts(ty, |this, index| {
                    Ok(this.get_data(parts[index as usize])?.expr)
                })?
            }
            (Op::CompositeExtract, &[composite, ref indices @ ..]) => {
                let composite = self.get_data(composite)?;
                indices
                    .iter()
                    .try_fold(composite, |value, &index| self.extract_part(&value, index))?
            }
            (Op::CompositeInsert, &[part, composite, ref indices @ ..]) => {
                let (part, composite) = (self.get_data(part)?, self.get_data(composite)?);
                self.insert_part(&composite, indices, part.expr)?
            }
            (Op::VectorShuffle, &[first, second, ref indices @ ..]) => {
                let components = self.list_components(&[first, second])?;
                // The index `u32::MAX` selects an undefined value.
                let select =
                    |&index: &u32| *components.get(index as usize).unwrap_or(&components[0]);
                self.join_components(ty.as_numeric()?, &Vec::from_iter(indices.iter().map(select)))
                    .into()
            }
            (Op::VectorExtractDynamic, &[vector, index]) => {
                let vector = self.get_data(vector)?;
                let index = self.get_index(index)?;
                Data { expr: self.emit_access(vector.expr, &vector.ty, index), ty: ty.clone() }
            }
            (Op::VectorInsertDynamic, &[vector, component, index]) => {
                let (vector, component) = (self.get_data(vector)?, self.get_number(component)?);
                let index = self.get_number(index)?;
                let index = self.convert_to(index, Scalar::U32);
                self.compose_parts(ty, |this, i| {
                    let is_selected =
                        this.emit_with_literal(BinaryOperator::Equal, index, i.into());
                    let old = this.extract_part(&vector, i)?.to_number()?;
                    Ok(this.emit_select(is_selected, component, old).expr)
                })?
            }
            (Op::Transpose, &[matrix]) => {
                let matrix = self.get_data(matrix)?.expr;
                Data {
                    expr: self.emit_math_expr(MathFunction::Transpose, &[matrix]),
                    ty: ty.clone(),
                }
            }
            (Op::Select, &[condition, accept, reject]) => {
                let condition = self.get_number(condition)?;
                let (accept, reject) = (self.get_data(accept)?, self.get_data(reject)?);
                self.select_data(condition, &accept, &reject)?
            }
            _ => return Ok(None),
        };
        Ok(Some(data.into()))
    }

    /// Builds a composite of type `ty` from what `create_part` returns for each index.
    pub(super) fn compose_parts(
        &mut self,
        ty: &Type,
        mut create_part: impl FnMut(&mut Self, u32) -> Result<Expr>,
    ) -> Result<Data> {
        let handle = self.get_value_type(ty)?;
        let indices = 0..ty.part_count().unwrap_or(0);
        let components = indices.map(|index| create_part(self, index)).collect::<Result<_>>()?;
        let expr = self.builder.expr(Expression::Compose { ty: handle, components });
        Ok(Data { expr, ty: ty.clone() })
    }

    pub(super) fn extract_part(&mut self, composite: &Data, index: u32) -> Result<Data> {
        let expr = self.emit_access(composite.expr, &composite.ty, Index::Constant(index));
        Ok(Data { expr, ty: composite.ty.get_part(index)? })
    }

    fn insert_part(&mut self, composite: &Data, indices: &[u32], part: Expr) -> Result<Data> {
        let [target, inner_indices @ ..] = indices else {
            return Ok(Data { expr: part, ty: composite.ty.clone() });
        };
        self.compose_parts(&composite.ty, |this, index| {
            let old = this.extract_part(composite, index)?;
            Ok(if index == *target { this.insert_part(&old, inner_indices, part)? } else { old }
                .expr)
        })
    }

    /// The components of several scalars and vectors, in order.
    fn list_components(&mut self, ids: &[Id]) -> Result<Vec<Number>> {
        let numbers = self.get_numbers(ids)?;
        Ok(numbers.into_iter().flat_map(|number| self.split_components(number)).collect())
    }

    fn copy_logically(&mut self, value: &Data, ty: &Type) -> Result<Data> {
        if self.get_value_type(&value.ty)? == self.get_value_type(ty)? {
            return Ok(Data { expr: value.expr, ty: ty.clone() });
        }
        self.compose_parts(ty, |this, index| {
            let part = this.extract_part(value, index)?;
            Ok(this.copy_logically(&part, &ty.get_part(index)?)?.expr)
        })
    }

    fn select_data(&mut self, condition: Number, accept: &Data, reject: &Data) -> Result<Data> {
        if let Type::Numeric(_) = accept.ty {
            return Ok(self
                .emit_select(condition, accept.to_number()?, reject.to_number()?)
                .into());
        }
        // naga selects only scalars and vectors.
        let variable = self.create_local_variable(&accept.ty)?;
        let [accept_block, reject_block] = [accept, reject].map(|data| {
            naga::Block::from_vec(vec![Statement::Store { pointer: variable, value: data.expr }])
        });
        let condition = condition.expr;
        self.builder.push(Statement::If { condition, accept: accept_block, reject: reject_block });
        Ok(Data { expr: self.builder.load(variable), ty: accept.ty.clone() })
    }

    pub(super) fn get_index(&mut self, id: Id) -> Result<Index> {
        if let Ok(index) = self.context.declarations.get_integer(id) {
            return Ok(Index::Constant(index.try_into().unwrap_or(u32::MAX)));
        }
        let index = self.get_number(id)?;
        Ok(Index::Dynamic(self.convert_to(index, Scalar::U32)))
    }

    /// Indexes `base`, which is a composite of type `ty` or a pointer to one.
    pub(super) fn emit_access(&mut self, base: Expr, ty: &Type, index: Index) -> Expr {
        let index = match index {
            Index::Constant(index) if index < ty.part_count().unwrap_or(u32::MAX) => {
                return self.builder.member(base, index);
            }
            Index::Constant(index) => self.create_u32(index),
            Index::Dynamic(index) => index,
        };
        let is_literal =
            matches!(self.builder.function.expressions[index.expr], Expression::Literal(_));
        let index = if is_literal { self.hide_literal(index) } else { index };
        self.builder.access(base, index.expr)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Index {
    Constant(u32),
    /// A `u32`.
    Dynamic(Number),
}

impl Index {
    /// An index that selects a part of the same type. Only a struct's must be constant.
    pub fn to_constant(self) -> u32 {
        if let Self::Constant(index) = self { index } else { 0 }
    }
}
