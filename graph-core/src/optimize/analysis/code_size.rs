//! The size of a kernel's code once calls are inlined, whether or not it executes.

use naga::valid::FunctionInfo;
use naga::{AddressSpace, Block, Expression, Function, Handle, Module, Statement, TypeInner};

use crate::shader::Kernel;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CodeSize {
    pub operations: u64,
    /// Scalar results of functions such as `sin` and `pow`, which take dozens of instructions each.
    pub transcendentals: u64,
    /// Loads and stores of buffers and local memory. An array or a struct counts one for each
    /// scalar or vector in it.
    pub memory_accesses: u64,
    /// Loops and `switch` statements, which a driver may turn into loops.
    pub loops: u64,
}

impl CodeSize {
    pub fn from_kernel(kernel: &Kernel) -> Self {
        let helpers = kernel.module.functions.iter().map(|(handle, f)| (f, &kernel.info[handle]));
        // A function comes after all that it calls.
        let mut sizes = Vec::new();
        for (function, info) in helpers.chain([kernel.entry()]) {
            let counter = Counter { module: &kernel.module, function, info, callee_sizes: &sizes };
            sizes.push(counter.count_block(&function.body));
        }
        sizes.pop().unwrap_or_default()
    }

    fn add(&mut self, other: Self) {
        self.operations = self.operations.saturating_add(other.operations);
        self.memory_accesses = self.memory_accesses.saturating_add(other.memory_accesses);
        self.transcendentals = self.transcendentals.saturating_add(other.transcendentals);
        self.loops = self.loops.saturating_add(other.loops);
    }
}

fn is_transcendental(function: naga::MathFunction) -> bool {
    use naga::MathFunction::*;
    matches!(
        function,
        Sin | Cos | Tan | Sinh | Cosh | Tanh | Asin | Acos | Atan | Atan2 | Asinh | Acosh | Atanh
    ) || matches!(function, Exp | Exp2 | Log | Log2 | Pow)
}

struct Counter<'a> {
    module: &'a Module,
    function: &'a Function,
    info: &'a FunctionInfo,
    callee_sizes: &'a [CodeSize],
}

impl Counter<'_> {
    fn count_block(&self, body: &Block) -> CodeSize {
        let mut size = CodeSize::default();
        naga::proc::any_statement(body, &mut |statement| {
            match *statement {
                Statement::Emit(ref range) => range.clone().for_each(|handle| {
                    size.operations += 1;
                    match self.function.expressions[handle] {
                        Expression::Load { pointer } => size.add(self.count_access(pointer)),
                        Expression::Math { fun, .. } if is_transcendental(fun) => {
                            let result = self.info[handle].ty.inner_with(&self.module.types);
                            size.transcendentals += u64::from(result.components().unwrap_or(1));
                        }
                        _ => {}
                    }
                }),
                Statement::Store { pointer, .. } | Statement::Atomic { pointer, .. } => {
                    size.add(self.count_access(pointer));
                }
                Statement::Loop { .. } | Statement::Switch { .. } => size.loops += 1,
                Statement::Call { function, .. } => size.add(self.callee_sizes[function.index()]),
                _ => {}
            }
            false
        });
        size
    }

    fn count_access(&self, pointer: Handle<Expression>) -> CodeSize {
        let pointer_type = self.info[pointer].ty.inner_with(&self.module.types);
        let count = match *pointer_type {
            TypeInner::Pointer { base, .. } => self.count_leaves(base),
            _ => 1,
        };
        match pointer_type.pointer_space() {
            Some(AddressSpace::Function | AddressSpace::Private) => {
                CodeSize { operations: count, ..CodeSize::default() }
            }
            _ => CodeSize { memory_accesses: count, ..CodeSize::default() },
        }
    }

    /// The scalars and vectors in a value of type `ty`.
    fn count_leaves(&self, ty: Handle<naga::Type>) -> u64 {
        match self.module.types[ty].inner {
            TypeInner::Array { base, size, .. } => {
                let length = crate::shader::array_length(self.module, size).unwrap_or(1);
                self.count_leaves(base).saturating_mul(length.into())
            }
            TypeInner::Struct { ref members, .. } => {
                members.iter().map(|m| self.count_leaves(m.ty)).sum()
            }
            TypeInner::Matrix { columns, .. } => columns as u64,
            _ => 1,
        }
    }
}
