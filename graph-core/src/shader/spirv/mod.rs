//! The SPIR-V front end.
//!
//! SPIRV-Tools validates and normalises a module once. Each specialization of an entry point is
//! then translated to naga IR. naga's own reader is not used: it takes signedness from types instead
//! of opcodes, drops memory scopes and explicit layouts, and cannot size arrays by constants.
//!
//! Translation is an allow-list. An instruction, type, decoration, operand or execution mode that
//! it does not implement is rejected by name.

mod constants;
mod declarations;
mod normalize;
mod parse;
mod specialize;
mod translate;
mod types;

use naga::valid::Capabilities;
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Decoration, Op, StorageClass};

use self::declarations::Declarations;
use self::parse::ParsedModule;
use super::source::{add_context, list_resource_names};
use super::{Declared, Settings, Specialized, causes, limits, overrides, validator};
use crate::{Error, Result};

pub(super) use normalize::decode_words;

type Id = u32;

/// Appended to the name of a combined image sampler to name its sampler.
const SAMPLER_SUFFIX: &str = "_sampler";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SourceLanguage {
    Spirv,
    Glsl,
}

/// A valid SPIR-V module.
#[derive(Debug)]
pub(super) struct Program {
    path: String,
    language: SourceLanguage,
    module: ParsedModule,
    /// The name of each resource and workgroup variable.
    variable_names: FxHashMap<Id, String>,
    /// The names under which each resource variable is bound.
    binding_names: Vec<(Id, String)>,
    /// The `SpecId` of each specialization constant, and its name if it has one.
    constant_names: Vec<(u32, Option<String>)>,
}

impl Program {
    pub fn new(words: &[u32], path: &str, language: SourceLanguage) -> Result<Self> {
        let module = normalize::normalize_module(words, language)
            .and_then(|words| ParsedModule::new(&words));
        let module = module.map_err(|error| add_context(&error, path))?;
        let get_constant_name = |instruction: &parse::Instruction| {
            let id = *instruction.operands.get(1).filter(|_| instruction.op.is_constant())?;
            let spec_id = module.get_decoration(id, Decoration::SpecId)?;
            Some((spec_id, module.get_name(id, None).map(Into::into)))
        };
        let mut program = Self {
            path: path.to_owned(),
            language,
            constant_names: module.declarations.iter().filter_map(get_constant_name).collect(),
            variable_names: FxHashMap::default(),
            binding_names: Vec::new(),
            module,
        };
        program.assign_names();
        // With no choice left to make, an unsupported construct can be reported now.
        if let ([], [entry]) = (&*program.constant_names, &*program.module.entry_points) {
            program.specialize_entry(&entry.name, &Settings::default(), Capabilities::all())?;
        }
        Ok(program)
    }

    fn assign_names(&mut self) {
        let module = &self.module;
        let mut taken = FxHashSet::default();
        for id in module.iter_variable_ids() {
            let name = module.get_name(id, None);
            match module.variables[&id].storage_class {
                StorageClass::Input | StorageClass::Output | StorageClass::Private => continue,
                StorageClass::Workgroup => {
                    self.variable_names.insert(id, name.map_or(format!("%{id}"), Into::into));
                    continue;
                }
                _ => {}
            }
            let pointee = module.get_variable_type(id);
            let (ty, index) = match module.get_declaration(pointee) {
                Some((Op::TypeArray | Op::TypeRuntimeArray, &[_, element, ..])) => (element, "[]"),
                _ => (pointee, ""),
            };
            let (block_name, only_member_name) = match module.get_declaration(ty) {
                Some((Op::TypeStruct, [_, _])) => {
                    (module.get_name(ty, None), module.get_name(ty, Some(0)))
                }
                Some((Op::TypeStruct, _)) => (module.get_name(ty, None), None),
                _ => (None, None),
            };
            let mut candidates =
                list_resource_names([name, only_member_name, block_name], self.get_binding(id));
            let name = candidates.find(|name| taken.insert(name.clone())).unwrap_or_default();
            self.binding_names.push((id, format!("{name}{index}")));
            if let Some((Op::TypeSampledImage, _)) = module.get_declaration(ty) {
                taken.insert(format!("{name}{SAMPLER_SUFFIX}"));
                self.binding_names.push((id, format!("{name}{SAMPLER_SUFFIX}{index}")));
            }
            self.variable_names.insert(id, name);
        }
    }

    fn get_binding(&self, variable: Id) -> Option<naga::ResourceBinding> {
        let group = self.module.get_decoration(variable, Decoration::DescriptorSet).unwrap_or(0);
        let binding = self.module.get_decoration(variable, Decoration::Binding)?;
        Some(naga::ResourceBinding { group, binding })
    }

    fn iter_workgroup_variables(&self) -> impl Iterator<Item = (Id, &String)> {
        let is_workgroup =
            |id: &Id| self.module.variables[id].storage_class == StorageClass::Workgroup;
        self.module
            .iter_variable_ids()
            .filter(is_workgroup)
            .map(|id| (id, &self.variable_names[&id]))
    }

    fn find_workgroup_variable(&self, name: &str) -> Option<Id> {
        self.iter_workgroup_variables().find_map(|(id, known)| (known == name).then_some(id))
    }

    pub fn list_entry_names(&self) -> Vec<String> {
        self.module.entry_points.iter().map(|entry| entry.name.clone()).collect()
    }

    pub fn list_declared_names(&self) -> Declared {
        let mut overrides =
            Vec::from_iter(self.constant_names.iter().filter_map(|it| it.1.clone()));
        let mut spec_ids = Vec::from_iter(self.constant_names.iter().map(|it| it.0));
        spec_ids.sort_unstable();
        spec_ids.dedup();
        overrides.extend(spec_ids.iter().map(u32::to_string));
        Declared {
            resources: self.binding_names.iter().map(|(_, name)| name.clone()).collect(),
            locals: self.iter_workgroup_variables().map(|(_, name)| name.clone()).collect(),
            overrides,
        }
    }

    fn find_entry(&self, name: &str) -> Result<&parse::EntryPoint> {
        let entry = self.module.entry_points.iter().find(|entry| entry.name == name);
        entry.ok_or_else(|| error!(Internal, "`{name}` is not an entry point"))
    }

    /// The resources that the entry point `name` may use, under any specialization.
    pub fn list_used_resources(&self, name: &str) -> Result<Vec<String>> {
        let ids = self.module.collect_referenced_ids(self.find_entry(name)?.function);
        let used = self.binding_names.iter().filter(|(id, _)| ids.contains(id));
        Ok(used.map(|(_, name)| name.clone()).collect())
    }

    /// The `SpecId` of the specialization constant `name`.
    pub fn find_spec_id(&self, name: &str) -> Option<u32> {
        self.constant_names.iter().find(|it| it.1.as_deref() == Some(name)).map(|it| it.0)
    }

    /// Translates the entry point `name`. `settings` identifies constants by their `SpecId`.
    pub fn specialize_entry(
        &self,
        name: &str,
        settings: &Settings,
        capabilities: Capabilities,
    ) -> Result<Specialized> {
        let entry = self.find_entry(name)?;
        let specialize = || {
            let (values, lengths) = specialize::solve_constants(self, entry.function, settings)?;
            let declarations = Declarations::new(&self.module, &values)?;
            let specialized =
                translate::translate_entry(self, entry, &declarations, settings, capabilities)?;
            overrides::check_sizes(&specialized, settings.group, &lengths)?;
            let info = validator(Capabilities::all())
                .validate(&specialized.module)
                .map_err(|e| error!(Shader, "`{}` is invalid: {}", entry.name, causes(&e)))?;
            limits::check_module(&specialized.module, &info)?;
            Ok(specialized)
        };
        specialize().map_err(|error| add_context(&error, &self.path))
    }
}

/// The error for an instruction that is not on the allow-list.
fn create_instruction_error(op: Op) -> Error {
    let name = format!("Op{op:?}");
    let mentions = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let remedy = if mentions(&["Cooperative", "Tensor"]) {
        "use a variant of the shader without cooperative matrices"
    } else if mentions(&["Dref"]) {
        "comparison samplers cannot be bound, so sample the depth and compare it in the shader"
    } else if mentions(&["DPd", "Fwidth", "ImplicitLod", "QueryLod"]) {
        "derivatives are not available, so pass an explicit level or gradient"
    } else if mentions(&["Ptr", "Untyped"]) {
        "access variables through `OpAccessChain`, without variable pointers"
    } else {
        "rewrite the shader without it"
    };
    error!(Unsupported, "`{name}` is not supported; {remedy}")
}
