//! Translates one specialization of a SPIR-V entry point to a naga module.
//!
//! How a variable is declared depends on how it is used: atomically, for writing, outside naga's
//! scope of its definition. Translation records such [`Requirements`] as it finds them, and is
//! repeated until a pass finds no new one. Only that last pass yields a valid module.

mod arithmetic;
mod atomics;
mod barriers;
mod bits;
mod composites;
mod control_flow;
mod functions;
mod glsl_std;
mod image_types;
mod images;
mod memory;
mod naga_types;
mod numbers;
mod packed;
mod reductions;
mod sampling;
mod subgroups;
mod switches;
mod values;
mod variables;

use std::collections::{BTreeMap, BTreeSet};

use naga::valid::Capabilities;
use naga::{Handle, Module};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::Op;

use self::control_flow::ControlFlow;
use self::functions::FunctionKey;
use self::values::{Definition, Value};
use self::variables::{Global, Resource};
use super::declarations::Declarations;
use super::parse::{EntryPoint, Function, Instruction};
use super::specialize::find_workgroup_size;
use super::types::Type;
use super::{Id, Program, create_instruction_error};
use crate::Result;
use crate::lower::builder::{Builder, Expr};
use crate::shader::{Layout, Settings, Specialized, limits};

pub(super) use naga_types::get_workgroup_stride;

/// How the entry point uses a global variable.
#[derive(Clone, Debug, Default, PartialEq)]
struct Usage {
    is_read: bool,
    is_written: bool,
    is_coherent: bool,
    is_volatile: bool,
    /// Whether an atomic operation needs the buffer declared as an array of words.
    needs_packing: bool,
    /// The struct member indices that lead to each scalar with an atomic access.
    atomic_paths: BTreeSet<Vec<u32>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Requirements {
    usages: BTreeMap<Resource, Usage>,
    /// Values that are used outside the naga block that computes them.
    spilled_values: FxHashSet<Id>,
    /// Function variables that are written after being initialised with a constant array.
    mutable_variables: FxHashSet<Id>,
    /// The kinds of memory that a barrier orders across workgroups.
    has_device_buffer_fence: bool,
    has_device_image_fence: bool,
}

/// The state that the functions of one pass share.
struct Context<'a> {
    program: &'a Program,
    declarations: &'a Declarations<'a>,
    settings: &'a Settings,
    capabilities: Capabilities,
    /// What earlier passes found. This pass generates code from it.
    known: &'a Requirements,
    /// `known`, and what this pass has found so far.
    found: Requirements,
    globals: BTreeMap<Resource, Global>,
    builtins: BTreeMap<spirv::BuiltIn, Handle<naga::GlobalVariable>>,
    declared_layouts: FxHashMap<Handle<naga::GlobalVariable>, Layout>,
    /// `None` while the function is being translated.
    functions: FxHashMap<FunctionKey, Option<Handle<naga::Function>>>,
    /// The expressions of the functions that are complete.
    expression_count: usize,
}

/// Translates one function.
struct Translator<'t, 'a> {
    builder: Builder<'t>,
    context: &'t mut Context<'a>,
    function: &'a Function,
    definitions: FxHashMap<Id, Definition>,
    /// Evaluates the constants, and initialises variables, before the function's body.
    prologue: naga::Block,
    /// The naga variable of each function variable and `OpPhi`.
    local_variables: FxHashMap<Id, Expr>,
    /// The naga variable that holds each constant array that is indexed through a variable.
    constant_arrays: FxHashMap<Id, Expr>,
    control_flow: ControlFlow,
    /// The file and line of the latest `OpLine`.
    source_line: Option<(Id, u32)>,
}

pub(super) fn translate_entry(
    program: &Program,
    entry: &EntryPoint,
    declarations: &Declarations<'_>,
    settings: &Settings,
    capabilities: Capabilities,
) -> Result<Specialized> {
    let [x, y, z] = find_workgroup_size(&program.module, entry.function)?
        .map(|size| size.evaluate_size(declarations));
    let workgroup_size = [x?, y?, z?];
    let mut known = Requirements::default();
    loop {
        let mut module = Module::default();
        let mut context = Context {
            program,
            declarations,
            settings,
            capabilities,
            known: &known,
            found: known.clone(),
            globals: BTreeMap::new(),
            builtins: BTreeMap::new(),
            declared_layouts: FxHashMap::default(),
            functions: FxHashMap::default(),
            expression_count: 0,
        };
        let function = functions::translate_entry_function(&mut module, &mut context, entry)?;
        let Context { found, declared_layouts, .. } = context;
        if found != known {
            known = found;
            continue;
        }
        module.entry_points.push(naga::EntryPoint {
            name: entry.name.clone(),
            stage: naga::ShaderStage::Compute,
            early_depth_test: None,
            // naga rejects subgroup ids in a workgroup of several dimensions. Lowering handles those.
            workgroup_size: [1; 3],
            workgroup_size_overrides: None,
            function,
            mesh_info: None,
            task_payload: None,
            incoming_ray_payload: None,
        });
        return Ok(Specialized { module, workgroup_size, declared_layouts });
    }
}

/// An instruction that has a result.
#[derive(Clone, Copy)]
struct Operation<'o> {
    op: Op,
    id: Id,
    result_type: &'o Type,
    operands: &'o [u32],
}

impl<'a> Translator<'_, 'a> {
    fn translate_instructions(&mut self, instructions: &[Instruction]) -> Result<()> {
        let is_barrier = |it: &Instruction| matches!(it.op, Op::ControlBarrier | Op::MemoryBarrier);
        let is_line_or_barrier = |it: &Instruction| is_barrier(it) || it.op == Op::Line;
        for run in instructions.chunk_by(|a, b| is_line_or_barrier(a) && is_line_or_barrier(b)) {
            for instruction in run.iter().filter(|instruction| !is_barrier(instruction)) {
                self.translate_instruction(instruction)?;
            }
            self.translate_barriers(run)?;
            let count = self.context.expression_count + self.builder.function.expressions.len();
            limits::check_inlined_size(count as u64, "the entry point")?;
        }
        Ok(())
    }

    fn translate_instruction(&mut self, instruction: &Instruction) -> Result<()> {
        match (instruction.op, &instruction.operands[..]) {
            (Op::Nop | Op::AssumeTrueKHR, _) => {}
            (Op::Line, &[file, line, _]) => self.source_line = Some((file, line)),
            (Op::Store, &[pointer, value, ref access @ ..]) => {
                self.translate_store(pointer, value, access)?;
            }
            (Op::CopyMemory, &[target, source, ref access @ ..]) => {
                self.translate_copy(target, source, access)?;
            }
            (Op::AtomicStore, operands) => _ = self.translate_atomic(Op::AtomicStore, operands)?,
            (Op::ImageWrite, &[image, coordinate, texel, ref options @ ..]) => {
                self.translate_image_write(image, coordinate, texel, options)?;
            }
            (op, &[ty, id, ref operands @ ..]) if self.context.declarations.is_type(ty) => {
                let result_type = self.get_type(ty)?;
                let value =
                    self.translate_operation(Operation { op, id, result_type, operands })?;
                self.define_value(id, value)?;
            }
            (op, _) => return Err(create_instruction_error(op)),
        }
        Ok(())
    }

    fn translate_operation(&mut self, operation: Operation<'_>) -> Result<Value> {
        // Each returns `None` for an instruction of another group.
        let groups = [
            Self::translate_memory_operation,
            Self::translate_arithmetic_operation,
            Self::translate_composite_operation,
            Self::translate_bit_operation,
            Self::translate_extended_operation,
            Self::translate_atomic_operation,
            Self::translate_subgroup_operation,
            Self::translate_image_operation,
            Self::translate_call_operation,
        ];
        for translate_group in groups {
            if let Some(value) = translate_group(self, operation)? {
                return Ok(value);
            }
        }
        Err(create_instruction_error(operation.op))
    }

    fn get_type(&self, id: Id) -> Result<&'a Type> {
        self.context.declarations.get_type(id)
    }

    /// The value of an operand that must be a constant, such as a scope.
    fn get_constant_word(&self, id: Id) -> Result<u32> {
        Ok(self.context.declarations.get_integer(id)? as u32)
    }
}
