//! Rewrites two ways of writing an array in a buffer into the plain one, which can start anywhere
//! in a descriptor, share it with its like, and have its elements told apart by the optimiser.

use naga::{AddressSpace, ArraySize, Expression, Function, GlobalVariable, Handle};
use naga::{Module, Range, Statement, TypeInner};
use rustc_hash::FxHashMap;

use super::array_length;
use super::blocks::rewrite;

/// A longer array is still stored in one piece.
const MAX_SPLIT_LENGTH: u32 = 16;

type Global = Handle<GlobalVariable>;

pub(super) fn make_plain(module: &mut Module) {
    let (mut blocks, mut short) = (FxHashMap::default(), FxHashMap::default());
    for (handle, global) in module.global_variables.iter() {
        match module.types[global.ty].inner {
            _ if !matches!(global.space, AddressSpace::Storage { .. }) => {}
            TypeInner::Struct { ref members, .. }
                if let [only @ naga::StructMember { offset: 0, .. }] = &**members
                    && let TypeInner::Array { size: ArraySize::Dynamic, .. } =
                        module.types[only.ty].inner =>
            {
                blocks.insert(handle, only.ty);
            }
            TypeInner::Array { size, .. }
                if let Some(length @ ..=MAX_SPLIT_LENGTH) = array_length(module, size) =>
            {
                short.insert(handle, length);
            }
            _ => {}
        }
    }
    if blocks.is_empty() && short.is_empty() {
        return;
    }
    let helpers = module.functions.iter_mut().map(|(_, function)| function);
    for function in helpers.chain([&mut module.entry_points[0].function]) {
        unwrap_blocks(function, |global| blocks.contains_key(&global));
        split_stores(function, &short);
    }
    for (handle, array) in blocks {
        module.global_variables[handle].ty = array;
    }
}

/// Takes a struct that holds only an array, as every GLSL buffer does, for that array.
fn unwrap_blocks(function: &mut Function, is_block: impl Fn(Global) -> bool) {
    let Function { expressions, body, .. } = function;
    let members = expressions.iter().filter_map(|(handle, expression)| match *expression {
        Expression::AccessIndex { base, .. }
            if let Expression::GlobalVariable(global) = expressions[base] =>
        {
            is_block(global).then_some((handle, global))
        }
        _ => None,
    });
    for (handle, global) in Vec::from_iter(members) {
        expressions[handle] = Expression::GlobalVariable(global);
    }
    // A variable is in scope from the start, and may not be emitted.
    rewrite(body, &mut |statement, span, block| match statement {
        Statement::Emit(range) => {
            let is_emitted = |handle: &Handle<_>| !expressions[*handle].needs_pre_emit();
            for run in Vec::from_iter(range).split(|handle| !is_emitted(handle)) {
                if let Some((&first, &last)) = run.first().zip(run.last()) {
                    block.push(Statement::Emit(Range::new_from_bounds(first, last)), span);
                }
            }
        }
        other => block.push(other, span),
    });
}

/// Stores each of the `short` arrays, whose lengths are given, an element at a time.
fn split_stores(function: &mut Function, short: &FxHashMap<Global, u32>) {
    let Function { expressions, body, .. } = function;
    rewrite(body, &mut |statement, span, block| match statement {
        Statement::Store { pointer, value }
            if let Expression::GlobalVariable(global) = expressions[pointer]
                && let Some(&length) = short.get(&global) =>
        {
            for index in 0..length {
                let [pointer, value] = [pointer, value]
                    .map(|base| expressions.append(Expression::AccessIndex { base, index }, span));
                block.push(Statement::Emit(Range::new_from_bounds(pointer, value)), span);
                block.push(Statement::Store { pointer, value }, span);
            }
        }
        other => block.push(other, span),
    });
}
