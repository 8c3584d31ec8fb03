//! Ways through naga's nested statements.

use naga::{Block, Span, Statement};

pub(super) fn inner_blocks(statement: &Statement) -> impl Iterator<Item = &Block> {
    let (blocks, cases) = match statement {
        Statement::Block(only) => ([Some(only), None], &[][..]),
        Statement::If { accept: a, reject: b, .. }
        | Statement::Loop { body: a, continuing: b, .. } => ([Some(a), Some(b)], &[][..]),
        Statement::Switch { cases, .. } => ([None, None], &cases[..]),
        _ => ([None, None], &[][..]),
    };
    blocks.into_iter().flatten().chain(cases.iter().map(|case| &case.body))
}

/// Builds `block` and all blocks in it anew, from what `replace` pushes for each statement.
pub(super) fn rewrite(block: &mut Block, replace: &mut impl FnMut(Statement, Span, &mut Block)) {
    for (mut statement, span) in std::mem::take(block).span_into_iter() {
        match &mut statement {
            Statement::Block(inner) => rewrite(inner, replace),
            Statement::If { accept: a, reject: b, .. }
            | Statement::Loop { body: a, continuing: b, .. } => {
                [a, b].into_iter().for_each(|inner| rewrite(inner, replace));
            }
            Statement::Switch { cases, .. } => {
                cases.iter_mut().for_each(|case| rewrite(&mut case.body, replace));
            }
            _ => {}
        }
        replace(statement, span, block);
    }
}
