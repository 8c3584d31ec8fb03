//! Compiles a GLSL compute shader to SPIR-V with glslang.

mod complexity;
mod expansion;
mod tokens;

use glslang::error::GlslangError;
use glslang::include::{IncludeHandler, IncludeResult, IncludeType};
use glslang::{Compiler, CompilerOptions, ShaderInput, ShaderSource, ShaderStage};
use glslang::{SpirvVersion, Target, VulkanVersion};

use self::tokens::Token;
use super::limits;
use crate::Result;

/// Release 0.1 accepted these features without their `#extension` lines.
const IMPLICIT_EXTENSIONS: &str = "\
    #extension GL_EXT_samplerless_texture_functions : enable\n\
    #extension GL_EXT_shader_explicit_arithmetic_types : enable\n\
    #extension GL_KHR_shader_subgroup_basic : enable\n";

/// The most characters of a source line that an error shows.
const MAX_EXCERPT_LENGTH: usize = 200;

/// `source` has `\n` line endings.
pub(super) fn compile_glsl(source: &str, path: &str) -> Result<Vec<u32>> {
    // glslang takes a C string, and its log must be UTF-8. It reports an `@` outside a comment.
    let is_allowed = |character: char| character.is_ascii() && character != '\0';
    let ascii = String::from_iter(source.chars().map(|it| if is_allowed(it) { it } else { '@' }));
    let lines = tokens::split_lines(&ascii);
    let expanded = expansion::expand_macros(&lines, path)?;
    limits::check_text(&tokens::join_tokens(&expanded), path)?;
    complexity::check_tokens(&expanded, path)?;

    let find_directive = |name| lines.iter().find(|line| tokens::get_directive(line) == Some(name));
    let version_line =
        find_directive("version").and_then(|line| line.last()).map(|token| token.line);
    let compile_with =
        |extensions| run_glslang(insert_extensions(&ascii, version_line, extensions));
    compile_with("").or_else(|error| compile_with(IMPLICIT_EXTENSIONS).map_err(|_| error)).map_err(
        |error| {
            let (line, message) = describe_error(&error, &expanded);
            let Some(line) = line.or(version_line.filter(|_| message.contains("#version"))) else {
                return error!(Shader, "{path}: {message}");
            };
            // After `#line`, a line number no longer identifies a line of `source`.
            let text = source
                .lines()
                .nth(line.wrapping_sub(1))
                .filter(|_| find_directive("line").is_none());
            let excerpt = text.map(|text| {
                let characters = text.trim().chars().take(MAX_EXCERPT_LENGTH);
                format!(
                    "\n{line} | {}",
                    String::from_iter(characters).replace(char::is_control, " ")
                )
            });
            error!(Shader, "{path}:{line}: {message}{}", excerpt.unwrap_or_default())
        },
    )
}

/// Inserts `extensions` after the `#version` line, which is added if there is none.
fn insert_extensions(source: &str, version_line: Option<usize>, extensions: &str) -> String {
    let Some(line) = version_line else {
        return format!("#version 460\n{extensions}#line 1\n{source}");
    };
    let (head, tail) = source.split_at(source.split_inclusive('\n').take(line).map(str::len).sum());
    format!("{head}{extensions}{tail}")
}

/// Without a handler, glslang would read includes from the working directory.
struct NoIncludes;

impl IncludeHandler for NoIncludes {
    fn include(&mut self, _: IncludeType, _: &str, _: &str, _: usize) -> Option<IncludeResult> {
        None
    }
}

fn run_glslang(source: String) -> Result<Vec<u32>, GlslangError> {
    let compiler = Compiler::acquire().ok_or(GlslangError::NoLanguageTarget)?;
    let target =
        Target::Vulkan { version: VulkanVersion::Vulkan1_2, spirv_version: SpirvVersion::SPIRV1_5 };
    let (source, options) =
        (ShaderSource::from(source), CompilerOptions { target, ..Default::default() });
    let (defines, mut includes) = (None::<&[(&str, Option<&str>)]>, NoIncludes);
    let input =
        ShaderInput::new(&source, ShaderStage::Compute, &options, defines, Some(&mut includes))?;
    compiler.create_shader(input)?.compile()
}

/// The line of the first error, and its message.
fn describe_error(error: &GlslangError, tokens: &[Token]) -> (Option<usize>, String) {
    let log = match error {
        GlslangError::PreprocessError(log)
        | GlslangError::ParseError(log)
        | GlslangError::LinkError(log) => &log.log,
        GlslangError::InvalidProfile(..) | GlslangError::VersionUnsupported(..) => {
            return (
                None,
                "this `#version` has no compute shaders for Vulkan; use `#version 450`".into(),
            );
        }
        other => return (None, other.to_string()),
    };
    // Later errors follow from the first, which reads `ERROR: <string>:<line>: <message>`.
    let first = log.split("ERROR: ").nth(1).unwrap_or(log);
    let first = Vec::from_iter(first.split_whitespace()).join(" ");
    let located = first.split_once(": ").and_then(|(location, message)| {
        Some((location.rsplit_once(':')?.1.parse().ok()?, message))
    });
    let Some((line, message)) = located else { return (None, first) };
    let message = if message.contains("#include") {
        "`#include` is not supported; expand it with `glslc -E`, or compile the shader to SPIR-V"
    } else if tokens.iter().any(|token| token.line == line && token.has_text("@")) {
        "a character outside a comment is not in GLSL's character set"
    } else {
        message
    };
    (Some(line), message.into())
}
