//! The `GLSL.std.450` extended instructions.

use naga::{MathFunction as M, PredeclaredType, Scalar, ScalarKind};
use spirv::{GlslStd450Op as Glsl, Op};

use super::bits::check_32_bit;
use super::numbers::{Number, create_pair_type};
use super::values::{Data, Value};
use super::{Operation, Translator};
use crate::Result;
use crate::shader::spirv::parse::decode_enumerant;
use crate::shader::spirv::types::NumericType;

/// naga's equivalent of an instruction whose operands need no conversion.
fn get_float_function(instruction: Glsl) -> Option<M> {
    Some(match instruction {
        // `Round` may round a half in either direction.
        Glsl::Round | Glsl::RoundEven => M::Round,
        Glsl::Trunc => M::Trunc,
        Glsl::FAbs => M::Abs,
        Glsl::FSign => M::Sign,
        Glsl::Floor => M::Floor,
        Glsl::Ceil => M::Ceil,
        Glsl::Fract => M::Fract,
        Glsl::Radians => M::Radians,
        Glsl::Degrees => M::Degrees,
        Glsl::Sin => M::Sin,
        Glsl::Cos => M::Cos,
        Glsl::Tan => M::Tan,
        Glsl::Asin => M::Asin,
        Glsl::Acos => M::Acos,
        Glsl::Atan => M::Atan,
        Glsl::Sinh => M::Sinh,
        Glsl::Cosh => M::Cosh,
        Glsl::Tanh => M::Tanh,
        Glsl::Asinh => M::Asinh,
        Glsl::Acosh => M::Acosh,
        Glsl::Atanh => M::Atanh,
        Glsl::Atan2 => M::Atan2,
        Glsl::Pow => M::Pow,
        Glsl::Exp => M::Exp,
        Glsl::Log => M::Log,
        Glsl::Exp2 => M::Exp2,
        Glsl::Log2 => M::Log2,
        Glsl::Sqrt => M::Sqrt,
        Glsl::InverseSqrt => M::InverseSqrt,
        Glsl::Determinant => M::Determinant,
        Glsl::MatrixInverse => M::Inverse,
        Glsl::FMin => M::Min,
        Glsl::FMax => M::Max,
        Glsl::FClamp => M::Clamp,
        Glsl::FMix => M::Mix,
        Glsl::Step => M::Step,
        Glsl::SmoothStep => M::SmoothStep,
        Glsl::Fma => M::Fma,
        Glsl::Length => M::Length,
        Glsl::Distance => M::Distance,
        Glsl::Cross => M::Cross,
        _ => return None,
    })
}

/// naga's equivalent of an instruction, and the sign that it imposes on its operands.
fn get_integer_function(instruction: Glsl) -> Option<(M, ScalarKind)> {
    use ScalarKind::{Sint, Uint};
    Some(match instruction {
        Glsl::SAbs => (M::Abs, Sint),
        Glsl::SSign => (M::Sign, Sint),
        Glsl::SMin => (M::Min, Sint),
        Glsl::UMin => (M::Min, Uint),
        Glsl::SMax => (M::Max, Sint),
        Glsl::UMax => (M::Max, Uint),
        Glsl::SClamp => (M::Clamp, Sint),
        Glsl::UClamp => (M::Clamp, Uint),
        Glsl::FindILsb => (M::FirstTrailingBit, Uint),
        Glsl::FindSMsb => (M::FirstLeadingBit, Sint),
        Glsl::FindUMsb => (M::FirstLeadingBit, Uint),
        _ => return None,
    })
}

/// naga's equivalents of the instructions that pack a vector into a `u32` and unpack it.
fn get_packing_function(instruction: Glsl) -> Option<M> {
    Some(match instruction {
        Glsl::PackSnorm4x8 => M::Pack4x8snorm,
        Glsl::PackUnorm4x8 => M::Pack4x8unorm,
        Glsl::PackSnorm2x16 => M::Pack2x16snorm,
        Glsl::PackUnorm2x16 => M::Pack2x16unorm,
        Glsl::PackHalf2x16 => M::Pack2x16float,
        Glsl::UnpackSnorm4x8 => M::Unpack4x8snorm,
        Glsl::UnpackUnorm4x8 => M::Unpack4x8unorm,
        Glsl::UnpackSnorm2x16 => M::Unpack2x16snorm,
        Glsl::UnpackUnorm2x16 => M::Unpack2x16unorm,
        Glsl::UnpackHalf2x16 => M::Unpack2x16float,
        _ => return None,
    })
}

impl Translator<'_, '_> {
    pub(super) fn translate_extended_operation(
        &mut self,
        operation: Operation<'_>,
    ) -> Result<Option<Value>> {
        let Operation {
            op: Op::ExtInst,
            id,
            result_type,
            operands: &[set, number, ref operands @ ..],
        } = operation
        else {
            return Ok(None);
        };
        let set = self.context.program.module.strings.get(&set).map_or("", String::as_str);
        if set != "GLSL.std.450" {
            refuse!(
                Unsupported,
                "the extended instruction set `{}` is not supported; use `GLSL.std.450`",
                set.escape_debug()
            );
        }
        let instruction = decode_enumerant(Glsl::from_u32, number)?;
        let result = match (instruction, operands) {
            _ if let Some(function) = get_float_function(instruction) => {
                let get_argument =
                    |&operand: &u32| Ok(self.get_arithmetic_operand(id, operand)?.expr);
                let arguments = operands.iter().map(get_argument).collect::<Result<Vec<_>>>()?;
                Data { expr: self.emit_math_expr(function, &arguments), ty: result_type.clone() }
            }
            (Glsl::ModfStruct | Glsl::FrexpStruct, &[value]) => {
                let value = self.get_number(value)?;
                let parts = self.decompose_float(instruction == Glsl::ModfStruct, value);
                self.compose_parts(result_type, |this, index| {
                    let scalar = result_type.get_part(index)?.as_numeric()?.scalar;
                    Ok(this.convert_to(parts[index as usize], scalar).expr)
                })?
            }
            (Glsl::Modf | Glsl::Frexp, &[value, pointer]) => {
                let value = self.get_number(value)?;
                let [fraction, rest] = self.decompose_float(instruction == Glsl::Modf, value);
                let location = self.resolve_pointer(pointer)?;
                let rest = self.convert_to(rest, location.ty.as_numeric()?.scalar);
                self.store_location(&location, &rest.into())?;
                fraction.into()
            }
            _ => {
                let arguments = self.get_numbers(operands)?;
                self.translate_numeric_function(instruction, result_type.as_numeric()?, arguments)?
                    .into()
            }
        };
        self.finish_arithmetic_result(id, result).map(Some)
    }

    fn translate_numeric_function(
        &mut self,
        instruction: Glsl,
        ty: NumericType,
        mut arguments: Vec<Number>,
    ) -> Result<Number> {
        let result = match (instruction, &arguments[..]) {
            _ if let Some((function, kind)) = get_integer_function(instruction) => {
                if let M::FirstTrailingBit | M::FirstLeadingBit = function {
                    check_32_bit(&format!("{instruction:?}"), arguments[0].ty)?;
                }
                arguments.iter_mut().for_each(|it| *it = self.reinterpret_as(*it, kind));
                // In the register type, so that the absolute value of an 8-bit -128 wraps.
                let register_type = ty.with_scalar(ty.with_kind(kind).register_scalar());
                self.emit_math(function, register_type, &arguments)
            }
            (_, &[value]) if let Some(function) = get_packing_function(instruction) => {
                match value.ty.is_float() {
                    true => self.emit_math(function, NumericType::U32, &[value]),
                    false => {
                        let word = self.reinterpret_as(value, ScalarKind::Uint);
                        self.emit_math(function, ty, &[word])
                    }
                }
            }
            (Glsl::PackDouble2x32 | Glsl::UnpackDouble2x32, &[value]) => self.cast_bits(value, ty),
            (Glsl::Ldexp, &[value, exponent]) => {
                let exponent = self.convert_to(exponent, Scalar::I32);
                self.emit_math(M::Ldexp, ty, &[value, exponent])
            }
            (Glsl::NMin, &[a, b]) => self.emit_minimum_or_maximum(M::Min, a, b),
            (Glsl::NMax, &[a, b]) => self.emit_minimum_or_maximum(M::Max, a, b),
            (Glsl::NClamp, &[value, minimum, maximum]) => {
                let raised = self.emit_minimum_or_maximum(M::Max, value, minimum);
                self.emit_minimum_or_maximum(M::Min, raised, maximum)
            }
            (Glsl::Normalize, _) => self.emit_geometric(M::Normalize, &arguments, None),
            (Glsl::FaceForward, _) => self.emit_geometric(M::FaceForward, &arguments, None),
            (Glsl::Reflect, _) => self.emit_geometric(M::Reflect, &arguments, None),
            (Glsl::Refract, &[incident, normal, ratio]) => {
                let ratio = self.convert_to(ratio, ty.scalar);
                self.emit_geometric(M::Refract, &[incident, normal], Some(ratio))
            }
            _ => refuse!(
                Unsupported,
                "`{instruction:?}` of `GLSL.std.450` is not supported; rewrite the shader without it"
            ),
        };
        Ok(self.convert_to(result, ty.scalar))
    }

    /// The minimum or maximum, which is the other operand if one is NaN.
    pub(super) fn emit_minimum_or_maximum(&mut self, function: M, a: Number, b: Number) -> Number {
        let result = self.emit_math(function, a.ty, &[a, b]);
        if !a.ty.is_float() {
            return result;
        }
        [(a, b), (b, a)].into_iter().fold(result, |result, (tested, other)| {
            let is_nan = self.emit_is_nan(tested);
            self.emit_select(is_nan, other, result)
        })
    }

    /// naga defines these on vectors only, so a scalar becomes a vector along the x axis.
    fn emit_geometric(&mut self, function: M, vectors: &[Number], ratio: Option<Number>) -> Number {
        let ty = vectors[0].ty;
        if ty.size.is_some() {
            return self.emit_math(function, ty, &[vectors, ratio.as_slice()].concat());
        }
        let (pair_type, zero) = (create_pair_type(ty.scalar), self.create_literal(ty, 0));
        let pairs =
            Vec::from_iter(vectors.iter().map(|&x| self.join_components(pair_type, &[x, zero])));
        let result = self.emit_geometric(function, &pairs, ratio);
        self.split_components(result)[0]
    }

    /// The fraction and the whole part, or the significand and the exponent.
    fn decompose_float(&mut self, is_modf: bool, value: Number) -> [Number; 2] {
        let NumericType { scalar, size } = value.ty;
        let (function, result_type, second_type) = match is_modf {
            true => (M::Modf, PredeclaredType::ModfResult { size, scalar }, value.ty),
            false => (
                M::Frexp,
                PredeclaredType::FrexpResult { size, scalar },
                value.ty.with_scalar(Scalar::I32),
            ),
        };
        self.builder.module.generate_predeclared_type(result_type);
        let parts = self.emit_math_expr(function, &[value.expr]);
        [(0, value.ty), (1, second_type)]
            .map(|(i, ty)| Number { expr: self.builder.member(parts, i), ty })
    }
}
