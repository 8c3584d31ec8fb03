//! naga and wgpu allow `subgroup_id` and `subgroup_invocation_id` only in one-dimensional workgroups.

use naga::{Binding, BuiltIn, FunctionArgument, Module, Scalar, Statement};

use super::builder::{Builder, NOWHERE};
use crate::Result;
use crate::target::Limits;

/// If the entry point needs it, lays its workgroup out along x, and derives the original
/// `local_invocation_id` from `local_invocation_index`. Lowering computes the global id from that.
pub(super) fn linearize_workgroup(module: &mut Module, limits: &Limits) -> Result<()> {
    let entry = &mut module.entry_points[0];
    let size = entry.workgroup_size;
    let needs_one_dimension = entry.function.arguments.iter().any(|argument| {
        matches!(
            argument.binding,
            Some(Binding::BuiltIn(BuiltIn::SubgroupId | BuiltIn::SubgroupInvocationId))
        )
    });
    if !needs_one_dimension || size[1..] == [1, 1] {
        return Ok(());
    }
    let (invocation_count, limit) = (size.iter().product(), limits.group_size[0]);
    if invocation_count > limit {
        refuse!(
            Limit,
            "a workgroup of {size:?} that uses subgroup ids is launched along x, where the device \
             allows {limit} invocations; use a smaller workgroup"
        );
    }
    entry.workgroup_size = [invocation_count, 1, 1];
    let mut original = std::mem::take(&mut entry.function);
    let parameters = original.arguments.clone();
    original.arguments.iter_mut().for_each(|parameter| parameter.binding = None);
    let function = module.functions.append(original, NOWHERE);

    let mut builder = Builder::new(module);
    let index_binding = Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex));
    let ty = builder.scalar(Scalar::U32);
    let index = builder.add_parameter(FunctionArgument { name: None, ty, binding: index_binding });
    let arguments =
        Vec::from_iter(parameters.into_iter().map(|parameter| match parameter.binding {
            Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex)) => index,
            Some(Binding::BuiltIn(BuiltIn::LocalInvocationId)) => builder.unflatten(index, size),
            _ => builder.add_parameter(parameter),
        }));
    builder.push(Statement::Call { function, arguments, result: None });
    module.entry_points[0].function = builder.finish();
    Ok(())
}
