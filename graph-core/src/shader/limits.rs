//! Refuses shaders that would overflow a stack, or that a few lines make exponentially large.

use naga::valid::ModuleInfo;
use naga::{AddressSpace, Block, Function, Module, Statement, TypeInner};

use super::blocks::inner_blocks;
use crate::Result;

/// How deeply the operators, brackets and `else`s of a source text may nest.
const MAX_SYNTAX_DEPTH: usize = 10_000;
/// naga takes time in the square of each of these.
const MAX_DECLARATIONS: usize = 1 << 14;
const MAX_STATEMENTS: usize = 1 << 17;
/// How deeply statements and types may nest. SPIR-V allows 1,023 and 255.
const MAX_BLOCK_DEPTH: usize = 1000;
const MAX_TYPE_DEPTH: u64 = 255;
/// The members of a type, once those of the structs in it are written out.
const MAX_TYPE_MEMBERS: u64 = 1 << 16;
/// The expressions and statements of an entry point, once all calls are inlined.
const MAX_INLINED_SIZE: u64 = 1 << 20;
/// The bytes of one value, of a function's variables, and of all `var<private>`. WGSL promises this
/// much, and NVIDIA's driver fails to compile a variable of 32 KiB.
const MAX_PRIVATE_BYTES: u64 = 8 << 10;

/// The parsers recurse, so this comes before them. It works on WGSL and GLSL alike.
pub(super) fn check_text(source: &str, path: &str) -> Result<()> {
    /// An open bracket: the operators of its current item, and the deepest thing that has ended in it.
    #[derive(Clone, Copy, Default)]
    struct Level {
        operators: usize,
        inner: usize,
        deepest: usize,
    }

    let (mut outer, mut level) = (Vec::new(), Level::default());
    let (mut rest, mut comments, mut has_ended) = (source.as_bytes(), 0, false);
    let (mut declarations, mut statements) = (0, 0);
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        match (byte, after) {
            (b'/', [b'*', after @ ..]) => (rest, comments) = (after, comments + 1),
            (b'*', [b'/', after @ ..]) if comments > 0 => (rest, comments) = (after, comments - 1),
            _ if comments > 0 => {}
            (b'/', [b'/', ..]) => rest = &rest[comment_length(rest)..],
            _ if byte.is_ascii_whitespace() => {}
            (b'e', [b'l', b's', b'e', ..]) => {
                (level.operators, has_ended) = (level.operators + 1, false)
            }
            _ => {
                if std::mem::replace(&mut has_ended, b";,}".contains(&byte)) {
                    (level.operators, level.inner) = (0, 0);
                }
                if b"([{".contains(&byte) {
                    outer.push(std::mem::take(&mut level));
                } else if b")]}".contains(&byte) {
                    let depth = level.deepest + 1;
                    level = outer.pop().unwrap_or(level);
                    level.inner = level.inner.max(depth);
                }
                declarations += usize::from(outer.is_empty() && b";}".contains(&byte));
                statements += usize::from(byte == b';');
                level.operators += usize::from(b"+-*/%&|^<>!~.?=]".contains(&byte));
            }
        }
        level.deepest = level.deepest.max(level.operators + level.inner);
        if outer.len() + level.deepest > MAX_SYNTAX_DEPTH {
            let line =
                source.as_bytes()[..source.len() - rest.len()].split(|&b| b == b'\n').count();
            refuse!(
                Limit,
                "{path}:{line}: operators and brackets nest over {MAX_SYNTAX_DEPTH} deep; \
                 split the expression"
            );
        }
    }
    if declarations > MAX_DECLARATIONS || statements > MAX_STATEMENTS {
        refuse!(
            Limit,
            "{path} has {declarations} declarations and {statements} statements; the limits are \
             {MAX_DECLARATIONS} and {MAX_STATEMENTS}"
        );
    }
    Ok(())
}

/// Up to the first of WGSL's line breaks.
fn comment_length(text: &[u8]) -> usize {
    let is_break = |&at: &usize| {
        matches!(text[at..], [b'\n'..=b'\r', ..] | [0xc2, 0x85, ..] | [0xe2, 0x80, 0xa8 | 0xa9, ..])
    };
    (0..text.len()).find(is_break).unwrap_or(text.len())
}

/// How deeply a type nests, and its members once those of the structs in it are expanded.
#[derive(Clone, Copy, Default)]
pub(super) struct TypeComplexity {
    depth: u64,
    member_count: u64,
}

impl TypeComplexity {
    /// Checks the type `name`, which is an array or a struct of `parts`.
    pub fn from_parts(name: &str, parts: impl Iterator<Item = Self>) -> Result<Self> {
        let Self { depth, member_count } = parts.fold(Self::default(), |total, part| Self {
            depth: total.depth.max(part.depth + 1),
            member_count: total.member_count + part.member_count + 1,
        });
        if depth > MAX_TYPE_DEPTH || member_count > MAX_TYPE_MEMBERS {
            refuse!(
                Limit,
                "the type `{}` nests {depth} deep and has {member_count} members in all; the \
                 limits are {MAX_TYPE_DEPTH} and {MAX_TYPE_MEMBERS}",
                name.escape_debug()
            );
        }
        Ok(Self { depth, member_count })
    }
}

/// `module` must be valid, so that each type and function comes after those that it uses.
pub(super) fn check_module(module: &Module, info: &ModuleInfo) -> Result<()> {
    let mut types: Vec<TypeComplexity> = Vec::new();
    for (_, ty) in module.types.iter() {
        let parts = match ty.inner {
            TypeInner::Array { base, .. } => vec![base],
            TypeInner::Struct { ref members, .. } => members.iter().map(|m| m.ty).collect(),
            _ => Vec::new(),
        };
        let parts = parts.iter().map(|part| types[part.index()]);
        types.push(TypeComplexity::from_parts(ty.name.as_deref().unwrap_or("array"), parts)?);
    }

    let bytes = |ty| u64::from(module.types[ty].inner.try_size(module.to_ctx()).unwrap_or(0));
    let globals = module.global_variables.iter().map(|(_, global)| global);
    let private = globals.filter(|g| g.space == AddressSpace::Private).map(|g| bytes(g.ty)).sum();
    check_private(private, "the shader")?;
    let mut sizes = Vec::new();
    let helpers = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
    let entries = module.entry_points.iter().enumerate();
    let entries = entries.map(|(index, point)| (&point.function, info.get_entry_point(index)));
    for (function, info) in helpers.chain(entries) {
        let Function { name, local_variables, expressions, body, .. } = function;
        let name = format!("`{}`", name.as_deref().unwrap_or_default().escape_debug());
        check_private(local_variables.iter().map(|(_, local)| bytes(local.ty)).sum(), &name)?;
        for (value, _) in expressions.iter() {
            let size = info[value].ty.inner_with(&module.types).try_size(module.to_ctx());
            check_private(size.unwrap_or(0).into(), &name)?;
        }
        let Some(size) = inlined_size(body, &sizes, 0) else {
            refuse!(
                Limit,
                "the statements of {name} nest over {MAX_BLOCK_DEPTH} deep, each `else if` \
                 counted; use a `switch`"
            );
        };
        let size = size + expressions.len() as u64;
        check_inlined_size(size, &name)?;
        sizes.push(size);
    }
    Ok(())
}

pub(super) fn check_inlined_size(size: u64, function: &str) -> Result<()> {
    if size > MAX_INLINED_SIZE {
        refuse!(
            Limit,
            "{function} has {size} operations once its calls are inlined; the limit is \
             {MAX_INLINED_SIZE}"
        );
    }
    Ok(())
}

pub(super) fn check_private(bytes: u64, owner: &str) -> Result<()> {
    if bytes > MAX_PRIVATE_BYTES {
        refuse!(
            Limit,
            "{owner} has {bytes} bytes of variables, or of one value, for each invocation, and the limit is \
             {MAX_PRIVATE_BYTES}; keep large arrays in a buffer"
        );
    }
    Ok(())
}

/// `None` if the block nests too deeply.
fn inlined_size(block: &Block, callees: &[u64], depth: usize) -> Option<u64> {
    let of = |inner| (depth < MAX_BLOCK_DEPTH).then(|| inlined_size(inner, callees, depth + 1))?;
    let size = |statement| match statement {
        &Statement::Call { function, .. } => Some(callees[function.index()]),
        Statement::Block(_)
        | Statement::If { .. }
        | Statement::Loop { .. }
        | Statement::Switch { .. } => inner_blocks(statement).map(of).sum(),
        _ => Some(1),
    };
    block.iter().map(size).sum()
}
