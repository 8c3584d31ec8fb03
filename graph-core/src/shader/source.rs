//! The languages that a shader can come in. Every resource of each gets a name.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use naga::valid::Capabilities;
use naga::{Module, ResourceBinding, TypeInner};
use rustc_hash::FxHashSet;

#[cfg(feature = "spirv")]
use super::spirv::{Program, SourceLanguage, decode_words};
use super::{Shader, causes, isolated, kernel, limits, validator};
use crate::Result;

/// The longest shader source, in bytes.
pub const MAX_SOURCE_BYTES: usize = 4 << 20;

impl Shader {
    /// Reads a file, whose extension gives the language. Any unknown one means WGSL.
    pub fn from_file(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|e| error!(Shader, "{name} cannot be read: {e}").caused_by(e.into()))?;
        check_size(&bytes, &name)?;
        let text = || encoding_rs::UTF_8.decode(&bytes).0;
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            #[cfg(feature = "spirv")]
            Some("spv") => Self::spirv(&bytes, &name),
            #[cfg(not(feature = "spirv"))]
            Some("spv") => refuse!(Unsupported, "{name} needs the cargo feature `spirv`"),
            #[cfg(feature = "glsl")]
            Some("comp" | "glsl") => Self::glsl(&text(), &name),
            #[cfg(not(feature = "glsl"))]
            Some("comp" | "glsl") => refuse!(Unsupported, "{name} needs the cargo feature `glsl`"),
            _ => Self::wgsl(&text(), &name),
        }
    }

    /// Parses WGSL. Errors give `path` as its origin.
    pub fn wgsl(source: &str, path: &str) -> Result<Self> {
        let source = &normalize_text(source, path)?;
        limits::check_text(source, path)?;
        isolated(|| {
            let module = parse_wgsl(source, path)?;
            let info = validator(Capabilities::all())
                .validate(&module)
                .map_err(|e| error!(Shader, "{}", e.emit_to_string_with_path(source, path)))?;
            Self::from_valid(named(module), &info)
        })
    }

    /// Compiles a GLSL compute shader.
    #[cfg(feature = "glsl")]
    pub fn glsl(source: &str, path: &str) -> Result<Self> {
        let source = normalize_text(source, path)?;
        isolated(|| {
            let words = super::glsl::compile_glsl(&source, path)?;
            Program::new(&words, path, SourceLanguage::Glsl).map(Self::from_program)
        })
    }

    #[cfg(feature = "spirv")]
    pub fn spirv(bytes: &[u8], path: &str) -> Result<Self> {
        check_size(bytes, path)?;
        let words = decode_words(bytes).map_err(|error| add_context(&error, path))?;
        isolated(|| Program::new(&words, path, SourceLanguage::Spirv).map(Self::from_program))
    }

    pub fn naga(module: Module) -> Result<Self> {
        isolated(|| {
            let info = validator(Capabilities::all())
                .validate(&module)
                .map_err(|e| error!(Shader, "the module is invalid: {}", causes(&e)))?;
            Self::from_valid(named(module), &info)
        })
    }
}

/// Prefixes the message of `error` with the file or function that it concerns.
#[cfg(feature = "spirv")]
pub(super) fn add_context(error: &crate::Error, context: &str) -> crate::Error {
    crate::Error::new(error.kind(), format!("{context}: {error}"))
}

fn normalize_text(source: &str, path: &str) -> Result<String> {
    check_size(source.as_bytes(), path)?;
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    // WGSL and GLSL end a line at a lone carriage return too, but naga's messages do not.
    Ok(source.replace("\r\n", "\n").replace('\r', "\n"))
}

fn check_size(source: &[u8], path: &str) -> Result<()> {
    if source.len() > MAX_SOURCE_BYTES {
        refuse!(Limit, "the shader ({path}) is over the limit of {MAX_SOURCE_BYTES} bytes");
    }
    Ok(())
}

fn parse_wgsl(source: &str, path: &str) -> Result<Module> {
    // Each repair takes another parse, so there is a bound on them.
    let (mut text, mut repairs) = (Cow::Borrowed(source), 0..64);
    loop {
        let error = match naga::front::wgsl::parse_str(&text) {
            Ok(module) => return Ok(module),
            Err(error) => error,
        };
        // naga has the subgroup built-ins but refuses the directive that standard WGSL requires
        // for them. `f16` costs nothing unless it is used, and the padding keeps spans right.
        let span = error.labels().next().and_then(|(span, _)| span.to_range());
        match span.filter(|span| text.get(span.clone()) == Some("subgroups")) {
            Some(span) if error.message().contains("enable") && repairs.next().is_some() => {
                text.to_mut().replace_range(span, "f16      ");
            }
            _ => refuse!(Shader, "{}", error.emit_to_string_with_path(source, path)),
        }
    }
}

/// Gives every resource a name of its own, and every override with an id some name.
fn named(mut module: Module) -> Module {
    let mut taken = FxHashSet::default();
    for (_, global) in module.global_variables.iter_mut() {
        if kernel::is_resource(global) {
            let block = &module.types[global.ty];
            let only_member = match &block.inner {
                TypeInner::Struct { members, .. } if members.len() == 1 => {
                    members[0].name.as_deref()
                }
                _ => None,
            };
            let names = [global.name.as_deref(), only_member, block.name.as_deref()];
            let name =
                list_resource_names(names, global.binding).find(|name| taken.insert(name.clone()));
            global.name = name;
        }
    }
    for (_, item) in module.overrides.iter_mut() {
        item.name = item.name.take().or(item.id.map(|id| id.to_string()));
    }
    module
}

/// What a resource could be called, best first. `names` has those of the variable, of its block's
/// only member, and of its block.
pub(super) fn list_resource_names(
    names: [Option<&str>; 3],
    binding: Option<ResourceBinding>,
) -> impl Iterator<Item = String> {
    let numbers = binding.map_or("push".to_owned(), |it| format!("{}.{}", it.group, it.binding));
    let names = names.into_iter().flatten().filter(|name| !name.is_empty()).map(String::from);
    names.chain([numbers.clone()]).chain((2..).map(move |index| format!("{numbers}#{index}")))
}
