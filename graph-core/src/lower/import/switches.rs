//! Copies a `Switch`, without any case that has a body and falls through.
//!
//! naga's SPIR-V writer sends such a case to the wrong label if an empty case precedes it.

use naga::{BinaryOperator, Block, Expression, Literal, Statement, SwitchCase, SwitchValue};

use super::Importer;
use crate::Result;
use crate::lower::builder::Expr;

impl Importer<'_, '_> {
    pub(super) fn import_switch(
        &mut self,
        selector: Expr,
        cases: &[SwitchCase],
    ) -> Result<Statement> {
        let selector = self.expr(selector)?;
        let mut imported = Vec::new();
        for chain in cases.split_inclusive(|case| !case.fall_through) {
            let create_case = |case: &SwitchCase| SwitchCase { body: Block::new(), ..*case };
            imported.extend(chain.iter().map(create_case));
            if let Some(last) = imported.last_mut() {
                last.body = self.merge_chain(selector, chain)?;
            }
        }
        Ok(Statement::Switch { selector, cases: imported })
    }

    /// One body for all the cases of `chain`, each of which falls through to the next.
    fn merge_chain(&mut self, selector: Expr, chain: &[SwitchCase]) -> Result<Block> {
        let Some((last, earlier)) = chain.split_last() else { return Ok(Block::new()) };
        self.b.open();
        let mut entry_index = None;
        for (index, case) in (0..).zip(earlier).filter(|(_, case)| !case.body.is_empty()) {
            let entry_index =
                *entry_index.get_or_insert_with(|| self.find_entry_index(selector, chain));
            let condition = self.b.binary_u32(BinaryOperator::LessEqual, entry_index, index);
            let accept = self.block(&case.body)?;
            self.b.push(Statement::If { condition, accept, reject: Block::new() });
        }
        last.body.iter().try_for_each(|statement| self.statement(statement))?;
        Ok(self.b.close())
    }

    /// The index of the case that `selector` selects, given that it is one of `chain`.
    fn find_entry_index(&mut self, selector: Expr, chain: &[SwitchCase]) -> Expr {
        let default_index = chain.iter().position(|case| case.value == SwitchValue::Default);
        let mut entry_index = self.b.u32(default_index.unwrap_or(0) as u32);
        for (index, case) in (0..).zip(chain) {
            let literal = match case.value {
                SwitchValue::I32(value) => Literal::I32(value),
                SwitchValue::U32(value) => Literal::U32(value),
                SwitchValue::Default => continue,
            };
            let (value, accept) = (self.b.expr(Expression::Literal(literal)), self.b.u32(index));
            let condition = self.b.binary(BinaryOperator::Equal, selector, value);
            entry_index =
                self.b.expr(Expression::Select { condition, accept, reject: entry_index });
        }
        entry_index
    }
}
