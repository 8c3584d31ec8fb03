//! Copies a kernel's functions into the lowered module, pointing its variables at their new homes.

mod expressions;
mod pointers;
mod statements;
mod switches;

use naga::valid::FunctionInfo;
use naga::{Expression, Function, Handle, MathFunction, Module, Scalar, TypeInner};
use rustc_hash::FxHashMap;

pub(super) use expressions::constant;

use super::builder::{Builder, Expr, NOWHERE, Var};
use super::types::Types;
use crate::Result;
use crate::compile::program::TileGrid;
use crate::shader::{Form, Kernel};
use expressions::adopt;
use pointers::Value;

/// The new home of one of a kernel's variables. Each `Var` but the first is a private cell.
#[derive(Clone, Copy)]
pub(super) enum Global {
    /// Used as it is: a private cell, a texture or a sampler.
    Private(Var),
    /// In local memory, as one element of an array if groups run abreast.
    Local {
        variable: Var,
        copy: Option<Var>,
    },
    Buffer {
        slot: Var,
        form: Form,
        base: Var,
        len: Var,
        checked: bool,
    },
    /// An array of which `variable` holds a region. `home` is the lane's cell, and its place there.
    Tile {
        variable: Var,
        home: [Var; 2],
        grid: TileGrid,
    },
    /// An array of which the invocation touches only one element, which `value` holds.
    Register {
        value: Var,
        dirty: Option<Var>,
        len: Option<Var>,
    },
}

/// Returns the function that the kernel's entry point became. While the cell `active` is false,
/// that function writes nothing that another invocation could see.
pub(super) fn import(
    module: &mut Module,
    kernel: &Kernel,
    types: &mut Types<'_>,
    globals: &FxHashMap<Var, Global>,
    active: Option<Var>,
) -> Result<Handle<Function>> {
    let helpers = kernel.module.functions.iter();
    let sources = helpers.map(|(handle, function)| (function, &kernel.info[handle]));
    let mut functions = Vec::new();
    for (source, info) in sources.chain([kernel.entry()]) {
        let values = vec![None; source.expressions.len()];
        let b = Builder::new(module);
        let importer = Importer { b, types, source, info, functions: &functions, values };
        let function = importer.function(globals, active)?;
        functions.push(module.functions.append(function, NOWHERE));
    }
    functions.pop().ok_or_else(|| error!(Internal, "a kernel has no entry point"))
}

/// Copies one function.
struct Importer<'a, 'k> {
    b: Builder<'a>,
    types: &'a mut Types<'k>,
    source: &'a Function,
    info: &'a FunctionInfo,
    /// What each of the kernel's earlier functions became.
    functions: &'a [Handle<Function>],
    /// What each of the source's expressions became.
    values: Vec<Option<Value>>,
}

impl Importer<'_, '_> {
    fn function(
        mut self,
        globals: &FxHashMap<Var, Global>,
        active: Option<Var>,
    ) -> Result<Function> {
        let source = self.source;
        for argument in &source.arguments {
            let ty = self.types.import(self.b.module, argument.ty);
            self.b.function.arguments.push(naga::FunctionArgument {
                name: None,
                ty,
                binding: None,
            });
        }
        self.b.function.result = source.result.as_ref().map(|result| naga::FunctionResult {
            ty: self.types.import(self.b.module, result.ty),
            binding: None,
        });
        // In order, so that each keeps its handle.
        for (_, local) in source.local_variables.iter() {
            let ty = self.types.import(self.b.module, local.ty);
            let pointer = self.b.local(ty);
            if let Some(init) = local.init {
                let value = constant(&mut self.b, self.types, &source.expressions, init)?;
                self.b.store(pointer, value);
            }
        }
        let active = active.map(|cell| self.b.read(cell));
        for (handle, expression) in source.expressions.iter() {
            if let Expression::GlobalVariable(global) = expression {
                self.values[handle.index()] = Some(self.global(globals[global], active));
            } else if expression.needs_pre_emit() {
                self.values[handle.index()] = Some(self.value(handle)?);
            }
        }
        source.body.iter().try_for_each(|statement| self.statement(statement))?;
        Ok(self.b.finish())
    }

    fn value(&mut self, handle: Expr) -> Result<Value> {
        match self.values[handle.index()] {
            Some(value) => Ok(value),
            // No statement emits the constants that naga has folded.
            None => {
                constant(&mut self.b, self.types, &self.source.expressions, handle).map(Value::from)
            }
        }
    }

    fn expr(&mut self, handle: Expr) -> Result<Expr> {
        Ok(self.value(handle)?.expr)
    }

    fn optional(&mut self, handle: Option<Expr>) -> Result<Option<Expr>> {
        handle.map(|handle| self.expr(handle)).transpose()
    }

    /// A copy of the expression, with its operands and type imported.
    fn translate(&mut self, handle: Expr) -> Result<Expression> {
        let mut expression = self.source.expressions[handle].clone();
        if let Expression::CallResult(function) = expression {
            return Ok(Expression::CallResult(self.functions[function.index()]));
        }
        // Their results are structs, which naga looks for among the module's types.
        if let Expression::Math { fun: MathFunction::Modf | MathFunction::Frexp, .. } = expression
            && let Some(result) = self.info[handle].ty.handle()
        {
            self.types.import(self.b.module, result);
        }
        for operand in adopt(self.b.module, self.types, &mut expression)? {
            *operand = self.expr(*operand)?;
        }
        Ok(expression)
    }

    /// Imports an expression that a statement evaluates.
    fn result(&mut self, handle: Expr) -> Result<Expr> {
        let expression = self.translate(handle)?;
        let expr = self.b.result(expression);
        self.values[handle.index()] = Some(expr.into());
        Ok(expr)
    }

    fn type_of(&self, handle: Expr) -> &TypeInner {
        self.info[handle].ty.inner_with(&self.types.source.types)
    }

    fn evaluate(&mut self, handle: Expr) -> Result<Value> {
        Ok(match self.source.expressions[handle] {
            Expression::Access { base, index } if self.type_of(base).pointer_space().is_some() => {
                let (mut expr, scalar) = (self.expr(index)?, self.type_of(index).scalar());
                if scalar != Some(Scalar::U32) {
                    expr = self.b.expr(Expression::As { expr, target: Scalar::U32 });
                }
                self.element(base, expr)?
            }
            Expression::AccessIndex { base, index } => self.member(base, index)?,
            Expression::Load { pointer } => self.load(pointer)?.into(),
            Expression::ArrayLength(array) => self.length(array)?.into(),
            _ => {
                let expression = self.translate(handle)?;
                self.b.expr(expression).into()
            }
        })
    }
}
