//! Validates a SPIR-V binary and normalises it with SPIRV-Tools.
//!
//! The `spirv-tools` crate builds the optimiser with its assertions enabled, and several passes trip
//! them on valid modules, which aborts the process. So a pass runs only on a module that needs it.
//! Dead-code elimination is never safe here: it deletes a loop that polls a `coherent` variable.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::Op;
use spirv_tools::TargetEnv;
use spirv_tools::opt::{self, Optimizer, Passes};
use spirv_tools::val::{self, Validator};

use super::parse::decode_string;
use super::{Id, SourceLanguage};
use crate::shader::limits::TypeComplexity;
use crate::spirv_words::{HEADER_WORDS, instructions};
use crate::{Error, Result};

/// The Vulkan environments would also reject modules for OpenGL, and those that naga writes.
const ENVIRONMENT: Option<TargetEnv> = Some(TargetEnv::Universal_1_6);
/// The validator takes up to about ten seconds for this many steps.
const MAX_VALIDATION_STEPS: u64 = 1 << 27;

/// Converts the bytes of a module, in either byte order, to words.
pub(in crate::shader) fn decode_words(bytes: &[u8]) -> Result<Vec<u32>> {
    let (words, remainder) = bytes.as_chunks();
    let decode_word = match words.first() {
        Some(&magic) if u32::from_le_bytes(magic) == spirv::MAGIC_NUMBER => u32::from_le_bytes,
        Some(&magic) if u32::from_be_bytes(magic) == spirv::MAGIC_NUMBER => u32::from_be_bytes,
        _ => refuse!(Shader, "it does not start with SPIR-V's magic number"),
    };
    if !remainder.is_empty() || words.len() <= HEADER_WORDS {
        refuse!(Shader, "the SPIR-V is truncated at {} bytes", bytes.len());
    }
    Ok(words.iter().copied().map(decode_word).collect())
}

/// Returns a valid module without decoration groups.
pub(super) fn normalize_module(words: &[u32], language: SourceLanguage) -> Result<Cow<'_, [u32]>> {
    if estimate_validation_steps(words)? > MAX_VALIDATION_STEPS {
        // glslang's output is validated only as a precaution, and has no decoration groups.
        if language == SourceLanguage::Glsl {
            return Ok(words.into());
        }
        refuse!(
            Limit,
            "it has too many functions, or too many blocks nested too deeply, to validate; use \
             loops instead of unrolled code, and a `switch` instead of a long `else if` chain"
        );
    }
    val::create(ENVIRONMENT).validate(words, None).map_err(|error| convert_error(error, words))?;
    if !instructions(words).any(|instruction| matches!(instruction, Ok((Op::DecorationGroup, _)))) {
        return Ok(words.into());
    }
    let mut optimizer = opt::create(ENVIRONMENT);
    optimizer.register_pass(Passes::FlattenDecoration);
    let binary =
        optimizer.optimize(words, &mut drop, None).map_err(|error| convert_error(error, words))?;
    Ok(binary.as_words().to_vec().into())
}

fn convert_error(error: spirv_tools::Error, words: &[u32]) -> Error {
    let message = error.diagnostic.map_or(error.inner.to_string(), |diagnostic| {
        format!("{} {}", diagnostic.message, diagnostic.notes.trim())
    });
    create_invalid_error(message.trim_end(), words)
}

/// An opcode or operand of a very recent extension is invalid to SPIRV-Tools, and has no name there.
fn create_invalid_error(message: &str, words: &[u32]) -> Error {
    let instructions = instructions(words).map_while(Result::ok);
    let extensions =
        instructions.filter(|(op, _)| *op == Op::Extension).map(|(_, name)| decode_string(name));
    match Vec::from_iter(extensions) {
        extensions if extensions.is_empty() => error!(Shader, "the SPIR-V is invalid: {message}"),
        extensions => error!(
            Shader,
            "the SPIR-V is invalid: {message}; if that belongs to one of its extensions ({}), compile it without that extension",
            crate::shader::list(extensions)
        ),
    }
}

/// The validator walks each block's dominators once for every construct around it, and searches the
/// list of functions for each function. It also expands nested types, so those are checked here.
fn estimate_validation_steps(words: &[u32]) -> Result<u64> {
    const STEPS_PER_FUNCTION_PAIR: u64 = 16;
    let mut types = FxHashMap::<Id, TypeComplexity>::default();
    let mut open_merges = FxHashSet::<Id>::default();
    let (mut step_count, mut function_count, mut block_count) = (0, 0, 0);
    for instruction in instructions(words) {
        match instruction.map_err(|e| create_invalid_error(&e.to_string(), words))? {
            (Op::Function, _) => {
                (function_count, block_count) = (function_count + 1, 0);
                step_count += function_count * STEPS_PER_FUNCTION_PAIR;
            }
            (Op::SelectionMerge | Op::LoopMerge, [merge, ..]) => _ = open_merges.insert(*merge),
            (Op::Label, [label]) => {
                open_merges.remove(label);
                block_count += 1;
                step_count += block_count * (open_merges.len() as u64 + 1);
            }
            (Op::TypeStruct | Op::TypeArray | Op::TypeRuntimeArray, [id, parts @ ..]) => {
                let parts = parts.iter().map(|part| types.get(part).copied().unwrap_or_default());
                types.insert(*id, TypeComplexity::from_parts(&format!("%{id}"), parts)?);
            }
            _ => {}
        }
    }
    Ok(step_count)
}
