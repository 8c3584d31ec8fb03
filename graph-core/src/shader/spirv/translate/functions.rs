//! Translates functions and calls.
//!
//! naga cannot pass a pointer to a buffer or to workgroup memory, nor store to an image parameter.
//! So a function is translated once for each combination of global variables that it is passed.

use naga::{
    AddressSpace, Expression, FunctionArgument, Handle, Module, Span, Statement, TypeInner,
};
use rustc_hash::FxHashMap;
use spirv::Op;

use super::control_flow::ControlFlow;
use super::images::Handles;
use super::memory::{Pointer, Root};
use super::values::{Data, Value, create_variable_pointer_error};
use super::variables::Resource;
use super::{Context, Operation, Translator};
use crate::Result;
use crate::lower::builder::Builder;
use crate::shader::source::add_context;
use crate::shader::spirv::Id;
use crate::shader::spirv::parse::EntryPoint;
use crate::shader::spirv::types::Type;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Argument {
    /// Passed at run time: a value, or a pointer to a function variable.
    Dynamic,
    Global(Resource),
    Handles(Handles),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct FunctionKey {
    id: Id,
    arguments: Vec<Argument>,
}

pub(super) fn translate_entry_function(
    module: &mut Module,
    context: &mut Context<'_>,
    entry: &EntryPoint,
) -> Result<naga::Function> {
    let key = FunctionKey { id: entry.function, arguments: Vec::new() };
    let mut translator = Translator::new(module, context, key.id)?;
    translator.translate_body(&key)?;
    translator.extend_prologue(Translator::initialize_globals)?;
    Ok(translator.finish_function())
}

impl<'t, 'a> Translator<'t, 'a> {
    fn new(module: &'t mut Module, context: &'t mut Context<'a>, id: Id) -> Result<Self> {
        let source = &context.program.module;
        let function =
            source.functions.get(&id).ok_or_else(|| error!(Shader, "%{id} is not a function"))?;
        let mut builder = Builder::new(module);
        // glslang appends the parameter types to a name.
        let name = source.get_name(id, None).and_then(|name| name.split('(').next());
        builder.function.name = Some(name.map_or(format!("%{id}"), Into::into));
        Ok(Self {
            builder,
            context,
            function,
            definitions: FxHashMap::default(),
            prologue: naga::Block::new(),
            local_variables: FxHashMap::default(),
            constant_arrays: FxHashMap::default(),
            control_flow: ControlFlow::default(),
            source_line: None,
        })
    }

    fn translate_body(&mut self, key: &FunctionKey) -> Result<()> {
        let result = self.declare_signature(key).and_then(|()| match self.function.first_block {
            Some(label) => self.translate_region(label),
            None => refuse!(Unsupported, "it is imported (`Linkage`); link it with `spirv-link`"),
        });
        result.map_err(|error| {
            let name = self.builder.function.name.as_deref().unwrap_or_default().escape_debug();
            let line = self.source_line.and_then(|(file, line)| {
                Some(format!(" at {}:{line}", self.context.program.module.strings.get(&file)?))
            });
            add_context(&error, &format!("in `{name}`{}", line.unwrap_or_default()))
        })
    }

    fn declare_signature(&mut self, key: &FunctionKey) -> Result<()> {
        for (&(ty, id), argument) in self.function.parameters.iter().zip(&key.arguments) {
            let value = match (argument, self.get_type(ty)?) {
                (Argument::Handles(handles), _) => Value::Handles(*handles),
                (Argument::Global(resource), Type::Pointer(pointee)) => {
                    Value::Pointer(Pointer::new(Root::Global(*resource), pointee))
                }
                (_, Type::Pointer(pointee)) => {
                    let base = self.get_value_type(pointee)?;
                    let ty =
                        self.builder.ty(TypeInner::Pointer { base, space: AddressSpace::Function });
                    Value::Pointer(Pointer::new(
                        Root::Parameter(self.add_parameter(ty, None)),
                        pointee,
                    ))
                }
                (_, ty) => {
                    let handle = self.get_value_type(ty)?;
                    Data { expr: self.add_parameter(handle, None), ty: ty.clone() }.into()
                }
            };
            self.define_value(id, value)?;
        }
        match self.get_type(self.function.return_type)? {
            Type::Void => {}
            ty => {
                let ty = self.get_value_type(ty)?;
                self.builder.function.result = Some(naga::FunctionResult { ty, binding: None });
            }
        }
        Ok(())
    }

    pub(super) fn add_parameter(
        &mut self,
        ty: Handle<naga::Type>,
        binding: Option<naga::Binding>,
    ) -> Handle<Expression> {
        self.builder.add_parameter(FunctionArgument { name: None, ty, binding })
    }

    fn finish_function(mut self) -> naga::Function {
        let mut function = self.builder.finish();
        // Control reaches the end of a function with a result only through `OpUnreachable`.
        if let Some(result) = &function.result
            && !matches!(function.body.last(), Some(Statement::Return { .. }))
        {
            let zero =
                function.expressions.append(Expression::ZeroValue(result.ty), Span::UNDEFINED);
            function.body.push(Statement::Return { value: Some(zero) }, Span::UNDEFINED);
        }
        self.prologue.extend_block(function.body);
        function.body = self.prologue;
        self.context.expression_count += function.expressions.len();
        function
    }

    pub(super) fn translate_call_operation(
        &mut self,
        operation: Operation<'_>,
    ) -> Result<Option<Value>> {
        let Operation {
            op: Op::FunctionCall, operands: &[id, ref operands @ ..], result_type, ..
        } = operation
        else {
            return Ok(None);
        };
        let (mut key, mut arguments) = (FunctionKey { id, arguments: Vec::new() }, Vec::new());
        for &operand in operands {
            key.arguments.push(match self.get_value(operand)? {
                Value::Handles(handles) => Argument::Handles(handles),
                Value::Pointer(Pointer { root: Root::Global(resource), indices, .. }) => {
                    if !indices.is_empty() {
                        refuse!(
                            Unsupported,
                            "a pointer into a global variable is passed to a function \
                             (`VariablePointers`); inline the call with `spirv-opt -O`"
                        );
                    }
                    Argument::Global(resource)
                }
                Value::Pointer(_) => {
                    let location = self.resolve_pointer(operand)?;
                    self.record_write(&location);
                    arguments.push(location.pointer);
                    Argument::Dynamic
                }
                Value::Data(data) => {
                    arguments.push(data.expr);
                    Argument::Dynamic
                }
                _ => return Err(create_variable_pointer_error()),
            });
        }
        let function = self.get_function(key)?;
        let result = (*result_type != Type::Void)
            .then(|| self.builder.result(Expression::CallResult(function)));
        self.builder.push(Statement::Call { function, arguments, result });
        Ok(Some(result.map_or(Value::Void, |expr| Data { expr, ty: result_type.clone() }.into())))
    }

    fn get_function(&mut self, key: FunctionKey) -> Result<Handle<naga::Function>> {
        if let Some(function) = self.context.functions.get(&key) {
            return function
                .ok_or_else(|| error!(Unsupported, "recursion is not supported; use a loop"));
        }
        self.context.functions.insert(key.clone(), None);
        let mut callee = Translator::new(self.builder.module, self.context, key.id)?;
        callee.translate_body(&key)?;
        let function = callee.finish_function();
        let handle = self.builder.module.functions.append(function, Span::UNDEFINED);
        self.context.functions.insert(key, Some(handle));
        Ok(handle)
    }
}
