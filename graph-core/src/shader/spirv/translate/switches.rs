//! Translates `OpSwitch`.

use std::collections::VecDeque;

use naga::{BinaryOperator, Block, Scalar, ScalarKind, Statement, SwitchCase, SwitchValue};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Translator;
use super::control_flow::Construct;
use super::numbers::Number;
use crate::Result;
use crate::shader::spirv::Id;
use crate::shader::spirv::constants::Constant;
use crate::shader::spirv::declarations::join_words;

/// The body of a case, and the case that it falls through to.
type CaseBody = (Block, Option<Id>);

impl Translator<'_, '_> {
    /// `operands` has a literal and a label for each case.
    pub(super) fn translate_switch(
        &mut self,
        label: Id,
        selector_id: Id,
        default: Id,
        operands: &[u32],
        merge: Id,
    ) -> Result<()> {
        let selector = self.get_number(selector_id)?;
        let literal_length = if selector.ty.bit_width() == 64 { 2 } else { 1 };
        let mut cases = Vec::from_iter(operands.chunks_exact(literal_length + 1).map(|case| {
            let bits = Constant::from_bits(join_words(&case[..literal_length]), selector.ty.scalar);
            (bits.bits(), case[literal_length])
        }));
        let mut targets = Vec::from_iter(cases.iter().map(|&(_, target)| target).chain([default]));
        let mut seen = FxHashSet::default();
        targets.retain(|&target| seen.insert(target));
        self.store_forward_phi_operands(label, &targets)?;

        let mut selectable = targets.clone();
        if let Ok((_, constant)) = self.context.declarations.get_constant(selector_id) {
            let selected = cases.iter().find(|&&(bits, _)| bits == constant.bits());
            selectable = vec![selected.map_or(default, |&(_, target)| target)];
        }
        let selector = self.narrow_selector(selector, &mut cases);
        let mut values = FxHashMap::<Id, Vec<SwitchValue>>::default();
        for (bits, target) in cases {
            values.entry(target).or_default().push(SwitchValue::U32(bits as u32));
        }
        values.entry(default).or_default().push(SwitchValue::Default);

        // A target may also be the merge block, or an exit from the enclosing loop.
        let is_case = |&target: &Id| target != merge && self.control_flow.is_inner_branch(target);
        let case_labels = targets.iter().copied().filter(is_case).collect();
        let construct =
            Construct::Switch { merge, case_labels, next_case: None, loop_exit_flag: None };
        self.control_flow.constructs.push(construct);
        let bodies = self.translate_cases(label, selectable)?;
        let Some(Construct::Switch { loop_exit_flag, .. }) = self.control_flow.constructs.pop()
        else {
            refuse!(Internal, "the constructs around the switch in block %{label} are unbalanced");
        };

        if let Some(flag) = loop_exit_flag {
            let cleared = self.builder.bool(false);
            self.builder.store(flag, cleared);
        }
        let cases = order_cases(&targets, bodies, values);
        self.builder.push(Statement::Switch { selector: selector.expr, cases });
        if let Some(flag) = loop_exit_flag {
            let is_set = self.builder.load(flag);
            self.builder.open();
            self.emit_loop_break();
            self.builder.close_if(Some(is_set));
        }
        Ok(())
    }

    /// Returns a `u32` selector. A 64-bit one is replaced by the number of the case that it selects.
    fn narrow_selector(&mut self, selector: Number, cases: &mut [(u64, Id)]) -> Number {
        let selector = self.reinterpret_as(selector, ScalarKind::Uint);
        if selector.ty.bit_width() < 64 {
            return self.convert_to(selector, Scalar::U32);
        }
        let no_case = self.create_u32(u32::MAX);
        (0..).zip(cases).fold(no_case, |narrowed, (index, (bits, _))| {
            let is_selected = self.emit_with_literal(BinaryOperator::Equal, selector, *bits);
            *bits = index.into();
            let index = self.create_u32(index);
            self.emit_select(is_selected, index, narrowed)
        })
    }

    /// Translates the `selectable` cases, and those that they fall through to.
    fn translate_cases(
        &mut self,
        header: Id,
        selectable: Vec<Id>,
    ) -> Result<FxHashMap<Id, CaseBody>> {
        let (mut bodies, mut pending) = (FxHashMap::default(), VecDeque::from(selectable));
        while let Some(target) = pending.pop_front() {
            if bodies.contains_key(&target) {
                continue;
            }
            let is_case = matches!(self.control_flow.constructs.last(),
                Some(Construct::Switch { case_labels, .. }) if case_labels.contains(&target));
            let body = self.build_block(|this| match is_case {
                true => this.translate_region(target),
                false => this.translate_branch(header, target),
            })?;
            let next_case = match self.control_flow.constructs.last_mut() {
                Some(Construct::Switch { next_case, .. }) => next_case.take(),
                _ => None,
            };
            pending.extend(next_case);
            bodies.insert(target, (body, next_case));
        }
        Ok(bodies)
    }

    /// naga's `Break` leaves only the innermost switch, so a flag carries it out to the loop.
    pub(super) fn emit_loop_break(&mut self) {
        let mut constructs = self.control_flow.constructs.iter_mut().rev();
        if let Some(Construct::Switch { loop_exit_flag, .. }) =
            constructs.find(|construct| !matches!(construct, Construct::Selection { .. }))
        {
            let flag_type = self.builder.scalar(Scalar::BOOL);
            let flag = *loop_exit_flag.get_or_insert_with(|| self.builder.local(flag_type));
            let set = self.builder.bool(true);
            self.builder.store(flag, set);
        }
        self.builder.push(Statement::Break);
    }
}

/// In naga a case falls through to the one that is listed next.
fn order_cases(
    targets: &[Id],
    mut bodies: FxHashMap<Id, CaseBody>,
    mut values: FxHashMap<Id, Vec<SwitchValue>>,
) -> Vec<SwitchCase> {
    let create_empty_case =
        |value, fall_through| SwitchCase { value, body: Block::new(), fall_through };
    let fall_through_targets = FxHashSet::from_iter(bodies.values().filter_map(|body| body.1));
    let mut cases = Vec::new();
    for &first in targets.iter().filter(|target| !fall_through_targets.contains(target)) {
        let mut next = Some(first);
        while let Some((target, (body, next_case))) = next.and_then(|it| bodies.remove_entry(&it)) {
            let values = values.remove(&target).unwrap_or_default();
            cases.extend(values.into_iter().map(|value| create_empty_case(value, true)));
            if let Some(last) = cases.last_mut() {
                (last.body, last.fall_through) = (body, next_case.is_some());
            }
            next = next_case;
        }
    }
    if cases.iter().all(|case| case.value != SwitchValue::Default) {
        cases.push(create_empty_case(SwitchValue::Default, false));
    }
    cases
}
