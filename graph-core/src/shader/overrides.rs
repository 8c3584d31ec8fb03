//! Finds the override values that give a node the group and local sizes it asks for.

use naga::back::PipelineConstants;
use naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use naga::valid::Capabilities;
use naga::{ArraySize, BinaryOperator, Expression, Handle, Module, Override, TypeInner};
use rustc_hash::FxHashMap;

use super::{
    LocalSize, Settings, Specialized, array_length, causes, local_layout, spell, validator,
};
use crate::Result;
use crate::command::Name;

/// Marks the overrides that stand for an array's length expression. No WGSL name can hold it.
const UNNAMED: char = '#';

/// Returns `module` with every override replaced by its value.
pub(super) fn resolve(module: &Module, settings: &Settings) -> Result<Specialized> {
    let mut module = module.clone();
    for (handle, item) in module.overrides.iter_mut() {
        // naga panics on an unnamed override that is declared before a named one.
        item.name.get_or_insert_with(|| format!("{UNNAMED}{}", handle.index()));
        item.id = None;
    }
    // naga validates the result with bindings, and ours come later.
    for (handle, global) in module.global_variables.iter_mut() {
        if let Some(binding) = &mut global.binding {
            *binding = naga::ResourceBinding { group: 0, binding: handle.index() as u32 };
        }
    }

    let mut solver = Solver::new(&module);
    for (name, bits) in &settings.constants {
        let mut overrides = module.overrides.iter();
        if let Some((handle, _)) = overrides.find(|(_, o)| o.name.as_deref() == Some(name)) {
            solver.set_constant(handle, f64::from_bits(*bits))?;
        }
    }
    let sizes = module.entry_points[0].workgroup_size_overrides.unwrap_or_default();
    for (size, expected) in sizes.into_iter().zip(settings.group.into_iter().flatten()) {
        size.inspect(|&size| solver.solve(size, expected.into()));
    }
    let mut lengths = Vec::new();
    for (name, size) in &settings.locals {
        if let Some((array, length)) = local_array(&module, name, *size)? {
            if let ArraySize::Pending(handle) = array {
                solver.solve_override(handle, length.into());
            }
            lengths.push((name, length));
        }
    }

    let name = |handle: Handle<Override>| module.overrides[handle].name.clone().unwrap_or_default();
    let values: PipelineConstants = solver.values.iter().map(|(&h, &v)| (name(h), v)).collect();
    let info = validator(Capabilities::all())
        .validate(&module)
        .map_err(|e| error!(Shader, "{}", causes(&e)))?;
    let resolved = process_overrides(&module, &info, None, &values).map_err(explain)?.0;

    let specialized = Specialized {
        workgroup_size: resolved.entry_points[0].workgroup_size,
        module: resolved.into_owned(),
        declared_layouts: FxHashMap::default(),
    };
    check_sizes(&specialized, settings.group, &lengths)?;
    Ok(specialized)
}

/// Checks that `specialized` has the requested workgroup size and workgroup array `lengths`.
pub(super) fn check_sizes(
    specialized: &Specialized,
    group: Option<[u32; 3]>,
    lengths: &[(&Name, u32)],
) -> Result<()> {
    let (resolved, actual) = (&specialized.module, specialized.workgroup_size);
    if let Some(expected) = group.filter(|&expected| expected != actual) {
        refuse!(
            Range,
            "the launch asks for groups of {expected:?}, but the shader's `@workgroup_size` \
             is {actual:?}; launch with that, or size the group by an override of its own"
        );
    }
    for &(name, expected) in lengths {
        let array = local_array(resolved, name, LocalSize::Elements(expected))?;
        let length = array.and_then(|(array, _)| array_length(resolved, array));
        if let Some(length) = length.filter(|&length| length != expected) {
            refuse!(
                LocalMemory,
                "`{name}` was asked to hold {expected} elements, but the shader gives it {length}; \
                 size it by an override of its own"
            );
        }
    }
    Ok(())
}

fn explain(error: PipelineConstantError) -> crate::Error {
    match error {
        PipelineConstantError::MissingValue(name) => error!(
            Binding,
            "override `{name}` has no value; give it one with `constant`, or with `local`, \
             `scratch` or `group` if it sizes an array or the group"
        ),
        other => error!(Shader, "the overrides make the shader invalid: {}", causes(&other)),
    }
}

/// The declared size of the workgroup array `name`, and the length that `size` asks for.
fn local_array(module: &Module, name: &str, size: LocalSize) -> Result<Option<(ArraySize, u32)>> {
    let mut globals = module.global_variables.iter().map(|(_, global)| global);
    let Some(global) = globals.find(|global| global.name.as_deref() == Some(name)) else {
        return Ok(None);
    };
    let TypeInner::Array { base, size: array, .. } = module.types[global.ty].inner else {
        refuse!(LocalMemory, "`{name}` is not an array, so it cannot be sized");
    };
    Ok(Some((array, get_requested_length(name, size, local_layout(module, base).stride())?)))
}

/// The length that `size` requests for the workgroup array `name`, whose elements take `stride` bytes.
pub(super) fn get_requested_length(name: &str, size: LocalSize, stride: u64) -> Result<u32> {
    let length = match size {
        LocalSize::Elements(length) => length,
        LocalSize::Bytes(bytes) => u64::from(bytes).div_ceil(stride) as u32,
    };
    let bytes = u64::from(length) * stride;
    if bytes == 0 || bytes > naga::valid::MAX_TYPE_SIZE.into() {
        refuse!(LocalMemory, "`{name}` cannot hold {length} elements, which is {bytes} bytes");
    }
    Ok(length)
}

/// Works back from the expected value of an expression to the override in it. It only guesses:
/// [`check_sizes`] checks what the guesses give.
pub(super) struct Solver<'a> {
    module: &'a Module,
    values: FxHashMap<Handle<Override>, f64>,
}

impl<'a> Solver<'a> {
    pub fn new(module: &'a Module) -> Self {
        Self { module, values: FxHashMap::default() }
    }

    #[cfg(feature = "spirv")]
    pub fn get_value(&self, handle: Handle<Override>) -> Option<f64> {
        self.values.get(&handle).copied()
    }

    fn set_constant(&mut self, handle: Handle<Override>, value: f64) -> Result<()> {
        let item = &self.module.overrides[handle];
        let fits = match self.module.types[item.ty].inner.scalar() {
            Some(naga::Scalar::U32) => f64::from(value as u32) == value,
            Some(naga::Scalar::I32) => f64::from(value as i32) == value,
            _ => value.is_finite(),
        };
        if !fits {
            let name = item.name.as_deref().unwrap_or_default();
            let ty = spell(self.module, item.ty, true);
            refuse!(Type, "override `{name}` is a `{ty}`, which cannot hold {value}");
        }
        self.values.insert(handle, value);
        Ok(())
    }

    fn solve_override(&mut self, handle: Handle<Override>, expected: f64) {
        let item = &self.module.overrides[handle];
        let is_unnamed = item.name.as_ref().is_some_and(|name| name.starts_with(UNNAMED));
        // An override that is derived from others must keep agreeing with them.
        match item.init.filter(|&init| is_unnamed || self.is_derived(init)) {
            Some(init) if !self.values.contains_key(&handle) => self.solve(init, expected),
            _ => _ = self.values.entry(handle).or_insert(expected),
        }
    }

    pub fn solve(&mut self, expression: Handle<Expression>, expected: f64) {
        match self.module.global_expressions[expression] {
            Expression::Override(handle) => self.solve_override(handle, expected),
            Expression::As { expr, .. } => self.solve(expr, expected),
            Expression::Binary { op, left, right } => {
                let (unknown, known) = match (self.value(left), self.value(right), op) {
                    (None, Some(known), _) => (left, known),
                    (Some(known), None, BinaryOperator::Add | BinaryOperator::Multiply) => {
                        (right, known)
                    }
                    _ => return,
                };
                let expected = match op {
                    BinaryOperator::Add => expected - known,
                    BinaryOperator::Subtract => expected + known,
                    BinaryOperator::Multiply => (expected / known).ceil(),
                    BinaryOperator::Divide => expected * known,
                    BinaryOperator::ShiftRight => expected * known.exp2(),
                    BinaryOperator::ShiftLeft => (expected / known.exp2()).ceil(),
                    _ => return,
                };
                self.solve(unknown, expected);
            }
            _ => {}
        }
    }

    fn is_derived(&self, init: Handle<Expression>) -> bool {
        use Expression::{Constant, Literal};
        !matches!(self.module.global_expressions[init], Literal(_) | Constant(_))
    }

    /// The value of a constant, or of an override that has been given one.
    fn value(&self, expression: Handle<Expression>) -> Option<f64> {
        match self.module.global_expressions[expression] {
            Expression::Override(handle) => self.values.get(&handle).copied(),
            Expression::Constant(handle) => self.value(self.module.constants[handle].init),
            Expression::Literal(naga::Literal::U32(value)) => Some(value.into()),
            Expression::Literal(naga::Literal::I32(value)) => Some(value.into()),
            _ => None,
        }
    }
}
