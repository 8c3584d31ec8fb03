//! Rejects short sources on which glslang would overflow its stack or run out of memory.

use rustc_hash::FxHashMap;

use super::tokens::Token;
use crate::Result;
use crate::shader::limits::TypeComplexity;
use crate::shader::source::add_context;

/// glslang recurses once for each comma operator of a statement.
const MAX_COMMA_COUNT: usize = 1 << 16;
/// The tokens of a constant array or struct, with the constants that it names expanded.
const MAX_CONSTANT_LENGTH: usize = 1 << 20;

/// `tokens` has its macros expanded.
pub(super) fn check_tokens(tokens: &[Token], path: &str) -> Result<()> {
    let structs = check_structs(tokens, path)?;
    let mut constant_lengths = FxHashMap::<&str, usize>::default();
    for statement in split_at_token(tokens, ";") {
        let Some(line) = statement.last().map(|token| token.line) else { continue };
        if split_at_token(statement, ",").count() > MAX_COMMA_COUNT {
            refuse!(
                Limit,
                "{path}:{line}: a statement has over {MAX_COMMA_COUNT} commas; split it"
            );
        }
        let declarator = split_at_token(statement, "=").next().unwrap_or_default();
        let is_composite =
            |token: &Token| token.has_text("[") || structs.contains_key(&*token.text);
        if !declarator.iter().any(|token| token.has_text("const"))
            || !declarator.iter().any(is_composite)
        {
            continue;
        }
        // A name that is indexed stands for only a part of its constant.
        let lengths = statement[declarator.len()..].array_windows().map(|[token, next]| {
            let is_whole = !next.has_text("[") && !next.has_text(".");
            constant_lengths.get(&*token.text).filter(|_| is_whole).copied().unwrap_or(1)
        });
        let length = lengths.fold(0, usize::saturating_add);
        if length > MAX_CONSTANT_LENGTH {
            refuse!(
                Limit,
                "{path}:{line}: a constant expands to over {MAX_CONSTANT_LENGTH} tokens; keep large arrays in a buffer"
            );
        }
        let mut bracket_depth = 0;
        let name = declarator.iter().rfind(|token| {
            bracket_depth += i32::from(token.has_text("]")) - i32::from(token.has_text("["));
            bracket_depth == 0 && token.is_word()
        });
        constant_lengths.extend(name.map(|name| (&*name.text, length)));
    }
    Ok(())
}

/// glslang visits every member of every nested struct. Returns the structs by name.
fn check_structs<'t>(
    tokens: &'t [Token],
    path: &str,
) -> Result<FxHashMap<&'t str, TypeComplexity>> {
    let mut structs = FxHashMap::<&str, TypeComplexity>::default();
    for declaration in split_at_token(tokens, "struct").skip(1) {
        let Some((name, rest)) = declaration.split_first() else { continue };
        let body = split_at_token(rest, "}").next().unwrap_or_default();
        let members =
            split_at_token(body, ";").filter(|member| !member.is_empty()).flat_map(|member| {
                let ty = member.iter().find_map(|token| structs.get(&*token.text)).copied();
                std::iter::repeat_n(ty.unwrap_or_default(), split_at_token(member, ",").count())
            });
        let complexity = TypeComplexity::from_parts(&name.text, members)
            .map_err(|error| add_context(&error, &format!("{path}:{}", name.line)))?;
        structs.insert(&name.text, complexity);
    }
    Ok(structs)
}

fn split_at_token<'t>(tokens: &'t [Token], separator: &str) -> impl Iterator<Item = &'t [Token]> {
    tokens.split(move |token| token.has_text(separator))
}
