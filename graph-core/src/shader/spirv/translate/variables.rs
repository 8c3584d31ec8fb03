//! Declares global variables when they are first used, and initialises them.

use naga::{AddressSpace, Binding, Handle, MemoryDecorations, StorageAccess};
use spirv::{BuiltIn, Decoration, StorageClass};

use super::naga_types::{Atomics, add_natural_type, add_numeric_type, has_natural_layout};
use super::numbers::Number;
use super::{Context, Translator, Usage, packed};
use crate::Result;
use crate::lower::builder::Var;
use crate::shader::spirv::constants::Constant;
use crate::shader::spirv::parse::{Variable, decode_enumerant};
use crate::shader::spirv::types::{NumericType, Type};
use crate::shader::spirv::{Id, SAMPLER_SUFFIX};

/// A global variable, or the part of one that is bound on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Resource {
    pub variable: Id,
    /// The index in an array of descriptors.
    pub element: Option<u32>,
    /// Whether it is the sampler of a combined image sampler.
    pub is_combined_sampler: bool,
}

impl Resource {
    pub fn from_variable(variable: Id) -> Self {
        Self { variable, element: None, is_combined_sampler: false }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Global {
    pub handle: Var,
    pub is_packed: bool,
}

static NO_USAGE: Usage = Usage {
    is_read: false,
    is_written: false,
    is_coherent: false,
    is_volatile: false,
    needs_packing: false,
    atomic_paths: std::collections::BTreeSet::new(),
};

impl<'a> Context<'a> {
    pub fn get_variable(&self, resource: Resource) -> &'a Variable {
        &self.program.module.variables[&resource.variable]
    }

    pub fn is_buffer(&self, resource: Resource) -> bool {
        use StorageClass::{PushConstant, StorageBuffer, Uniform};
        matches!(self.get_variable(resource).storage_class, StorageBuffer | Uniform | PushConstant)
    }

    pub fn is_descriptor(&self, resource: Resource) -> bool {
        self.is_buffer(resource)
            || self.get_variable(resource).storage_class == StorageClass::UniformConstant
    }

    pub fn get_resource_type(&self, resource: Resource) -> Result<Type> {
        let ty = self.declarations.get_pointee_type(self.get_variable(resource).pointer_type)?;
        resource.element.map_or_else(|| Ok(ty.clone()), |index| ty.get_part(index))
    }

    pub fn format_name(&self, resource: Resource) -> String {
        let name = self.program.variable_names.get(&resource.variable).map_or("", String::as_str);
        let suffix = if resource.is_combined_sampler { SAMPLER_SUFFIX } else { "" };
        let index = resource.element.map(|index| format!("[{index}]")).unwrap_or_default();
        format!("{name}{suffix}{index}")
    }

    pub fn get_usage(&self, resource: Resource) -> &'a Usage {
        self.known.usages.get(&resource).unwrap_or(&NO_USAGE)
    }

    pub fn record_usage(&mut self, resource: Resource) -> &mut Usage {
        self.found.usages.entry(resource).or_default()
    }

    pub fn get_atomics(&self, resource: Resource) -> Atomics<'a> {
        Atomics {
            paths: &self.get_usage(resource).atomic_paths,
            keeps_floats: self.is_buffer(resource),
        }
    }

    /// The used buffers that have the descriptor of `resource`, itself included.
    fn list_aliases(&self, resource: Resource) -> Vec<(Resource, &'a Usage)> {
        let get_descriptor =
            |it: Resource| Some((self.program.get_binding(it.variable)?, it.element));
        let descriptor = get_descriptor(resource);
        let is_alias =
            |it| it == resource || descriptor.is_some() && get_descriptor(it) == descriptor;
        let usages = self.known.usages.iter().map(|(&resource, usage)| (resource, usage));
        usages.filter(|&(other, _)| is_alias(other) && self.is_buffer(other)).collect()
    }

    /// A buffer that is written can be bound to several variables only if they have one type.
    fn needs_common_type(&self, aliases: &[(Resource, &Usage)]) -> bool {
        let get_contents = |&(resource, usage): &(Resource, &Usage)| {
            let Ok(Type::Struct(block)) = self.get_resource_type(resource) else { return None };
            let members = block.members.iter().map(|member| (member.ty.clone(), member.offset));
            Some((Vec::from_iter(members), usage.atomic_paths.clone(), usage.needs_packing))
        };
        aliases.iter().any(|(_, usage)| usage.is_written)
            && aliases.windows(2).any(|pair| get_contents(&pair[0]) != get_contents(&pair[1]))
    }
}

impl Translator<'_, '_> {
    pub(super) fn get_global(&mut self, resource: Resource) -> Result<Global> {
        if let Some(&global) = self.context.globals.get(&resource) {
            return Ok(global);
        }
        let ty = self.context.get_resource_type(resource)?;
        self.record_decorations(resource, &ty);
        let (module, mut is_packed) = (&self.context.program.module, false);
        let handle = match self.context.get_variable(resource).storage_class {
            _ if self.context.is_buffer(resource) => {
                let handle;
                (handle, is_packed) = self.declare_buffer(resource, &ty)?;
                handle
            }
            StorageClass::UniformConstant => self.declare_handle(resource, &ty)?,
            StorageClass::Private | StorageClass::Input => {
                let ty = self.get_value_type(&ty)?;
                self.builder.global(AddressSpace::Private, ty)
            }
            StorageClass::Workgroup => {
                if matches!(&ty, Type::Struct(ty) if module.has_decoration(ty.id, Decoration::Block))
                {
                    refuse!(
                        Unsupported,
                        "`shared` blocks (`WorkgroupMemoryExplicitLayoutKHR`) are not supported; \
                         declare one `shared` array, and convert its elements"
                    );
                }
                let atomics = self.context.get_atomics(resource);
                let ty = add_natural_type(self.builder.module, &ty, atomics, &[])?;
                self.builder.global(AddressSpace::WorkGroup, ty)
            }
            other => refuse!(
                Unsupported,
                "the storage class `{other:?}` is not supported; use a `buffer` block"
            ),
        };
        let global = &mut self.builder.module.global_variables[handle];
        global.name = Some(self.context.format_name(resource)).filter(|name| !name.is_empty());
        self.context.globals.insert(resource, Global { handle, is_packed });
        Ok(Global { handle, is_packed })
    }

    /// naga decorates whole variables, so a decoration of one member applies to all.
    fn record_decorations(&mut self, resource: Resource, ty: &Type) {
        let module = &self.context.program.module;
        let [is_coherent, is_volatile] =
            [Decoration::Coherent, Decoration::Volatile].map(|decoration| {
                module.has_decoration(resource.variable, decoration)
                    || ty.any_member(&|id, index| {
                        module.get_member_decoration(id, index, decoration).is_some()
                    })
            });
        let usage = self.context.record_usage(resource);
        usage.is_coherent |= is_coherent;
        usage.is_volatile |= is_volatile;
    }

    /// Uniform blocks and push constants are declared as read-only storage, as lowering binds them.
    fn declare_buffer(&mut self, resource: Resource, ty: &Type) -> Result<(Var, bool)> {
        let (usage, module) = (self.context.get_usage(resource), &mut *self.builder.module);
        let mut scratch = naga::Module::default();
        let natural = add_natural_type(&mut scratch, ty, Atomics::NONE, &[])?;
        let aliases = self.context.list_aliases(resource);
        let is_packed = usage.needs_packing
            || !has_natural_layout(&scratch, ty, natural)
            || self.context.needs_common_type(&aliases);
        let (handle, declared_layout): (Handle<naga::Type>, _) = if is_packed {
            let is_atomic = aliases.iter().any(|(_, usage)| !usage.atomic_paths.is_empty());
            let (words, layout) = packed::add_word_array(module, ty, is_atomic)?;
            (words, Some(layout))
        } else {
            (add_natural_type(module, ty, self.context.get_atomics(resource), &[])?, None)
        };
        let mut access = StorageAccess::LOAD;
        access.set(StorageAccess::STORE, usage.is_written);
        let global = self.builder.global(AddressSpace::Storage { access }, handle);
        let decorations = &mut self.builder.module.global_variables[global].memory_decorations;
        // A fence orders accesses across workgroups only on coherent variables.
        let is_fenced = usage.is_written && self.context.known.has_device_buffer_fence;
        decorations.set(MemoryDecorations::COHERENT, usage.is_coherent || is_fenced);
        decorations.set(MemoryDecorations::VOLATILE, usage.is_volatile);
        self.context.declared_layouts.extend(declared_layout.map(|layout| (global, layout)));
        Ok((global, is_packed))
    }

    /// Loads a built-in that naga has, from a private variable that the entry point sets.
    pub(super) fn load_builtin(&mut self, builtin: BuiltIn) -> Result<Number> {
        let (_, ty) = get_naga_builtin(builtin)?;
        let handle = add_numeric_type(self.builder.module, ty);
        let declare_variable = || self.builder.global(AddressSpace::Private, handle);
        let variable = *self.context.builtins.entry(builtin).or_insert_with(declare_variable);
        Ok(Number { expr: self.builder.read(variable), ty })
    }

    /// Sets the input and private variables. Call it last, for the entry point.
    pub(super) fn initialize_globals(&mut self) -> Result<()> {
        let mut stores = Vec::new();
        self.builder.open();
        for (resource, global) in self.context.globals.clone() {
            let variable = self.context.get_variable(resource);
            match (variable.storage_class, variable.initializer) {
                (StorageClass::Input, _) => {
                    stores.push((global.handle, self.load_input(resource)?.expr))
                }
                (StorageClass::Private, Some(initializer)) => {
                    let (ty, constant) = self.context.declarations.get_constant(initializer)?;
                    stores.push((global.handle, self.create_constant(ty, constant)?.expr));
                }
                (_, None) => {}
                // Lowering zeroes workgroup memory.
                (StorageClass::Workgroup, Some(initializer))
                    if let (_, Constant::Bits(0)) =
                        self.context.declarations.get_constant(initializer)? => {}
                (class, Some(_)) => refuse!(
                    Unsupported,
                    "the `{class:?}` variable `{}` has an initializer; assign the value in the shader",
                    self.context.format_name(resource)
                ),
            }
        }
        stores.into_iter().for_each(|(variable, value)| self.builder.write(variable, value));
        let initialization = self.builder.close();
        for (builtin, variable) in self.context.builtins.clone() {
            let argument = self.add_builtin_parameter(builtin)?;
            self.builder.write(variable, argument.expr);
        }
        self.builder.push(naga::Statement::Block(initialization));
        Ok(())
    }

    fn add_builtin_parameter(&mut self, builtin: BuiltIn) -> Result<Number> {
        let (builtin, ty) = get_naga_builtin(builtin)?;
        let handle = add_numeric_type(self.builder.module, ty);
        Ok(Number { expr: self.add_parameter(handle, Some(Binding::BuiltIn(builtin))), ty })
    }

    fn load_input(&mut self, resource: Resource) -> Result<Number> {
        let ty = self.context.get_resource_type(resource)?.as_numeric()?;
        let Some(builtin) =
            self.context.program.module.get_decoration(resource.variable, Decoration::BuiltIn)
        else {
            refuse!(
                Unsupported,
                "an `Input` variable is not a built-in; pass it in a uniform block"
            );
        };
        let builtin = decode_enumerant(BuiltIn::from_u32, builtin)?;
        let value = match self.create_subgroup_mask(builtin)? {
            Some(mask) => mask,
            None if builtin == BuiltIn::DeviceIndex => self.create_u32(0),
            None => self.load_builtin(builtin)?,
        };
        Ok(self.convert_to(value, ty.scalar))
    }
}

fn get_naga_builtin(builtin: BuiltIn) -> Result<(naga::BuiltIn, NumericType)> {
    use naga::BuiltIn as N;
    let (scalar, vector) = (NumericType::U32, NumericType::from_count(naga::Scalar::U32, 3)?);
    Ok(match builtin {
        BuiltIn::GlobalInvocationId => (N::GlobalInvocationId, vector),
        BuiltIn::LocalInvocationId => (N::LocalInvocationId, vector),
        BuiltIn::WorkgroupId => (N::WorkGroupId, vector),
        BuiltIn::NumWorkgroups => (N::NumWorkGroups, vector),
        BuiltIn::LocalInvocationIndex => (N::LocalInvocationIndex, scalar),
        BuiltIn::SubgroupSize => (N::SubgroupSize, scalar),
        BuiltIn::SubgroupLocalInvocationId => (N::SubgroupInvocationId, scalar),
        BuiltIn::SubgroupId => (N::SubgroupId, scalar),
        BuiltIn::NumSubgroups => (N::NumSubgroups, scalar),
        other => refuse!(
            Unsupported,
            "the built-in `{other:?}` is not supported; pass the value with `arg`"
        ),
    })
}
