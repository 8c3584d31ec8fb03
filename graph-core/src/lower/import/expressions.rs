//! The expressions that mean the same wherever the variables live, and so are copied as they are.

use naga::{Arena, Expression, Handle, ImageQuery, Module, SampleLevel, Type};

use crate::Result;
use crate::lower::builder::{Builder, Expr};
use crate::lower::types::Types;

/// Evaluates a constant expression of `arena`, which is a function's or the module's.
pub(in crate::lower) fn constant(
    b: &mut Builder<'_>,
    types: &mut Types<'_>,
    arena: &Arena<Expression>,
    handle: Expr,
) -> Result<Expr> {
    let source = types.source;
    if let Expression::Constant(named) = arena[handle] {
        return constant(b, types, &source.global_expressions, source.constants[named].init);
    }
    let mut expression = arena[handle].clone();
    for operand in adopt(b.module, types, &mut expression)? {
        *operand = constant(b, types, arena, *operand)?;
    }
    Ok(b.expr(expression))
}

/// Imports the type that `expression` names, and returns its operands for the caller to import.
pub(super) fn adopt<'e>(
    module: &mut Module,
    types: &mut Types<'_>,
    expression: &'e mut Expression,
) -> Result<Vec<&'e mut Expr>> {
    let (operands, ty) = parts(expression)?;
    if let Some(ty) = ty {
        *ty = types.import(module, *ty);
    }
    Ok(operands)
}

/// The operands of an expression that can be copied as it is, and the type that it names.
fn parts(expression: &mut Expression) -> Result<(Vec<&mut Expr>, Option<&mut Handle<Type>>)> {
    use Expression as E;
    Ok(match expression {
        E::Literal(_) | E::FunctionArgument(_) | E::LocalVariable(_) | E::SubgroupBallotResult => {
            (vec![], None)
        }
        E::ZeroValue(ty) | E::AtomicResult { ty, .. } | E::SubgroupOperationResult { ty } => {
            (vec![], Some(ty))
        }
        E::Compose { ty, components } => (components.iter_mut().collect(), Some(ty)),
        E::Bitcast { expr, ty } => (vec![expr], Some(ty)),
        E::AccessIndex { base: a, .. }
        | E::Splat { value: a, .. }
        | E::Swizzle { vector: a, .. }
        | E::Unary { expr: a, .. }
        | E::Relational { argument: a, .. }
        | E::As { expr: a, .. } => (vec![a], None),
        E::Access { base: a, index: b } | E::Binary { left: a, right: b, .. } => (vec![a, b], None),
        E::Select { condition, accept, reject } => (vec![condition, accept, reject], None),
        E::Math { arg, arg1, arg2, arg3, .. } => (
            [Some(arg), arg1.as_mut(), arg2.as_mut(), arg3.as_mut()]
                .into_iter()
                .flatten()
                .collect(),
            None,
        ),
        E::ImageLoad { image, coordinate, array_index, sample, level } => {
            let optional = [array_index, sample, level].into_iter().flatten();
            ([image, coordinate].into_iter().chain(optional).collect(), None)
        }
        E::ImageSample {
            image,
            sampler,
            coordinate,
            array_index,
            offset,
            level,
            depth_ref,
            ..
        } => {
            let mut operands = vec![image, sampler, coordinate];
            operands.extend([array_index, offset, depth_ref].into_iter().flatten());
            match level {
                SampleLevel::Auto | SampleLevel::Zero => {}
                SampleLevel::Exact(level) | SampleLevel::Bias(level) => operands.push(level),
                SampleLevel::Gradient { x, y } => operands.extend([x, y]),
            }
            (operands, None)
        }
        E::ImageQuery { image, query: ImageQuery::Size { level: Some(level) } } => {
            (vec![image, level], None)
        }
        E::ImageQuery { image, .. } => (vec![image], None),
        other => refuse!(Unsupported, "kernels cannot use {other:?}"),
    })
}
