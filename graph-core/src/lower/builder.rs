//! Writes naga functions without the bookkeeping.

use naga::{AddressSpace, BinaryOperator, Block, Expression, Function, GlobalVariable, Handle};
use naga::{Literal, Module, Scalar, Span, Statement, Type, TypeInner, VectorSize};

pub(crate) type Expr = Handle<Expression>;
pub(crate) type Var = Handle<GlobalVariable>;

pub(super) const NOWHERE: Span = Span::UNDEFINED;

pub(crate) fn add_type(module: &mut Module, inner: TypeInner) -> Handle<Type> {
    module.types.insert(Type { name: None, inner }, NOWHERE)
}

/// A function under construction. Statements go to the innermost open block.
pub(crate) struct Builder<'m> {
    pub module: &'m mut Module,
    pub function: Function,
    open: Vec<Block>,
}

impl<'m> Builder<'m> {
    pub fn new(module: &'m mut Module) -> Self {
        Self { module, function: Function::default(), open: vec![Block::new()] }
    }

    pub fn finish(mut self) -> Function {
        self.function.body = self.close();
        self.function
    }

    pub fn open(&mut self) {
        self.open.push(Block::new());
    }

    pub fn close(&mut self) -> Block {
        self.open.pop().unwrap_or_default()
    }

    /// Closes the open block, which runs only if `condition` holds.
    pub fn close_if(&mut self, condition: Option<Expr>) {
        let accept = self.close();
        self.push(match condition {
            Some(condition) => Statement::If { condition, accept, reject: Block::new() },
            None => Statement::Block(accept),
        });
    }

    /// Opens a block that runs `count` times, and returns the iteration's number.
    pub fn open_loop(&mut self, count: u32) -> Expr {
        let count = self.u32(count);
        self.open_loop_to(count)
    }

    pub fn open_loop_to(&mut self, count: Expr) -> Expr {
        let (zero, one) = (self.u32(0), self.u32(1));
        self.open_range(zero, count, one)
    }

    /// Opens a block that runs for each number from `start` by `step`, and returns that number.
    pub fn open_range(&mut self, start: Expr, end: Expr, step: Expr) -> Expr {
        let ty = self.scalar(Scalar::U32);
        let counter = self.local(ty);
        self.store(counter, start);
        self.open();
        let index = self.load(counter);
        let more = self.binary(BinaryOperator::Less, index, end);
        self.break_unless(more);
        let next = self.binary(BinaryOperator::Add, index, step);
        self.store(counter, next);
        index
    }

    pub fn break_unless(&mut self, condition: Expr) {
        let reject = Block::from_vec(vec![Statement::Break]);
        self.push(Statement::If { condition, accept: Block::new(), reject });
    }

    pub fn close_loop(&mut self) {
        let body = self.close();
        self.push(Statement::Loop { body, continuing: Block::new(), break_if: None });
    }

    pub fn push(&mut self, statement: Statement) {
        if let Some(block) = self.open.last_mut() {
            block.push(statement, NOWHERE);
        }
    }

    /// Adds an expression that a statement will evaluate.
    pub fn result(&mut self, expression: Expression) -> Expr {
        self.function.expressions.append(expression, NOWHERE)
    }

    /// Evaluates an expression here.
    pub fn expr(&mut self, expression: Expression) -> Expr {
        let needs_emit = !expression.needs_pre_emit();
        let handle = self.result(expression);
        if needs_emit {
            self.push(Statement::Emit(naga::Range::new_from_bounds(handle, handle)));
        }
        handle
    }

    pub fn ty(&mut self, inner: TypeInner) -> Handle<Type> {
        add_type(self.module, inner)
    }

    pub fn scalar(&mut self, scalar: Scalar) -> Handle<Type> {
        self.ty(TypeInner::Scalar(scalar))
    }

    pub fn vec3_type(&mut self) -> Handle<Type> {
        self.ty(TypeInner::Vector { size: VectorSize::Tri, scalar: Scalar::U32 })
    }

    /// A global at binding `index` of the one group.
    pub fn bound(&mut self, space: AddressSpace, ty: Handle<Type>, index: usize) -> Var {
        let global = self.global(space, ty);
        let binding = naga::ResourceBinding { group: 0, binding: index as u32 };
        self.module.global_variables[global].binding = Some(binding);
        global
    }

    pub fn global(&mut self, space: AddressSpace, ty: Handle<Type>) -> Var {
        let memory_decorations = naga::MemoryDecorations::empty();
        let global =
            GlobalVariable { name: None, space, binding: None, ty, init: None, memory_decorations };
        self.module.global_variables.append(global, NOWHERE)
    }

    /// A private variable set to `value`, which any function can then read.
    pub fn cell(&mut self, ty: Handle<Type>, value: Expr) -> Var {
        let cell = self.global(AddressSpace::Private, ty);
        self.write(cell, value);
        cell
    }

    /// A pointer to a new local variable.
    pub fn local(&mut self, ty: Handle<Type>) -> Expr {
        let local = naga::LocalVariable { name: None, ty, init: None };
        let local = self.function.local_variables.append(local, NOWHERE);
        self.expr(Expression::LocalVariable(local))
    }

    pub fn add_parameter(&mut self, parameter: naga::FunctionArgument) -> Expr {
        self.function.arguments.push(parameter);
        self.expr(Expression::FunctionArgument(self.function.arguments.len() as u32 - 1))
    }

    pub fn pointer(&mut self, global: Var) -> Expr {
        self.expr(Expression::GlobalVariable(global))
    }

    pub fn read(&mut self, global: Var) -> Expr {
        let pointer = self.pointer(global);
        self.load(pointer)
    }

    pub fn write(&mut self, global: Var, value: Expr) {
        let pointer = self.pointer(global);
        self.store(pointer, value);
    }

    pub fn load(&mut self, pointer: Expr) -> Expr {
        self.expr(Expression::Load { pointer })
    }

    pub fn store(&mut self, pointer: Expr, value: Expr) {
        self.push(Statement::Store { pointer, value });
    }

    pub fn u32(&mut self, value: u32) -> Expr {
        self.expr(Expression::Literal(Literal::U32(value)))
    }

    pub fn bool(&mut self, value: bool) -> Expr {
        self.expr(Expression::Literal(Literal::Bool(value)))
    }

    pub fn vec3(&mut self, components: [Expr; 3]) -> Expr {
        let ty = self.vec3_type();
        self.expr(Expression::Compose { ty, components: components.into() })
    }

    pub fn vec3_of(&mut self, values: [u32; 3]) -> Expr {
        let components = values.map(|value| self.u32(value));
        self.vec3(components)
    }

    pub fn access(&mut self, base: Expr, index: Expr) -> Expr {
        self.expr(Expression::Access { base, index })
    }

    pub fn member(&mut self, base: Expr, index: u32) -> Expr {
        self.expr(Expression::AccessIndex { base, index })
    }

    pub fn binary(&mut self, op: BinaryOperator, left: Expr, right: Expr) -> Expr {
        self.expr(Expression::Binary { op, left, right })
    }

    pub fn binary_u32(&mut self, op: BinaryOperator, left: Expr, right: u32) -> Expr {
        let right = self.u32(right);
        self.binary(op, left, right)
    }

    /// `a * scale + b`.
    pub fn scaled_sum(&mut self, a: Expr, scale: u32, b: Expr) -> Expr {
        let scaled = self.binary_u32(BinaryOperator::Multiply, a, scale);
        self.binary(BinaryOperator::Add, scaled, b)
    }

    /// The first of `terms`, plus `ids` times the other three.
    pub fn linear(&mut self, terms: [u32; 4], ids: Expr) -> Expr {
        (0..3).fold(self.u32(terms[0]), |sum, axis| {
            let id = self.member(ids, axis);
            self.scaled_sum(id, terms[axis as usize + 1], sum)
        })
    }

    pub fn math(&mut self, fun: naga::MathFunction, arg: Expr, other: Expr) -> Expr {
        self.expr(Expression::Math { fun, arg, arg1: Some(other), arg2: None, arg3: None })
    }

    /// Both conditions, where a missing one holds.
    pub fn both(&mut self, a: Option<Expr>, b: Option<Expr>) -> Option<Expr> {
        match (a, b) {
            (Some(a), Some(b)) => Some(self.binary(BinaryOperator::LogicalAnd, a, b)),
            _ => a.or(b),
        }
    }

    /// `index`, brought into an array of `len` elements, and whether it was there already.
    pub fn clamp_index(&mut self, index: Expr, len: Expr) -> (Expr, Expr) {
        let last = self.binary_u32(BinaryOperator::Subtract, len, 1);
        (
            self.math(naga::MathFunction::Min, index, last),
            self.binary(BinaryOperator::Less, index, len),
        )
    }

    /// The coordinates of the `index`th cell of a box of `size`, with x varying fastest.
    pub fn unflatten(&mut self, index: Expr, size: [u32; 3]) -> Expr {
        let zero = self.u32(0);
        let (mut rest, mut coordinates) = (index, [zero; 3]);
        for axis in 0..3 {
            if size[axis + 1..].iter().all(|&side| side == 1) {
                coordinates[axis] = rest;
                break;
            }
            coordinates[axis] = self.binary_u32(BinaryOperator::Modulo, rest, size[axis]);
            rest = self.binary_u32(BinaryOperator::Divide, rest, size[axis]);
        }
        self.vec3(coordinates)
    }
}
