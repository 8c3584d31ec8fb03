//! Pointers, loads and stores.
//!
//! A pointer stays symbolic until it is used, so it is never out of scope in naga.

use naga::{Expression, ScalarKind};
use spirv::{MemoryAccess, Op, StorageClass};

use super::composites::Index;
use super::naga_types::Atomics;
use super::numbers::Number;
use super::packed::ByteOffset;
use super::values::{Data, Value, create_variable_pointer_error};
use super::variables::Resource;
use super::{Operation, Translator};
use crate::Result;
use crate::lower::builder::Expr;
use crate::shader::spirv::Id;
use crate::shader::spirv::types::{NumericType, Type};

#[derive(Clone, Copy, Debug)]
pub(super) enum Root {
    Local(Id),
    Parameter(Expr),
    Global(Resource),
}

#[derive(Clone, Debug)]
pub(super) struct Pointer {
    pub root: Root,
    root_type: Type,
    pub indices: Vec<Id>,
}

impl Pointer {
    pub fn new(root: Root, root_type: &Type) -> Self {
        Self { root, root_type: root_type.clone(), indices: Vec::new() }
    }
}

/// What a pointer points at.
#[derive(Clone)]
pub(super) struct Location {
    pub root: Root,
    pub ty: Type,
    /// Points at the value or, in a packed buffer, at the array of words.
    pub pointer: Expr,
    /// The struct member indices that lead here from the root.
    pub path: Vec<u32>,
    /// Whether this is a part of a vector or a matrix.
    pub is_component: bool,
    /// Present in a packed buffer.
    pub offset: Option<ByteOffset>,
}

impl<'a> Translator<'_, 'a> {
    pub(super) fn translate_memory_operation(
        &mut self,
        operation: Operation<'_>,
    ) -> Result<Option<Value>> {
        let Operation { op, id, result_type, operands } = operation;
        Ok(Some(match (op, operands) {
            (Op::Variable, [_, initializer @ ..]) if let Type::Pointer(ty) = result_type => {
                let pointer = Value::Pointer(Pointer::new(Root::Local(id), ty));
                if let &[initializer] = initializer {
                    self.define_value(id, pointer.clone())?;
                    self.translate_store(id, initializer, &[])?;
                }
                pointer
            }
            (Op::AccessChain | Op::InBoundsAccessChain, &[base, ref indices @ ..]) => {
                let base = self.get_pointer(base)?;
                Value::Pointer(
                    indices.iter().try_fold(base, |it, &index| self.index_pointer(it, index))?,
                )
            }
            (Op::Load, &[pointer, ref access @ ..]) => match result_type {
                Type::Image(_) | Type::Sampler | Type::SampledImage(_) => {
                    let Root::Global(resource) = self.get_pointer(pointer)?.root else {
                        return Err(create_variable_pointer_error());
                    };
                    Value::Handles(super::images::Handles::new(resource, result_type))
                }
                _ => {
                    let location = self.resolve_pointer(pointer)?;
                    self.record_memory_access(&location, access)?;
                    self.load_location(&location)?.into()
                }
            },
            (Op::ArrayLength, &[block, member]) => {
                let block = self.resolve_pointer(block)?;
                let array = self.index_location(&block, Index::Constant(member))?;
                let length =
                    self.emit_number(NumericType::U32, Expression::ArrayLength(array.pointer));
                let length = match array.offset {
                    Some(offset) => self.count_packed_elements(length, offset, &array.ty)?,
                    None => length,
                };
                self.convert_to(length, result_type.as_numeric()?.scalar).into()
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn translate_store(&mut self, pointer: Id, value: Id, access: &[u32]) -> Result<()> {
        let data = self.get_data(value)?;
        if self.share_constant_array(pointer, value, &data)? {
            return Ok(());
        }
        let location = self.resolve_pointer(pointer)?;
        self.record_memory_access(&location, access)?;
        self.store_location(&location, &data)
    }

    pub(super) fn translate_copy(&mut self, target: Id, source: Id, access: &[u32]) -> Result<()> {
        let (target, source) = (self.resolve_pointer(target)?, self.resolve_pointer(source)?);
        let rest = self.record_memory_access(&target, access)?;
        self.record_memory_access(&source, if rest.is_empty() { access } else { rest })?;
        let data = self.load_location(&source)?;
        self.store_location(&target, &data)
    }

    /// glslang copies a constant array into a new variable wherever it is indexed. Those variables
    /// become one, which the prologue initialises. Returns whether this store is such a copy.
    fn share_constant_array(&mut self, pointer: Id, value: Id, data: &Data) -> Result<bool> {
        let is_first_access = matches!(self.get_pointer(pointer)?.root, Root::Local(id) if id == pointer)
            && !self.local_variables.contains_key(&pointer);
        if !is_first_access
            || !matches!(data.ty, Type::Array { .. })
            || !self.context.declarations.is_constant(value)
            || self.context.known.mutable_variables.contains(&pointer)
        {
            return Ok(false);
        }
        if !self.constant_arrays.contains_key(&value) {
            let variable = self.create_local_variable(&data.ty)?;
            self.extend_prologue(|this| this.builder.store(variable, data.expr));
            self.constant_arrays.insert(value, variable);
        }
        self.local_variables.insert(pointer, self.constant_arrays[&value]);
        Ok(true)
    }

    pub(super) fn get_local_variable(&mut self, id: Id, ty: &Type) -> Result<Expr> {
        if !self.local_variables.contains_key(&id) {
            let variable = self.create_local_variable(ty)?;
            self.local_variables.insert(id, variable);
        }
        Ok(self.local_variables[&id])
    }

    pub(super) fn get_pointer(&mut self, id: Id) -> Result<Pointer> {
        match self.get_value(id)? {
            Value::Pointer(pointer) => Ok(pointer),
            _ => Err(create_variable_pointer_error()),
        }
    }

    fn index_pointer(&mut self, mut pointer: Pointer, index: Id) -> Result<Pointer> {
        let (Root::Global(resource), Type::Array { element, .. }) =
            (pointer.root, &pointer.root_type)
        else {
            pointer.indices.push(index);
            return Ok(pointer);
        };
        if !self.context.is_descriptor(resource) {
            pointer.indices.push(index);
            return Ok(pointer);
        }
        match (self.get_index(index)?, resource.element) {
            (Index::Constant(index), None) => Ok(Pointer::new(
                Root::Global(Resource { element: Some(index), ..resource }),
                element,
            )),
            _ => refuse!(
                Unsupported,
                "the array of descriptors `{}` has an index that is not one constant; select the \
                 element with a `switch`, or merge the elements into one buffer or array texture",
                self.context.format_name(resource)
            ),
        }
    }

    pub(super) fn resolve_pointer(&mut self, id: Id) -> Result<Location> {
        let Pointer { root, root_type: ty, indices } = self.get_pointer(id)?;
        let (pointer, offset) = match root {
            Root::Local(id) => (self.get_local_variable(id, &ty)?, None),
            Root::Parameter(pointer) => (pointer, None),
            Root::Global(resource) => {
                let global = self.get_global(resource)?;
                (self.builder.pointer(global.handle), global.is_packed.then(ByteOffset::default))
            }
        };
        let root = Location { root, ty, pointer, path: Vec::new(), is_component: false, offset };
        indices.into_iter().try_fold(root, |location, index| {
            let index = self.get_index(index)?;
            self.index_location(&location, index)
        })
    }

    fn index_location(&mut self, location: &Location, index: Index) -> Result<Location> {
        let mut part =
            Location { ty: location.ty.get_part(index.to_constant())?, ..location.clone() };
        match location.ty {
            Type::Struct(_) => part.path.push(index.to_constant()),
            Type::Numeric(_) | Type::Matrix { .. } => part.is_component = true,
            _ => {}
        }
        match location.offset {
            Some(offset) => part.offset = Some(self.advance_offset(offset, &location.ty, index)?),
            None => part.pointer = self.emit_access(location.pointer, &location.ty, index),
        }
        Ok(part)
    }

    /// Records the first memory operand mask of `operands`, and returns what follows its operands.
    fn record_memory_access<'o>(
        &mut self,
        location: &Location,
        operands: &'o [u32],
    ) -> Result<&'o [u32]> {
        use MemoryAccess as A;
        let Some((&mask, rest)) = operands.split_first() else { return Ok(operands) };
        let shared = A::MAKE_POINTER_AVAILABLE | A::MAKE_POINTER_VISIBLE | A::NON_PRIVATE_POINTER;
        let mask = A::from_bits_retain(mask);
        let unsupported = mask - (shared | A::VOLATILE | A::ALIGNED | A::NONTEMPORAL);
        if !unsupported.is_empty() {
            refuse!(
                Unsupported,
                "the memory operand `{unsupported:?}` is not supported; remove it"
            );
        }
        if let Root::Global(resource) = location.root {
            let usage = self.context.record_usage(resource);
            usage.is_coherent |= mask.intersects(shared);
            usage.is_volatile |= mask.contains(A::VOLATILE);
        }
        let with_operand = A::ALIGNED | A::MAKE_POINTER_AVAILABLE | A::MAKE_POINTER_VISIBLE;
        Ok(rest.get((mask & with_operand).bits().count_ones() as usize..).unwrap_or_default())
    }

    pub(super) fn record_write(&mut self, location: &Location) {
        match location.root {
            Root::Global(resource) => self.context.record_usage(resource).is_written = true,
            Root::Local(id)
                if self.constant_arrays.values().any(|&it| it == self.local_variables[&id]) =>
            {
                self.context.found.mutable_variables.insert(id);
            }
            _ => {}
        }
    }

    pub(super) fn get_atomics(&self, location: &Location) -> Atomics<'a> {
        match location.root {
            Root::Global(resource) => self.context.get_atomics(resource),
            _ => Atomics::NONE,
        }
    }

    /// naga has no volatile workgroup variables. A relaxed atomic access is not elided either.
    fn record_volatile_access(&mut self, location: &Location) {
        if let Root::Global(resource) = location.root
            && self.context.get_variable(resource).storage_class == StorageClass::Workgroup
            && self.context.get_usage(resource).is_volatile
            && matches!(location.ty, Type::Numeric(ty) if ty.bit_width() == 32)
        {
            self.context.record_usage(resource).atomic_paths.insert(location.path.clone());
        }
    }

    /// Whether the naga type at `location` is that of its value.
    fn has_value_type(&self, location: &Location) -> bool {
        location.offset.is_none() && !self.get_atomics(location).contains_path(&location.path)
    }

    pub(super) fn load_location(&mut self, location: &Location) -> Result<Data> {
        if let Root::Global(resource) = location.root {
            self.context.record_usage(resource).is_read = true;
        }
        self.record_volatile_access(location);
        match (&location.ty, location.offset) {
            (ty, _) if self.has_value_type(location) => {
                Ok(Data { expr: self.builder.load(location.pointer), ty: ty.clone() })
            }
            (&Type::Numeric(NumericType { scalar, size: None }), Some(offset)) => {
                Ok(self.load_packed_scalar(location.pointer, offset, scalar).into())
            }
            (&Type::Numeric(NumericType { scalar, size: None }), None) => {
                let ty =
                    NumericType::from_scalar(self.get_atomics(location).get_stored_scalar(scalar));
                let stored = Number { expr: self.builder.load(location.pointer), ty };
                Ok(self.reinterpret_as(stored, scalar.kind).into())
            }
            (ty, _) => self.compose_parts(ty, |this, index| {
                let part = this.index_location(location, Index::Constant(index))?;
                Ok(this.load_location(&part)?.expr)
            }),
        }
    }

    pub(super) fn store_location(&mut self, location: &Location, data: &Data) -> Result<()> {
        self.record_write(location);
        self.record_volatile_access(location);
        match (&location.ty, location.offset) {
            _ if self.has_value_type(location) => self.builder.store(location.pointer, data.expr),
            (Type::Numeric(NumericType { size: None, .. }), Some(offset)) => {
                self.store_packed_scalar(location, offset, data.to_number()?);
            }
            (&Type::Numeric(NumericType { scalar, size: None }), None) => {
                let kind: ScalarKind = self.get_atomics(location).get_stored_scalar(scalar).kind;
                let stored = self.reinterpret_as(data.to_number()?, kind);
                self.builder.store(location.pointer, stored.expr);
            }
            (ty, _) => {
                self.get_value_type(ty)?;
                for index in 0..ty.part_count().unwrap_or(0) {
                    let part = self.extract_part(data, index)?;
                    let target = self.index_location(location, Index::Constant(index))?;
                    self.store_location(&target, &part)?;
                }
            }
        }
        Ok(())
    }
}
