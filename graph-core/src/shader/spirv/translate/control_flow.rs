//! Turns SPIR-V's structured control flow into naga's nested statements.
//!
//! Each reachable block is translated once, inside the construct that it belongs to. A branch on a
//! constant translates only the arm that is taken.

use naga::{Block, Statement};
use rustc_hash::FxHashSet;
use spirv::Op;

use super::Translator;
use super::numbers::Number;
use super::values::{Data, create_variable_pointer_error};
use crate::lower::builder::Expr;
use crate::shader::spirv::parse::{self, Merge};
use crate::shader::spirv::types::Type;
use crate::shader::spirv::{Id, create_instruction_error};
use crate::{Error, Result};

pub(super) enum Construct {
    Selection {
        merge: Id,
    },
    Loop {
        header: Id,
        merge: Id,
        continue_target: Id,
        /// The scope of the loop's body. `None` in its continue construct.
        body_scope: Option<u32>,
        break_if: Option<Expr>,
    },
    Switch {
        merge: Id,
        case_labels: FxHashSet<Id>,
        /// The case that the current one falls through to.
        next_case: Option<Id>,
        /// A variable that is set by a branch out of the enclosing loop.
        loop_exit_flag: Option<Expr>,
    },
}

/// What a branch to some block is, where it stands.
#[derive(Clone, Copy, PartialEq)]
enum Branch {
    /// The target belongs to the current construct.
    Inner,
    EndOfSelection,
    FallThrough,
    SwitchBreak,
    LoopBreak,
    Continue,
    /// From the continue construct to the loop's header.
    BackEdge,
}

#[derive(Default)]
pub(super) struct ControlFlow {
    pub constructs: Vec<Construct>,
    /// The open naga blocks, by increasing number.
    scopes: Vec<u32>,
    scope_count: u32,
    /// The blocks that some translated branch leads to.
    pub reached: FxHashSet<Id>,
    translated: FxHashSet<Id>,
}

impl ControlFlow {
    pub fn current_scope(&self) -> Option<u32> {
        self.scopes.last().copied()
    }

    pub fn is_in_scope(&self, scope: Option<u32>) -> bool {
        scope.is_none_or(|scope| self.scopes.binary_search(&scope).is_ok())
    }

    fn classify_branch(&self, target: Id) -> Result<Branch> {
        let mut is_inside_switch = false;
        for (depth, construct) in self.constructs.iter().rev().enumerate() {
            let (branch, is_structured) = match *construct {
                Construct::Selection { merge } if merge == target => {
                    (Branch::EndOfSelection, depth == 0)
                }
                Construct::Selection { .. } => continue,
                Construct::Switch { merge, .. } if merge == target => {
                    (Branch::SwitchBreak, !is_inside_switch)
                }
                Construct::Switch { ref case_labels, .. } if case_labels.contains(&target) => {
                    (Branch::FallThrough, depth == 0)
                }
                Construct::Switch { .. } => {
                    is_inside_switch = true;
                    continue;
                }
                Construct::Loop { merge, .. } if merge == target => (Branch::LoopBreak, true),
                Construct::Loop { header, body_scope: None, .. } if header == target => {
                    (Branch::BackEdge, depth == 0)
                }
                Construct::Loop { continue_target, .. } if continue_target == target => {
                    (Branch::Continue, true)
                }
                Construct::Loop { .. } => break,
            };
            return if is_structured { Ok(branch) } else { Err(create_unstructured_error(target)) };
        }
        Ok(Branch::Inner)
    }

    pub fn is_inner_branch(&self, target: Id) -> bool {
        self.classify_branch(target).is_ok_and(|branch| branch == Branch::Inner)
    }

    fn is_loop_header(&self, label: Id) -> bool {
        self.constructs
            .iter()
            .any(|it| matches!(*it, Construct::Loop { header, .. } if header == label))
    }
}

fn create_unstructured_error(target: Id) -> Error {
    error!(
        Unsupported,
        "the branch to block %{target} is not structured control flow; compile the shader for Vulkan"
    )
}

impl<'a> Translator<'_, 'a> {
    /// Returns the statements that `emit` generates as a naga block, which is a scope of its own.
    pub(super) fn build_block(
        &mut self,
        emit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Block> {
        self.control_flow.scope_count += 1;
        self.control_flow.scopes.push(self.control_flow.scope_count);
        self.builder.open();
        emit(self)?;
        self.control_flow.scopes.pop();
        Ok(self.builder.close())
    }

    fn get_block(&self, label: Id) -> Result<&'a parse::Block> {
        self.function.blocks.get(&label).ok_or_else(|| create_unstructured_error(label))
    }

    /// Translates the block `label` and its successors, up to the end of the current construct.
    pub(super) fn translate_region(&mut self, mut label: Id) -> Result<()> {
        loop {
            let successor = match self.get_block(label)?.merge {
                Some(Merge::Loop { merge, continue_target }) => {
                    self.translate_loop(label, merge, continue_target)?
                }
                _ => self.translate_block(label)?,
            };
            match successor {
                Some(target) if !self.emit_exit(label, target)? => label = target,
                _ => return Ok(()),
            }
        }
    }

    pub(super) fn translate_branch(&mut self, source: Id, target: Id) -> Result<()> {
        if self.emit_exit(source, target)? { Ok(()) } else { self.translate_region(target) }
    }

    /// Emits the branch if it leaves the current construct, and returns whether it does.
    fn emit_exit(&mut self, source: Id, target: Id) -> Result<bool> {
        let branch = self.control_flow.classify_branch(target)?;
        self.control_flow.reached.insert(target);
        if self.control_flow.is_loop_header(target) {
            self.store_phi_operands(source, &[target])?;
        }
        let scope = self.control_flow.current_scope();
        match (branch, self.control_flow.constructs.last_mut()) {
            (Branch::Inner, _) => return Ok(false),
            (Branch::FallThrough, Some(Construct::Switch { next_case, .. })) => {
                *next_case = Some(target)
            }
            (Branch::SwitchBreak, _) => self.builder.push(Statement::Break),
            (Branch::LoopBreak, _) => self.emit_loop_break(),
            // This is the end of the loop's body anyway.
            (Branch::Continue, Some(Construct::Loop { body_scope, .. }))
                if *body_scope == scope => {}
            (Branch::Continue, _) => self.builder.push(Statement::Continue),
            (Branch::EndOfSelection | Branch::BackEdge | Branch::FallThrough, _) => {}
        }
        Ok(true)
    }

    /// Returns the block at which translation continues in the current naga block, if any.
    fn translate_block(&mut self, label: Id) -> Result<Option<Id>> {
        let block = self.get_block(label)?;
        let (Some((terminator, instructions)), true) =
            (block.instructions.split_last(), self.control_flow.translated.insert(label))
        else {
            return Err(create_unstructured_error(label));
        };
        for phi in &block.phis {
            let (ty, variable) = self.get_phi_variable(phi)?;
            let data = Data { expr: self.builder.load(variable), ty: ty.clone() };
            self.define_value(phi.operands[1], data.into())?;
        }
        self.translate_instructions(instructions)?;
        let merge = match block.merge {
            Some(Merge::Selection { merge }) => Some(merge),
            _ => None,
        };
        match (terminator.op, &terminator.operands[..]) {
            (Op::Branch, &[target]) => {
                self.store_forward_phi_operands(label, &[target])?;
                return Ok(Some(target));
            }
            (Op::BranchConditional, &[condition, accept, reject, ..]) => {
                return self.translate_conditional(label, condition, [accept, reject], merge);
            }
            (Op::Switch, &[selector, default, ref cases @ ..]) => {
                let merge = merge.ok_or_else(|| create_unstructured_error(default))?;
                self.translate_switch(label, selector, default, cases, merge)?;
                return Ok(self.control_flow.reached.contains(&merge).then_some(merge));
            }
            (Op::Return, _) => self.builder.push(Statement::Return { value: None }),
            (Op::ReturnValue, &[value]) => {
                let value = Some(self.get_data(value)?.expr);
                self.builder.push(Statement::Return { value });
            }
            (Op::Unreachable, _) => {}
            (op, _) => return Err(create_instruction_error(op)),
        }
        Ok(None)
    }

    fn translate_conditional(
        &mut self,
        label: Id,
        condition_id: Id,
        targets: [Id; 2],
        merge: Option<Id>,
    ) -> Result<Option<Id>> {
        let condition = self.get_number(condition_id)?;
        self.store_forward_phi_operands(label, &targets)?;
        self.control_flow.constructs.extend(merge.map(|merge| Construct::Selection { merge }));
        let [accept, reject] = targets.map(|target| self.control_flow.classify_branch(target));
        let branches = [accept?, reject?];
        if branches.contains(&Branch::BackEdge) && branches.contains(&Branch::LoopBreak) {
            return self.translate_loop_test(label, condition, targets).map(|()| None);
        }
        let taken = match self.context.declarations.get_integer(condition_id) {
            Ok(value) => Some(targets[usize::from(value == 0)]),
            Err(_) => (targets[0] == targets[1]).then_some(targets[0]),
        };
        // Without a merge block, one arm is an exit and the other is the rest of the construct.
        let is_jump =
            |branch| matches!(branch, Branch::SwitchBreak | Branch::LoopBreak | Branch::Continue);
        let rest = [(1, 0), (0, 1)].into_iter().find(|&(jump, _)| is_jump(branches[jump]));
        let rest = rest.filter(|_| merge.is_none()).map(|(_, rest)| targets[rest]);
        match taken {
            Some(_) if merge.is_none() => return Ok(taken),
            Some(target) => self.translate_branch(label, target)?,
            None => {
                let mut build_arm = |target| match rest == Some(target) {
                    true => Ok(Block::new()),
                    false => self.build_block(|this| this.translate_branch(label, target)),
                };
                let (accept, reject) = (build_arm(targets[0])?, build_arm(targets[1])?);
                self.builder.push(Statement::If { condition: condition.expr, accept, reject });
            }
        }
        let Some(merge) = merge else { return Ok(rest) };
        self.control_flow.constructs.pop();
        Ok(self.control_flow.reached.contains(&merge).then_some(merge))
    }

    /// Returns `merge` if the loop can end there.
    fn translate_loop(&mut self, header: Id, merge: Id, continue_target: Id) -> Result<Option<Id>> {
        let create_construct = |body_scope| Construct::Loop {
            header,
            merge,
            continue_target,
            body_scope,
            break_if: None,
        };
        let body = self.build_block(|this| {
            this.control_flow.constructs.push(create_construct(this.control_flow.current_scope()));
            let successor = this.translate_block(header)?;
            successor.map_or(Ok(()), |target| this.translate_branch(header, target))
        })?;
        self.control_flow.constructs.pop();
        self.control_flow.constructs.push(create_construct(None));
        let has_continuing =
            continue_target != header && self.control_flow.reached.contains(&continue_target);
        let continuing = match has_continuing {
            true => self.build_block(|this| this.translate_region(continue_target))?,
            false => Block::new(),
        };
        if let Some(Construct::Loop { break_if, .. }) = self.control_flow.constructs.pop() {
            self.builder.push(Statement::Loop { body, continuing, break_if });
        }
        Ok(self.control_flow.reached.contains(&merge).then_some(merge))
    }

    /// Translates the conditional branch that ends a continue construct.
    fn translate_loop_test(
        &mut self,
        label: Id,
        condition: Number,
        targets: [Id; 2],
    ) -> Result<()> {
        let negated = self.emit_not(condition);
        let (header, repeats, ends) = match self.control_flow.is_loop_header(targets[0]) {
            true => (targets[0], condition, negated),
            false => (targets[1], negated, condition),
        };
        // Code after the loop may read the header's phis, so the last iteration must leave them.
        if !self.get_block(header)?.phis.is_empty() {
            self.builder.open();
            self.store_phi_operands(label, &[header])?;
            self.builder.close_if(Some(repeats.expr));
        }
        self.control_flow.reached.extend(targets);
        if let Some(Construct::Loop { break_if, .. }) = self.control_flow.constructs.last_mut() {
            *break_if = Some(ends.expr);
        }
        Ok(())
    }

    fn get_phi_variable(&mut self, phi: &parse::Instruction) -> Result<(&'a Type, Expr)> {
        let (ty, id) = (self.get_type(phi.operands[0])?, phi.operands[1]);
        if let Type::Pointer(_) = ty {
            return Err(create_variable_pointer_error());
        }
        Ok((ty, self.get_local_variable(id, ty)?))
    }

    /// Sets the phis of all `targets` but a loop header, before the branch is decided. A phi of a
    /// block that is then not entered is dead: every path to a use of it sets it again.
    pub(super) fn store_forward_phi_operands(&mut self, source: Id, targets: &[Id]) -> Result<()> {
        let mut targets = targets.to_vec();
        targets.retain(|&target| !self.control_flow.is_loop_header(target));
        self.store_phi_operands(source, &targets)
    }

    fn store_phi_operands(&mut self, source: Id, targets: &[Id]) -> Result<()> {
        // All are read before any is written, since one phi may be the operand of another.
        let mut stores = Vec::new();
        for &target in targets {
            for phi in &self.get_block(target)?.phis {
                let (incoming, _) = phi.operands[2..].as_chunks();
                if let Some(&[value, _]) = incoming.iter().find(|[_, parent]| *parent == source) {
                    stores.push((self.get_phi_variable(phi)?.1, self.get_data(value)?.expr));
                }
            }
        }
        stores.into_iter().for_each(|(variable, value)| self.builder.store(variable, value));
        Ok(())
    }
}
