//! Bounds the expansion of GLSL's macros.
//!
//! glslang's preprocessor has no limit on its output and cannot be interrupted, so forty lines can
//! exhaust memory. This expands the macros first, with a budget. It evaluates no `#if`: every branch
//! counts, and a macro with several possible definitions takes the longest expansion. The result is
//! only measured, and glslang still preprocesses the source itself.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::tokens::{Token, get_directive};
use crate::Result;
use crate::shader::MAX_SOURCE_BYTES;

/// The bytes of all the tokens that expansion may scan or produce, intermediate ones included.
const MAX_EXPANSION_BYTES: usize = 2 * MAX_SOURCE_BYTES;
/// How deeply invocations may nest in the arguments of others.
const MAX_NESTING_DEPTH: usize = 1000;

struct Definition<'s> {
    /// The index of each parameter. `None` for an object-like macro.
    parameters: Option<FxHashMap<&'s str, usize>>,
    body: &'s [Token],
    /// The number of the conditional branch that contains it.
    branch: usize,
}

enum Pending {
    Token(Token),
    /// The end of a macro's replacement, after which the macro may be expanded again.
    EndOfMacro(Rc<str>),
}

struct Expander<'s> {
    path: &'s str,
    /// Every definition of each macro that may be in effect.
    macros: FxHashMap<&'s str, Vec<Rc<Definition<'s>>>>,
    active_macros: FxHashSet<Rc<str>>,
    remaining_bytes: usize,
    depth: usize,
}

/// Returns the expanded code, with the expressions of `#if` and `#elif` but no other directive.
pub(super) fn expand_macros(lines: &[Vec<Token>], path: &str) -> Result<Vec<Token>> {
    let (macros, active_macros) = Default::default();
    let mut expander =
        Expander { path, macros, active_macros, remaining_bytes: MAX_EXPANSION_BYTES, depth: 0 };
    // Branches are numbered as they open, so a definition in the current one or inside it has a
    // number that is at least the current one's.
    let (mut output, mut open_branches) = (Vec::new(), Vec::new());
    let is_code = |line: &Vec<Token>| get_directive(line).is_none();
    for (number, run) in (1..).zip(lines.chunk_by(|a, b| is_code(a) && is_code(b))) {
        let (directive, operands) = (get_directive(&run[0]), run[0].get(2..).unwrap_or_default());
        if let Some("elif" | "else" | "endif") = directive {
            open_branches.pop();
        }
        if let Some("if" | "ifdef" | "ifndef" | "elif" | "else") = directive {
            open_branches.push(number);
        }
        let branch = open_branches.last().copied().unwrap_or(0);
        match (directive, operands) {
            (None, _) => output.extend(expander.expand_tokens(run.concat())?),
            (Some("if" | "elif" | "line"), [first, ..]) => {
                output.extend(expander.expand_tokens(operands.to_vec())?);
                output.push(Token { text: ",".into(), ..first.clone() });
            }
            (Some("define"), [name, rest @ ..]) => {
                expander.remove_definitions(name, branch)?;
                expander
                    .macros
                    .entry(&name.text)
                    .or_default()
                    .push(Rc::new(parse_definition(rest, branch)));
            }
            (Some("undef"), [name, ..]) => expander.remove_definitions(name, branch)?,
            _ => {}
        }
    }
    Ok(output)
}

/// `tokens` follows the name in a `#define`.
fn parse_definition(tokens: &[Token], branch: usize) -> Definition<'_> {
    if tokens.first().is_none_or(|first| !first.has_text("(") || first.follows_space) {
        return Definition { parameters: None, body: tokens, branch };
    }
    let length =
        tokens.iter().position(|token| token.has_text(")")).map_or(tokens.len(), |end| end + 1);
    let names = tokens[..length].iter().filter(|token| token.is_word()).map(|token| &*token.text);
    Definition { parameters: Some(names.zip(0..).collect()), body: &tokens[length..], branch }
}

impl Expander<'_> {
    fn spend_bytes(&mut self, byte_count: usize, line: usize) -> Result<()> {
        match self.remaining_bytes.checked_sub(byte_count) {
            Some(remaining_bytes) if self.depth <= MAX_NESTING_DEPTH => {
                self.remaining_bytes = remaining_bytes
            }
            _ => refuse!(
                Limit,
                "{}:{line}: macros expand to over {MAX_EXPANSION_BYTES} bytes, or nest over \
                 {MAX_NESTING_DEPTH} deep; use functions and loops instead",
                self.path
            ),
        }
        Ok(())
    }

    /// Removes the definitions of `name` that are certain to be replaced in `branch`.
    fn remove_definitions(&mut self, name: &Token, branch: usize) -> Result<()> {
        let Some(definitions) = self.macros.get_mut(&*name.text) else { return Ok(()) };
        let count = definitions.len();
        definitions.retain(|definition| definition.branch < branch);
        self.spend_bytes(count, name.line)
    }

    fn expand_tokens(&mut self, tokens: Vec<Token>) -> Result<Vec<Token>> {
        self.depth += 1;
        let (mut output, mut pending) =
            (Vec::new(), Vec::from_iter(tokens.into_iter().rev().map(Pending::Token)));
        while let Some(token) = self.take_token(&mut pending)? {
            let definitions =
                self.macros.get(&*token.text).filter(|_| !self.active_macros.contains(&token.text));
            let mut definitions = definitions.cloned().unwrap_or_default();
            self.spend_bytes(definitions.len(), token.line)?;
            let has_parameters =
                definitions.iter().any(|definition| definition.parameters.is_some());
            let arguments = if has_parameters { self.take_arguments(&mut pending)? } else { None };
            definitions.retain(|definition| definition.parameters.is_none() || arguments.is_some());
            if definitions.is_empty() {
                output.push(token);
                continue;
            }
            let replacement =
                self.replace_invocation(&token, &definitions, arguments.unwrap_or_default())?;
            pending.push(Pending::EndOfMacro(token.text));
            pending.extend(replacement.into_iter().rev().map(Pending::Token));
        }
        self.depth -= 1;
        Ok(output)
    }

    fn take_token(&mut self, pending: &mut Vec<Pending>) -> Result<Option<Token>> {
        loop {
            match pending.pop() {
                Some(Pending::EndOfMacro(name)) => _ = self.active_macros.remove(&name),
                Some(Pending::Token(token)) => {
                    return self.spend_bytes(token.text.len(), token.line).map(|()| Some(token));
                }
                None => return Ok(None),
            }
        }
    }

    /// `None` if no parenthesis follows.
    fn take_arguments(&mut self, pending: &mut Vec<Pending>) -> Result<Option<Vec<Vec<Token>>>> {
        match self.take_token(pending)? {
            Some(token) if token.has_text("(") => {}
            other => {
                pending.extend(other.map(Pending::Token));
                return Ok(None);
            }
        }
        let (mut arguments, mut current, mut depth) = (Vec::new(), Vec::new(), 0);
        while let Some(token) = self.take_token(pending)? {
            match (&*token.text, depth) {
                (")", 0) => break,
                (",", 0) => arguments.push(std::mem::take(&mut current)),
                (text, _) => {
                    depth += i32::from(text == "(") - i32::from(text == ")");
                    current.push(token);
                }
            }
        }
        arguments.push(current);
        Ok(Some(arguments))
    }

    /// Returns the tokens to rescan, and marks the macro active.
    fn replace_invocation(
        &mut self,
        name: &Token,
        definitions: &[Rc<Definition<'_>>],
        arguments: Vec<Vec<Token>>,
    ) -> Result<Vec<Token>> {
        let expand_argument =
            |argument: Vec<Token>| Ok([self.expand_tokens(argument.clone())?, argument]);
        let arguments = arguments.into_iter().map(expand_argument).collect::<Result<Vec<_>>>()?;
        self.active_macros.insert(name.text.clone());
        let mut longest = Vec::new();
        for definition in definitions {
            let mut replacement = self.substitute_arguments(definition, &arguments, name.line)?;
            if definitions.len() > 1 {
                replacement = self.expand_tokens(replacement)?;
            }
            longest = std::cmp::max_by_key(longest, replacement, Vec::len);
        }
        Ok(longest)
    }

    /// `arguments` has each argument expanded, and as it was written.
    fn substitute_arguments(
        &mut self,
        definition: &Definition<'_>,
        arguments: &[[Vec<Token>; 2]],
        line: usize,
    ) -> Result<Vec<Token>> {
        let is_paste =
            |index: usize| definition.body.get(index).is_some_and(|token| token.has_text("##"));
        let mut output = Vec::<Token>::new();
        for (index, token) in
            definition.body.iter().enumerate().filter(|&(index, _)| !is_paste(index))
        {
            let follows_paste = is_paste(index.wrapping_sub(1));
            let parameter = definition.parameters.as_ref().and_then(|it| it.get(&*token.text));
            let tokens = match parameter.and_then(|&parameter| arguments.get(parameter)) {
                Some(argument) => &argument[usize::from(follows_paste || is_paste(index + 1))],
                None => std::slice::from_ref(token),
            };
            self.spend_bytes(1 + tokens.len(), line)?;
            let mut tokens = tokens.iter().map(|token| Token { line, ..token.clone() });
            if follows_paste
                && let Some(left) = output.last_mut()
                && let Some(right) = tokens.next()
            {
                left.text = format!("{}{}", left.text, right.text).into();
                self.spend_bytes(left.text.len(), line)?;
            }
            output.extend(tokens);
        }
        Ok(output)
    }
}
