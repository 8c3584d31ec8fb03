//! Recognises a counted loop, to bound its passes and to prove that it ends.

use naga::{BinaryOperator, Block, Expression, Function, Handle, Statement};

use super::{Frame, Interpreter};
use crate::optimize::analysis::lanes::Span;
use crate::optimize::analysis::value::{numbers, settled};

/// The variable of a loop of the form `for (..; i < limit; i += step)`, which nothing else changes.
#[derive(Clone, Copy)]
pub(super) struct Counter {
    variable: Handle<naga::LocalVariable>,
    limit: Handle<Expression>,
    is_inclusive: bool,
    step: i64,
}

impl Counter {
    pub fn find(
        module: &naga::Module,
        function: &Function,
        body: &Block,
        continuing: &Block,
    ) -> Option<Self> {
        let expression = |handle: Handle<Expression>| &function.expressions[handle];
        let is_work = |statement: &&Statement| !matches!(statement, Statement::Emit(_));
        let loaded = |handle| match *expression(handle) {
            Expression::Load { pointer }
                if let Expression::LocalVariable(variable) = *expression(pointer) =>
            {
                Some(variable)
            }
            _ => None,
        };
        let Statement::If { condition, accept, reject } = body.iter().find(is_work)? else {
            return None;
        };
        let Expression::Binary { op, left, right: limit } = *expression(*condition) else {
            return None;
        };
        let (variable, is_inclusive) = (loaded(left)?, op == BinaryOperator::LessEqual);
        let is_variable = |handle| *expression(handle) == Expression::LocalVariable(variable);
        let [&Statement::Store { pointer, value }] =
            *continuing.iter().filter(is_work).collect::<Vec<_>>()
        else {
            return None;
        };
        let Expression::Binary { op: BinaryOperator::Add, left: old, right: step } =
            *expression(value)
        else {
            return None;
        };
        let step = match *expression(step) {
            Expression::Constant(named) => &module.global_expressions[module.constants[named].init],
            ref other => other,
        };
        let step = match *step {
            Expression::Literal(naga::Literal::U32(step)) => i64::from(step),
            Expression::Literal(naga::Literal::I32(step)) => i64::from(step),
            _ => return None,
        };
        let is_changed = naga::proc::any_statement(body, &mut |statement| match statement {
            Statement::Store { pointer, .. } => is_variable(*pointer),
            Statement::Call { arguments, .. } => {
                arguments.iter().any(|&argument| is_variable(argument))
            }
            _ => false,
        });
        // Both loads must be made afresh on each pass.
        let is_fresh = |block: &Block, load| {
            block.iter().any(|s| matches!(s, Statement::Emit(range) if range.clone().any(|handle| handle == load)))
        };
        let is_test = (is_inclusive || op == BinaryOperator::Less)
            && accept.is_empty()
            && matches!(**reject, [Statement::Break]);
        let is_step = is_variable(pointer) && loaded(old) == Some(variable) && step > 0;
        (is_test && is_step && !is_changed && is_fresh(body, left) && is_fresh(continuing, old))
            .then_some(Self { variable, limit, is_inclusive, step })
    }

    /// The numbers of the counter's type, and the largest with which a pass can start.
    fn top(&self, interpreter: &Interpreter<'_>, frame: &Frame<'_>) -> Option<(Span, i64)> {
        let all = numbers(
            frame.info[self.limit].ty.inner_with(&interpreter.kernel.module.types).scalar(),
        )?;
        let limit = settled(&interpreter.value(frame, self.limit).int(), &interpreter.launch, all);
        Some((all, limit.range(&interpreter.launch).hi - i64::from(!self.is_inclusive)))
    }

    pub fn passes_left(&self, interpreter: &Interpreter<'_>, frame: &Frame<'_>) -> Option<i64> {
        let (lanes, (all, top)) = (interpreter.state.at.lanes?, self.top(interpreter, frame)?);
        let now = interpreter.state.cells[frame.first_cell + self.variable.index()].int();
        Some((top - settled(&now, &lanes, all).range(&lanes).lo).max(0) / self.step + 1)
    }

    pub fn cannot_wrap(&self, interpreter: &Interpreter<'_>, frame: &Frame<'_>) -> bool {
        self.top(interpreter, frame).is_some_and(|(all, top)| top + self.step <= all.hi)
    }
}
