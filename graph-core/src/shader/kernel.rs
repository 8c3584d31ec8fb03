//! An entry point with every override resolved, and what it needs from a node.

use naga::common::wgsl::TypeContext;
use naga::valid::{Capabilities, FunctionInfo, GlobalUse, ModuleInfo};
use naga::{
    AddressSpace, Barrier, Binding, Block, BuiltIn, Expression, Function, Handle, Module, Statement,
};

use super::blocks::inner_blocks;
use super::{Layout, Settings, Specialized, local_layout};
use crate::Result;
use crate::command::Name;
use crate::texture::Image;

/// wgpu rounds each workgroup variable up to this before it checks the total.
const LOCAL_ROUNDING: u64 = 16;

#[derive(Debug)]
pub(crate) struct Kernel {
    pub name: Name,
    pub module: Module,
    pub info: ModuleInfo,
    pub group: [u32; 3],
    /// The storage and uniform variables that the kernel uses.
    pub variables: Vec<Variable>,
    /// The textures and samplers that the kernel uses.
    pub handles: Vec<HandleVariable>,
    /// Whether there are any. Such a kernel is lowered only as a program of its own, with one call.
    pub uses_textures: bool,
    /// The workgroup variables that the kernel uses.
    pub locals: Vec<Local>,
    pub builtins: Vec<BuiltIn>,
    pub has_barrier: bool,
    /// Whether it orders its buffer accesses for other workgroups, and so may wait for them.
    pub has_device_fence: bool,
    /// A high guess at the instructions that one invocation executes.
    pub weight: u64,
    /// The number of expressions.
    pub size: usize,
    /// How deeply its statements nest, through calls too.
    depth: usize,
    /// The bytes of all function and private variables.
    pub private_bytes: u64,
    pub summaries: crate::optimize::analysis::Summaries,
}

/// A kernel, and the index of one of its variables.
pub(crate) type VariableOf = (crate::Shared<Kernel>, usize);

#[derive(Debug)]
pub(crate) struct Variable {
    pub name: Name,
    pub handle: Handle<naga::GlobalVariable>,
    pub writes: bool,
    /// Whether the kernel asks for its length.
    pub is_measured: bool,
    pub layout: Layout,
}

#[derive(Debug)]
pub(crate) struct HandleVariable {
    pub name: Name,
    pub handle: Handle<naga::GlobalVariable>,
    pub type_name: String,
    /// `None` for a sampler.
    pub image: Option<Image>,
}

impl HandleVariable {
    fn new(name: Name, handle: Handle<naga::GlobalVariable>, module: &Module) -> Result<Self> {
        let ty = module.global_variables[handle].ty;
        let type_name = module.to_ctx().type_to_string(ty);
        let image = match module.types[ty].inner {
            naga::TypeInner::Sampler { comparison: false } => None,
            naga::TypeInner::Image { dim, arrayed, class }
                if class != naga::ImageClass::External =>
            {
                Some(Image { dimension: dim, arrayed, class })
            }
            _ => refuse!(
                Unsupported,
                "`{name}` is a `{type_name}`; only buffers, textures and plain samplers can be bound"
            ),
        };
        Ok(Self { name, handle, type_name, image })
    }

    pub fn writes(&self) -> bool {
        self.image.is_some_and(Image::writes)
    }
}

#[derive(Debug)]
pub(crate) struct Local {
    pub name: Name,
    pub handle: Handle<naga::GlobalVariable>,
    pub bytes: u64,
    pub zeroed: bool,
}

impl Local {
    /// Where the driver caps loop iterations, a lane zeroes with this many stores written out, and
    /// loops over such stretches. With no loop at all, lavapipe takes minutes over a large array.
    pub const ZEROING_STRETCH: u32 = 128;

    /// The most iterations that a group of `lanes` then spends on it.
    pub fn zeroing_iterations(&self, lanes: u32) -> u64 {
        // No store is narrower than two bytes, and each loop has a last pass that only leaves.
        let stores = (self.bytes / 2).div_ceil(lanes.into());
        2 * (stores / u64::from(Self::ZEROING_STRETCH))
    }
}

pub(super) fn is_resource(global: &naga::GlobalVariable) -> bool {
    !matches!(global.space, AddressSpace::WorkGroup | AddressSpace::Private)
}

impl Kernel {
    pub(super) fn new(
        name: Name,
        Specialized { module, workgroup_size, mut declared_layouts }: Specialized,
        settings: &Settings,
        capabilities: Capabilities,
    ) -> Result<Self> {
        // A `var<immediate>` becomes an argument like any other, so it needs no device support.
        let info = super::validate(&module, capabilities | Capabilities::IMMEDIATES, |why| {
            error!(Unsupported, "this device cannot run `{name}`: {why}")
        })?;
        let (mut variables, mut handles, mut locals) = (Vec::new(), Vec::new(), Vec::new());
        for (handle, global) in module.global_variables.iter() {
            let name = Name::from(global.name.as_deref().unwrap_or_default());
            let ty = &module.types[global.ty].inner;
            if global.space == AddressSpace::WorkGroup {
                let bytes = local_layout(&module, global.ty).size.next_multiple_of(LOCAL_ROUNDING);
                let zeroed = !settings.for_overwrite.contains(&name);
                locals.push(Local { name, handle, bytes, zeroed });
            } else if global.space == AddressSpace::Handle
                || matches!(ty, naga::TypeInner::BindingArray { .. })
            {
                handles.push(HandleVariable::new(name, handle, &module)?);
            } else if is_resource(global) {
                let uses = info.get_entry_point(0)[handle];
                let writes = uses.intersects(GlobalUse::WRITE | GlobalUse::ATOMIC);
                let mut layout = Layout::new(&module, global.ty, is_used_whole(&module, handle));
                if let Some(declared) = declared_layouts.remove(&handle) {
                    layout.set_declared(declared);
                }
                variables.push(Variable {
                    name,
                    handle,
                    writes,
                    is_measured: uses.contains(GlobalUse::QUERY),
                    layout,
                });
            }
        }
        let has_barrier = any_statement(&module, |statement| {
            use Statement::{ControlBarrier, WorkGroupUniformLoad};
            matches!(statement, ControlBarrier(_) | WorkGroupUniformLoad { .. })
        });
        let has_device_fence = any_statement(
            &module,
            |statement| matches!(statement, Statement::MemoryBarrier(flags) if flags.contains(Barrier::STORAGE)),
        );
        Ok(Self {
            name,
            has_device_fence,
            group: workgroup_size,
            builtins: builtins(&module),
            weight: over_calls(&module, weight),
            size: functions(&module).map(|function| function.expressions.len()).sum(),
            depth: over_calls(&module, depth),
            summaries: Default::default(),
            private_bytes: private_bytes(&module),
            variables,
            uses_textures: !handles.is_empty(),
            handles,
            locals,
            has_barrier,
            module,
            info,
        })
    }

    pub fn entry(&self) -> (&Function, &FunctionInfo) {
        (&self.module.entry_points[0].function, self.info.get_entry_point(0))
    }

    /// Whether it can be analysed on the caller's stack, without that of a compiler thread.
    pub fn is_shallow(&self) -> bool {
        self.size < 200 && self.depth <= 16
    }

    pub fn group_invocations(&self) -> u32 {
        self.group.iter().fold(1, |total, &size| total.saturating_mul(size))
    }

    pub fn local_bytes(&self) -> u64 {
        self.locals.iter().map(|local| local.bytes).sum()
    }
}

fn functions(module: &Module) -> impl Iterator<Item = &Function> {
    let helpers = module.functions.iter().map(|(_, function)| function);
    helpers.chain([&module.entry_points[0].function])
}

fn private_bytes(module: &Module) -> u64 {
    let locals = functions(module)
        .flat_map(|function| function.local_variables.iter())
        .map(|(_, local)| local.ty);
    let globals =
        module.global_variables.iter().filter(|(_, global)| global.space == AddressSpace::Private);
    locals.chain(globals.map(|(_, global)| global.ty)).map(|ty| local_layout(module, ty).size).sum()
}

fn any_statement(module: &Module, mut test: impl FnMut(&Statement) -> bool) -> bool {
    functions(module).any(|function| naga::proc::any_statement(&function.body, &mut test))
}

fn is_used_whole(module: &Module, global: Handle<naga::GlobalVariable>) -> bool {
    functions(module).any(|function| {
        let is_it = |pointer| function.expressions[pointer] == Expression::GlobalVariable(global);
        let mut expressions = function.expressions.iter();
        expressions.any(|(_, e)| matches!(*e, Expression::Load { pointer } if is_it(pointer)))
            || naga::proc::any_statement(
                &function.body,
                &mut |s| matches!(*s, Statement::Store { pointer, .. } if is_it(pointer)),
            )
    })
}

fn builtins(module: &Module) -> Vec<BuiltIn> {
    let mut bindings = Vec::new();
    for argument in &module.entry_points[0].function.arguments {
        bindings.push(&argument.binding);
        if let naga::TypeInner::Struct { members, .. } = &module.types[argument.ty].inner {
            bindings.extend(members.iter().map(|member| &member.binding));
        }
    }
    let builtin = |binding: &Option<Binding>| match binding {
        Some(Binding::BuiltIn(builtin)) => Some(*builtin),
        _ => None,
    };
    bindings.into_iter().filter_map(builtin).collect()
}

/// The entry point's `measure`, which is given those of the functions before it.
fn over_calls<T: Default>(module: &Module, measure: fn(&Block, &[T]) -> T) -> T {
    // A function comes after all that it calls.
    let mut measures = Vec::new();
    for function in functions(module) {
        measures.push(measure(&function.body, &measures));
    }
    measures.pop().unwrap_or_default()
}

fn weight(block: &Block, callees: &[u64]) -> u64 {
    /// The iterations that a loop is taken to run.
    const TRIPS: u64 = 256;
    let of = |block: &Block| weight(block, callees);
    let statement = |statement: &Statement| match statement {
        Statement::Emit(range) => range.index_range().len() as u64,
        Statement::Block(_) | Statement::If { .. } | Statement::Switch { .. } => {
            inner_blocks(statement).map(of).max().unwrap_or(0)
        }
        Statement::Loop { body, continuing, .. } => {
            of(body).saturating_add(of(continuing)).saturating_mul(TRIPS)
        }
        Statement::Call { function, .. } => callees[function.index()],
        _ => 1,
    };
    block.iter().map(statement).fold(1, u64::saturating_add)
}

fn depth(block: &Block, callees: &[usize]) -> usize {
    let below = |statement: &Statement| match statement {
        Statement::Call { function, .. } => Some(callees[function.index()]),
        _ => inner_blocks(statement).map(|inner| depth(inner, callees)).max(),
    };
    1 + block.iter().filter_map(below).max().unwrap_or(0)
}
