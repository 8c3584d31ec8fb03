//! What each SPIR-V id has become, and the expressions of constants.

use naga::Expression;

use super::Translator;
use super::images::Handles;
use super::memory::{Pointer, Root};
use super::numbers::Number;
use super::variables::Resource;
use crate::lower::builder::Expr;
use crate::shader::spirv::Id;
use crate::shader::spirv::constants::Constant;
use crate::shader::spirv::types::Type;
use crate::{Error, Result};

/// A scalar or a composite.
#[derive(Clone, Debug)]
pub(super) struct Data {
    pub expr: Expr,
    pub ty: Type,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Void,
    Data(Data),
    Pointer(Pointer),
    Handles(Handles),
    /// The result of `OpImageTexelPointer`.
    Texel {
        image: Handles,
        coordinate: Id,
    },
    /// A result that naga cannot provide. Using it is this error.
    Unavailable(Error),
}

impl From<Data> for Value {
    fn from(data: Data) -> Self {
        Self::Data(data)
    }
}

impl From<Number> for Data {
    fn from(number: Number) -> Self {
        Self { expr: number.expr, ty: Type::Numeric(number.ty) }
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        Self::Data(number.into())
    }
}

impl Data {
    pub fn to_number(&self) -> Result<Number> {
        Ok(Number { expr: self.expr, ty: self.ty.as_numeric()? })
    }
}

pub(super) struct Definition {
    value: Value,
    /// The naga block in which the expression is in scope. `None` for the whole function.
    scope: Option<u32>,
    /// A variable that holds the value for uses outside `scope`.
    variable: Option<Expr>,
}

impl Translator<'_, '_> {
    pub(super) fn define_value(&mut self, id: Id, value: Value) -> Result<()> {
        let mut variable = self.local_variables.get(&id).copied();
        if let (Value::Data(data), None) = (&value, variable)
            && self.context.known.spilled_values.contains(&id)
        {
            let pointer = self.create_local_variable(&data.ty)?;
            self.builder.store(pointer, data.expr);
            variable = Some(pointer);
        }
        let scope = self.control_flow.current_scope();
        self.definitions.insert(id, Definition { value, scope, variable });
        Ok(())
    }

    pub(super) fn get_value(&mut self, id: Id) -> Result<Value> {
        let Some(Definition { value, scope, variable }) = self.definitions.get(&id) else {
            let value = self.translate_global_value(id)?;
            self.definitions
                .insert(id, Definition { value: value.clone(), scope: None, variable: None });
            return Ok(value);
        };
        match value {
            Value::Unavailable(error) => Err(error.clone()),
            // A value may dominate its use and still be out of scope, as one from inside a loop is.
            Value::Data(data) if !self.control_flow.is_in_scope(*scope) => {
                let mut data = data.clone();
                match *variable {
                    Some(variable) => data.expr = self.builder.load(variable),
                    None => _ = self.context.found.spilled_values.insert(id),
                }
                Ok(data.into())
            }
            value => Ok(value.clone()),
        }
    }

    fn translate_global_value(&mut self, id: Id) -> Result<Value> {
        let declarations = self.context.declarations;
        if let Some(variable) = self.context.program.module.variables.get(&id) {
            let root = Root::Global(Resource::from_variable(id));
            let ty = declarations.get_pointee_type(variable.pointer_type)?;
            return Ok(Value::Pointer(Pointer::new(root, ty)));
        }
        let (ty, constant) = declarations.get_constant(id)?;
        self.extend_prologue(|this| this.create_constant(ty, constant)).map(Value::Data)
    }

    pub(super) fn get_data(&mut self, id: Id) -> Result<Data> {
        match self.get_value(id)? {
            Value::Data(data) => Ok(data),
            _ => Err(create_variable_pointer_error()),
        }
    }

    pub(super) fn get_number(&mut self, id: Id) -> Result<Number> {
        self.get_data(id)?.to_number()
    }

    pub(super) fn get_numbers(&mut self, ids: &[Id]) -> Result<Vec<Number>> {
        ids.iter().map(|&id| self.get_number(id)).collect()
    }

    /// Appends the statements that `emit` generates to the prologue, not to the current block.
    pub(super) fn extend_prologue<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        self.builder.open();
        let result = emit(self);
        self.prologue.extend_block(self.builder.close());
        result
    }

    pub(super) fn create_local_variable(&mut self, ty: &Type) -> Result<Expr> {
        let ty = self.get_value_type(ty)?;
        Ok(self.builder.local(ty))
    }

    pub(super) fn create_constant(&mut self, ty: &Type, constant: &Constant) -> Result<Data> {
        let handle = self.get_value_type(ty)?;
        match (ty, constant) {
            (Type::Numeric(ty), Constant::Bits(bits)) => Ok(self.create_literal(*ty, *bits).into()),
            (_, Constant::Bits(_)) => {
                Ok(Data { expr: self.builder.expr(Expression::ZeroValue(handle)), ty: ty.clone() })
            }
            (_, Constant::Composite(_)) => self.compose_parts(ty, |this, index| {
                Ok(this.create_constant(&ty.get_part(index)?, &constant.get_part(index))?.expr)
            }),
        }
    }
}

pub(super) fn create_variable_pointer_error() -> Error {
    error!(
        Unsupported,
        "a pointer, image or sampler is selected at run time (`VariablePointers`), which is not \
         supported; branch around each access instead"
    )
}
