//! Shaders, their entry points, and the kernels that those become once every override is known.

mod arrays;
mod blocks;
#[cfg(feature = "glsl")]
mod glsl;
mod kernel;
mod layout;
mod limits;
mod overrides;
mod source;
#[cfg(feature = "spirv")]
mod spirv;
mod types;
mod workers;

use std::sync::{Arc, OnceLock};

use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub(crate) use kernel::{HandleVariable, Kernel, Local, Variable, VariableOf};
pub(crate) use layout::{Form, Layout, window_start};
pub use source::MAX_SOURCE_BYTES;
pub(crate) use types::{array_length, has_atomics, local_layout, spell};
pub use workers::{in_background, isolated};

use crate::command::{KernelCommand, Name};
use crate::{Error, Result, Shared};

/// Kernels remembered for each entry point.
const CACHED_KERNELS: usize = 256;

/// A valid shader module.
#[derive(Debug)]
pub struct Shader {
    code: Code,
    declared: Arc<Declared>,
    /// The compute entry points.
    entries: Vec<(String, OnceLock<Shared<Entry>>)>,
}

#[derive(Debug)]
enum Code {
    Naga(Box<naga::Module>),
    /// Becomes naga IR only once its specialization constants are known.
    #[cfg(feature = "spirv")]
    Spirv(Arc<spirv::Program>),
}

/// One entry point, with no override left.
struct Specialized {
    module: naga::Module,
    workgroup_size: [u32; 3],
    /// What the source declares for each buffer that `module` has as an array of words.
    declared_layouts: FxHashMap<naga::Handle<naga::GlobalVariable>, Layout>,
}

/// The names in a whole module, some of which a given entry point does not use.
#[derive(Debug)]
struct Declared {
    resources: Vec<String>,
    locals: Vec<String>,
    overrides: Vec<String>,
}

impl Declared {
    fn from_module(module: &naga::Module) -> Self {
        let list_globals = |is_listed: fn(&naga::GlobalVariable) -> bool| {
            let variables = module.global_variables.iter().filter(|(_, global)| is_listed(global));
            variables.filter_map(|(_, global)| global.name.clone()).collect()
        };
        Self {
            resources: list_globals(kernel::is_resource),
            locals: list_globals(|global| global.space == naga::AddressSpace::WorkGroup),
            overrides: module.overrides.iter().filter_map(|(_, o)| o.name.clone()).collect(),
        }
    }
}

impl Shader {
    fn new(code: Code, declared: Declared, entry_names: Vec<String>) -> Self {
        let entries = entry_names.into_iter().map(|name| (name, OnceLock::new())).collect();
        Self { code, declared: Arc::new(declared), entries }
    }

    fn from_valid(mut module: naga::Module, info: &ModuleInfo) -> Result<Self> {
        limits::check_module(&module, info)?;
        types::check_strides(&module)?;
        module.entry_points.retain(|point| point.stage == naga::ShaderStage::Compute);
        let names = module.entry_points.iter().map(|point| point.name.clone()).collect();
        let declared = Declared::from_module(&module);
        Ok(Self::new(Code::Naga(Box::new(module)), declared, names))
    }

    #[cfg(feature = "spirv")]
    fn from_program(program: spirv::Program) -> Self {
        let (declared, names) = (program.list_declared_names(), program.list_entry_names());
        Self::new(Code::Spirv(Arc::new(program)), declared, names)
    }

    /// The compute entry point of this name.
    pub fn entry(&self, name: &str) -> Result<Shared<Entry>> {
        let Some(index) = self.entries.iter().position(|(known, _)| known == name) else {
            let known = list(self.entries.iter().map(|(name, _)| name));
            let name = name.escape_debug();
            refuse!(Shader, "the shader has no compute entry point `{name}`; it has {known}");
        };
        let (_, cached) = &self.entries[index];
        if let Some(entry) = cached.get() {
            return Ok(entry.clone());
        }
        let (code, used) = match &self.code {
            Code::Naga(module) => isolated(|| {
                let mut module = module.clone();
                module.entry_points = vec![module.entry_points.swap_remove(index)];
                naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
                let used = Declared::from_module(&module);
                Ok((Code::Naga(module), used))
            })?,
            #[cfg(feature = "spirv")]
            Code::Spirv(program) => {
                let resources = program.list_used_resources(name)?;
                (
                    Code::Spirv(program.clone()),
                    Declared { resources, ..program.list_declared_names() },
                )
            }
        };
        let declared = self.declared.clone();
        let entry = Entry { name: name.into(), code, declared, used, kernels: Mutex::default() };
        Ok(cached.get_or_init(|| Shared::new(entry)).clone())
    }
}

/// One compute entry point.
#[derive(Debug)]
pub struct Entry {
    pub name: Name,
    /// A naga module has only this entry point, and what it uses.
    code: Code,
    declared: Arc<Declared>,
    /// Those of `declared` that the entry point may use.
    used: Declared,
    kernels: Mutex<FxHashMap<(Settings, u64), Shared<Kernel>>>,
}

/// The choices that turn an entry point into a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    pub group: Option<[u32; 3]>,
    /// Override values, as the bits of an `f64`.
    pub constants: Vec<(Name, u64)>,
    pub locals: Vec<(Name, LocalSize)>,
    pub for_overwrite: Vec<Name>,
    storage_textures: Vec<(Name, StorageTexture)>,
}

/// What code for a SPIR-V storage image may depend on, of the texture that is bound to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct StorageTexture {
    format: naga::StorageFormat,
    layer_count: u32,
}

/// The size of a workgroup array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LocalSize {
    Elements(u32),
    Bytes(u32),
}

impl Entry {
    /// The kernel that `command` launches, on a device with these capabilities.
    pub(crate) fn specialize(
        &self,
        command: &KernelCommand,
        capabilities: Capabilities,
    ) -> Result<Shared<Kernel>> {
        let settings = Settings {
            storage_textures: self.list_storage_textures(command),
            ..command.settings.clone()
        };
        let key = (settings, capabilities.bits());
        let settings = &key.0;
        if let Some(kernel) = self.kernels.lock().get(&key) {
            return Ok(kernel.clone());
        }
        let declared = &self.declared;
        for (name, _) in &settings.constants {
            check_declared(name, &declared.overrides, "override")?;
        }
        for name in settings.locals.iter().map(|(name, _)| name).chain(&settings.for_overwrite) {
            check_declared(name, &declared.locals, "workgroup variable")?;
        }
        let kernel = isolated(|| {
            let mut specialized = match &self.code {
                Code::Naga(module) => overrides::resolve(module, settings)?,
                #[cfg(feature = "spirv")]
                Code::Spirv(program) => {
                    program.specialize_entry(&self.name, settings, capabilities)?
                }
            };
            arrays::make_plain(&mut specialized.module);
            Kernel::new(self.name.clone(), specialized, settings, capabilities)
        })?;
        let mut kernels = self.kernels.lock();
        if kernels.len() >= CACHED_KERNELS {
            kernels.clear();
        }
        Ok(kernels.entry(key).or_insert_with(|| Shared::new(kernel)).clone())
    }

    fn list_storage_textures(&self, command: &KernelCommand) -> Vec<(Name, StorageTexture)> {
        let arguments = command.arguments.iter().filter(|_| !matches!(self.code, Code::Naga(_)));
        let textures = arguments.filter_map(|(name, argument)| {
            let texture = argument.view()?.texture()?;
            let layer_count =
                if texture.dimension == naga::ImageDimension::D2 { texture.size[2] } else { 1 };
            Some((name.clone(), StorageTexture { format: texture.storage.first()?.0, layer_count }))
        });
        textures.collect()
    }

    /// A specialization constant has a name and an id, and is set under its id by either.
    pub(crate) fn resolve_constant_name(&self, name: Name) -> Name {
        match &self.code {
            #[cfg(feature = "spirv")]
            Code::Spirv(program) if let Some(id) = program.find_spec_id(&name) => {
                id.to_string().into()
            }
            _ => name,
        }
    }

    pub(crate) fn uses_override(&self, name: &str) -> bool {
        is_declared(name, &self.used.overrides)
    }

    /// Whether the shader has a resource of this name, and this entry point does not use it.
    pub fn ignores(&self, name: &str) -> bool {
        is_declared(name, &self.declared.resources) && !is_declared(name, &self.used.resources)
    }

    /// Checks that the shader, if not this entry point, has a resource of this name.
    pub(crate) fn check_resource(&self, name: &str) -> Result<()> {
        check_declared(name, &self.declared.resources, "resource variable")
    }
}

/// An array of descriptors is declared as `name[]`, and its elements are `name[0]` and so on.
fn is_declared(name: &str, declared: &[String]) -> bool {
    let element = name.strip_suffix(']').and_then(|name| name.rsplit_once('['));
    let array = element.filter(|(_, index)| index.parse::<u32>().is_ok()).map(|(array, _)| array);
    declared
        .iter()
        .any(|known| known == name || array.is_some() && known.strip_suffix("[]") == array)
}

fn check_declared(name: &str, declared: &[String], noun: &str) -> Result<()> {
    if !is_declared(name, declared) {
        let (name, known) = (name.escape_debug(), list(declared));
        refuse!(Binding, "the shader has no {noun} `{name}`; it has {known}");
    }
    Ok(())
}

/// Names for an error message.
pub(crate) fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |name: &str| format!("`{}`", name.escape_debug());
    let names: Vec<_> = names.into_iter().map(|name| quote(name.as_ref())).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

fn validator(capabilities: Capabilities) -> Validator {
    // Resources bind by name and are numbered afresh, so the shader's own numbers may clash.
    Validator::new(ValidationFlags::all() - ValidationFlags::BINDINGS, capabilities)
}

/// Validates a module whose overrides are all resolved.
pub(crate) fn validate(
    module: &naga::Module,
    capabilities: Capabilities,
    refusal: impl FnOnce(String) -> Error,
) -> Result<ModuleInfo> {
    validator(capabilities).validate_resolved_overrides(module).map_err(|e| refusal(causes(&e)))
}

/// An error and its sources, on one line.
pub fn causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
