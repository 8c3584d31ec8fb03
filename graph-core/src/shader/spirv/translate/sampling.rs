//! Samples and gathers from images.

use naga::{BinaryOperator, Expression, MathFunction, SampleLevel, Scalar, SwizzleComponent};
use spirv::Op;

use super::Translator;
use super::numbers::Number;
use super::values::create_variable_pointer_error;
use crate::Result;
use crate::lower::builder::Expr;
use crate::shader::spirv::types::{NumericType, Type};
use crate::shader::spirv::{Id, create_instruction_error};

impl Translator<'_, '_> {
    pub(super) fn translate_sample(&mut self, op: Op, operands: &[u32]) -> Result<Number> {
        let (combined, coordinate, gather, options) = match (op, operands) {
            (Op::ImageGather, &[combined, coordinate, component, ref options @ ..]) => {
                let component = SwizzleComponent::from_index(self.get_constant_word(component)?);
                (combined, coordinate, Some(component), options)
            }
            (_, &[combined, coordinate, ref options @ ..]) => (combined, coordinate, None, options),
            _ => return Err(create_instruction_error(op)),
        };
        let image = self.get_image(combined)?;
        if gather.is_none() && image.ty.scalar != Scalar::F32 {
            refuse!(Unsupported, "sampling an integer texture is not supported; use `texelFetch`");
        }
        let sampler =
            self.get_handles(combined)?.sampler.ok_or_else(create_variable_pointer_error)?;
        let sampler = self.get_global(sampler)?.handle;
        let sampler = self.builder.pointer(sampler);

        let (mut position, extra) = self.split_coordinate(image, coordinate, Scalar::F32)?;
        if let (Op::ImageSampleProjExplicitLod, Some(divisor)) = (op, extra) {
            let divisor = self.splat_scalar(divisor, position.ty);
            position = self.emit_binary(BinaryOperator::Divide, position, divisor);
        }
        // Vulkan rounds the layer to the nearest even integer, and clamps it.
        let array_index = extra.filter(|_| image.ty.is_arrayed).map(|layer| {
            let rounded = self.emit_math(MathFunction::Round, layer.ty, &[layer]);
            self.convert_to(rounded, Scalar::U32).expr
        });
        let options = self.parse_image_options(image, options)?;
        let level = match (options.level, options.gradients) {
            (Some(level), _) => SampleLevel::Exact(self.convert_to(level, Scalar::F32).expr),
            (_, Some([x, y])) => SampleLevel::Gradient { x: x.expr, y: y.expr },
            _ => SampleLevel::Zero,
        };
        let offset = options.offset.map(|offset| self.create_sample_offset(offset)).transpose()?;
        let sample = Expression::ImageSample {
            image: image.expr,
            sampler,
            gather,
            coordinate: position.expr,
            array_index,
            offset,
            level,
            depth_ref: None,
            clamp_to_edge: false,
        };
        Ok(self.emit_number(NumericType::from_count(image.ty.scalar, 4)?, sample))
    }

    fn create_sample_offset(&mut self, id: Id) -> Result<Expr> {
        let Ok((ty, offset)) = self.context.declarations.get_constant(id) else {
            refuse!(
                Unsupported,
                "a sample or gather with an `Offset` that is not constant is not supported; add it to the coordinate"
            );
        };
        let ty = Type::Numeric(ty.as_numeric()?.with_scalar(Scalar::I32));
        Ok(self.create_constant(&ty, offset)?.expr)
    }
}
