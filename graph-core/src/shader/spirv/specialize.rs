//! Finds the specialization constant values that give a node its workgroup and array sizes.

use naga::{BinaryOperator, Expression, Handle, Literal, Module, Override, Span};
use rustc_hash::FxHashMap;
use spirv::{BuiltIn, Decoration, ExecutionMode, Op};

use super::declarations::{Declarations, SpecializationValues};
use super::parse::ParsedModule;
use super::translate::get_workgroup_stride;
use super::{Id, Program};
use crate::Result;
use crate::command::Name;
use crate::shader::Settings;
use crate::shader::overrides::{Solver, get_requested_length};

/// The size of a workgroup along one axis.
#[derive(Clone, Copy)]
pub(super) enum AxisSize {
    Literal(u32),
    Constant(Id),
    /// A component of a vector constant.
    Component(Id, u32),
}

/// The `WorkgroupSize` built-in takes precedence over the execution modes.
pub(super) fn find_workgroup_size(module: &ParsedModule, function: Id) -> Result<[AxisSize; 3]> {
    let mut size = None;
    for (_, mode, operands) in module.execution_modes.iter().filter(|mode| mode.0 == function) {
        match (mode, &operands[..]) {
            (ExecutionMode::LocalSize, &[x, y, z]) => size = Some([x, y, z].map(AxisSize::Literal)),
            (ExecutionMode::LocalSizeId, &[x, y, z]) => {
                size = Some([x, y, z].map(AxisSize::Constant));
            }
            _ => refuse!(Unsupported, "the execution mode `{mode:?}` is not supported; remove it"),
        }
    }
    let constants = module.declarations.iter().filter(|instruction| instruction.op.is_constant());
    let builtin = constants.map(|instruction| instruction.operands[1]).find(|&id| {
        module.get_decoration(id, Decoration::BuiltIn) == Some(BuiltIn::WorkgroupSize as u32)
    });
    let builtin = builtin.map(|id| [0, 1, 2].map(|axis| AxisSize::Component(id, axis)));
    builtin.or(size).ok_or_else(|| error!(Shader, "the entry point has no `LocalSize`"))
}

impl AxisSize {
    pub fn evaluate_size(self, declarations: &Declarations<'_>) -> Result<u32> {
        Ok(match self {
            Self::Literal(size) => size,
            Self::Constant(id) => declarations.get_integer(id)? as u32,
            Self::Component(id, axis) => {
                declarations.get_constant(id)?.1.get_part(axis).bits() as u32
            }
        })
    }
}

/// Returns the values, and the length that `settings` requests for each workgroup array.
pub(super) fn solve_constants<'s>(
    program: &Program,
    function: Id,
    settings: &'s Settings,
) -> Result<(SpecializationValues, Vec<(&'s Name, u32)>)> {
    let parse_setting =
        |(name, bits): &(Name, u64)| Some((name.parse().ok()?, f64::from_bits(*bits)));
    let mut values =
        SpecializationValues::from_iter(settings.constants.iter().filter_map(parse_setting));
    if settings.group.is_none() && settings.locals.is_empty() {
        return Ok((values, Vec::new()));
    }
    let declarations = Declarations::new(&program.module, &values)?;
    let expressions = SizeExpressions::new(&program.module, &declarations, &values);
    let mut solver = Solver::new(&expressions.module);
    let workgroup_size = find_workgroup_size(&program.module, function)?;
    for (size, expected) in workgroup_size.into_iter().zip(settings.group.into_iter().flatten()) {
        if let Some(expression) = expressions.find_axis(size) {
            solver.solve(expression, expected.into());
        }
    }
    let mut lengths = Vec::new();
    for (name, size) in &settings.locals {
        let Some(variable) = program.find_workgroup_variable(name) else { continue };
        let array = program.module.get_declaration(program.module.get_variable_type(variable));
        let Some((Op::TypeArray, &[_, element_type, length])) = array else {
            refuse!(LocalMemory, "`{name}` is not an array, so it cannot be sized");
        };
        let stride = get_workgroup_stride(declarations.get_type(element_type)?)?;
        let expected = get_requested_length(name, *size, stride)?;
        if let Some(&expression) = expressions.scalars.get(&length) {
            solver.solve(expression, expected.into());
        }
        lengths.push((name, expected));
    }
    for (spec_id, handle) in &expressions.overrides {
        values.extend(solver.get_value(*handle).map(|value| (*spec_id, value)));
    }
    Ok((values, lengths))
}

/// The module's integer constants as naga's override expressions, which the solver can invert.
struct SizeExpressions<'m> {
    module: Module,
    source: &'m ParsedModule,
    scalars: FxHashMap<Id, Handle<Expression>>,
    /// The specialization constants that are not set, by `SpecId`.
    overrides: FxHashMap<u32, Handle<Override>>,
}

impl<'m> SizeExpressions<'m> {
    fn new(
        source: &'m ParsedModule,
        declarations: &Declarations<'_>,
        values: &SpecializationValues,
    ) -> Self {
        let (module, scalars, overrides) = Default::default();
        let mut this = Self { module, source, scalars, overrides };
        for instruction in &source.declarations {
            let Some(id) = instruction.declared_id() else { continue };
            let spec_id = source.get_decoration(id, Decoration::SpecId);
            let unknown = match spec_id.filter(|spec_id| !values.contains_key(spec_id)) {
                Some(spec_id) => Some(this.add_override(spec_id)),
                None if instruction.op == Op::SpecConstantOp => {
                    this.translate_operation(&instruction.operands[2..])
                }
                None => None,
            };
            let known = || Some(Literal::U32(declarations.get_integer(id).ok()?.try_into().ok()?));
            if let Some(expression) = unknown.or_else(|| known().map(Expression::Literal)) {
                let handle = this.module.global_expressions.append(expression, Span::UNDEFINED);
                this.scalars.insert(id, handle);
            }
        }
        this
    }

    fn add_override(&mut self, spec_id: u32) -> Expression {
        let Module { types, overrides, .. } = &mut self.module;
        let inner = naga::TypeInner::Scalar(naga::Scalar::U32);
        let ty = types.insert(naga::Type { name: None, inner }, Span::UNDEFINED);
        let item = Override { name: None, id: None, ty, init: None };
        let entry = self.overrides.entry(spec_id);
        Expression::Override(*entry.or_insert_with(|| overrides.append(item, Span::UNDEFINED)))
    }

    /// `None` unless the result depends, invertibly, on a constant that is not set.
    fn translate_operation(&self, operands: &[u32]) -> Option<Expression> {
        let expressions = &self.module.global_expressions;
        let is_unknown =
            |handle: &Handle<_>| !matches!(expressions[*handle], Expression::Literal(_));
        let (op, operands) = (Op::from_u32(*operands.first()?)?, &operands[1..]);
        let get_operand = |index: usize| self.scalars.get(operands.get(index)?).copied();
        let copy_unknown =
            |handle: Option<_>| Some(expressions[handle.filter(is_unknown)?].clone());
        let op = match (op, operands) {
            (Op::CompositeExtract, &[vector, index]) => {
                return copy_unknown(self.find_axis(AxisSize::Component(vector, index)));
            }
            (Op::UConvert | Op::SConvert, _) => return copy_unknown(get_operand(0)),
            (Op::IAdd, _) => BinaryOperator::Add,
            (Op::ISub, _) => BinaryOperator::Subtract,
            (Op::IMul, _) => BinaryOperator::Multiply,
            (Op::UDiv | Op::SDiv, _) => BinaryOperator::Divide,
            (Op::ShiftLeftLogical, _) => BinaryOperator::ShiftLeft,
            (Op::ShiftRightLogical | Op::ShiftRightArithmetic, _) => BinaryOperator::ShiftRight,
            _ => return None,
        };
        let (left, right) = (get_operand(0)?, get_operand(1)?);
        [left, right].iter().any(is_unknown).then_some(Expression::Binary { op, left, right })
    }

    fn find_axis(&self, size: AxisSize) -> Option<Handle<Expression>> {
        let id = match size {
            AxisSize::Literal(_) => return None,
            AxisSize::Constant(id) => id,
            AxisSize::Component(vector, index) => match self.source.get_declaration(vector)? {
                (Op::SpecConstantComposite, [_, _, components @ ..]) => {
                    *components.get(index as usize)?
                }
                _ => return None,
            },
        };
        self.scalars.get(&id).copied()
    }
}
