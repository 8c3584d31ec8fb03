//! Buffers that are declared as arrays of `u32` and addressed by byte offsets.
//!
//! This represents what naga's types cannot: `std140` and scalar layouts, explicit offsets,
//! row-major matrices, 8-bit members, and descriptors that are aliased with different types.

use naga::{
    AtomicFunction, BinaryOperator as B, Handle, MathFunction, Module, Scalar, Statement, TypeInner,
};

use super::Translator;
use super::composites::Index;
use super::memory::{Location, Root};
use super::naga_types::{
    add_struct_type, check_type_size, create_array_inner, create_numeric_inner,
};
use super::numbers::Number;
use crate::lower::builder::{Expr, add_type};
use crate::shader::spirv::types::{NumericType, Type};
use crate::shader::{Layout, local_layout};
use crate::{Error, Result};

const WORD_BYTES: u32 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ByteOffset {
    constant: u32,
    /// A `u32` that is added to `constant`.
    dynamic: Option<Number>,
    /// In a column of a row-major matrix, the distance between the components.
    component_stride: Option<u32>,
}

fn create_layout_error() -> Error {
    error!(
        Shader,
        "a block lacks an `Offset`, `ArrayStride` or `MatrixStride`, or its scalars overlap or are misaligned"
    )
}

/// Returns the array of words that holds a `block`, and the layout that Rust types are checked against.
pub(super) fn add_word_array(
    module: &mut Module,
    block: &Type,
    is_atomic: bool,
) -> Result<(Handle<naga::Type>, Layout)> {
    let mut declared = Module::default();
    let (mut handle, mut size) = add_explicit_type(&mut declared, block, 0)?;
    let is_sized = !declared.types[handle].inner.is_dynamically_sized(&declared.types);
    match declared.types[handle].inner.clone() {
        // A Rust struct may include the padding after the last member.
        TypeInner::Struct { ref members, .. } if is_sized => {
            size =
                size.next_multiple_of(WORD_BYTES.max(local_layout(&declared, handle).align as u32));
            let name = declared.types[handle].name.clone();
            let inner = TypeInner::Struct { members: members.clone(), span: size };
            handle = declared.types.insert(naga::Type { name, inner }, naga::Span::UNDEFINED);
        }
        TypeInner::Struct { ref members, .. }
            if let [only @ naga::StructMember { offset: 0, .. }] = &**members =>
        {
            handle = only.ty;
        }
        _ => {}
    }
    let word =
        if is_atomic { TypeInner::Atomic(Scalar::U32) } else { TypeInner::Scalar(Scalar::U32) };
    let word = add_type(module, word);
    let words = create_array_inner(word, is_sized.then_some(size / WORD_BYTES), WORD_BYTES);
    Ok((add_type(module, words), Layout::new(&declared, handle, false)))
}

/// Adds `ty` with its explicit layout, which naga need not accept, and returns its size too.
/// `offset_bits` is the union of all the offsets and strides that lead to it.
fn add_explicit_type(
    module: &mut Module,
    ty: &Type,
    offset_bits: u32,
) -> Result<(Handle<naga::Type>, u32)> {
    let (element, length, stride) = match *ty {
        Type::Numeric(numeric) => {
            let width = u32::from(numeric.scalar.width);
            if numeric.scalar == Scalar::BOOL || !offset_bits.is_multiple_of(width) {
                return Err(create_layout_error());
            }
            return Ok((
                add_type(module, create_numeric_inner(numeric)),
                width * numeric.component_count(),
            ));
        }
        Type::Struct(ref ty) => {
            let (mut parts, mut end) = (Vec::new(), 0);
            for member in &ty.members {
                let offset = member.offset.ok_or_else(create_layout_error)?;
                let (part, size) = add_explicit_type(module, &member.ty, offset_bits | offset)?;
                end = end.max(check_type_size(u64::from(offset) + u64::from(size))?);
                parts.push((part, offset));
            }
            return Ok((add_struct_type(module, ty, parts, end), end));
        }
        Type::Matrix { column, column_count, layout } if layout.is_row_major => {
            let row = NumericType { size: Some(column_count), ..column };
            (Type::Numeric(row), Some(column.component_count()), layout.stride)
        }
        Type::Matrix { column, layout, .. } => {
            (Type::Numeric(column), ty.part_count(), layout.stride)
        }
        Type::Array { ref element, length, stride } => (Type::clone(element), length, stride),
        _ => return Err(create_layout_error()),
    };
    let stride = stride.ok_or_else(create_layout_error)?;
    let (base, element_size) = add_explicit_type(module, &element, offset_bits | stride)?;
    if stride < element_size {
        return Err(create_layout_error());
    }
    let size = check_type_size(u64::from(stride) * u64::from(length.unwrap_or(1)))?;
    Ok((add_type(module, create_array_inner(base, length, stride)), size))
}

impl Translator<'_, '_> {
    /// The offset of the part at `index` of the `ty` at `offset`.
    pub(super) fn advance_offset(
        &mut self,
        offset: ByteOffset,
        ty: &Type,
        index: Index,
    ) -> Result<ByteOffset> {
        let mut part = ByteOffset { component_stride: None, ..offset };
        let stride = match *ty {
            Type::Struct(ref ty) => {
                let member = ty.members.get(index.to_constant() as usize).and_then(|it| it.offset);
                part.constant = part.constant.wrapping_add(member.ok_or_else(create_layout_error)?);
                return Ok(part);
            }
            Type::Numeric(vector) => offset.component_stride.or(Some(vector.scalar.width.into())),
            Type::Matrix { column, layout, .. } if layout.is_row_major => {
                part.component_stride = layout.stride;
                Some(column.scalar.width.into())
            }
            Type::Matrix { layout, .. } => layout.stride,
            Type::Array { stride, .. } => stride,
            _ => None,
        };
        let stride = stride.ok_or_else(create_layout_error)?;
        // An index is clamped as it would be in a typed buffer. Lowering bounds the word index.
        let last_index = ty.part_count().map(|count| count - 1);
        match index {
            Index::Constant(index) => {
                let distance = index.min(last_index.unwrap_or(index)).wrapping_mul(stride);
                part.constant = part.constant.wrapping_add(distance);
            }
            Index::Dynamic(mut index) => {
                if let Some(last_index) = last_index {
                    let last_index = self.create_u32(last_index);
                    index = self.emit_math(MathFunction::Min, index.ty, &[index, last_index]);
                }
                let distance = self.emit_with_literal(B::Multiply, index, stride.into());
                part.dynamic = Some(
                    offset.dynamic.map_or(distance, |it| self.emit_binary(B::Add, it, distance)),
                );
            }
        }
        Ok(part)
    }

    /// The length of the runtime-sized `array` at `offset` in a buffer of `word_count` words.
    pub(super) fn count_packed_elements(
        &mut self,
        word_count: Number,
        offset: ByteOffset,
        array: &Type,
    ) -> Result<Number> {
        let &Type::Array { stride: Some(stride), .. } = array else {
            return Err(create_layout_error());
        };
        let byte_count = self.emit_with_literal(B::Multiply, word_count, WORD_BYTES.into());
        let array_bytes = self.emit_with_literal(B::Subtract, byte_count, offset.constant.into());
        Ok(self.emit_with_literal(B::Divide, array_bytes, stride.into()))
    }

    fn evaluate_offset(&mut self, offset: ByteOffset, extra_bytes: u32) -> Number {
        let constant = self.create_u32(offset.constant.wrapping_add(extra_bytes));
        offset.dynamic.map_or(constant, |dynamic| self.emit_binary(B::Add, dynamic, constant))
    }

    /// A pointer to the `index`th word of the scalar at `offset`.
    pub(super) fn access_word(&mut self, words: Expr, offset: ByteOffset, index: u32) -> Expr {
        let byte_offset = self.evaluate_offset(offset, index * WORD_BYTES);
        let word_index = self.emit_with_literal(B::Divide, byte_offset, WORD_BYTES.into());
        self.builder.access(words, word_index.expr)
    }

    /// The position, in its word, of the lowest-order bit of the scalar at `offset`.
    fn get_bit_position(&mut self, offset: ByteOffset) -> Number {
        let byte_offset = self.evaluate_offset(offset, 0);
        let byte_index = self.emit_with_literal(B::Modulo, byte_offset, WORD_BYTES.into());
        self.emit_with_literal(B::Multiply, byte_index, 8)
    }

    pub(super) fn load_packed_scalar(
        &mut self,
        words: Expr,
        offset: ByteOffset,
        scalar: Scalar,
    ) -> Number {
        let width = u32::from(scalar.width);
        let mut loaded = Vec::from_iter((0..width.div_ceil(WORD_BYTES)).map(|index| {
            let pointer = self.access_word(words, offset, index);
            Number { expr: self.builder.load(pointer), ty: NumericType::U32 }
        }));
        if width < WORD_BYTES {
            let position = self.get_bit_position(offset);
            loaded[0] = self.emit_binary(B::ShiftRight, loaded[0], position);
        }
        self.decode_scalar(scalar, &loaded)
    }

    pub(super) fn store_packed_scalar(
        &mut self,
        location: &Location,
        offset: ByteOffset,
        value: Number,
    ) {
        let words = self.encode_scalar(value);
        if value.ty.bit_width() >= 32 {
            for (index, word) in (0..).zip(words) {
                let pointer = self.access_word(location.pointer, offset, index);
                self.builder.store(pointer, word.expr);
            }
            return;
        }
        // Other invocations may write the rest of the word at the same time.
        if let Root::Global(resource) = location.root {
            self.context.record_usage(resource).atomic_paths.insert(location.path.clone());
        }
        let (pointer, position) =
            (self.access_word(location.pointer, offset, 0), self.get_bit_position(offset));
        let mask = self.create_u32((1 << value.ty.bit_width()) - 1);
        let [mask, bits] = [mask, words[0]].map(|it| self.emit_binary(B::ShiftLeft, it, position));
        let other_bits = self.emit_unary(naga::UnaryOperator::BitwiseNot, mask);
        for (fun, value) in [(AtomicFunction::And, other_bits), (AtomicFunction::InclusiveOr, bits)]
        {
            self.builder.push(Statement::Atomic { pointer, fun, value: value.expr, result: None });
        }
    }
}
