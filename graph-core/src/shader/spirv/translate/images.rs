//! Reads, writes and queries images.

use naga::{
    AtomicFunction, BinaryOperator, Expression, ImageDimension, ImageQuery, Scalar, Statement,
};
use spirv::{ImageOperands, Op};

use super::atomics::get_atomic_function;
use super::image_types::get_dimension;
use super::memory::Root;
use super::numbers::Number;
use super::values::{Value, create_variable_pointer_error};
use super::variables::Resource;
use super::{Operation, Translator};
use crate::Result;
use crate::lower::builder::Expr;
use crate::shader::spirv::Id;
use crate::shader::spirv::types::{ImageType, NumericType, Type};

/// An image, a sampler, or both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Handles {
    pub image: Option<Resource>,
    pub sampler: Option<Resource>,
}

impl Handles {
    /// The value of `resource`, which has the type `ty`.
    pub fn new(resource: Resource, ty: &Type) -> Self {
        let combined_sampler = Resource { is_combined_sampler: true, ..resource };
        match ty {
            Type::Sampler => Self { image: None, sampler: Some(resource) },
            Type::SampledImage(_) => {
                Self { image: Some(resource), sampler: Some(combined_sampler) }
            }
            _ => Self { image: Some(resource), sampler: None },
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Image {
    pub resource: Resource,
    pub expr: Expr,
    pub ty: ImageType,
    pub dimension: ImageDimension,
}

/// The optional operands of an image instruction.
#[derive(Default)]
pub(super) struct ImageOptions {
    pub level: Option<Number>,
    pub gradients: Option<[Number; 2]>,
    pub offset: Option<Id>,
    pub sample: Option<Number>,
}

impl Translator<'_, '_> {
    pub(super) fn translate_image_operation(
        &mut self,
        operation: Operation<'_>,
    ) -> Result<Option<Value>> {
        let Operation { op, result_type, operands, .. } = operation;
        let result = match (op, operands) {
            (Op::Image, &[combined]) => return self.get_value(combined).map(Some),
            (Op::SampledImage, &[image, sampler]) => {
                let (image, sampler) =
                    (self.get_handles(image)?.image, self.get_handles(sampler)?.sampler);
                return Ok(Some(Value::Handles(Handles { image, sampler })));
            }
            (Op::ImageTexelPointer, &[image, coordinate, _]) => {
                let Root::Global(resource) = self.get_pointer(image)?.root else {
                    return Err(create_variable_pointer_error());
                };
                return Ok(Some(Value::Texel {
                    image: Handles { image: Some(resource), sampler: None },
                    coordinate,
                }));
            }
            (Op::ImageRead | Op::ImageFetch, &[image, coordinate, ref options @ ..]) => {
                let image = self.get_image(image)?;
                self.translate_image_read(image, coordinate, options)?
            }
            (Op::ImageQuerySize | Op::ImageQuerySizeLod, &[image, ref level @ ..]) => {
                let (image, level) = (self.get_image(image)?, self.get_numbers(level)?);
                self.query_size(image, level.first().copied())?
            }
            (Op::ImageQueryLevels | Op::ImageQuerySamples, &[image]) => {
                let query = if op == Op::ImageQueryLevels {
                    ImageQuery::NumLevels
                } else {
                    ImageQuery::NumSamples
                };
                let image = self.get_image(image)?.expr;
                self.emit_number(NumericType::U32, Expression::ImageQuery { image, query })
            }
            (Op::ImageSampleExplicitLod | Op::ImageSampleProjExplicitLod | Op::ImageGather, _) => {
                self.translate_sample(op, operands)?
            }
            _ => return Ok(None),
        };
        Ok(Some(self.resize_vector(result, result_type.as_numeric()?).into()))
    }

    /// Converts `value` to `ty`, dropping components or appending zeros.
    pub(super) fn resize_vector(&mut self, value: Number, ty: NumericType) -> Number {
        let value = self.convert_to(value, ty.scalar);
        if value.ty == ty {
            return value;
        }
        let (mut components, zero) =
            (self.split_components(value), self.create_literal(ty.component_type(), 0));
        components.resize(ty.component_count() as usize, zero);
        self.join_components(ty, &components)
    }

    pub(super) fn get_handles(&mut self, id: Id) -> Result<Handles> {
        match self.get_value(id)? {
            Value::Handles(handles) => Ok(handles),
            _ => Err(create_variable_pointer_error()),
        }
    }

    pub(super) fn get_image(&mut self, id: Id) -> Result<Image> {
        let handles = self.get_handles(id)?;
        self.resolve_image(handles)
    }

    fn resolve_image(&mut self, handles: Handles) -> Result<Image> {
        let resource = handles.image.ok_or_else(create_variable_pointer_error)?;
        let (Type::Image(ty) | Type::SampledImage(ty)) =
            self.context.get_resource_type(resource)?
        else {
            return Err(create_variable_pointer_error());
        };
        let global = self.get_global(resource)?.handle;
        Ok(Image {
            resource,
            expr: self.builder.pointer(global),
            ty,
            dimension: get_dimension(ty)?,
        })
    }

    /// `operands` is a mask, and then the operands of its bits from the lowest up.
    pub(super) fn parse_image_options(
        &mut self,
        image: Image,
        operands: &[u32],
    ) -> Result<ImageOptions> {
        use ImageOperands as O;
        let mut operands = operands.iter().copied();
        let mask = operands.next().unwrap_or(0);
        let mut next_operand =
            || operands.next().ok_or_else(|| error!(Shader, "an image operand is missing"));
        let mut options = ImageOptions::default();
        for bit in (0..u32::BITS).map(|index| mask & 1 << index).filter(|&bit| bit != 0) {
            match O::from_bits_retain(bit) {
                O::LOD => options.level = Some(self.get_number(next_operand()?)?),
                O::GRAD => {
                    options.gradients =
                        Some([self.get_number(next_operand()?)?, self.get_number(next_operand()?)?])
                }
                O::CONST_OFFSET | O::OFFSET => options.offset = Some(next_operand()?),
                O::SAMPLE => options.sample = Some(self.get_number(next_operand()?)?),
                O::MAKE_TEXEL_AVAILABLE | O::MAKE_TEXEL_VISIBLE | O::NON_PRIVATE_TEXEL => {
                    self.context.record_usage(image.resource).is_coherent = true;
                }
                O::VOLATILE_TEXEL => self.context.record_usage(image.resource).is_volatile = true,
                O::SIGN_EXTEND if image.ty.scalar == Scalar::I32 => {}
                O::ZERO_EXTEND if image.ty.scalar == Scalar::U32 => {}
                O::NONTEMPORAL => {}
                other => refuse!(
                    Unsupported,
                    "the image operand `{other:?}` is not supported; rewrite the access without it"
                ),
            }
        }
        Ok(options)
    }

    /// Returns the position in a layer, and the component after it: a layer or a projective divisor.
    pub(super) fn split_coordinate(
        &mut self,
        image: Image,
        coordinate: Id,
        scalar: Scalar,
    ) -> Result<(Number, Option<Number>)> {
        let axis_count = match image.dimension {
            ImageDimension::D1 => 1,
            ImageDimension::D2 => 2,
            ImageDimension::D3 | ImageDimension::Cube => 3,
        };
        let coordinate = self.get_number(coordinate)?;
        let coordinate = self.convert_to(coordinate, scalar);
        let position = self.resize_vector(coordinate, NumericType::from_count(scalar, axis_count)?);
        Ok((position, self.split_components(coordinate).get(axis_count as usize).copied()))
    }

    /// Returns the position of a texel, and its layer.
    fn locate_texel(
        &mut self,
        image: Image,
        coordinate: Id,
        offset: Option<Id>,
    ) -> Result<(Expr, Option<Expr>)> {
        let (mut position, layer) = self.split_coordinate(image, coordinate, Scalar::I32)?;
        if let Some(offset) = offset {
            let offset = self.get_number(offset)?;
            let offset = self.convert_to(offset, Scalar::I32);
            position = self.emit_binary(BinaryOperator::Add, position, offset);
        }
        Ok((position.expr, layer.filter(|_| image.ty.is_arrayed).map(|layer| layer.expr)))
    }

    fn translate_image_read(
        &mut self,
        image: Image,
        coordinate: Id,
        options: &[u32],
    ) -> Result<Number> {
        self.context.record_usage(image.resource).is_read = true;
        let options = self.parse_image_options(image, options)?;
        let (coordinate, array_index) = self.locate_texel(image, coordinate, options.offset)?;
        let has_levels = !image.ty.is_storage && !image.ty.is_multisampled;
        let level = options.level.or_else(|| has_levels.then(|| self.create_u32(0)));
        let [level, sample] =
            [level, options.sample].map(|it| it.map(|it| self.convert_to(it, Scalar::I32).expr));
        let load =
            Expression::ImageLoad { image: image.expr, coordinate, array_index, sample, level };
        Ok(self.emit_number(NumericType::from_count(image.ty.scalar, 4)?, load))
    }

    pub(super) fn translate_image_write(
        &mut self,
        image: Id,
        coordinate: Id,
        texel: Id,
        options: &[u32],
    ) -> Result<()> {
        let image = self.get_image(image)?;
        self.context.record_usage(image.resource).is_written = true;
        let options = self.parse_image_options(image, options)?;
        if options.level.is_some() {
            refuse!(
                Unsupported,
                "`OpImageWrite` with a `Lod` is not supported; bind `texture.level(n)`"
            );
        }
        let (coordinate, array_index) = self.locate_texel(image, coordinate, options.offset)?;
        let texel = self.get_number(texel)?;
        let value = self.resize_vector(texel, NumericType::from_count(image.ty.scalar, 4)?).expr;
        self.builder.push(Statement::ImageStore {
            image: image.expr,
            coordinate,
            array_index,
            value,
        });
        Ok(())
    }

    /// naga's image atomics return nothing, and do not include the exchanges.
    pub(super) fn translate_image_atomic(
        &mut self,
        op: Op,
        image: Handles,
        coordinate: Id,
        values: &[Number],
    ) -> Result<Value> {
        let image = self.resolve_image(image)?;
        let ty = NumericType::from_scalar(image.ty.scalar);
        let function = get_atomic_function(op).filter(|&(function, kind)| {
            !matches!(function, AtomicFunction::Exchange { .. })
                && !ty.is_float()
                && kind.is_none_or(|it| it == ty.scalar.kind)
        });
        let Some((mut fun, _)) = function else {
            refuse!(
                Unsupported,
                "`Op{op:?}` on an image is not supported; keep the values in a buffer"
            );
        };
        let mut value = values.first().copied().unwrap_or_else(|| self.create_literal(ty, 1));
        if fun == AtomicFunction::Subtract {
            let zero = self.create_literal(ty, 0);
            (fun, value) =
                (AtomicFunction::Add, self.emit_binary(BinaryOperator::Subtract, zero, value));
        }
        let usage = self.context.record_usage(image.resource);
        usage.is_written = true;
        usage.atomic_paths.insert(Vec::new());
        let (coordinate, array_index) = self.locate_texel(image, coordinate, None)?;
        self.builder.push(Statement::ImageAtomic {
            image: image.expr,
            coordinate,
            array_index,
            fun,
            value: value.expr,
        });
        Ok(Value::Unavailable(error!(
            Unsupported,
            "the result of `Op{op:?}` on an image is not available; keep the values in a buffer"
        )))
    }

    fn query_size(&mut self, image: Image, level: Option<Number>) -> Result<Number> {
        let axis_count = match image.dimension {
            ImageDimension::D1 => 1,
            ImageDimension::D2 | ImageDimension::Cube => 2,
            ImageDimension::D3 => 3,
        };
        let level = level.map(|level| self.convert_to(level, Scalar::U32).expr);
        let mut emit_query =
            |ty, query| self.emit_number(ty, Expression::ImageQuery { image: image.expr, query });
        let size = emit_query(
            NumericType::from_count(Scalar::U32, axis_count)?,
            ImageQuery::Size { level },
        );
        if !image.ty.is_arrayed {
            return Ok(size);
        }
        let layer_count = match image.ty.is_storage {
            false => emit_query(NumericType::U32, ImageQuery::NumLayers),
            // For this query on a storage image, naga writes invalid SPIR-V.
            true => self.create_u32(
                self.find_storage_texture(image.resource).map_or(1, |it| it.layer_count),
            ),
        };
        let components = [self.split_components(size), vec![layer_count]].concat();
        Ok(self.join_components(NumericType::from_count(Scalar::U32, axis_count + 1)?, &components))
    }
}
